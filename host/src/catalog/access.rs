//! The rules of precedence: whose binding, grant, secret and allowance count for a caller.

use std::sync::Arc;

use jiff::Timestamp;

use super::secrets::StoredSecret;
use super::{Allowance, Binding, Catalog, Grant, Release};
use crate::store::sql;
use crate::text::{list, shell_word};
use crate::{Caller, Error, Permission, Result, Role, Scope, SecretUse, SkillId};

/// All that one scope has set for one skill.
pub(super) struct Terms {
    pub scope: Scope,
    pub binding: Option<Binding>,
    /// Set if the binding is on, and was made for a guard or a modifier.
    pub role: Option<Role>,
    pub grants: Vec<Grant>,
    secrets: Vec<StoredSecret>,
    allowance: Option<Allowance>,
}

/// One skill's terms for one caller at one instant.
pub(crate) struct Access {
    skill: SkillId,
    /// Narrowest scope first.
    pub(super) terms: Vec<Arc<Terms>>,
    in_group: bool,
    now: Timestamp,
}

impl Catalog {
    pub async fn access(&self, skill: &SkillId, caller: &Caller) -> Result<Access> {
        let mut terms = Vec::with_capacity(6);
        for scope in caller.scopes() {
            let key = (skill.clone(), scope);
            terms.push(self.caches.terms.get(&key, || self.load_terms(skill, &key.1)).await?);
        }
        Ok(Access {
            skill: skill.clone(),
            terms,
            in_group: caller.in_group(),
            now: self.clock.now(),
        })
    }

    async fn load_terms(&self, skill: &SkillId, scope: &Scope) -> Result<Arc<Terms>> {
        let query = |text: &'static str| sql(text).text(skill).text(scope);
        let connection = &mut *self.connection().await?;
        // A user's first call waits for this, and most scopes hold only grants or nothing. So one query reads the grants, and
        // counts the rest.
        let rows = query("SELECT grants.*, others FROM (SELECT (SELECT COUNT(*) FROM bindings WHERE skill = $1 AND scope = $2)
            + (SELECT COUNT(*) FROM secrets WHERE skill = $1 AND scope = $2)
            + (SELECT COUNT(*) FROM allowances WHERE skill = $1 AND scope = $2) AS others) AS counted
            LEFT JOIN grants ON skill = $1 AND scope = $2");
        let (role, binding, grants, secrets, allowance) = Default::default();
        let mut terms = Terms { scope: scope.clone(), role, binding, grants, secrets, allowance };
        let mut has_others = false;
        for row in rows.rows(&mut *connection).await? {
            has_others = row.flag("others")?;
            if row.get::<Option<String>>("permission")?.is_some() {
                terms.grants.push(Grant::read(&row)?);
            }
        }
        if has_others {
            let binding = query("SELECT * FROM bindings WHERE skill = $1 AND scope = $2");
            if let Some(row) = binding.optional(&mut *connection).await? {
                (terms.role, terms.binding) =
                    (row.optional_parse("role")?, Some(Binding::read(&row)?));
            }
            terms.secrets = query("SELECT * FROM secrets WHERE skill = $1 AND scope = $2")
                .all(&mut *connection, StoredSecret::read)
                .await?;
            terms.allowance = query("SELECT * FROM allowances WHERE skill = $1 AND scope = $2")
                .all(connection, Allowance::read)
                .await?
                .pop();
        }
        Ok(Arc::new(terms))
    }
}

impl Access {
    /// The terms whose binding decides: the narrowest, except that an agent's "off" beats a group's
    /// "on", and that nothing beats a system guard.
    pub(super) fn deciding(&self) -> Option<&Terms> {
        if let Some(system) = self.terms.last().filter(|system| system.role == Some(Role::Guard)) {
            return Some(system);
        }
        let mut bound =
            self.terms.iter().filter_map(|terms| Some((&**terms, terms.binding.as_ref()?.enabled)));
        match (bound.next()?, bound.next()) {
            (
                (Terms { scope: Scope::Group(_), .. }, true),
                Some((agent @ Terms { scope: Scope::Agent(_), .. }, false)),
            ) => Some(agent),
            ((narrowest, _), _) => Some(narrowest),
        }
    }

    pub fn binding(&self) -> Option<&Binding> {
        self.deciding()?.binding.as_ref()
    }

    pub fn allowance(&self) -> Option<Allowance> {
        self.terms.iter().find_map(|terms| terms.allowance).filter(Allowance::limits_anything)
    }

