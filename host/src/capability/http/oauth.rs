//! Exchanging a refresh token for an access token (RFC 6749, section 6).

use std::time::{Duration, Instant};

use base64::prelude::*;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use secrecy::SecretString;
use serde_json::Value;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::encoding;
use crate::capability::services::Granted;
use crate::catalog::{OAuth, Renewal, SecretValue, Tokens};
use crate::storage::secrets::SecretRow;
use crate::types::time::retry_after;
use crate::types::{Cause, Error, KIB, Result, Shutdown};

const TIMEOUT: Duration = Duration::from_secs(15);
/// After a refresh that failed, unless the provider asks for longer.
const PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_hours(1);
const MAX_ANSWER: usize = 64 * KIB;
/// For a provider that does not say how long a token lasts.
const ASSUMED_LIFE_S: u64 = 300;

/// The text to send for a secret.
pub(super) enum Sent {
    Plain(SecretString),
    AccessToken(SecretString),
}

/// The secret's value, or a current access token for it.
pub(super) async fn value(
    granted: &Granted,
    shutdown: &Shutdown,
    secret: &SecretRow,
) -> Result<Sent> {
    let (clock, mut secret) = (&granted.storage.clock, secret.clone());
    loop {
        let tokens = match granted.renewals.reveal(&secret)? {
            SecretValue::Plain(value) => return Ok(Sent::Plain(value.into())),
            SecretValue::OAuth(Tokens { access: Some((token, until)), .. })
                if until > clock.millis() =>
            {
                return Ok(Sent::AccessToken(token.into()));
            }
            SecretValue::OAuth(tokens) => tokens,
        };
        if tokens.is_refused {
            return Err(lost(&secret, "its provider has refused the refresh token"));
        }
        if let wait @ 1.. = tokens.paused_until - clock.millis() {
            return Err(delayed(
                &secret,
                "its provider has just failed",
                Duration::from_millis(wait.unsigned_abs()),
            ));
        }
        match granted.renewals.begin(&secret).await? {
            Renewal::Changed(Some(newer)) => secret = newer,
            Renewal::Changed(None) => return Err(lost(&secret, "it was removed")),
            Renewal::Wait => tokio::time::sleep(Duration::from_millis(50)).await,
            // A task of its own: if the call ended now, a rotated refresh token would be lost.
            Renewal::Proceed => {
                return shutdown
                    .finish(renew(granted.clone(), secret, tokens))
                    .await
                    .map(|token| Sent::AccessToken(token.into()));
            }
        }
    }
}

/// `fix` is what the reader can do about it.
fn required(SecretRow { skill, name, .. }: &SecretRow, cause: &str, fix: &str) -> Error {
    let error = err!(
        SecretRequired,
        "{skill} has no access token for the secret {name}, as {cause}; {fix}"
    );
    error.because(Cause::MissingSecrets { skill: skill.clone(), secrets: vec![name.clone()] })
}

fn lost(secret: &SecretRow, cause: &str) -> Error {
    required(secret, cause, "the user must sign in there again").retryable_if(false)
}

fn delayed(secret: &SecretRow, cause: &str, wait: Duration) -> Error {
    required(secret, cause, "try again later").retry_in(wait)
}

/// What a token endpoint said. The default stands for no answer.
#[derive(Default)]
struct Answer {
    status: u16,
    retry_after: Option<Duration>,
    body: Value,
}

impl Answer {
    fn text(&self, name: &str) -> Option<String> {
        self.body[name].as_str().filter(|text| !text.is_empty()).map(String::from)
    }

    fn access_token(&self) -> Option<String> {
        self.text("access_token").filter(|_| matches!(self.status, 200..300))
    }

    /// Whether the refresh token is spent, revoked or unknown. Auth0 says so with 403, and GitHub and Slack with 200.
    fn ends_the_grant(&self) -> bool {
        let error = self.body["error"].as_str();
        matches!(self.status, 200 | 400 | 401 | 403)
            && matches!(
                error,
                Some("invalid_grant" | "bad_refresh_token" | "invalid_refresh_token")
            )
    }

