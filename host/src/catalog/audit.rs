//! Reading the log of actions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::storage::audit::AuditRow;
use crate::storage::{self, Database};
use crate::types::{Result, Scope};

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

impl AuditFilter {
    pub(crate) async fn list(&self, database: &Database) -> Result<Vec<AuditEntry>> {
        let (before, limit) = (self.before.unwrap_or(u64::MAX), self.limit.unwrap_or(100) as usize);
        let rows =
            storage::audit::list(database, self.subject.as_deref(), self.since, before, limit)
                .await?;
        let entry = |AuditRow { seq, happened_at: at, actor, action, subject, scope, detail }| {
            AuditEntry { seq, at, actor, action, subject, scope, detail }
        };
        Ok(rows.into_iter().map(entry).collect())
    }
}