    /// Each grant of `permission` in the caller's scopes, with the reason if it does not count.
    pub(super) fn weigh<'a>(
        &'a self,
        release: &Release,
        permission: &Permission,
        personal: bool,
    ) -> impl Iterator<Item = (&'a Grant, Option<&'static str>)> {
        let grants = self
            .terms
            .iter()
            .flat_map(|terms| &terms.grants)
            .filter(|grant| grant.permission.covers(permission));
        let asked_since = release.asked_since(permission);
        grants.map(move |grant| {
            let objection = if grant.has_expired(self.now) {
                Some("has expired")
            } else if asked_since.is_some_and(|since| grant.granted_at < since) {
                Some("is older than this version's asking for it")
            } else if personal && !grant.scope.speaks_for_user() {
                Some("cannot open a user's own data")
            } else if self.in_group && matches!(grant.scope, Scope::User(_)) && !grant.in_groups {
                Some("was not given for use in groups")
            } else {
                None
            };
            (grant, objection)
        })
    }

    fn counts(&self, release: &Release, permission: &Permission, personal: bool) -> bool {
        self.weigh(release, permission, personal).any(|(_, objection)| objection.is_none())
    }

    /// Whether a grant counts. Whether the permission is declared is the caller's to check.
    pub fn is_granted(&self, release: &Release, permission: &Permission) -> bool {
        self.counts(release, permission, is_personal(release, permission))
    }

    /// The required permissions that are not granted.
    pub fn missing(&self, release: &Release) -> Vec<Permission> {
        release
            .manifest
            .permissions
            .iter()
            .filter(|permission| !self.is_granted(release, permission))
            .map(Permission::grantable)
            .collect()
    }

    /// The narrowest value that may be used. The grant of the secret is the caller's to check.
    pub fn secret(
        &self,
        release: &Release,
        name: &str,
        declared: &SecretUse,
    ) -> Option<&StoredSecret> {
        let stored = self.terms.iter().flat_map(|terms| &terms.secrets);
        stored
            .filter(|secret| secret.info.name == name && secret.info.origin == declared.origin)
            .find(|secret| match secret.info.scope {
                Scope::User(_) => self.counts(release, &Permission::Secret(name.into()), true),
                _ => !declared.personal,
            })
    }

    /// Fails if a required secret has no value.
    pub fn require_secrets(&self, release: &Release) -> Result<()> {
        let required = release.manifest.secrets.iter().filter(|(name, _)| {
            release.manifest.permissions.contains(&Permission::Secret(name.to_string()))
        });
        let missing: Vec<_> = required
            .filter(|(name, declared)| self.secret(release, name, declared).is_none())
            .collect();
        let Some((name, declared)) = missing.first() else { return Ok(()) };
        let (id, origin, scope) = (&self.skill, &declared.origin, shell_word(self.own_scope()));
        let fix = format!(
            "`skillhost secret set {id}@{} {name} --scope {scope}`",
            release.manifest.version
        );
        let names: Vec<_> = missing.iter().map(|(name, _)| name).collect();
        Err(err!(
            SecretRequired,
            "{id} needs a value of the secret {name} for {origin}; set one with {fix}"
        )
        .with("skill", id)
        .with("secrets", names))
    }

    /// The refusal for `missing`, with the command that would grant it.
    pub fn permission_required(&self, release: &Release, missing: &[Permission]) -> Error {
        let weighed = missing.iter().flat_map(|permission| {
            self.weigh(release, permission, is_personal(release, permission))
        });
        let mut objections = weighed.filter_map(|(grant, objection)| {
            Some(format!(" (the grant for {} {})", grant.scope, objection?))
        });
        let (id, scope) = (&self.skill, self.own_scope());
        let words = missing.iter().map(shell_word).collect::<Vec<_>>().join(" ");
        let in_groups =
            if self.in_group && matches!(scope, Scope::User(_)) { " --in-groups" } else { "" };
        let fix =
            format!("`skillhost grant {id} {words} --scope {}{in_groups}`", shell_word(scope));
        err!(
            PermissionRequired,
            "{id} needs a grant of {}{}; give it with {fix}",
            list(missing),
            objections.next().unwrap_or_default()
        )
        .with("skill", id)
        .with("missing", missing)
    }

    /// The scope to suggest in a fix: the user's, if there is one.
    fn own_scope(&self) -> &Scope {
        self.terms
            .iter()
            .map(|terms| &terms.scope)
            .find(|scope| matches!(scope, Scope::User(_)))
            .unwrap_or(&Scope::System)
    }
}

pub(super) fn is_personal(release: &Release, permission: &Permission) -> bool {
    match permission {
        Permission::Secret(name) => {
            release.manifest.secrets.get(name).is_some_and(|secret| secret.personal)
        }
        other => other.is_personal(),
    }
}
