//! Giving and taking back permissions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::damage::all_sound;
use super::skill::Skill;
use super::{Actor, Catalog, Change};
use crate::store::{Row, sql};
use crate::{Permission, Result, Scope, SkillId, text};

/// In one request, which is as many as a manifest can declare.
const MAX_PERMISSIONS: usize = 100;
/// For one skill in one scope. A wildcard origin covers any number of narrower ones.
const MAX_GRANTS: u64 = 1000;

/// The conditions of a new grant.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct GrantTerms {
    /// When it ends. By default it does not.
    pub expires_at: Option<Timestamp>,
    /// Whether a user's grant also counts in group chats, where others see the results.
    pub in_groups: bool,
}

/// A permission given to a skill.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Grant {
    /// What.
    pub permission: Permission,
    /// For whom.
    pub scope: Scope,
    /// Whether a user's grant also counts in group chats.
    pub in_groups: bool,
    /// `admin:NAME` or `user:ID`.
    pub granted_by: String,
    /// When it was given.
    #[schemars(with = "String")]
    pub granted_at: Timestamp,
    /// When it ends.
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
}

impl Grant {
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            permission: row.parse("permission")?,
            scope: row.parse("scope")?,
            in_groups: row.flag("in_groups")?,
            granted_by: row.get("granted_by")?,
            granted_at: row.time("granted_at")?,
            expires_at: row.optional_time("expires_at")?,
        })
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

/// The permissions as the audit log names them: with no version range, which has no effect and no limit.
fn checked(permissions: &[Permission]) -> Result<Vec<Permission>> {
    ensure!(
        permissions.len() <= MAX_PERMISSIONS,
        TooLarge,
        "{MAX_PERMISSIONS} permissions at most can be granted or revoked at once"
    );
    Ok(permissions.iter().map(Permission::grantable).collect())
}

impl Catalog {
    /// A scope's grants, the expired ones too. Fails if one is damaged.
    pub async fn grants_in(&self, id: &SkillId, scope: &Scope) -> Result<Vec<Grant>> {
        let query = sql("SELECT * FROM grants WHERE skill = $1 AND scope = $2");
        query.text(id).text(scope).all(&self.store.pool, Grant::read).await
    }

    pub async fn grant(
        &self,
        actor: &Actor,
        id: &SkillId,
        permissions: &[Permission],
        scope: &Scope,
        terms: &GrantTerms,
    ) -> Result<()> {
        actor.check_scope(scope)?;
        let named = checked(permissions)?;
        let now = self.clock.now();
        ensure!(
            terms.expires_at.is_none_or(|end| end > now),
            InvalidInput,
            "the expiry is in the past"
        );
        let mut edit = self.edit(actor).await?;
        let skill = Skill::require(&mut edit.tx, actor, id).await?;
        let count = || {
            sql("SELECT COUNT(*) AS grants FROM grants WHERE skill = $1 AND scope = $2")
                .text(id)
                .text(scope)
        };
        let room = count().one(&mut *edit.tx).await?.number("grants")?.max(MAX_GRANTS);
        // A grant is never older than the versions that it was given for, even if the clock has gone back.
        let granted_at =
            skill.open_to(actor).map(|release| release.published_at).fold(now, Timestamp::max);
        for permission in permissions {
            let ranged = *permission != permission.grantable();
            let as_declared = || {
                skill.open_to(actor).any(|release| {
                    release.manifest.declared().any(|declared| declared == permission)
                })
            };
            ensure!(
                !ranged || as_declared(),
                InvalidInput,
                "a grant has no version range; grant {}",
                permission.grantable()
            );
            // A grant that waited for some later version to ask would give that version more, unseen.
            if !skill.open_to(actor).any(|release| release.manifest.declares(permission)) {
                let declared = skill
                    .open_to(actor)
                    .next()
                    .map(|release| text::list(release.manifest.declared()))
                    .unwrap_or_default();
                let declared = if declared.is_empty() { "none" } else { &declared };
                return Err(err!(
                    Denied,
                    "{id} does not declare {permission}, so it cannot be granted; it declares {declared}"
                ));
            }
            ensure!(
                matches!(actor, Actor::Admin(_)) || !permission.needs_admin(),
                Denied,
                "only an admin can grant {permission}"
            );
            let statement = "INSERT INTO grants (skill, scope, permission, in_groups, granted_by, granted_at, expires_at)
                VALUES ($1, $2, $3, $4, $5, $6, $7)
                ON CONFLICT (skill, scope, permission) DO UPDATE SET in_groups = $4, granted_by = $5, granted_at = $6, expires_at = $7, org_unknown = 0";
            let upsert = sql(statement)
                .text(id)
                .text(scope)
                .text(permission.grantable())
                .flag(terms.in_groups)
                .text(actor);
            upsert
                .bind(granted_at.as_millisecond())
                .bind(terms.expires_at.map(Timestamp::as_millisecond))
                .run(&mut *edit.tx)
                .await?;
        }
        ensure!(
            count().one(&mut *edit.tx).await?.number("grants")? <= room,
            TooLarge,
            "{id} may have {MAX_GRANTS} grants at most for {scope}; revoke some"
        );
        let detail = json!({"permissions": named, "expires_at": terms.expires_at, "in_groups": terms.in_groups});
        edit.changed(Change::Terms(id.clone(), scope.clone()))
            .commit("grant", id, Some(scope), detail)
            .await
    }

    /// Takes back every grant in `scope` that one of `permissions` covers.
    pub async fn revoke(
        &self,
        actor: &Actor,
        id: &SkillId,
        permissions: &[Permission],
        scope: &Scope,
    ) -> Result<()> {
        scope.check()?;
        let permissions = checked(permissions)?;
        let mut edit = self.edit(actor).await?;
        Skill::require(&mut edit.tx, actor, id).await?;
        let wider = actor.also_removes_from(scope);
        let query = "SELECT * FROM grants WHERE skill = $1 AND (scope = $2 OR (scope = $3 AND org_unknown = 1))";
        let rows = sql(query).text(id).text(scope).text(wider).rows(&mut *edit.tx).await?;
        let grants = all_sound("grants", &rows, Grant::read);
        for permission in &permissions {
            // Otherwise a mistyped scope would look like a revocation that worked.
            let granted = grants.iter().any(|grant| permission.covers(&grant.permission));
            ensure!(
                granted,
                NotFound,
                "{id} has no grant of {permission} for {scope}, so nothing was revoked; see `skillhost show {id}`"
            );
        }
        for grant in &grants {
            if permissions.iter().any(|permission| permission.covers(&grant.permission)) {
                sql("DELETE FROM grants WHERE skill = $1 AND scope = $2 AND permission = $3")
                    .text(id)
                    .text(&grant.scope)
                    .text(&grant.permission)
                    .run(&mut *edit.tx)
                    .await?;
            }
        }
        edit.changed_terms(id, scope, wider)
            .commit("revoke", id, Some(scope), json!({"permissions": permissions}))
            .await
    }
}
