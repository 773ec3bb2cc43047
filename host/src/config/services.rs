//! Outside services that the operator sets up: OAuth providers, and functions behind a URL.

use serde::Deserialize;

use crate::types::{Origin, Result, is_private};

/// A text that `Debug` does not show.
#[derive(Clone, Deserialize)]
pub struct Confidential(pub String);

impl std::fmt::Debug for Confidential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("…")
    }
}

/// The operator's client at an OAuth 2 provider, through which users connect their accounts.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuthProvider {
    /// Where a user is sent to sign in. Any query is kept, such as `access_type=offline`.
    pub authorize_url: String,
    /// The token endpoint.
    pub token_url: String,
    /// The client's id.
    pub client_id: String,
    /// Its secret, unless it is a public client.
    pub client_secret: Option<Confidential>,
    /// The provider's own APIs. A skill that would send the token anywhere else gets none.
    pub origins: Vec<Origin>,
    /// The scopes that skills may ask for, if not any. It is empty for a provider that has none.
    pub scopes: Option<Vec<String>>,
}

impl OAuthProvider {
    pub(super) fn check(&self) -> Result<()> {
        for (name, url) in [("authorize_url", &self.authorize_url), ("token_url", &self.token_url)]
        {
            let origin = url.parse().ok().and_then(|url| Origin::of(&url).ok());
            ensure!(
                origin.as_ref().is_some_and(is_protected),
                InvalidInput,
                "`{name}` must be a URL that starts with https://"
            );
        }
        Ok(())
    }
}

/// Whether strangers cannot read what is sent there.
pub(super) fn is_protected(origin: &Origin) -> bool {
    origin.is_secure() || origin.address().is_some_and(is_private)
}

/// The function behind a permission `tool:NAME`, which the host calls by a signed request.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolCallback {
    /// Where to post.
    pub url: Confidential,
    /// As a [`Webhook`](crate::Webhook)'s.
    pub secret: Confidential,
}
