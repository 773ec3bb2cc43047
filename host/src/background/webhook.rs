//! Delivering notifications as signed requests, in the format of Standard Webhooks.

use std::time::Duration;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use url::Url;

use crate::agenda::Agenda;
use crate::error::OrInternal;
use crate::{Notification, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
const AT_ONCE: usize = 16;

/// Where a [`Worker`](crate::Worker) posts notifications. A 2xx answer acknowledges one, and anything
/// else has it sent again later.
#[derive(Clone)]
pub struct Webhook {
    url: Url,
    signer: Hmac<Sha256>,
    client: reqwest::Client,
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Webhook").finish_non_exhaustive()
    }
}

impl Webhook {
    /// `secret` is `whsec_` and at least 24 bytes in base64. Fails with `invalid_input`.
    pub fn new(url: &str, secret: &str) -> Result<Self> {
        let url = url.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url
            .ok_or_else(|| err!(InvalidInput, "a webhook's URL starts with https:// or http://"))?;
        let key = secret
            .trim()
            .strip_prefix("whsec_")
            .and_then(|key| BASE64_STANDARD.decode(key).ok())
            .filter(|key| key.len() >= 24);
        let key = key.ok_or_else(|| err!(InvalidInput, "a webhook's secret is `whsec_` and at least 24 bytes in base64, as from `echo whsec_$(openssl rand -base64 32)`"))?;
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .timeout(TIMEOUT);
        Ok(Self {
            url,
            signer: Hmac::new_from_slice(&key).or_internal("webhook")?,
            client: client.build().or_internal("setting up TLS")?,
        })
    }

    /// Posts some of the notifications that are due. Returns how many were accepted.
    pub(crate) async fn deliver(&self, agenda: &Agenda) -> Result<u64> {
        let messages = agenda.take_notifications(AT_ONCE).await?;
        let deliveries: Vec<_> =
            messages.iter().map(|message| self.deliver_one(agenda, message)).collect();
        futures_util::future::join_all(deliveries).await.into_iter().sum()
    }

    async fn deliver_one(&self, agenda: &Agenda, message: &Notification) -> Result<u64> {
        match self.post(message, agenda.catalog.clock.now().as_second()).await {
            Ok(()) => agenda.acknowledge(&message.id).await.map(|()| 1),
            Err(error) => {
                tracing::warn!(%error, "a notification will be sent again");
                agenda.offer_again(message).await.map(|()| 0)
            }
        }
    }

    async fn post(&self, message: &Notification, now: i64) -> Result<()> {
        let body = serde_json::to_string(message).or_internal("encoding")?;
        let signature = self
            .signer
            .clone()
            .chain_update(format!("{}.{now}.{body}", message.id))
            .finalize()
            .into_bytes();
        let request = self
            .client
            .post(self.url.clone())
            .header("content-type", "application/json")
            .header("webhook-id", &message.id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        let status = request
            .body(body)
            .send()
            .await
            .map_err(reqwest::Error::without_url)
            .or_internal("the webhook")?
            .status();
        ensure!(status.is_success(), Unavailable, "the webhook answered {status}");
        Ok(())
    }
}
