//! What users choose for themselves, within what admins allow.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use sqlx::AnyConnection;

use super::precedence::Switch;
use super::skill::Skill;
use super::{Access, Actor, BindingChange, Catalog, Change, VersionChoice, VersionState, damage};
use crate::store::{Row, sql};
use crate::{Caller, Result, Role, Scope, SkillId};

/// A user's own choices for a skill. They never change its version, turn on what an admin has turned
/// off, or touch a guard that an admin has bound.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Preference {
    /// On or off.
    pub enabled: bool,
    /// Replaces the manifest's priority, unless the deciding binding does.
    pub priority: Option<i32>,
    /// Replaces the config of a binding for the user, their organization or the system.
    pub config: Option<Value>,
    /// Set if it is on, and was made for a guard or a modifier.
    #[serde(skip)]
    pub(super) role: Option<Role>,
}

impl Preference {
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            enabled: row.flag("enabled")?,
            priority: row.get::<Option<i64>>("priority")?.map(|priority| priority as i32),
            config: row.json("config")?,
            role: row.optional_parse("role")?,
        })
    }
}

impl Catalog {
    /// Returns the preference as it is stored.
    pub async fn set_preference(
        &self,
        actor: &Actor,
        id: &SkillId,
        scope: &Scope,
        change: &BindingChange,
    ) -> Result<Preference> {
        actor.check_scope(scope)?;
        change.check()?;
        let user = scope.user().ok_or_else(|| {
            err!(InvalidInput, "a preference is one user's; give the scope user:ID or user@ORG:ID")
        })?;
        ensure!(
            change.chosen_version().is_none_or(|version| *version == VersionChoice::Latest)
                && change.opt_in != Some(true),
            Denied,
            "only an admin's binding chooses the version of {id}, or makes it opt-in"
        );
        let mut edit = self.edit(actor).await?;
        let skill = Skill::require(&mut edit.tx, actor, id).await?;
        let caller = Caller { org: scope.within().map(String::from), ..Caller::user(user) };
        let access = Access::stored(&mut edit.tx, id, &caller, self.clock.now()).await?;
        if let Some(guard) = access.imposed_guard() {
            return Err(err!(
                Denied,
                "{id} is a guard that an admin has bound for {guard}, which no user can change"
            ));
        }

        // The first preference in an organization starts from the one that has counted there.
        let old = access.preference().map(|(_, old)| old.clone()).unwrap_or_default();
        let (enabled, new_config) =
            (change.enabled.unwrap_or(true), change.config.as_ref().and_then(Option::as_ref));
        let mut approved = skill.open_to(actor).filter(|it| it.state == VersionState::Approved);
        let release = approved
            .find(|release| access.binding().is_none_or(|it| it.version.admits(release.version())))
            .or(skill.current());
        if enabled {
            if let Switch::Off(off) = access.switch() {
                ensure!(
                    is_allowed_elsewhere(&mut edit.tx, id, scope, off).await?,
                    Denied,
                    "an admin has turned {id} off for {off}, so no user can turn it on"
                );
            }
            if !old.enabled {
                skill.check_takes_bindings()?;
            }
            ensure!(
                release.is_some(),
                Unavailable,
                "{id} has no usable version; see `skillhost show {id}`"
            );
        }
        if let Some(release) = release.filter(|_| new_config.is_some()) {
            release.check_config(new_config)?;
        }
        let preference = Preference {
            enabled,
            priority: change.priority.unwrap_or(old.priority),
            config: change.config.clone().unwrap_or(old.config),
            role: release.filter(|_| enabled).and_then(|release| release.bound_role()),
        };

        let statement = "INSERT INTO preferences (skill, scope, enabled, priority, config, role) VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (skill, scope) DO UPDATE SET enabled = $3, priority = $4, config = $5, role = $6, org_unknown = 0";
        sql(statement)
            .text(id)
            .text(scope)
            .flag(enabled)
            .bind(preference.priority.map(i64::from))
            .optional_text(preference.config.as_ref())
            .optional_text(preference.role)
            .run(&mut *edit.tx)
            .await?;
        let detail = json!({"enabled": enabled, "priority": preference.priority, "config": preference.config.is_some()});
        edit.changed(Change::Terms(id.clone(), scope.clone()))
            .commit("preference.set", id, Some(scope), detail)
            .await?;
        Ok(preference)
    }

    pub async fn remove_preference(
        &self,
        actor: &Actor,
        id: &SkillId,
        scope: &Scope,
    ) -> Result<()> {
        let mut edit = self.edit(actor).await?;
        let wider = actor.also_removes_from(scope);
        let delete = "DELETE FROM preferences WHERE skill = $1 AND (scope = $2 OR (scope = $3 AND org_unknown = 1))";
        let found = sql(delete).text(id).text(scope).text(wider).run(&mut *edit.tx).await?;
        ensure!(found > 0, NotFound, "{id} has no preference of {scope}");
        edit.changed_terms(id, scope, wider)
            .commit("preference.remove", id, Some(scope), json!({}))
            .await
    }
}

/// Whether a binding that beats the one for `off` could apply where the preference for `own` counts: in
/// some chat, or in an organization if `own` names none.
async fn is_allowed_elsewhere(
    connection: &mut AnyConnection,
    id: &SkillId,
    own: &Scope,
    off: &Scope,
) -> Result<bool> {
    let query = "SELECT skill, scope FROM bindings WHERE skill = $1 AND (enabled = 1 OR opt_in = 1) AND scope NOT LIKE 'user:%'";
    let rows = sql(query).text(id).rows(connection).await?;
    let others = damage::all_sound("bindings", &rows, |row| row.parse::<Scope>("scope"));
    Ok(others.iter().any(|other| match (other.in_any_org(), other.within(), own.within()) {
        (_, Some(theirs), Some(ours)) if theirs != ours => false,
        (Scope::Conversation(_) | Scope::Group(_) | Scope::Agent(_), ..) => true,
        (Scope::User(user), Some(_), None) => own.user() == Some(user),
        (Scope::Org(_), _, None) => *off == Scope::System,
        _ => false,
    }))
}
