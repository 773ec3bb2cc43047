//! When each user was last active.

use crate::store::{Tx, sql};
use crate::when::INACTIVE_TOPIC;
use crate::{Caller, Result};

/// Makes others who count this user's sessions, schedules or messages wait until `tx` ends.
pub(crate) async fn lock_user(tx: &mut Tx, user: &str) -> Result<()> {
    let upsert = "INSERT INTO users (user_id) VALUES ($1) ON CONFLICT (user_id) DO UPDATE SET seen_at = users.seen_at";
    sql(upsert).bind(user).run(&mut **tx).await.map(drop)
}

pub(crate) async fn note_activity(tx: &mut Tx, caller: &Caller, at: i64) -> Result<()> {
    // A check-in is for the user alone, wherever they last spoke.
    let alone = Caller { group: None, conversation: None, scene: None, ..caller.clone() };
    let upsert = "INSERT INTO users (user_id, caller, seen_at) VALUES ($1, $2, $3)
        ON CONFLICT (user_id) DO UPDATE SET caller = $2, seen_at = $3 WHERE COALESCE(users.seen_at, 0) < $3";
    sql(upsert)
        .bind(caller.user_id())
        .text(serde_json::json!(alone))
        .bind(at)
        .run(&mut **tx)
        .await?;
    // Those that have fired for the last silence look at the user again.
    let rearm = sql(
        "UPDATE schedules SET due_at = $3 WHERE user_id = $1 AND topic || '' = $2 AND due_at IS NULL",
    );
    rearm.bind(caller.user_id()).bind(INACTIVE_TOPIC).bind(at).run(&mut **tx).await.map(drop)
}
