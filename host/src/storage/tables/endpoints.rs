//! The URLs of skills' endpoints.

use jiff::Timestamp;
use sqlx::FromRow;

use crate::storage::columns::{Int, Text};
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{BaseUrl, Result, Scope, SkillId};

#[derive(Clone, FromRow)]
pub(crate) struct EndpointRow {
    #[sqlx(try_from = "Text")]
    pub scope: Scope,
    pub name: String,
    #[sqlx(try_from = "Text")]
    pub url: BaseUrl,
    /// Whether the scope's user has set it, and not an admin.
    #[sqlx(try_from = "Int")]
    pub is_own: bool,
    #[sqlx(try_from = "Int")]
    pub updated_at: Timestamp,
}

pub(crate) async fn of_skill(database: &Database, skill: &SkillId) -> Result<Vec<EndpointRow>> {
    sql!("SELECT * FROM endpoints WHERE skill = $1 ORDER BY scope, name", skill)
        .sound(database)
        .await
}

pub(crate) fn put(tx: &mut Tx, skill: &SkillId, row: &EndpointRow) {
    let EndpointRow { scope, name, url, is_own, updated_at } = row;
    tx.queue(sql!(
        "INSERT INTO endpoints (skill, scope, name, url, is_own, updated_at) VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (skill, scope, name) DO UPDATE SET url = $4, is_own = $5, updated_at = $6",
        skill, scope, name, url, is_own, updated_at
    ));
}

/// Returns how many there were. Given a `user`, it leaves one that an admin has set.
pub(crate) async fn remove(
    tx: &mut Tx,
    skill: &SkillId,
    scope: &Scope,
    name: &str,
    user: Option<&str>,
) -> Result<u64> {
    tx.run(sql!(
        "DELETE FROM endpoints WHERE skill = $1 AND scope = $2 AND name = $3 AND is_own >= $4",
        skill,
        scope,
        name,
        user.is_some()
    ))
    .await
}

pub(crate) async fn of_scope(
    database: &Database,
    scope: &Scope,
) -> Result<Vec<(SkillId, EndpointRow)>> {
    sql!("SELECT * FROM endpoints WHERE scope = $1", scope).by_skill(database).await
}
