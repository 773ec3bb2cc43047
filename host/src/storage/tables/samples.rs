//! Debug samples of runs.

use crate::storage::database::Database;
use crate::storage::query::Query;
use crate::storage::transaction::Tx;
use crate::types::{Caller, Result, RunId, SkillId};

pub(super) fn statement(
    run: RunId,
    skill: &SkillId,
    caller: &Caller,
    sealed: &[u8],
    expires_at: i64,
) -> Query {
    sql!(
        "INSERT INTO samples (run_id, skill, user_id, expires_at, sealed) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        run,
        skill,
        caller.user,
        expires_at,
        sealed
    )
}

pub(crate) fn insert(
    tx: &mut Tx,
    run: RunId,
    skill: &SkillId,
    caller: &Caller,
    sealed: &[u8],
    expires_at: i64,
) {
    tx.queue(statement(run, skill, caller, sealed, expires_at));
}

pub(crate) async fn sealed(database: &Database, run: RunId, now: i64) -> Result<Option<Vec<u8>>> {
    sql!("SELECT sealed FROM samples WHERE run_id = $1 AND expires_at > $2", run, now)
        .value(database.synced())
        .await
}
