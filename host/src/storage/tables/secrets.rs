//! Secrets' encrypted values.

use jiff::Timestamp;
use serde_json::json;
use sqlx::FromRow;

use super::scopes::Removal;
use crate::storage::columns::{Int, Text};
use crate::storage::database::Database;
use crate::storage::paging;
use crate::storage::transaction::Tx;
use crate::types::{Origin, Page, Paged, Result, Scope, SkillId};

#[derive(Clone, FromRow)]
pub(crate) struct SecretRow {
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    #[sqlx(try_from = "Text")]
    pub scope: Scope,
    pub name: String,
    #[sqlx(try_from = "Text")]
    pub origin: Origin,
    pub sealed: Vec<u8>,
    #[sqlx(try_from = "Int")]
    pub updated_at: Timestamp,
    #[sqlx(try_from = "Int")]
    pub org_unknown: bool,
}

impl SecretRow {
    /// What binds its encrypted value to this row.
    pub fn sealed_for(&self) -> String {
        json!(["secret", self.skill, self.name, self.scope, self.origin]).to_string()
    }
}

pub(crate) fn put(tx: &mut Tx, row: &SecretRow) {
    let SecretRow { skill, scope, name, origin, sealed, updated_at, org_unknown } = row;
    tx.queue(sql!(
        "INSERT INTO secrets (skill, scope, name, origin, sealed, updated_at, org_unknown) VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (skill, scope, name, origin) DO UPDATE SET sealed = $5, updated_at = $6, org_unknown = $7, refreshing_until = NULL",
        skill, scope, name, origin, sealed, updated_at, org_unknown
    ));
}

/// Returns how many values there were, for any origin.
pub(crate) async fn remove(
    tx: &mut Tx,
    skill: &SkillId,
    name: &str,
    from: &Removal,
) -> Result<u64> {
    tx.run(sql!(
        "DELETE FROM secrets WHERE skill = $1 AND scope = $2 AND name = $3 AND org_unknown >= $4",
        skill,
        from.scope(),
        name,
        from.org_unknown()
    ))
    .await
}

pub(crate) async fn page(
    database: &Database,
    of: Option<&SkillId>,
    within: Option<&Scope>,
    page: &Page,
) -> Result<Paged<SecretRow>> {
    let [skill, name, origin, scope] = paging::key(page)?;
    let last = of.map_or("~", SkillId::as_str);
    let skill = skill.max(of.map_or("", SkillId::as_str));
    let query = match within {
        Some(scope) => sql!(
            "SELECT * FROM secrets WHERE scope = $2 AND (skill, name, origin) > ($1, $3, $4) AND skill <= $5
            ORDER BY skill, name, origin LIMIT $6",
            skill, scope, name, origin, last, page.limit
        ),
        None => sql!(
            "SELECT * FROM secrets WHERE (skill, scope, name, origin) > ($1, $2, $3, $4) AND skill <= $5
            ORDER BY skill, scope, name, origin LIMIT $6",
            skill, scope, name, origin, last, page.limit
        ),
    };
    query.page(database, page, &["skill", "name", "origin", "scope"]).await
}

/// The row that was `seen`, as it is now.
pub(crate) async fn reread(database: &Database, seen: &SecretRow) -> Result<Option<SecretRow>> {
    let query = sql!(
        "SELECT * FROM secrets WHERE skill = $1 AND scope = $2 AND name = $3 AND origin = $4",
        seen.skill,
        seen.scope,
        seen.name,
        seen.origin
    );
    query.optional(database).await
}

/// Takes the right to refresh a token `until` a time, unless its value has changed or another has that right.
pub(crate) async fn begin_refresh(
    database: &Database,
    seen: &SecretRow,
    now: i64,
    until: i64,
) -> Result<bool> {
    let update = sql!(
        "UPDATE secrets SET refreshing_until = $6 WHERE skill = $1 AND scope = $2 AND name = $3 AND origin = $4 AND sealed = $5
        AND COALESCE(refreshing_until, 0) <= $7",
        seen.skill, seen.scope, seen.name, seen.origin, seen.sealed, until, now
    );
    Ok(database.execute(update).await? == 1)
}

/// Stores the outcome of a refresh, unless the value has changed since it was `seen`.
pub(crate) fn finish_refresh(tx: &mut Tx, seen: &SecretRow, sealed: &[u8]) {
    tx.queue(sql!(
        "UPDATE secrets SET sealed = $6, refreshing_until = NULL WHERE skill = $1 AND scope = $2 AND name = $3 AND origin = $4 AND sealed = $5",
        seen.skill, seen.scope, seen.name, seen.origin, seen.sealed, sealed
    ));
}

/// A refresh under way must find the row as it left it, or its rotated refresh token would be lost.
pub(crate) fn replace_unless_refreshing(tx: &mut Tx, seen: &SecretRow, sealed: &[u8]) {
    tx.queue(sql!(
        "UPDATE secrets SET sealed = $6 WHERE skill = $1 AND scope = $2 AND name = $3 AND origin = $4 AND sealed = $5
        AND refreshing_until IS NULL",
        seen.skill, seen.scope, seen.name, seen.origin, seen.sealed, sealed
    ));
}