    /// RFC 6749, section 5.2. Any other failure may pass.
    fn is_refusal(&self) -> bool {
        let passes =
            matches!(self.body["error"].as_str(), Some("temporarily_unavailable" | "server_error"));
        self.ends_the_grant() || (matches!(self.status, 400 | 401) && !passes)
    }
}

async fn renew(granted: Granted, secret: SecretRow, mut tokens: Tokens) -> Result<String> {
    let clock = &granted.storage.clock;
    let answer = tokio::time::timeout(TIMEOUT, ask(&granted, &mut tokens.grant)).await;
    let answer = answer.unwrap_or_default();
    // Some providers write the number as a string.
    let life = answer.body["expires_in"]
        .as_u64()
        .or_else(|| answer.text("expires_in")?.parse().ok())
        .unwrap_or(ASSUMED_LIFE_S);
    let until = clock.after(Duration::from_secs(life - (life / 2).min(60)));
    let pause = answer.retry_after.unwrap_or_default().clamp(PAUSE, MAX_PAUSE);
    tokens.access = answer.access_token().map(|token| (token, until));
    tokens.grant.refresh_token = answer.text("refresh_token").unwrap_or(tokens.grant.refresh_token);
    if tokens.access.is_none() {
        (tokens.is_refused, tokens.paused_until) = (answer.ends_the_grant(), clock.after(pause));
    }
    // The provider may have rotated the refresh token, so it is worth outlasting a restart of the database.
    let give_up = Instant::now() + TIMEOUT;
    while let Err(error) = granted.renewals.finish(&secret, tokens.clone()).await {
        if Instant::now() > give_up {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    match tokens.access {
        Some((token, _)) => Ok(token),
        None if answer.is_refusal() => Err(lost(&secret, "its provider has refused the request")),
        None => Err(delayed(&secret, "its provider gave no usable answer", pause)),
    }
}

/// A provider takes the client's secret in the form or as Basic authentication, as the client was registered, and
/// never both at once. If it turns down one way, this tries the other, and notes in `grant` the one that works.
async fn ask(granted: &Granted, grant: &mut OAuth) -> Answer {
    let first = exchange(granted, grant).await.unwrap_or_default();
    let is_turned_down =
        first.access_token().is_none() && matches!(first.status, 200 | 400 | 401 | 403);
    if !is_turned_down || grant.client_secret.is_none() {
        return first;
    }
    let other = OAuth { uses_basic: !grant.uses_basic, ..grant.clone() };
    let second = exchange(granted, &other).await.unwrap_or_default();
    if second.access_token().is_some() {
        *grant = other;
        return second;
    }
    // One of the two ways is the wrong one, so a refusal of it alone means little.
    if second.is_refusal() && !second.ends_the_grant() { first } else { second }
}

async fn exchange(granted: &Granted, grant: &OAuth) -> Option<Answer> {
    let (url, origin) = grant.endpoint().ok()?;
    let mut request = reqwest::Request::new(reqwest::Method::POST, url);
    let mut fields = vec![("grant_type", "refresh_token"), ("refresh_token", &grant.refresh_token)];
    match &grant.client_secret {
        Some(secret) if grant.uses_basic => {
            // Section 2.3.1: each part is form-encoded first.
            let [id, secret] = [&grant.client_id, secret]
                .map(|part| byte_serialize(part.as_bytes()).collect::<String>());
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
            let mut basic = HeaderValue::try_from(basic).ok()?;
            basic.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, basic);
        }
        secret => {
            fields.push(("client_id", &grant.client_id));
            fields.extend(secret.as_deref().map(|secret| ("client_secret", secret)));
        }
    }
    request
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
    *request.body_mut() = Some(Serializer::new(String::new()).extend_pairs(fields).finish().into());
    let (mut response, mut body) = (
        granted.network.send(request, &origin, super::network::Addresses::Allowed).await.ok()?,
        Vec::new(),
    );
    while let Some(chunk) = response.chunk().await.ok()?.filter(|_| body.len() <= MAX_ANSWER) {
        body.extend_from_slice(&chunk);
    }
    let body = encoding::decode(response.headers_mut(), body, MAX_ANSWER).unwrap_or_default();
    Some(Answer {
        status: response.status().as_u16(),
        retry_after: retry_after(response.headers(), granted.storage.clock.now()),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}
