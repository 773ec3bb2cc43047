//! Grants of permissions.

use jiff::Timestamp;
use sqlx::FromRow;

use super::scopes::Removal;
use crate::storage::columns::{Int, Text};
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{Permission, Result, Scope, SkillId};

#[derive(FromRow)]
pub(crate) struct GrantRow {
    #[sqlx(try_from = "Text")]
    pub scope: Scope,
    #[sqlx(try_from = "Text")]
    pub permission: Permission,
    #[sqlx(try_from = "Int")]
    pub in_groups: bool,
    pub granted_by: String,
    #[sqlx(try_from = "Int")]
    pub granted_at: Timestamp,
    #[sqlx(try_from = "Int")]
    pub expires_at: Option<Timestamp>,
    #[sqlx(try_from = "Int")]
    pub org_unknown: bool,
}

pub(crate) async fn of_skill(database: &Database, skill: &SkillId) -> Result<Vec<GrantRow>> {
    sql!("SELECT * FROM grants WHERE skill = $1 ORDER BY scope, permission", skill)
        .sound(database)
        .await
}

/// Fails if one is damaged.
pub(crate) async fn in_scope(
    database: &Database,
    skill: &SkillId,
    scope: &Scope,
) -> Result<Vec<GrantRow>> {
    sql!("SELECT * FROM grants WHERE skill = $1 AND scope = $2", skill, scope).all(database).await
}

/// Those that `removal` reaches.
pub(crate) async fn removable(
    tx: &mut Tx,
    skill: &SkillId,
    removal: &Removal,
) -> Result<Vec<GrantRow>> {
    let query = sql!(
        "SELECT * FROM grants WHERE skill = $1 AND scope = $2 AND org_unknown >= $3",
        skill,
        removal.scope(),
        removal.org_unknown()
    );
    query.sound(tx).await
}

pub(crate) async fn count(tx: &mut Tx, skill: &SkillId, scope: &Scope) -> Result<u64> {
    sql!("SELECT COUNT(*) FROM grants WHERE skill = $1 AND scope = $2", skill, scope)
        .count(tx)
        .await
}

pub(crate) fn put(tx: &mut Tx, skill: &SkillId, row: &GrantRow) {
    let GrantRow { scope, permission, in_groups, granted_by, granted_at, expires_at, org_unknown } =
        row;
    tx.queue(sql!(
        "INSERT INTO grants (skill, scope, permission, in_groups, granted_by, granted_at, expires_at, org_unknown)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
        ON CONFLICT (skill, scope, permission) DO UPDATE SET in_groups = $4, granted_by = $5, granted_at = $6, expires_at = $7, org_unknown = $8",
        skill, scope, permission, in_groups, granted_by, granted_at, expires_at, org_unknown
    ));
}

pub(crate) fn remove(tx: &mut Tx, skill: &SkillId, grant: &GrantRow) {
    tx.queue(sql!(
        "DELETE FROM grants WHERE skill = $1 AND scope = $2 AND permission = $3",
        skill,
        grant.scope,
        grant.permission
    ));
}

pub(crate) async fn of_scope(
    database: &Database,
    scope: &Scope,
) -> Result<Vec<(SkillId, GrantRow)>> {
    sql!("SELECT * FROM grants WHERE scope = $1", scope).by_skill(database).await
}
