//! Events that have reached some of their listeners, and have more to reach.

use sqlx::FromRow;

use crate::storage::transaction::Tx;
use crate::storage::work::{Record, Stored};
use crate::types::{Caller, Result};

#[derive(FromRow)]
pub(crate) struct EventRow {
    pub id: String,
    /// The id of the last schedule that it has reached.
    pub reached: String,
    pub sealed: Vec<u8>,
}

impl Record for EventRow {
    const TABLE: &str = "events";
    const NOUN: &str = "event";
}

pub(crate) fn insert(tx: &mut Tx, row: &EventRow, caller: &Caller, due_at: i64) {
    tx.queue(sql!(
        "INSERT INTO events (id, user_id, reached, due_at, sealed) VALUES ($1, $2, $3, $4, $5)",
        row.id,
        caller.user_id(),
        row.reached,
        due_at,
        row.sealed
    ));
}

/// Locks it, and keeps workers away until `due_at`.
pub(crate) async fn take(tx: &mut Tx, id: &str, due_at: i64) -> Result<Option<Stored<EventRow>>> {
    Ok(sql!("UPDATE events SET due_at = $2 WHERE id = $1 RETURNING *", id, due_at)
        .stored(tx)
        .await?
        .pop())
}

/// With nothing `reached`, it has reached all, and is deleted.
pub(crate) fn advance(tx: &mut Tx, id: &str, reached: Option<&str>) {
    tx.queue(match reached {
        Some(reached) => sql!("UPDATE events SET reached = $2 WHERE id = $1", id, reached),
        None => sql!("DELETE FROM events WHERE id = $1", id),
    });
}
