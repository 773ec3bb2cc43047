//! The change log, by which each process learns what to drop from its caches.

use sqlx::FromRow;

use super::counters;
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{Result, Scope};

const KEPT: i64 = 10_000;
const COUNTER: &str = "changes";

#[derive(FromRow)]
pub(crate) struct ChangeRow {
    /// It has no gaps.
    pub seq: i64,
    pub kind: String,
    pub subject: Option<String>,
    pub scope: Option<String>,
}

pub(crate) async fn last(database: &Database) -> Result<i64> {
    counters::get(database.reader(), COUNTER).await
}

pub(crate) async fn append(
    tx: &mut Tx,
    kind: &str,
    subject: Option<String>,
    scope: Option<&Scope>,
) -> Result<()> {
    let seq = counters::add(tx, COUNTER, 1).await?;
    tx.queue(sql!(
        "INSERT INTO changes (seq, kind, subject, scope) VALUES ($1, $2, $3, $4)",
        seq,
        kind,
        subject,
        scope
    ));
    tx.queue(sql!("DELETE FROM changes WHERE seq <= $1", seq - KEPT));
    Ok(())
}

/// It uses a connection that no call can take.
pub(crate) async fn after(database: &Database, seq: i64) -> Result<Vec<ChangeRow>> {
    sql!("SELECT * FROM changes WHERE seq > $1 ORDER BY seq", seq).all(database.watcher()).await
}
