//! Exchanging a refresh token for an access token (RFC 6749, section 6).

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use serde_json::Value;
use url::form_urlencoded::Serializer;

use crate::capability::Services;
use crate::catalog::{Renewal, SecretValue, StoredSecret, Tokens};
use crate::error::OrInternal;
use crate::{Error, OAuth, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
/// After a refresh that failed.
const PAUSE: Duration = Duration::from_secs(5);
const MAX_ANSWER: usize = 64 * crate::settings::KIB;
/// For a provider that does not say how long a token lasts.
const ASSUMED_LIFE_S: u64 = 300;

/// The text to send for a secret: its value, or a current access token.
pub(super) async fn value(services: &Arc<Services>, secret: &StoredSecret) -> Result<String> {
    let (catalog, mut secret) = (&services.catalog, secret.clone());
    loop {
        let tokens = match catalog.reveal(&secret)? {
            SecretValue::Plain(value) => return Ok(value),
            SecretValue::OAuth(Tokens { access: Some((token, until)), .. })
                if until > catalog.clock.millis() =>
            {
                return Ok(token);
            }
            SecretValue::OAuth(tokens) => tokens,
        };
        if tokens.is_refused {
            return Err(required(&secret, "its provider has refused the refresh token", false));
        }
        if tokens.paused_until > catalog.clock.millis() {
            return Err(required(&secret, "its provider has just failed", true));
        }
        match catalog.begin_renewal(&secret).await? {
            Renewal::Changed(Some(newer)) => secret = newer,
            Renewal::Changed(None) => return Err(required(&secret, "it was removed", false)),
            Renewal::Wait => tokio::time::sleep(Duration::from_millis(50)).await,
            // A task of its own: if the call ended now, a rotated refresh token would be lost.
            Renewal::Proceed => {
                let (open, renewal) =
                    (services.renewals.subscribe(), renew(services.clone(), secret, tokens));
                return tokio::spawn(async move { (renewal.await, open).0 })
                    .await
                    .or_internal("refreshing a token")?;
            }
        }
    }
}

fn required(secret: &StoredSecret, cause: &str, retryable: bool) -> Error {
    let (skill, name) = (&secret.info.skill, &secret.info.name);
    let fix = if retryable { "try again later" } else { "the user must sign in there again" };
    let error = err!(
        SecretRequired,
        "{skill} has no access token for the secret {name}, as {cause}; {fix}"
    );
    error.with("skill", skill).with("secrets", [name]).with("retryable", retryable)
}

async fn renew(
    services: Arc<Services>,
    secret: StoredSecret,
    mut tokens: Tokens,
) -> Result<String> {
    let answer = tokio::time::timeout(TIMEOUT, exchange(&services, &tokens.grant))
        .await
        .ok()
        .flatten()
        .unwrap_or_default();
    let text = |name: &str| answer[name].as_str().filter(|text| !text.is_empty()).map(String::from);
    // Some providers write the number as a string.
    let life = answer["expires_in"]
        .as_u64()
        .or_else(|| text("expires_in")?.parse().ok())
        .unwrap_or(ASSUMED_LIFE_S);
    let until = services.catalog.clock.after(Duration::from_secs(life - (life / 2).min(60)));
    tokens.access = text("access_token").map(|token| (token, until));
    tokens.is_refused = tokens.access.is_none() && answer["error"] == "invalid_grant";
    tokens.grant.refresh_token = text("refresh_token").unwrap_or(tokens.grant.refresh_token);
    tokens.paused_until =
        if tokens.access.is_none() { services.catalog.clock.after(PAUSE) } else { 0 };
    // The provider may have rotated the refresh token, so it is worth outlasting a restart of the database.
    let give_up = Instant::now() + TIMEOUT;
    while let Err(error) = services.catalog.finish_renewal(&secret, tokens.clone()).await {
        if Instant::now() > give_up {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    match (tokens.access, text("error")) {
        (Some((token, _)), _) => Ok(token),
        (None, Some(error)) if error != "temporarily_unavailable" && error != "server_error" => {
            Err(required(&secret, "its provider has refused the request", false))
        }
        (None, _) => Err(required(&secret, "its provider gave no usable answer", true)),
    }
}

async fn exchange(services: &Services, grant: &OAuth) -> Option<Value> {
    let (url, origin) = grant.endpoint().ok()?;
    let fields = [
        ("grant_type", "refresh_token"),
        ("refresh_token", &grant.refresh_token),
        ("client_id", &grant.client_id),
    ];
    let form = Serializer::new(String::new())
        .extend_pairs(fields)
        .extend_pairs(grant.client_secret.iter().map(|secret| ("client_secret", secret)))
        .finish();
    let mut request = reqwest::Request::new(reqwest::Method::POST, url);
    request
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
    *request.body_mut() = Some(form.into());
    let (mut response, mut body) =
        (services.network.send(request, &origin).await.ok()?, Vec::new());
    while let Some(chunk) = response.chunk().await.ok()?.filter(|_| body.len() <= MAX_ANSWER) {
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).ok()
}
