//! Reading the log of actions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Catalog;
use super::damage::all_sound;
use crate::store::{Row, sql};
use crate::{Result, Scope};

/// One action of an operator, or of a user in their own scope.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Rises with each action.
    pub seq: u64,
    /// When.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// `admin:NAME` or `user:ID`.
    pub actor: String,
    /// Such as `grant` or `review.approve`.
    pub action: String,
    /// A skill id or a publisher; empty for the whole installation.
    pub subject: String,
    /// The scope that it applied to.
    pub scope: Option<Scope>,
    /// Its arguments. Never a secret, a config or a call's input.
    pub detail: Value,
}

/// Which audit entries to list.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AuditFilter {
    /// Only those about this skill or publisher.
    pub subject: Option<String>,
    /// Only those from this time on.
    pub since: Option<Timestamp>,
    /// Only those with a lower `seq`, for the next page.
    pub before: Option<u64>,
    /// At most this many; 100 by default.
    pub limit: Option<u32>,
}

impl AuditEntry {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            seq: row.number("seq")?,
            at: row.time("happened_at")?,
            actor: row.get("actor")?,
            action: row.get("action")?,
            subject: row.get("subject")?,
            scope: row.optional_parse("scope")?,
            detail: row.json("detail")?,
        })
    }
}

impl Catalog {
    pub async fn audit(&self, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
        let (mut entries, mut before) = (Vec::new(), filter.before.unwrap_or(u64::MAX));
        // A short page would read as the last, so older entries take the places of damaged ones.
        loop {
            let wanted = filter.limit.unwrap_or(100) as usize - entries.len();
            let rows = sql("SELECT * FROM audit WHERE ($1 IS NULL OR subject = $1) AND happened_at >= $2 AND seq < $4 ORDER BY seq DESC LIMIT $3")
                .bind(filter.subject.clone())
                .bind(filter.since.map_or(0, Timestamp::as_millisecond))
                .number(wanted)
                .number(before)
                .rows(&self.store.pool)
                .await?;
            let sound = all_sound("audit", &rows, AuditEntry::read);
            let is_done = sound.len() == wanted || rows.len() < wanted;
            entries.extend(sound);
            match rows.last().filter(|_| !is_done) {
                Some(last) => before = last.number("seq")?,
                None => return Ok(entries),
            }
        }
    }
}
