//! What is set for a caller's scopes, and whose grant, secret and allowance count.

use std::sync::Arc;

use jiff::Timestamp;
use sqlx::AnyConnection;

use super::damage::{all_or_refuse, all_sound};
use super::secrets::StoredSecret;
use super::{Allowance, Binding, Catalog, Grant, Preference, Release};
use crate::store::sql;
use crate::text::{list, shell_word};
use crate::{Caller, Error, Permission, Result, Role, Scope, SecretUse, SkillId};

/// All that one scope has set for one skill.
pub(super) struct Terms {
    pub scope: Scope,
    pub binding: Option<Binding>,
    /// Set if the binding is not off, and was made for a guard or a modifier.
    pub role: Option<Role>,
    pub preference: Option<Preference>,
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
        for scope in caller.catalog_scopes() {
            let key = (skill.clone(), scope);
            let load =
                || async { Terms::load(&mut *self.connection().await?, skill, &key.1).await };
            terms.push(self.caches.terms.get(&key, load).await?);
        }
        Ok(Access {
            skill: skill.clone(),
            terms,
            in_group: caller.in_group(),
            now: self.clock.now(),
        })
    }
}

impl Terms {
    /// A damaged grant counts as none. Without any other row a wider scope's would count, so that refuses.
    async fn load(
        connection: &mut AnyConnection,
        skill: &SkillId,
        scope: &Scope,
    ) -> Result<Arc<Self>> {
        let query = |text: &'static str| sql(text).text(skill).text(scope);
        // A user's first call waits for this, and most scopes hold only grants or nothing. So one query reads the grants, and
        // counts the rest.
        let rows = query("SELECT grants.*, others FROM (SELECT (SELECT COUNT(*) FROM bindings WHERE skill = $1 AND scope = $2)
            + (SELECT COUNT(*) FROM preferences WHERE skill = $1 AND scope = $2)
            + (SELECT COUNT(*) FROM secrets WHERE skill = $1 AND scope = $2)
            + (SELECT COUNT(*) FROM allowances WHERE skill = $1 AND scope = $2) AS others) AS counted
            LEFT JOIN grants ON skill = $1 AND scope = $2");
        let mut rows = rows.rows(&mut *connection).await?;
        let has_others = rows.first().map_or(Ok(false), |row| row.flag("others"))?;
        rows.retain(|row| !matches!(row.get::<Option<String>>("permission"), Ok(None)));
        let (scope, grants) = (scope.clone(), all_sound("grants", &rows, Grant::read));
        let (role, binding, preference, secrets, allowance) = Default::default();
        let mut terms = Self { scope, role, binding, preference, grants, secrets, allowance };
        if has_others {
            let bindings = query("SELECT * FROM bindings WHERE skill = $1 AND scope = $2");
            let bindings = bindings.rows(&mut *connection).await?;
            let preferences = query("SELECT * FROM preferences WHERE skill = $1 AND scope = $2");
            let preferences = preferences.rows(&mut *connection).await?;
            let secrets = query("SELECT * FROM secrets WHERE skill = $1 AND scope = $2");
            let secrets = secrets.rows(&mut *connection).await?;
            let allowances = query("SELECT * FROM allowances WHERE skill = $1 AND scope = $2");
            let allowances = allowances.rows(connection).await?;
            let mut bindings = all_or_refuse("bindings", skill, &bindings, |row| {
                Ok((Some(Binding::read(row)?), row.optional_parse("role")?))
            })?;
            (terms.binding, terms.role) = bindings.pop().unwrap_or_default();
            terms.preference =
                all_or_refuse("preferences", skill, &preferences, Preference::read)?.pop();
            terms.secrets = all_or_refuse("secrets", skill, &secrets, StoredSecret::read)?;
            terms.allowance =
                all_or_refuse("allowances", skill, &allowances, Allowance::read)?.pop();
        }
        Ok(Arc::new(terms))
    }
}

impl Access {
    /// As the database has it, for a change that depends on it.
    pub(super) async fn stored(
        connection: &mut AnyConnection,
        skill: &SkillId,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Self> {
        let mut terms = Vec::new();
        for scope in caller.catalog_scopes() {
            terms.push(Terms::load(connection, skill, &scope).await?);
        }
        Ok(Self { skill: skill.clone(), terms, in_group: caller.in_group(), now })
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
            } else if self.in_group && grant.scope.user().is_some() && !grant.in_groups {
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
            .find(|secret| match secret.info.scope.user() {
                Some(_) => self.counts(release, &Permission::Secret(name.into()), true),
                None => !declared.personal,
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
        let in_groups = if self.in_group && scope.user().is_some() { " --in-groups" } else { "" };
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

    /// The scope to suggest in a fix: the user's, within their organization if they have one.
    fn own_scope(&self) -> &Scope {
        self.terms
            .iter()
            .map(|terms| &terms.scope)
            .find(|scope| scope.user().is_some())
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
