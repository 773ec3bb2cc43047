//! Guards and modifiers, which see or shape other skills' work and so apply only where they are bound.

use std::sync::Arc;

use super::resolve::Facts;
use super::{Catalog, Resolved, Use, VersionState};
use crate::store::sql;
use crate::text::shell_word;
use crate::{Caller, ErrorCode, Result, Role, SkillId};

impl Catalog {
    /// The guards or the modifiers that apply to `caller` and can run.
    pub async fn companions(&self, caller: &Caller, role: Role) -> Result<Vec<Resolved>> {
        let resolved =
            self.bound(caller, role).await?.into_iter().filter_map(|facts| facts.resolve().ok());
        Ok(resolved.filter(|resolved| resolved.release.manifest.role == role).collect())
    }

    /// The guards to ask before this caller's call of `target`. One that cannot run denies the call.
    pub async fn hooks(&self, target: &SkillId, caller: &Caller) -> Result<Vec<Resolved>> {
        let mut hooks = Vec::new();
        for facts in self.bound(caller, Role::Guard).await? {
            // A guard that has only ever been instructions has nothing to ask.
            let has_served =
                |state| matches!(state, VersionState::Approved | VersionState::Withdrawn);
            let has_hook = facts
                .skill
                .releases
                .iter()
                .any(|release| release.manifest.is_hook() && has_served(release.state));
            let id = facts.skill.id.clone();
            let Some(scope) = facts
                .access
                .deciding()
                .filter(|_| has_hook && id != *target)
                .map(|terms| shell_word(&terms.scope))
            else {
                continue;
            };
            let still_a_guard = |guard: Resolved| {
                ensure!(
                    guard.release.manifest.is_hook(),
                    Unavailable,
                    "{} is no longer a guard",
                    guard.release.label()
                );
                Ok(guard)
            };
            hooks.push(facts.resolve().and_then(still_a_guard).map_err(|error| {
                let fix = format!("to do without it: `skillhost unbind {id} --scope {scope}`");
                err!(Denied, "the guard {id} cannot run, so the call is denied: {error}; {fix}")
                    .with("guard", &id)
            })?);
        }
        Ok(hooks)
    }

    /// The skills whose deciding binding for `caller` is on, and was made for `role`. In order of id.
    async fn bound<'a>(&self, caller: &'a Caller, role: Role) -> Result<Vec<Facts<'a>>> {
        let mut ids = Vec::new();
        for scope in caller.scopes() {
            let load = || async {
                let query =
                    sql("SELECT skill, role FROM bindings WHERE scope = $1 AND role IS NOT NULL")
                        .text(&scope);
                Ok(Arc::from(
                    query
                        .all(&self.store.pool, |row| Ok((row.parse("skill")?, row.parse("role")?)))
                        .await?,
                ))
            };
            let companions = self.caches.companions.get(&scope, load).await?;
            ids.extend(
                companions
                    .iter()
                    .filter(|(_, bound_as)| *bound_as == role)
                    .map(|(id, _)| id.clone()),
            );
        }
        ids.sort();
        ids.dedup();

        let mut bound = Vec::new();
        for id in ids {
            match Box::pin(self.facts(
                &id,
                caller,
                if role == Role::Guard { Use::Guard } else { Use::Direct(None) },
            ))
            .await
            {
                Ok(facts)
                    if facts.access.deciding().is_some_and(|terms| terms.role == Some(role)) =>
                {
                    bound.push(facts)
                }
                Err(error) if error.code() != ErrorCode::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(bound)
    }
}
