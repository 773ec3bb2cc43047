//! Triggers that are set up at run time, each for one caller.

use jiff::Timestamp;
use sqlx::FromRow;

use crate::storage::columns::{Int, Text};
use crate::storage::database::{Database, Reader};
use crate::storage::transaction::Tx;
use crate::storage::work::{BATCH, Owner, Record, Stored};
use crate::types::{Caller, INACTIVE_TOPIC, Result, SkillId};

#[derive(FromRow)]
pub(crate) struct ScheduleRow {
    pub id: String,
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    #[sqlx(flatten)]
    pub owner: Owner,
    #[sqlx(try_from = "Int")]
    pub due_at: Option<Timestamp>,
    pub created_at: i64,
    pub sealed: Vec<u8>,
    /// When its user was last active. Only [`take_due`] reads it.
    #[sqlx(default)]
    pub seen_at: Option<i64>,
}

impl Record for ScheduleRow {
    const TABLE: &str = "schedules";
    const NOUN: &str = "schedule";
}

pub(crate) struct NewScheduleRow<'a> {
    pub id: &'a str,
    pub skill: &'a SkillId,
    pub caller: &'a Caller,
    /// It stands for the name and the owner of a schedule that a skill has made.
    pub name_hash: Option<String>,
    pub topic: Option<String>,
    pub due_at: Option<i64>,
    pub sealed: Vec<u8>,
}

pub(crate) async fn insert(tx: &mut Tx, new: NewScheduleRow<'_>, now: i64) -> Result<ScheduleRow> {
    let NewScheduleRow { id, skill, caller, name_hash, topic, due_at, sealed } = new;
    let insert = sql!(
        "INSERT INTO schedules (id, skill, user_id, org, group_id, conversation, name_hash, topic, due_at, reckoned_at, created_at, sealed)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $10, $11) RETURNING *",
        id, skill, caller.user_id(), caller.org_id(), caller.group, caller.conversation, name_hash, topic, due_at, now, sealed
    );
    insert.one(tx).await
}

pub(crate) async fn count(tx: &mut Tx, skill: &SkillId, caller: &Caller) -> Result<u64> {
    let query = sql!(
        "SELECT COUNT(*) FROM schedules WHERE user_id = $1 AND org = $2 AND skill = $3",
        caller.user_id(),
        caller.org_id(),
        skill
    );
    query.count(tx).await
}

/// One skill's for one user, or those of them that have this `topic`.
pub(crate) async fn of_user(
    from: Reader<'_>,
    skill: &SkillId,
    caller: &Caller,
    topic: Option<&str>,
) -> Result<Vec<Stored<ScheduleRow>>> {
    let query = sql!(
        "SELECT * FROM schedules WHERE user_id = $1 AND org = $2 AND skill = $3",
        caller.user_id(),
        caller.org_id(),
        skill
    );
    query.filter([("topic", topic)]).stored(from).await
}

pub(crate) fn remove(tx: &mut Tx, id: &str) {
    tx.queue(sql!("DELETE FROM schedules WHERE id = $1", id));
}

/// Says whether there was one.
pub(crate) async fn remove_named(tx: &mut Tx, name_hash: &str) -> Result<bool> {
    Ok(tx.run(sql!("DELETE FROM schedules WHERE name_hash = $1", name_hash)).await? > 0)
}

/// Some that are due, which other workers pass over until `tx` ends.
pub(crate) async fn take_due(tx: &mut Tx, now: i64) -> Result<Vec<Stored<ScheduleRow>>> {
    let query = sql!(
        "SELECT *, (SELECT seen_at FROM users WHERE users.user_id = schedules.user_id AND users.org = schedules.org) AS seen_at
        FROM schedules WHERE due_at <= $1 ORDER BY due_at LIMIT $2 {skip_locked}",
        now, BATCH
    );
    query.stored(tx).await
}

/// `reckoned_at` is the time from which `due_at` was worked out.
pub(crate) fn set_due(tx: &mut Tx, id: &str, due_at: Option<i64>, reckoned_at: i64) {
    tx.queue(sql!(
        "UPDATE schedules SET due_at = $2, reckoned_at = $3 WHERE id = $1",
        id,
        due_at,
        reckoned_at
    ));
}

/// Some that the clock fires, and whose next slot was worked out from a time after `time`.
pub(crate) async fn reckoned_after(
    database: &Database,
    time: i64,
) -> Result<Vec<Stored<ScheduleRow>>> {
    sql!("SELECT * FROM schedules WHERE reckoned_at > $1 AND topic IS NULL LIMIT $2", time, BATCH)
        .stored(database)
        .await
}

/// Gives one of those a new slot, if there is one, unless another worker has.
pub(crate) fn rewind(tx: &mut Tx, id: &str, wrong_after: i64, due_at: Option<i64>, now: i64) {
    tx.queue(sql!(
        "UPDATE schedules SET due_at = COALESCE($2, due_at), reckoned_at = $3 WHERE id = $1 AND reckoned_at > $4",
        id, due_at, now.min(wrong_after), wrong_after
    ));
}

/// Those that have fired for the user's last silence look at them again.
pub(super) fn rearm_after_silence(tx: &mut Tx, caller: &Caller, at: i64) {
    tx.queue(sql!(
        "UPDATE schedules SET due_at = $3 WHERE user_id = $1 AND org = $2 AND topic || '' = $4 AND due_at IS NULL",
        caller.user_id(), caller.org_id(), at, INACTIVE_TOPIC
    ));
}

/// The id of the newest that listens for `topic`, or an empty one.
pub(crate) async fn newest_listener(tx: &mut Tx, topic: &str) -> Result<String> {
    let query = sql!("SELECT id FROM schedules WHERE topic = $1 ORDER BY id DESC LIMIT 1", topic);
    query.value(tx).await.map(Option::unwrap_or_default)
}

/// The next few that listen for `topic`, from just `after` an id up to the `newest`.
pub(crate) async fn listeners(
    tx: &mut Tx,
    topic: &str,
    user: Option<&str>,
    after: &str,
    newest: &str,
) -> Result<Vec<Stored<ScheduleRow>>> {
    let query = match user {
        Some(user) => sql!(
            "SELECT * FROM schedules WHERE user_id = $5 AND id > $2 AND id <= $3 AND topic || '' = $1 ORDER BY id LIMIT $4",
            topic,
            after,
            newest,
            BATCH,
            user
        ),
        None => sql!(
            "SELECT * FROM schedules WHERE topic = $1 AND id > $2 AND id <= $3 ORDER BY id LIMIT $4",
            topic,
            after,
            newest,
            BATCH
        ),
    };
    query.stored(tx).await
}
