//! Whoever has shown an API key, and the handles that its role gives them.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;

use super::{Host, Operator, User, Work};
use crate::{ApiKey, Caller, Digest, KeyRole, Package, PublishOptions, Published, Result};

const TICKET: &str = "skt_";

/// The holder of an API key, made by [`Host::authenticate`]. What its role does not allow fails with `denied`.
#[derive(Debug, Clone)]
pub struct Principal {
    host: Host,
    key: Arc<ApiKey>,
    hash: Digest,
}

impl Host {
    /// Checks an API key, or a [ticket](Principal::ticket) for one. A revocation through any node is in
    /// force within a second. Fails with `unauthenticated`.
    pub async fn authenticate(&self, secret: &str) -> Result<Principal> {
        let (hash, guess) = match secret.strip_prefix(TICKET) {
            None => (Digest::of(secret.as_bytes()), Some(secret)),
            Some(ticket) => {
                let sealed = BASE64_URL_SAFE_NO_PAD.decode(ticket).unwrap_or_default();
                let opened =
                    self.catalog().vault.open_sealed::<(Digest, i64)>(TICKET, &sealed).ok();
                let valid =
                    opened.filter(|(_, expires_at)| *expires_at > self.catalog().clock.millis());
                (valid.ok_or_else(|| err!(Unauthenticated, "the sign-in has expired"))?.0, None)
            }
        };
        Ok(Principal { key: self.catalog().api_key(hash, guess).await?, host: self.clone(), hash })
    }
}

impl Principal {
    /// The key that was shown.
    pub fn key(&self) -> &ApiKey {
        &self.key
    }

    /// Passes if the key has this role, or is an admin's.
    pub fn require(&self, role: KeyRole) -> Result<()> {
        let own = self.key.role;
        ensure!(
            own == role || own == KeyRole::Admin,
            Denied,
            "this needs a key with the role {role}, and this one has {own}"
        );
        Ok(())
    }

    /// A stand-in for the key, such as a browser can keep in a cookie. It ends after `life`, or with the key.
    pub fn ticket(&self, life: Duration) -> Result<String> {
        let catalog = self.host.catalog();
        Ok(TICKET.to_owned()
            + &BASE64_URL_SAFE_NO_PAD
                .encode(catalog.vault.seal(TICKET, &(self.hash, catalog.clock.after(life)))?))
    }

    fn as_operator(&self) -> Operator {
        self.host.operator(&self.key.id)
    }

    /// For an admin. Its actions are audited under the key's id.
    pub fn operator(&self) -> Result<Operator> {
        self.require(KeyRole::Admin).map(|()| self.as_operator())
    }

    /// For an app: the host, and `caller` with the ids that the key is confined to.
    pub fn acting_for(&self, mut caller: Caller) -> Result<(&Host, Caller)> {
        self.require(KeyRole::App)?;
        let own = &self.key.caller;
        let ids = [
            (&mut caller.user, &own.user),
            (&mut caller.org, &own.org),
            (&mut caller.agent, &own.agent),
            (&mut caller.group, &own.group),
            (&mut caller.conversation, &own.conversation),
        ];
        for (given, fixed) in ids {
            let Some(fixed) = fixed else { continue };
            ensure!(
                given.get_or_insert_with(|| fixed.clone()) == fixed,
                Denied,
                "this key acts for one caller, and not for this one"
            );
        }
        (caller.scene, caller.tz, caller.locale) = (
            own.scene.or(caller.scene),
            caller.tz.or(own.tz.clone()),
            caller.locale.or(own.locale.clone()),
        );
        Ok((&self.host, caller))
    }

    /// For an app that names no caller, as over MCP: the key's own, with the key's id as the user unless it has one.
    pub fn own_caller(&self) -> Result<(&Host, Caller)> {
        let (host, mut caller) = self.acting_for(Caller::default())?;
        caller.user.get_or_insert_with(|| self.key.id.clone());
        Ok((host, caller))
    }

    /// For an app: one of its users.
    pub fn user(&self, id: &str, org: Option<String>) -> Result<User> {
        let (host, caller) = self.acting_for(Caller { org, ..Caller::user(id) })?;
        Ok(caller.org.into_iter().fold(host.user(id), User::in_org))
    }

    /// One user's work for an app, or with no user everyone's for an admin.
    pub fn work(&self, user: Option<&str>) -> Result<Work> {
        match user.or(self.key.caller.user.as_deref()) {
            Some(user) => Ok(self.user(user, None)?.work()),
            None => Ok(self
                .operator()
                .map_err(|error| error.and("an app names the `user`".into()))?
                .work()),
        }
    }

    /// For an app that serves all users, and so may read all their notifications.
    pub fn whole_host(&self) -> Result<&Host> {
        self.require(KeyRole::App)?;
        ensure!(self.key.caller.scopes().count() == 1, Denied, "this key acts for one caller only");
        Ok(&self.host)
    }

    /// Publishes as [`Operator::publish`] does. A publisher's key can only add drafts under its one name.
    pub async fn upload(&self, package: Package, options: &PublishOptions) -> Result<Published> {
        self.require(KeyRole::Publisher)?;
        if self.key.role == KeyRole::Publisher {
            ensure!(
                !options.approve && options.owner.is_none(),
                Denied,
                "a publisher's key uploads drafts, and neither approves nor sets an owner"
            );
            let (catalog, id) = (self.host.catalog(), package.claimed_id()?);
            if self.key.publisher.is_none() {
                catalog.verify(package.clone()).await?;
            }
            catalog.claim_key_for(&self.key, id.publisher()).await?;
        }
        self.as_operator().publish(package, options).await
    }
}
