//! Idempotency keys, with the outcome of the first request under each.

use sqlx::FromRow;

use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{Result, RunId, SkillId};

#[derive(FromRow)]
pub(crate) struct KeyUse {
    pub fingerprint: String,
    /// Absent while the first call runs, which it may until `lease_until`.
    pub sealed: Option<Vec<u8>>,
    pub lease_until: i64,
}

pub(crate) async fn get(database: &Database, id: &str, now: i64) -> Result<Option<KeyUse>> {
    sql!("SELECT * FROM idempotency WHERE id = $1 AND expires_at > $2", id, now)
        .optional(database.synced())
        .await
}

pub(crate) struct NewKey<'a> {
    pub id: &'a str,
    pub user: Option<&'a str>,
    pub fingerprint: &'a str,
    pub expires_at: i64,
}

/// Takes a key for a run, unless another holds it or has left an outcome. Says whether it did.
pub(crate) async fn take(
    database: &Database,
    key: &NewKey<'_>,
    skill: &SkillId,
    run: RunId,
    now: i64,
    lease_until: i64,
) -> Result<bool> {
    let upsert = sql!(
        "INSERT INTO idempotency (id, skill, user_id, fingerprint, run_id, lease_until, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (id) DO UPDATE SET fingerprint = $4, run_id = $5, sealed = NULL, lease_until = $6, expires_at = $7
        WHERE idempotency.expires_at <= $8 OR (idempotency.sealed IS NULL AND idempotency.lease_until <= $8)",
        key.id, skill, key.user, key.fingerprint, run, lease_until, key.expires_at, now
    );
    Ok(database.execute(upsert).await? == 1)
}

/// Keeps a run's outcome under its key. With none, it frees the key.
pub(crate) fn settle(tx: &mut Tx, id: &str, run: RunId, sealed: Option<Vec<u8>>) {
    tx.queue(match sealed {
        Some(sealed) => sql!(
            "UPDATE idempotency SET sealed = $3 WHERE id = $1 AND run_id = $2",
            id,
            run,
            sealed
        ),
        None => sql!("DELETE FROM idempotency WHERE id = $1 AND run_id = $2", id, run),
    });
}

/// Stores the outcome of a request that is no call, unless its key has one. Says whether it did.
pub(crate) async fn record(
    tx: &mut Tx,
    key: &NewKey<'_>,
    sealed: Vec<u8>,
    now: i64,
) -> Result<bool> {
    let upsert = sql!(
        "INSERT INTO idempotency (id, skill, user_id, fingerprint, run_id, sealed, lease_until, expires_at) VALUES ($1, '', $2, $3, '', $4, 0, $5)
        ON CONFLICT (id) DO UPDATE SET fingerprint = $3, sealed = $4, expires_at = $5 WHERE idempotency.expires_at <= $6",
        key.id, key.user, key.fingerprint, sealed, key.expires_at, now
    );
    Ok(tx.run(upsert).await? == 1)
}

pub(crate) fn amend(tx: &mut Tx, id: &str, sealed: Vec<u8>) {
    tx.queue(sql!("UPDATE idempotency SET sealed = $2 WHERE id = $1", id, sealed));
}

/// Whether some process is running the session, or delivering the event, that has this id.
pub(crate) async fn is_at_work(database: &Database, id: &str, now: i64) -> Result<bool> {
    let query = sql!(
        "SELECT 1 FROM jobs WHERE id = $1 AND status = 'running' AND due_at > $2 UNION ALL SELECT 1 FROM events WHERE id = $1 AND due_at > $2",
        id,
        now
    );
    query.exists(database).await
}
