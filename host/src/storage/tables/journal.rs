//! The host calls of the jobs and steps that are under way.

use sqlx::FromRow;

use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::Result;

#[derive(FromRow)]
pub(crate) struct JournalRow {
    /// A host call's number, after those of the skill calls that it is within, as in `3.0`.
    pub position: String,
    pub seq: i64,
    /// `read`, `begun`, `done` or `skipped`.
    pub state: String,
    pub sealed: Vec<u8>,
}

pub(crate) async fn load(database: &Database, job: &str) -> Result<Vec<JournalRow>> {
    sql!("SELECT * FROM journal WHERE job = $1", job).all(database).await
}

pub(crate) fn put(tx: &mut Tx, job: &str, row: &JournalRow) {
    tx.queue(sql!(
        "INSERT INTO journal (job, position, seq, state, sealed) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (job, position) DO UPDATE SET seq = $3, state = $4, sealed = $5",
        job,
        row.position,
        row.seq,
        row.state,
        row.sealed
    ));
}

pub(crate) fn clear(tx: &mut Tx, job: &str) {
    tx.queue(sql!("DELETE FROM journal WHERE job = $1", job));
}

/// Forgets what followed the last effect, so that a retry meets the world anew instead of the same
/// failure. With nothing left, any version may run the job.
pub(crate) fn trim(tx: &mut Tx, job: &str) {
    tx.queue(sql!(
        "DELETE FROM journal WHERE job = $1 AND seq > (SELECT COALESCE(MAX(seq), 0) FROM journal WHERE job = $1 AND state <> 'read')",
        job
    ));
    tx.queue(sql!("UPDATE jobs SET version = NULL WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM journal WHERE job = $1)", job));
}

pub(crate) fn forget_from(tx: &mut Tx, job: &str, seq: i64) {
    tx.queue(sql!("DELETE FROM journal WHERE job = $1 AND seq >= $2", job, seq));
}

/// The effects whose outcome is unknown will be done again.
pub(crate) fn forget_begun(tx: &mut Tx, job: &str) {
    tx.queue(sql!("DELETE FROM journal WHERE job = $1 AND state = 'begun'", job));
}

/// The effects whose outcome is unknown will not be done again. Says whether there were any.
pub(crate) async fn skip_begun(tx: &mut Tx, job: &str) -> Result<bool> {
    Ok(tx
        .run(sql!("UPDATE journal SET state = 'skipped' WHERE job = $1 AND state = 'begun'", job))
        .await?
        > 0)
}
