//! When each user was last active in each organization, and their quiet hours.

use sqlx::FromRow;

use crate::storage::columns::Text;
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::storage::work::BATCH;
use crate::types::{Caller, QuietHours, Result};

/// Makes others who count this user's sessions, schedules or messages wait until `tx` ends.
pub(crate) fn lock(tx: &mut Tx, caller: &Caller) {
    tx.queue(sql!(
        "INSERT INTO users (user_id, org) VALUES ($1, $2) ON CONFLICT (user_id, org) DO UPDATE SET seen_at = NULL WHERE FALSE",
        caller.user_id(), caller.org_id()
    ));
}

pub(crate) fn note_activity(tx: &mut Tx, caller: &Caller, at: i64) {
    // A check-in is for the user alone, wherever they last spoke.
    let alone = Caller { group: None, conversation: None, scene: None, ..caller.clone() };
    tx.queue(sql!(
        "INSERT INTO users (user_id, org, caller, seen_at) VALUES ($1, $2, $3, $4)
        ON CONFLICT (user_id, org) DO UPDATE SET caller = $3, seen_at = $4 WHERE COALESCE(users.seen_at, 0) < $4",
        caller.user_id(), caller.org_id(), alone, at
    ));
    super::schedules::rearm_after_silence(tx, caller, at);
}

/// The organizations in which a user has been active. Having none is an empty one.
pub(crate) async fn orgs(database: &Database, user: &str) -> Result<Vec<String>> {
    sql!("SELECT org FROM users WHERE user_id = $1 AND seen_at + 0 IS NOT NULL", user)
        .column(database)
        .await
}

pub(crate) fn set_quiet_hours(tx: &mut Tx, user: &str, org: &str, hours: Option<&QuietHours>) {
    tx.queue(sql!(
        "INSERT INTO users (user_id, org, quiet_hours) VALUES ($1, $2, $3) ON CONFLICT (user_id, org) DO UPDATE SET quiet_hours = $3",
        user, org, hours
    ));
}

/// The first few times `after` one at which somebody was last active.
pub(crate) async fn times_seen(database: &Database, after: i64) -> Result<Vec<i64>> {
    sql!("SELECT seen_at FROM users WHERE seen_at > $1 ORDER BY seen_at LIMIT $2", after, BATCH)
        .column(database)
        .await
}

#[derive(FromRow)]
struct SeenRow {
    #[sqlx(try_from = "Text")]
    caller: Caller,
}

/// Those who were last active `after` one time and no later than another.
pub(crate) async fn seen_between(
    database: &Database,
    after: i64,
    last: i64,
) -> Result<Vec<Caller>> {
    let rows = sql!("SELECT caller FROM users WHERE seen_at > $1 AND seen_at <= $2", after, last)
        .sound(database)
        .await?;
    Ok(rows.into_iter().map(|SeenRow { caller }| caller).collect())
}
