//! All that is set for a skill in one scope, and which scopes are a user's.

use sqlx::Row as _;

use super::allowances::AllowanceRow;
use super::bindings::{BindingRow, PreferenceRow};
use super::endpoints::EndpointRow;
use super::grants::GrantRow;
use super::secrets::SecretRow;
use crate::storage::database::Reader;
use crate::storage::query::{all_or_refuse, sound};
use crate::storage::transaction::Tx;
use crate::types::{Result, Scope, SkillId};

#[derive(Default)]
pub(crate) struct ScopeRows {
    pub binding: Option<BindingRow>,
    pub preference: Option<PreferenceRow>,
    pub grants: Vec<GrantRow>,
    pub secrets: Vec<SecretRow>,
    pub endpoints: Vec<EndpointRow>,
    pub allowance: Option<AllowanceRow>,
}

/// A damaged grant counts as none. Without any other row a wider scope's would count, so that refuses.
pub(crate) async fn load(
    mut from: Reader<'_>,
    skill: &SkillId,
    scope: &Scope,
) -> Result<ScopeRows> {
    // A user's first call waits for this, and most scopes hold only grants or nothing. So one query reads the
    // grants, and counts the rest.
    let query = sql!(
        "SELECT grants.*, others FROM (SELECT (SELECT COUNT(*) FROM bindings WHERE skill = $1 AND scope = $2)
            + (SELECT COUNT(*) FROM preferences WHERE skill = $1 AND scope = $2)
            + (SELECT COUNT(*) FROM secrets WHERE skill = $1 AND scope = $2)
            + (SELECT COUNT(*) FROM endpoints WHERE skill = $1 AND scope = $2)
            + (SELECT COUNT(*) FROM allowances WHERE skill = $1 AND scope = $2) AS others) AS counted
        LEFT JOIN grants ON skill = $1 AND scope = $2",
        skill, scope
    );
    let rows = query.raw(&mut from).await?;
    let grants = rows
        .iter()
        .filter(|row| !matches!(row.try_get::<Option<String>, _>("permission"), Ok(None)));
    let grants = grants.filter_map(sound).collect();
    if rows.iter().all(|row| matches!(row.try_get::<i64, _>("others"), Ok(0))) {
        return Ok(ScopeRows { grants, ..ScopeRows::default() });
    }
    let binding = super::bindings::get((&mut from).into(), skill, scope).await?;
    let preferences =
        sql!("SELECT * FROM preferences WHERE skill = $1 AND scope = $2", skill, scope);
    let preference = all_or_refuse(&preferences.raw(&mut from).await?, "preferences", skill)?.pop();
    let secrets = sql!("SELECT * FROM secrets WHERE skill = $1 AND scope = $2", skill, scope);
    let secrets = all_or_refuse(&secrets.raw(&mut from).await?, "secrets", skill)?;
    let endpoints = sql!("SELECT * FROM endpoints WHERE skill = $1 AND scope = $2", skill, scope);
    let endpoints = all_or_refuse(&endpoints.raw(&mut from).await?, "endpoints", skill)?;
    let allowances = sql!("SELECT * FROM allowances WHERE skill = $1 AND scope = $2", skill, scope);
    let allowance = all_or_refuse(&allowances.raw(from).await?, "allowances", skill)?.pop();
    Ok(ScopeRows { binding, preference, grants, secrets, endpoints, allowance })
}

/// Where a removal takes rows from.
#[derive(Clone)]
pub(crate) enum Removal {
    All(Scope),
    /// Only the rows that were stored before organizations were recorded with them.
    Migrated(Scope),
}

impl Removal {
    pub fn scope(&self) -> &Scope {
        let (Self::All(scope) | Self::Migrated(scope)) = self;
        scope
    }

    /// The least that a row's `org_unknown` must be.
    pub(super) fn org_unknown(&self) -> bool {
        matches!(self, Self::Migrated(_))
    }
}

/// Notes a scope of the form `user@ORG:ID`, which no index could find by its user.
pub(crate) fn remember(tx: &mut Tx, scope: &Scope) {
    if let (Some(user), Some(_)) = (scope.user(), scope.within()) {
        tx.queue(sql!(
            "INSERT INTO user_scopes (user_id, scope) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            user,
            scope
        ));
    }
}

/// The user's own scope, and those within each organization that anything was stored for.
pub(crate) async fn of_user(from: Reader<'_>, user: &str) -> Result<Vec<Scope>> {
    let scopes = sql!("SELECT scope FROM user_scopes WHERE user_id = $1", user)
        .column::<String>(from)
        .await?;
    Ok([Scope::User(user.into())]
        .into_iter()
        .chain(scopes.iter().flat_map(|scope| scope.parse()))
        .collect())
}
