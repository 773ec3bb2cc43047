//! Which URL of an endpoint, and which value of a secret, count for a caller.

use super::access::Access;
use super::skill::Release;
use crate::package::SecretUse;
use crate::storage::endpoints::EndpointRow;
use crate::storage::secrets::SecretRow;
use crate::types::{Cause, Origin, Permission, Remedy, Result};

impl Access {
    /// The URL that decides, whether or not it is granted: an admin's before a user's own, and then the narrowest.
    pub fn endpoint_url(&self, name: &str) -> Option<&EndpointRow> {
        let all = self.scopes.iter().flat_map(|settings| &settings.endpoints);
        all.filter(|row| row.name == name).min_by_key(|row| row.is_own)
    }

    /// The same if a grant opens it.
    pub fn endpoint(&self, release: &Release, name: &str) -> Option<&EndpointRow> {
        let permission = Permission::Endpoint(name.into());
        self.endpoint_url(name).filter(|row| self.opens(release, &permission, &row.scope))
    }

    /// The origin that a secret goes to for this caller.
    pub fn receiver<'a>(&'a self, declared: &'a SecretUse) -> Option<&'a Origin> {
        let endpoint = || Some(self.endpoint_url(declared.endpoint.as_ref()?)?.url.origin());
        declared.origin.as_ref().or_else(endpoint)
    }

    /// Whether the user has chosen this origin themselves, for any of the endpoints.
    pub fn is_users_choice(&self, release: &Release, origin: &Origin) -> bool {
        let mut urls = release.manifest.endpoints.keys().filter_map(|name| self.endpoint_url(name));
        urls.any(|row| row.is_own && row.url.origin() == origin)
    }

    fn stored_secrets(&self) -> impl Iterator<Item = &SecretRow> {
        self.scopes.iter().flat_map(|settings| &settings.secrets)
    }

    fn opens_secret(&self, release: &Release, secret: &SecretRow) -> bool {
        self.opens(release, &Permission::Secret(secret.name.clone()), &secret.scope)
    }

