//! Delivering notifications as signed requests, in the format of Standard Webhooks.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::StatusCode;
use url::Url;

use crate::jobs::{Notification, Outbox};
use crate::storage::{Storage, counters};
use crate::types::signature::{Signer, receiver};
use crate::types::time::{millis, retry_after};
use crate::types::{OrInternal, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
const AT_ONCE: usize = 16;
/// Short enough that an endpoint which said so by mistake is tried again before its notifications expire.
const MAX_PAUSE: Duration = Duration::from_hours(12);

/// Where a [`Worker`](crate::Worker) posts notifications. A 2xx answer acknowledges one, and anything
/// else has it sent again later.
///
/// `Retry-After` pauses the deliveries of all workers to the URL. After a 410, this one sends nothing for 12 hours.
#[derive(Clone)]
pub struct Webhook {
    url: Url,
    signer: Signer,
    client: reqwest::Client,
    /// The end of the pause after a 410. It is in memory, so that restarting a worker ends it.
    gone_until: Arc<Mutex<i64>>,
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Webhook").finish_non_exhaustive()
    }
}

impl Webhook {
    /// `secret` is `whsec_` and at least 24 bytes in base64. To rotate it, give the new and the old with a space
    /// between: each then signs. Fails with `invalid_input`.
    pub fn new(url: &str, secret: &str) -> Result<Self> {
        let ((url, client), signer) = (receiver(url)?, Signer::new(secret)?);
        let client = client.timeout(TIMEOUT).build().or_internal("setting up TLS")?;
        Ok(Self { url, signer, gone_until: Arc::default(), client })
    }

    /// Posts some of the notifications that are due. Returns how many were accepted.
    pub(crate) async fn deliver(&self, storage: &Storage, outbox: &Outbox) -> Result<u64> {
        if self.is_paused(storage).await? {
            return Ok(0);
        }
        let messages = outbox.take(AT_ONCE, None).await?;
        let deliveries: Vec<_> =
            messages.iter().map(|message| self.deliver_one(storage, outbox, message)).collect();
        futures_util::future::join_all(deliveries).await.into_iter().sum()
    }

    async fn deliver_one(
        &self,
        storage: &Storage,
        outbox: &Outbox,
        message: &Notification,
    ) -> Result<u64> {
        match self.post(message, storage.clock.now().as_second()).await {
            Ok(answer) if answer.status().is_success() => {
                return outbox.acknowledge(&message.id, None).await.map(|()| 1);
            }
            Ok(answer) if answer.status() == StatusCode::GONE => {
                tracing::error!(
                    "the webhook answered 410 Gone, and gets nothing for 12 hours or until a restart; notifications wait in the outbox"
                );
                *self.gone_until.lock() = storage.clock.after(MAX_PAUSE);
            }
            Ok(answer) => {
                tracing::warn!(status = %answer.status(), "the webhook did not accept a notification, which will be sent again");
                let is_overloaded = matches!(answer.status().as_u16(), 429 | 502 | 504);
                let asked = retry_after(answer.headers(), storage.clock.now());
                if let Some(pause) = asked.or_else(|| is_overloaded.then(|| outbox.first_pause())) {
                    self.pause(storage, pause.min(MAX_PAUSE)).await?;
                }
            }
            Err(error) => tracing::warn!(%error, "a notification will be sent again"),
        }
        outbox.offer_again(message).await.map(|()| 0)
    }

    /// The counter that holds the end of this URL's pause. The URL may hold a token, so it is hashed.
    fn pause_counter(&self, storage: &Storage) -> String {
        format!("webhook {}", storage.vault.hash("webhook", &[self.url.as_str()]))
    }

    async fn is_paused(&self, storage: &Storage) -> Result<bool> {
        let ends = [
            counters::get(storage.reader(), &self.pause_counter(storage)).await?,
            *self.gone_until.lock(),
        ];
        // A pause that ends later than any can was set by a clock that was ahead.
        let now = storage.clock.millis();
        Ok(ends.iter().any(|end| (1..=millis(MAX_PAUSE)).contains(&(end - now))))
    }

    /// It lengthens a pause, and never shortens one.
    async fn pause(&self, storage: &Storage, span: Duration) -> Result<()> {
        counters::raise(
            storage,
            &self.pause_counter(storage),
            storage.clock.after(span),
            storage.clock.after(MAX_PAUSE),
        )
        .await
    }

    async fn post(&self, message: &Notification, now: i64) -> Result<reqwest::Response> {
        let body = serde_json::to_string(message).or_internal("encoding")?;
        let request = self.signer.sign(self.client.post(self.url.clone()), &message.id, now, body);
        let answer = request.send().await;
        answer.map_err(reqwest::Error::without_url).or_internal("the webhook")
    }
}
