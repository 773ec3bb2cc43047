//! Secrets that are OAuth refresh tokens: what is stored of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::actor::Actor;
use crate::package::OAuthUse;
use crate::types::{AddressRange, Origin, Result, is_private};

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

    /// Names are checked when they are resolved. A literal private address is an admin's to give.
    pub(super) fn check(&self, actor: &Actor, allow_private: &[AddressRange]) -> Result<()> {
        let (url, origin) = self.endpoint()?;
        let private = origin.address().filter(|address| is_private(*address));
        let allowed = private.is_none_or(|address| {
            actor.user().is_none() || allow_private.iter().any(|range| range.contains(address))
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
            !self.refresh_token.is_empty() && !self.client_id.is_empty(),
            InvalidInput,
            "give a `refresh_token` and a `client_id`"
        );
        Ok(())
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
    /// Set if the user has come by a sign-in link. The client's secret is then the one in the settings.
    #[serde(default)]
    pub linked: Option<OAuthUse>,
}
