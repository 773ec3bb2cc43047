//! Admins' bindings, and users' preferences.

use serde_json::Value;
use sqlx::FromRow;

use super::scopes::Removal;
use crate::storage::columns::{Int, Text};
use crate::storage::database::{Database, Reader};
use crate::storage::query::all_or_refuse;
use crate::storage::transaction::Tx;
use crate::types::{Result, Role, Scope, SkillId, VersionChoice};

#[derive(FromRow)]
pub(crate) struct BindingRow {
    #[sqlx(try_from = "Text")]
    pub scope: Scope,
    #[sqlx(try_from = "Int")]
    pub enabled: bool,
    #[sqlx(try_from = "Int")]
    pub opt_in: bool,
    #[sqlx(try_from = "Text")]
    pub version: Option<VersionChoice>,
    #[sqlx(try_from = "Int")]
    pub priority: Option<i32>,
    #[sqlx(try_from = "Text")]
    pub config: Option<Value>,
    /// Set if it is not off, and was made for a guard or a modifier.
    #[sqlx(try_from = "Text")]
    pub role: Option<Role>,
}

#[derive(FromRow)]
pub(crate) struct PreferenceRow {
    #[sqlx(try_from = "Text")]
    pub scope: Scope,
    #[sqlx(try_from = "Int")]
    pub enabled: bool,
    #[sqlx(try_from = "Int")]
    pub priority: Option<i32>,
    #[sqlx(try_from = "Text")]
    pub config: Option<Value>,
    #[sqlx(try_from = "Text")]
    pub role: Option<Role>,
    #[sqlx(try_from = "Int")]
    pub org_unknown: bool,
}

/// Fails if it is damaged.
pub(crate) async fn get(
    from: Reader<'_>,
    skill: &SkillId,
    scope: &Scope,
) -> Result<Option<BindingRow>> {
    let rows = sql!("SELECT * FROM bindings WHERE skill = $1 AND scope = $2", skill, scope)
        .raw(from)
        .await?;
    Ok(all_or_refuse(&rows, "bindings", skill)?.pop())
}

pub(crate) async fn of_skill(from: Reader<'_>, skill: &SkillId) -> Result<Vec<BindingRow>> {
    sql!("SELECT * FROM bindings WHERE skill = $1 ORDER BY scope", skill).sound(from).await
}

pub(crate) fn put(tx: &mut Tx, skill: &SkillId, row: &BindingRow) {
    let BindingRow { scope, enabled, opt_in, version, priority, config, role } = row;
    tx.queue(sql!(
        "INSERT INTO bindings (skill, scope, enabled, opt_in, version, priority, config, role) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
        ON CONFLICT (skill, scope) DO UPDATE SET enabled = $3, opt_in = $4, version = $5, priority = $6, config = $7, role = $8",
        skill, scope, enabled, opt_in, version, priority, config, role
    ));
}

/// Says whether there was one.
pub(crate) async fn remove(tx: &mut Tx, skill: &SkillId, scope: &Scope) -> Result<bool> {
    Ok(tx.run(sql!("DELETE FROM bindings WHERE skill = $1 AND scope = $2", skill, scope)).await?
        > 0)
}

pub(crate) async fn preferences(
    database: &Database,
    skill: &SkillId,
) -> Result<Vec<PreferenceRow>> {
    sql!("SELECT * FROM preferences WHERE skill = $1 ORDER BY scope", skill).sound(database).await
}

pub(crate) async fn has_preference(tx: &mut Tx, skill: &SkillId, scope: &Scope) -> Result<bool> {
    sql!("SELECT 1 FROM preferences WHERE skill = $1 AND scope = $2", skill, scope).exists(tx).await
}

pub(crate) fn put_preference(tx: &mut Tx, skill: &SkillId, row: &PreferenceRow) {
    let PreferenceRow { scope, enabled, priority, config, role, org_unknown } = row;
    tx.queue(sql!(
        "INSERT INTO preferences (skill, scope, enabled, priority, config, role, org_unknown) VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (skill, scope) DO UPDATE SET enabled = $3, priority = $4, config = $5, role = $6, org_unknown = $7",
        skill, scope, enabled, priority, config, role, org_unknown
    ));
}

/// Returns how many there were.
pub(crate) async fn remove_preference(tx: &mut Tx, skill: &SkillId, from: &Removal) -> Result<u64> {
    tx.run(sql!(
        "DELETE FROM preferences WHERE skill = $1 AND scope = $2 AND org_unknown >= $3",
        skill,
        from.scope(),
        from.org_unknown()
    ))
    .await
}

#[derive(FromRow)]
pub(crate) struct RoleRow {
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    #[sqlx(try_from = "Text")]
    pub role: Role,
}

/// The guards and modifiers that a scope has a binding or a preference for.
pub(crate) async fn roles(database: &Database, scope: &Scope) -> Result<Vec<RoleRow>> {
    let query = sql!(
        "SELECT skill, role FROM bindings WHERE scope = $1 AND role IS NOT NULL
        UNION ALL SELECT skill, role FROM preferences WHERE scope = $1 AND role IS NOT NULL",
        scope
    );
    all_or_refuse(&query.raw(database).await?, "bindings", "a guard or a modifier")
}

pub(crate) async fn preferences_in(
    database: &Database,
    scope: &Scope,
) -> Result<Vec<(SkillId, PreferenceRow)>> {
    sql!("SELECT * FROM preferences WHERE scope = $1", scope).by_skill(database).await
}
