//! Workflows' sessions.

use sqlx::FromRow;

use super::skills::Range;
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::storage::work::{Record, Stored};
use crate::types::{Caller, Result, SkillId};

#[derive(FromRow)]
pub(crate) struct SessionRow {
    pub id: String,
    pub status: String,
    pub sealed: Vec<u8>,
}

impl Record for SessionRow {
    const TABLE: &str = "sessions";
    const NOUN: &str = "session";
}

/// The columns by which a session is found.
pub(crate) struct SessionKeys<'a> {
    pub skill: &'a SkillId,
    pub caller: &'a Caller,
    /// It stands for the user and the chat that a question waits in.
    pub asked_in: Option<String>,
    /// When it expires, unless it has ended.
    pub due_at: Option<i64>,
    /// When it is deleted, once it has ended.
    pub expires_at: Option<i64>,
}

pub(crate) fn put(tx: &mut Tx, row: &SessionRow, keys: &SessionKeys, now: i64) {
    let SessionKeys { skill, caller, asked_in, due_at, expires_at } = keys;
    tx.queue(sql!(
        "INSERT INTO sessions (id, skill, user_id, org, group_id, conversation, status, asked_in, updated_at, due_at, expires_at, sealed)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
        ON CONFLICT (id) DO UPDATE SET status = $7, asked_in = $8, updated_at = $9, due_at = $10, expires_at = $11, sealed = $12",
        row.id, skill, caller.user_id(), caller.org_id(), caller.group, caller.conversation, row.status, asked_in, now, due_at,
        expires_at, row.sealed
    ));
}

/// Stores a session whose status and keys are as they were, which spares the indexes.
pub(crate) fn put_content(tx: &mut Tx, id: &str, sealed: &[u8], now: i64) {
    tx.queue(sql!(
        "UPDATE sessions SET sealed = $2, updated_at = $3 WHERE id = $1",
        id,
        sealed,
        now
    ));
}

pub(crate) async fn count_open(
    tx: &mut Tx,
    skill: &SkillId,
    caller: &Caller,
    now: i64,
) -> Result<u64> {
    let query = sql!(
        "SELECT COUNT(*) FROM sessions WHERE user_id = $1 AND org = $2 AND skill = $3 AND expires_at IS NULL AND due_at + 0 > $4",
        caller.user_id(),
        caller.org_id(),
        skill,
        now
    );
    query.count(tx).await
}

pub(crate) async fn open_of_skills(tx: &mut Tx, Range(first, last): &Range) -> Result<Vec<String>> {
    sql!(
        "SELECT id FROM sessions WHERE skill >= $1 AND skill <= $2 AND expires_at + 0 IS NULL",
        first,
        last
    )
    .column(tx)
    .await
}

/// The one that last asked something in this chat, and still waits.
pub(crate) async fn waiting_in(
    database: &Database,
    chat: &str,
    now: i64,
) -> Result<Option<Stored<SessionRow>>> {
    let query = sql!(
        "SELECT * FROM sessions WHERE asked_in = $1 AND due_at + 0 > $2 ORDER BY updated_at DESC, id DESC LIMIT 1",
        chat,
        now
    );
    Ok(query.stored(database.synced()).await?.pop())
}
