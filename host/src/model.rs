//! The client for an OpenAI-compatible chat model, which selection, planning and skills share.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::error::OrInternal;
use crate::{Error, Result, words};

const MAX_REPLY: usize = 4 * crate::settings::MIB;
/// The longest that a server's `Retry-After` is waited for.
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// One message of a prompt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: String,
    /// Its text.
    pub content: String,
}

impl Message {
    pub(crate) fn new(role: &str, content: impl ToString) -> Self {
        Self { role: role.into(), content: content.to_string() }
    }
}

pub(crate) struct Completion {
    pub text: String,
    /// Of the prompt and the reply together.
    pub tokens: u64,
}

/// A chat model behind an OpenAI-compatible API.
#[derive(Debug, Clone)]
pub struct Model {
    endpoint: url::Url,
    name: String,
    key: Option<SecretString>,
    timeout: Duration,
    client: Arc<OnceCell<reqwest::Client>>,
    /// In an author's tests, the replies that are left. No request is then sent.
    script: Option<Arc<parking_lot::Mutex<std::vec::IntoIter<String>>>>,
}

impl Model {
    /// `url` is the API's base, such as `http://127.0.0.1:8080/v1`. Fails with `invalid_input`.
    pub fn new(url: &str, name: impl Into<String>) -> Result<Self> {
        let endpoint = format!(
            "{}/chat/completions",
            url.trim_end_matches('/').trim_end_matches("/chat/completions")
        );
        let endpoint =
            url::Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.ok_or_else(|| {
            err!(InvalidInput, "a model's URL looks like https://api.example.com/v1")
        })?;
        Ok(Self {
            endpoint,
            name: name.into(),
            key: None,
            timeout: Duration::from_secs(30),
            client: Arc::default(),
            script: None,
        })
    }

    pub(crate) fn scripted(replies: Vec<String>) -> Result<Self> {
        Ok(Self {
            script: Some(Arc::new(replies.into_iter().into())),
            ..Self::new("http://model.invalid", "")?
        })
    }

    /// The bearer token to send.
    #[must_use]
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into().into()), ..self }
    }

    /// How long one request may take, a retry included; 30 seconds by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Fails with the skill-level code `model_failed`, in words that hold nothing from the server.
    pub(crate) async fn complete(
        &self,
        messages: &[Message],
        max_tokens: u64,
    ) -> Result<Completion> {
        let estimate = |text: &str| prompt_tokens(messages) + words::tokens(text) as u64;
        if let Some(script) = &self.script {
            let text = script
                .lock()
                .next()
                .ok_or_else(|| failed("has no reply left under `model` in this case", false))?;
            return Ok(Completion { tokens: estimate(&text), text });
        }
        let request = json!({"model": self.name, "messages": messages, "max_tokens": max_tokens, "temperature": 0}).to_string();
        let reply = tokio::time::timeout(self.timeout, self.exchange(request)).await;
        let reply = reply.map_err(|_| failed("did not answer in time", true))??;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let text = reply["choices"][0]["message"]["content"]
            .as_str()
            .ok_or_else(|| failed("sent no chat completion", false))?;

        Ok(Completion {
            text: text.into(),
            tokens: reply["usage"]["total_tokens"].as_u64().unwrap_or_else(|| estimate(text)),
        })
    }

    /// A server that is busy gets one more try.
    async fn exchange(&self, body: String) -> Result<Vec<u8>> {
        let mut response = self.post(&body).await?;
        if matches!(response.status().as_u16(), 429 | 503) {
            let seconds = response
                .headers()
                .get("retry-after")
                .and_then(|value| value.to_str().ok()?.parse().ok());
            let pause = seconds.map_or(MAX_PAUSE / 8, Duration::from_secs);
            if pause <= MAX_PAUSE {
                tokio::time::sleep(pause).await;
                response = self.post(&body).await?;
            }
        }
        let status = response.status();
        if !status.is_success() {
            return Err(failed(
                &format!("answered {status}"),
                status.as_u16() == 429 || status.is_server_error(),
            ));
        }
        let mut reply = Vec::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|_| failed("broke off its answer", true))?
        {
            reply.extend_from_slice(&chunk);
            if reply.len() > MAX_REPLY {
                return Err(failed("sent too much", false));
            }
        }
        Ok(reply)
    }

    async fn post(&self, body: &str) -> Result<reqwest::Response> {
        let build = || {
            reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .or_internal("setting up TLS")
        };
        let client = self
            .client
            .get_or_try_init(|| async {
                tokio::task::spawn_blocking(build).await.or_internal("model")?
            })
            .await?;
        let request = client
            .post(self.endpoint.clone())
            .header("content-type", "application/json")
            .body(body.to_owned());
        let request =
            self.key.iter().fold(request, |request, key| request.bearer_auth(key.expose_secret()));
        request.send().await.map_err(|_| failed("cannot be reached", true))
    }
}

/// An estimate, with a few tokens for the framing of each message.
pub(crate) fn prompt_tokens(messages: &[Message]) -> u64 {
    messages.iter().map(|message| 4 + words::tokens(&message.content) as u64).sum()
}

fn failed(what: &str, retryable: bool) -> Error {
    Error::failure("model_failed", format!("the model's server {what}"), retryable)
}
