//! Notifications. One that is acknowledged loses its content, and stays for the rate limit and its key.

use jiff::Timestamp;
use sqlx::FromRow;

use super::skills::Range;
use crate::storage::columns::{Int, Text};
use crate::storage::database::{Database, Reader};
use crate::storage::transaction::Tx;
use crate::storage::work::{Record, Stored};
use crate::types::{Caller, NotificationKind, Result, SkillId};

#[derive(FromRow)]
pub(crate) struct MessageRow {
    pub id: String,
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    #[sqlx(try_from = "Text")]
    pub kind: NotificationKind,
    #[sqlx(try_from = "Int")]
    pub attempts: u64,
    #[sqlx(try_from = "Int")]
    pub created_at: Timestamp,
    pub sealed: Option<Vec<u8>>,
    /// Its user's. Only [`due`] reads it.
    #[sqlx(default)]
    pub quiet_hours: Option<String>,
}

impl Record for MessageRow {
    const TABLE: &str = "outbox";
    const NOUN: &str = "notification";
}

pub(crate) struct NewMessage<'a> {
    pub id: &'a str,
    pub skill: &'a SkillId,
    pub caller: &'a Caller,
    pub kind: NotificationKind,
    pub dedup: Option<String>,
    pub sealed: Vec<u8>,
    pub expires_at: i64,
}

/// Says whether it was stored, which it is not if one with its `dedup` key is there.
pub(crate) async fn insert(tx: &mut Tx, new: NewMessage<'_>, now: i64) -> Result<bool> {
    let NewMessage { id, skill, caller, kind, dedup, sealed, expires_at } = new;
    tx.queue(sql!("DELETE FROM outbox WHERE dedup = $1 AND expires_at <= $2", dedup, now));
    let insert = sql!(
        "INSERT INTO outbox (id, skill, user_id, org, group_id, conversation, kind, status, dedup, attempts, created_at, due_at, expires_at, sealed)
        VALUES ($1, $2, $3, $4, $5, $6, $7, 'pending', $8, 0, $9, $9, $10, $11) ON CONFLICT DO NOTHING",
        id, skill, caller.user_id(), caller.org_id(), caller.group, caller.conversation, kind, dedup, now, expires_at, sealed
    );
    Ok(tx.run(insert).await? == 1)
}

#[derive(FromRow)]
pub(crate) struct Sent {
    #[sqlx(try_from = "Int")]
    pub by_all: u64,
    #[sqlx(try_from = "Int")]
    pub by_skill: u64,
    pub oldest: Option<i64>,
}

/// The messages that skills have sent one user `since` a time.
pub(crate) async fn sent_since(
    tx: &mut Tx,
    skill: &SkillId,
    caller: &Caller,
    since: i64,
) -> Result<Sent> {
    let query = sql!(
        "SELECT COUNT(*) AS by_all, COUNT(CASE WHEN skill = $2 THEN 1 END) AS by_skill, MIN(created_at) AS oldest FROM outbox
        WHERE user_id = $1 AND created_at > $3 AND org = $4 AND kind = 'message'",
        caller.user_id(), skill, since, caller.org_id()
    );
    query.one(tx).await
}

/// The oldest that are due, but for those of disabled skills. Other readers pass them over until the transaction ends.
pub(crate) async fn due(
    from: Reader<'_>,
    now: i64,
    limit: usize,
    org: Option<&str>,
) -> Result<Vec<Stored<MessageRow>>> {
    let query = sql!(
        "SELECT *, (SELECT quiet_hours FROM users WHERE users.user_id = outbox.user_id AND users.org IN (outbox.org, '')
            AND quiet_hours IS NOT NULL ORDER BY users.org DESC LIMIT 1) AS quiet_hours
        FROM outbox WHERE due_at <= $1 AND org = COALESCE($3, org)
            AND NOT EXISTS (SELECT 1 FROM skills WHERE skills.skill = outbox.skill AND disabled IS NOT NULL)
            AND NOT EXISTS (SELECT 1 FROM disabled_publishers WHERE publisher < outbox.skill AND outbox.skill LIKE publisher || '/%')
        ORDER BY due_at, id LIMIT $2 {skip_locked}",
        now, limit, org
    );
    query.stored(from).await
}

pub(crate) fn postpone(tx: &mut Tx, id: &str, due_at: i64, attempts: u64) {
    tx.queue(sql!(
        "UPDATE outbox SET due_at = $2, attempts = $3 WHERE id = $1",
        id,
        due_at,
        attempts
    ));
}

/// Says whether there is such a message.
pub(crate) async fn acknowledge(database: &Database, id: &str, org: Option<&str>) -> Result<bool> {
    let update = sql!(
        "UPDATE outbox SET status = 'delivered', due_at = NULL, sealed = NULL WHERE id = $1 AND org = COALESCE($2, org)",
        id,
        org
    );
    Ok(database.execute(update).await? == 1)
}

pub(crate) async fn offer_again(database: &Database, id: &str, due_at: i64) -> Result<()> {
    let update =
        sql!("UPDATE outbox SET due_at = $2 WHERE id = $1 AND status = 'pending'", id, due_at);
    database.execute(update).await.map(drop)
}

/// Has a user's messages that have not been offered yet looked at again.
pub(crate) fn reconsider(tx: &mut Tx, user: &str, now: i64) {
    tx.queue(sql!("UPDATE outbox SET due_at = $2 WHERE user_id = $1 AND status || '' = 'pending' AND attempts = 0", user, now));
}

/// Makes those due now that were written after `wrong_after`, and have not been offered.
pub(crate) fn rewind(tx: &mut Tx, wrong_after: i64, now: i64) {
    tx.queue(sql!(
        "UPDATE outbox SET due_at = $2 WHERE due_at > $1 AND created_at > $1 AND attempts = 0",
        wrong_after,
        now
    ));
}

/// Returns how many there were.
pub(crate) async fn discard_pending(tx: &mut Tx, Range(first, last): &Range) -> Result<u64> {
    tx.run(sql!(
        "DELETE FROM outbox WHERE skill >= $1 AND skill <= $2 AND status || '' = 'pending'",
        first,
        last
    ))
    .await
}