    /// The values that may be used, narrowest first.
    fn values<'a>(
        &'a self,
        release: &Release,
        name: &str,
        declared: &SecretUse,
    ) -> Vec<&'a SecretRow> {
        // Whoever chooses the URL must not get to choose where on that server another's key is used.
        let origin = self.receiver(declared);
        let is_personal =
            declared.personal || origin.is_some_and(|it| self.is_users_choice(release, it));
        self.stored_secrets()
            .filter(|secret| secret.name == name && Some(&secret.origin) == origin)
            .filter(|secret| match secret.scope.user() {
                Some(_) => self.opens_secret(release, secret),
                None => !is_personal,
            })
            .collect()
    }

    /// The narrowest value that may be used. The grant of the secret is the caller's to check.
    ///
    /// Both halves of a login come from one scope, or a user could put any name before a shared password.
    pub fn secret(
        &self,
        release: &Release,
        name: &str,
        declared: &SecretUse,
    ) -> Option<&SecretRow> {
        let mut secrets = release.manifest.secrets.iter();
        let other_half = secrets.find(|(_, other)| other.pairs_with(declared));
        let others = other_half.map(|(name, other)| self.values(release, name, other));
        self.values(release, name, declared).into_iter().find(|value| {
            others.as_ref().is_none_or(|all| all.iter().any(|other| other.scope == value.scope))
        })
    }

    /// The granted values of the secrets that scripts read from a variable, narrowest first.
    pub fn variable_secrets<'a>(
        &'a self,
        release: &'a Release,
    ) -> impl Iterator<Item = &'a SecretRow> {
        self.stored_secrets().filter(|secret| {
            release.manifest.variable_secrets().any(|name| name == secret.name)
                && self.opens_secret(release, secret)
        })
    }

    /// The required endpoints and secrets that would lack a value even if all were granted.
    pub fn unset_values(&self, release: &Release) -> (Vec<String>, Vec<String>) {
        let (manifest, mut endpoints, mut secrets) = (&release.manifest, Vec::new(), Vec::new());
        let is_coming =
            |name: &String| manifest.permissions.contains(&Permission::Endpoint(name.clone()));
        let lacks = |name: &str, declared: &SecretUse| match self.receiver(declared) {
            Some(origin) => {
                let is_personal = declared.personal || self.is_users_choice(release, origin);
                !self.stored_secrets().any(|it| {
                    it.name == name
                        && it.origin == *origin
                        && (it.scope.user().is_some() || !is_personal)
                })
            }
            None => declared.endpoint.as_ref().is_some_and(is_coming),
        };
        for permission in &manifest.permissions {
            match permission {
                Permission::Endpoint(name) if self.endpoint_url(name).is_none() => {
                    endpoints.push(name.clone())
                }
                Permission::Secret(name)
                    if manifest.secrets.get(name).is_some_and(|it| lacks(name, it)) =>
                {
                    secrets.push(name.clone())
                }
                _ => {}
            }
        }
        (endpoints, secrets)
    }

    /// Fails if a required endpoint has no URL, or a required secret no value.
    pub fn require_values(&self, release: &Release) -> Result<()> {
        self.require_endpoints(release).and_then(|()| self.require_secrets(release))
    }

    fn require_endpoints(&self, release: &Release) -> Result<()> {
        let (manifest, mut fields) = (&release.manifest, Vec::new());
        for permission in &manifest.permissions {
            let Permission::Endpoint(name) = permission else { continue };
            if self.endpoint_url(name).is_none() {
                fields.extend(manifest.form_field(permission));
            } else if self.endpoint(release, name).is_none() {
                return Err(self.permission_required(
                    release,
                    std::slice::from_ref(permission),
                    None,
                ));
            }
        }
        let Some(name) = fields.first().map(|field| &field.name) else { return Ok(()) };
        let (skill, scope) = (&manifest.id, self.own_scope().clone());
        let remedy = Remedy::SetEndpoint { skill: skill.clone(), name: name.clone(), scope };
        let error = err!(EndpointRequired => remedy, "{skill} needs a URL for the endpoint {name}");
        let endpoints = fields.iter().map(|field| field.name.clone()).collect();
        let cause = Cause::MissingEndpoints { skill: skill.clone(), endpoints };
        Err(error.because(cause).with("fields", fields))
    }

    /// One for an optional endpoint is needed once that has a URL.
    fn require_secrets(&self, release: &Release) -> Result<()> {
        let (manifest, mut missing) = (&release.manifest, Vec::new());
        for permission in &manifest.permissions {
            let Permission::Secret(name) = permission else { continue };
            let Some(declared) = manifest.secrets.get(name) else { continue };
            if self.secret(release, name, declared).is_none() {
                let wanted = manifest.form_field(permission).zip(self.receiver(declared));
                missing.extend(wanted.map(|(field, origin)| (field, origin, declared)));
            }
        }
        // Of a login with one half set, name the other first.
        missing.sort_by_key(|(field, _, declared)| {
            !self.values(release, &field.name, declared).is_empty()
        });
        let Some((first, origin, declared)) = missing.first() else { return Ok(()) };
        let (skill, name) = (&manifest.id, &first.name);
        let remedy = Remedy::SetSecret {
            skill: skill.clone(),
            version: release.version().clone(),
            name: name.clone(),
            scope: self.own_scope().clone(),
            origin: declared.endpoint.as_ref().map(|_| (*origin).clone()),
        };
        let error = err!(SecretRequired => remedy, "{skill} needs a value of the secret {name} for {origin}");
        let fields: Vec<_> = missing.iter().map(|(field, ..)| field).collect();
        let secrets = fields.iter().map(|field| field.name.clone()).collect();
        let cause = Cause::MissingSecrets { skill: skill.clone(), secrets };
        Err(error.because(cause).with("fields", fields))
    }
}
