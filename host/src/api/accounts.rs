//! Connecting a user's account at an OAuth provider. `skillhost serve` has the pages for this under `/connect`.

use super::{Host, Parts, User};
use crate::catalog::{Destination, Redirect, SignIn};
use crate::types::{Result, SkillId};

impl User {
    /// A new one-time link, at which the user connects the account for a secret that has `oauth`.
    ///
    /// Fails with `not_found` if the skill has no such secret, `unavailable` if the operator has set up no client
    /// for its provider, and `denied` if its origin is not one of that provider's.
    pub async fn sign_in_link(&self, skill: &SkillId, secret: &str) -> Result<String> {
        let (links, caller) = (&self.host.parts.catalog.links, self.caller());
        links.link(&*links.release(skill, &caller).await?, secret, &caller).await
    }
}

impl Host {
    /// What a sign-in link is for. `link` is the last part of its URL. Fails with `not_found` once it has expired or been used.
    pub async fn describe_sign_in(&self, link: &str) -> Result<SignIn> {
        self.parts.catalog.links.describe(link).await
    }

    /// Uses the link up. Call it only once the person has seen what it is for, and has chosen to go on.
    pub async fn begin_sign_in(&self, link: &str) -> Result<Redirect> {
        self.parts.catalog.links.begin(link).await
    }

    /// Takes the `state` and the `code` that a browser has brought to `/connect/callback/PROVIDER`, with its `ticket`.
    /// It stores the user's token, which wakes the sessions and jobs that waited for that.
    pub async fn finish_sign_in(
        &self,
        ticket: &str,
        provider: &str,
        state: &str,
        code: &str,
    ) -> Result<SignIn> {
        let (sign_in, authorized) =
            self.parts.catalog.links.come_back(ticket, provider, state, code).await?;
        let host = self.clone();
        // A task of its own: the code is good for one exchange.
        self.parts
            .shutdown
            .start(async move {
                let Parts { catalog, executor, .. } = &*host.parts;
                let value = executor.services.redeem(authorized).await?;
                let SignIn { skill, secret, user, org, origin, .. } = &sign_in;
                let user = org.iter().fold(host.user(user), User::in_org);
                catalog
                    .secrets
                    .set(
                        &user.actor,
                        skill,
                        Destination::Origin(origin),
                        secret,
                        &user.scope,
                        value,
                    )
                    .await?;
                Ok(sign_in)
            })
            .await
    }
}
