//! Inbound webhooks.

use jiff::Timestamp;
use sqlx::FromRow;

use crate::storage::columns::{Int, Text};
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{Result, Scope, SkillId};

#[derive(FromRow)]
pub(crate) struct WebhookRow {
    pub id: String,
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    #[sqlx(try_from = "Text")]
    pub scope: Scope,
    pub event: String,
    pub sealed: Vec<u8>,
    #[sqlx(try_from = "Int")]
    pub created_at: Timestamp,
}

pub(crate) async fn get(database: &Database, id: &str) -> Result<Option<WebhookRow>> {
    sql!("SELECT * FROM webhooks WHERE id = $1", id).optional(database).await
}

pub(crate) async fn id(
    tx: &mut Tx,
    skill: &SkillId,
    scope: &Scope,
    event: &str,
) -> Result<Option<String>> {
    sql!(
        "SELECT id FROM webhooks WHERE skill = $1 AND scope = $2 AND event = $3",
        skill,
        scope,
        event
    )
    .value(tx)
    .await
}

pub(crate) async fn of_skill(database: &Database, skill: &SkillId) -> Result<Vec<WebhookRow>> {
    sql!("SELECT * FROM webhooks WHERE skill = $1 ORDER BY scope, event", skill)
        .sound(database)
        .await
}

pub(crate) async fn in_scope(database: &Database, scope: &Scope) -> Result<Vec<WebhookRow>> {
    sql!("SELECT * FROM webhooks WHERE scope = $1", scope).sound(database).await
}

pub(crate) fn put(tx: &mut Tx, row: &WebhookRow) {
    let WebhookRow { id, skill, scope, event, sealed, created_at } = row;
    tx.queue(sql!(
        "INSERT INTO webhooks (id, skill, scope, event, sealed, created_at) VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (id) DO UPDATE SET sealed = $5, created_at = $6",
        id, skill, scope, event, sealed, created_at
    ));
}

pub(crate) fn remove(tx: &mut Tx, id: &str) {
    tx.queue(sql!("DELETE FROM webhooks WHERE id = $1", id));
}
