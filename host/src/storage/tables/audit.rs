//! The audit log, whose entries number the edits.

use jiff::Timestamp;
use serde_json::Value;
use sqlx::FromRow;

use super::counters;
use crate::storage::columns::{Int, Text};
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{Page, Result, Scope};

pub(super) const EDITS: &str = "audit";

#[derive(FromRow)]
pub(crate) struct AuditRow {
    #[sqlx(try_from = "Int")]
    pub seq: u64,
    #[sqlx(try_from = "Int")]
    pub happened_at: Timestamp,
    pub actor: String,
    pub action: String,
    pub subject: String,
    #[sqlx(try_from = "Text")]
    pub scope: Option<Scope>,
    #[sqlx(try_from = "Text")]
    pub detail: Value,
}

/// The number of a new edit. No other starts on any node until `tx` ends.
pub(crate) async fn begin_edit(tx: &mut Tx) -> Result<u64> {
    counters::add(tx, EDITS, 1).await.map(i64::unsigned_abs)
}

/// The number of the last edit, which stays the last until `tx` ends. Take this lock before any other.
pub(crate) async fn hold_edits(tx: &mut Tx) -> Result<i64> {
    counters::add(tx, EDITS, 0).await
}

pub(crate) fn insert(tx: &mut Tx, entry: &AuditRow) {
    let AuditRow { seq, happened_at, actor, action, subject, scope, detail } = entry;
    tx.queue(sql!(
        "INSERT INTO audit (seq, happened_at, actor, action, subject, scope, detail) VALUES ($1, $2, $3, $4, $5, $6, $7)",
        seq, happened_at, actor, action, subject, scope, detail
    ));
}

/// Newest first. A short page would read as the last, so older entries take the places of damaged ones.
pub(crate) async fn list(
    database: &Database,
    subject: Option<&str>,
    since: Option<Timestamp>,
    mut before: u64,
    limit: usize,
) -> Result<Vec<AuditRow>> {
    let first = match since {
        Some(since) => {
            let first = sql!("SELECT MIN(seq + 0) FROM audit WHERE happened_at >= $1", since);
            first.value::<Option<i64>>(database).await?.flatten().unwrap_or(i64::MAX)
        }
        None => 0,
    };
    let (since, mut entries) = (since.map_or(0, Timestamp::as_millisecond), Vec::new());
    loop {
        let wanted = limit - entries.len();
        let query = match subject {
            Some(subject) => sql!(
                "SELECT * FROM audit WHERE subject = $5 AND seq >= $1 AND seq < $2 AND happened_at + 0 >= $3 ORDER BY seq DESC LIMIT $4",
                first,
                before,
                since,
                wanted,
                subject
            ),
            None => sql!(
                "SELECT * FROM audit WHERE seq >= $1 AND seq < $2 AND happened_at + 0 >= $3 ORDER BY seq DESC LIMIT $4",
                first,
                before,
                since,
                wanted
            ),
        };
        let page = query.page(database, &Page::first(wanted as u32), &["seq"]).await?;
        entries.extend(page.items);
        match page.next.and_then(|seq| seq.parse().ok()) {
            Some(seq) if entries.len() < limit => before = seq,
            _ => return Ok(entries),
        }
    }
}
