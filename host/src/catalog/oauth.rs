//! Secrets that are OAuth refresh tokens: what is stored, and who may refresh it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secrets::{SecretValue, StoredSecret};
use super::{Catalog, Change};
use crate::permission::is_private;
use crate::store::{Sql, sql};
use crate::{Origin, Result};

/// Longer than an exchange with the provider may take.
const LEASE: Duration = Duration::from_secs(30);
/// The least time between two drops of an access token, so that a server that turns down all of them does not cause
/// a refresh for each request.
const DROP_INTERVAL_MS: u64 = 10_000;

/// A user's OAuth 2 refresh token, which the host exchanges for access tokens as they are needed.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuth {
    /// The provider's token endpoint. Nothing else receives the refresh token.
    pub token_url: String,
    /// The client that the token was issued to.
    pub client_id: String,
    /// Its secret, unless it is a public client.
    pub client_secret: Option<String>,
    /// The token.
    pub refresh_token: String,
    /// Whether the provider has been found to want the client's secret as Basic authentication.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub(crate) uses_basic: bool,
}

impl std::fmt::Debug for OAuth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OAuth").finish_non_exhaustive()
    }
}

impl OAuth {
    /// For a public client. Set `client_secret` for another.
    pub fn new(
        token_url: impl Into<String>,
        client_id: impl Into<String>,
        refresh_token: impl Into<String>,
    ) -> Self {
        Self {
            token_url: token_url.into(),
            client_id: client_id.into(),
            client_secret: None,
            refresh_token: refresh_token.into(),
            uses_basic: false,
        }
    }

    pub(crate) fn endpoint(&self) -> Result<(url::Url, Origin)> {
        let url = self
            .token_url
            .parse()
            .map_err(|error| err!(InvalidInput, "the `token_url` is malformed: {error}"))?;
        Origin::of(&url).map(|origin| (url, origin))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub grant: OAuth,
    /// With the time until which to use it.
    pub access: Option<(String, i64)>,
    /// Whether the provider has said that the refresh token is no good.
    pub is_refused: bool,
    /// No refresh is tried before this time. Dropping the access token sets it to the present.
    pub paused_until: i64,
}

/// What a node that wants a new access token is to do.
pub(crate) enum Renewal {
    /// Another has changed the secret, to this.
    Changed(Option<StoredSecret>),
    /// Another is refreshing it.
    Wait,
    /// Refresh it, and [`finish_renewal`](Catalog::finish_renewal).
    Proceed,
}

impl StoredSecret {
    fn sql(&self, statement: &'static str) -> Sql {
        sql(statement)
            .text(&self.info.skill)
            .text(&self.info.scope)
            .text(&self.info.name)
            .text(&self.info.origin)
    }
}

impl Catalog {
    /// Names are checked when they are resolved. A literal private address is an admin's to give.
    pub(super) fn check_oauth(&self, grant: &OAuth, is_admin: bool) -> Result<()> {
        let (url, origin) = grant.endpoint()?;
        let private = origin.address().filter(|address| is_private(*address));
        let allowed = private.is_none_or(|address| {
            is_admin || self.settings.allow_private.iter().any(|range| range.contains(address))
        });
        ensure!(
            allowed,
            Denied,
            "the `token_url` has a private address; an admin can set it, or list it under `allow_private`"
        );
        ensure!(
            url.scheme() == "https" || private.is_some(),
            InvalidInput,
            "the `token_url` must start with https://"
        );
        ensure!(
            !grant.refresh_token.is_empty() && !grant.client_id.is_empty(),
            InvalidInput,
            "give a `refresh_token` and a `client_id`"
        );
        Ok(())
    }

    async fn stored_now(&self, seen: &StoredSecret) -> Result<Option<StoredSecret>> {
        let query = seen.sql(
            "SELECT * FROM secrets WHERE skill = $1 AND scope = $2 AND name = $3 AND origin = $4",
        );
        Ok(query.all(&self.store.pool, StoredSecret::read).await?.pop())
    }

    /// Has every node stop using `token`, which a server has turned down, unless it is being replaced already.
    pub async fn drop_access_token(&self, seen: &StoredSecret, token: &str) -> Result<()> {
        let Some(stored) = self.stored_now(seen).await? else { return Ok(()) };
        let SecretValue::OAuth(tokens) = self.reveal(&stored)? else { return Ok(()) };
        let now = self.clock.millis();
        if tokens.access.as_ref().is_none_or(|(current, _)| current != token)
            || now.abs_diff(tokens.paused_until) < DROP_INTERVAL_MS
        {
            return Ok(());
        }
        // A refresh under way must find the row as it left it, or its rotated refresh token would be lost.
        let update = "UPDATE secrets SET sealed = $6 WHERE skill = $1 AND scope = $2 AND name = $3 AND origin = $4 AND sealed = $5
            AND refreshing_until IS NULL";
        self.replace_tokens(update, &stored, Tokens { access: None, paused_until: now, ..tokens })
            .await
    }

    /// Lets one node at a time refresh: a provider that rotates refresh tokens takes a second use for theft.
    pub async fn begin_renewal(&self, seen: &StoredSecret) -> Result<Renewal> {
        let stored = self.stored_now(seen).await?;
        if stored.as_ref().is_none_or(|stored| stored.sealed != seen.sealed) {
            return Ok(Renewal::Changed(stored));
        }
        let take = "UPDATE secrets SET refreshing_until = $6 WHERE skill = $1 AND scope = $2 AND name = $3 AND origin = $4
            AND sealed = $5 AND COALESCE(refreshing_until, 0) <= $7";
        let take = seen
            .sql(take)
            .bind(seen.sealed.clone())
            .bind(self.clock.after(LEASE))
            .bind(self.clock.millis());
        Ok(if self.store.execute(take).await? == 1 { Renewal::Proceed } else { Renewal::Wait })
    }

    /// Stores `tokens`, unless the user has set another value meanwhile.
    pub async fn finish_renewal(&self, seen: &StoredSecret, tokens: Tokens) -> Result<()> {
        let update = "UPDATE secrets SET sealed = $6, refreshing_until = NULL WHERE skill = $1 AND scope = $2 AND name = $3 AND origin = $4 AND sealed = $5";
        self.replace_tokens(update, seen, tokens).await
    }

    async fn replace_tokens(
        &self,
        update: &'static str,
        seen: &StoredSecret,
        tokens: Tokens,
    ) -> Result<()> {
        let sealed = self.vault.seal(&seen.info.place(), &SecretValue::OAuth(tokens))?;
        let change = Change::Terms(seen.info.skill.clone(), seen.info.scope.clone());
        let mut tx = self.store.write().await?;
        // Taken first, as in an edit, so that the change log is numbered in the order of commits.
        tx.count(super::EDITS, 0).await?;
        change.log(&mut tx).await?;
        seen.sql(update).bind(seen.sealed.clone()).bind(sealed).run(&mut *tx).await?;
        tx.commit().await?;
        self.apply(&change);
        Ok(())
    }
}
