//! Idempotency keys for what outlasts its request: events, turns, sessions, replies, schedules and tasks.
//!
//! The key is stored by the transaction that accepts the work, so both happen or neither. A second delivery
//! finds it there, or fails to store it again, and is answered from the first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::config::Settings;
use crate::storage::idempotency::NewKey;
use crate::storage::{self, Storage, Tx};
use crate::types::{Caller, Cause, Result, check_id};

/// A request's idempotency key, if it has one.
#[derive(Clone)]
pub(crate) struct RequestKey(Option<Keyed>);

#[derive(Clone)]
struct Keyed {
    id: String,
    fingerprint: String,
    user: Option<String>,
    life: Duration,
}

pub(crate) enum Delivered<T, R> {
    First(T),
    /// With what the first delivery has recorded.
    Again(R),
}

impl RequestKey {
    /// Remembered for this long, and not for as long as the settings say.
    pub fn lasting(self, life: Duration) -> Self {
        Self(self.0.map(|key| Keyed { life, ..key }))
    }
}

impl Keyed {
    fn row(&self, expires_at: i64) -> NewKey<'_> {
        NewKey {
            id: &self.id,
            user: self.user.as_deref(),
            fingerprint: &self.fingerprint,
            expires_at,
        }
    }
}

pub(crate) struct RequestKeys {
    pub(super) storage: Storage,
    pub(super) settings: Arc<Settings>,
}

impl RequestKeys {
    /// Each `kind` of request and each chat has keys of its own, so one message's id can serve for all that it causes.
    pub fn key(
        &self,
        kind: &str,
        key: Option<&str>,
        caller: &Caller,
        request: impl FnOnce() -> Value,
    ) -> Result<RequestKey> {
        let Some(key) = key else { return Ok(RequestKey(None)) };
        caller.check()?;
        check_id(key).map_err(|error| error.about("the idempotency key"))?;
        let (vault, scopes) = (&self.storage.vault, json!(caller.scopes().collect::<Vec<_>>()));
        Ok(RequestKey(Some(Keyed {
            id: vault.hash("request key", &[kind, &scopes.to_string(), key]),
            fingerprint: vault.hash("request", &[&request().to_string()]),
            user: caller.user.clone(),
            life: Duration::from_hours(self.settings.retention.idempotency_hours.into()),
        })))
    }

    /// Runs `attempt`, which must [record](Self::record) the key, unless an earlier delivery has.
    pub async fn once<T, R: DeserializeOwned>(
        &self,
        key: &RequestKey,
        attempt: impl Future<Output = Result<T>>,
    ) -> Result<Delivered<T, R>> {
        if let Some(first) = self.recorded(key).await? {
            return Ok(Delivered::Again(first));
        }
        match attempt.await {
            Ok(done) => Ok(Delivered::First(done)),
            // The two may have come at once.
            Err(error) => self.recorded(key).await?.map(Delivered::Again).ok_or(error),
        }
    }

    pub(super) async fn recorded<R: DeserializeOwned>(
        &self,
        key: &RequestKey,
    ) -> Result<Option<R>> {
        let Some(key) = &key.0 else { return Ok(None) };
        let first =
            storage::idempotency::get(&self.storage, &key.id, self.storage.clock.millis()).await?;
        let Some(first) = first else { return Ok(None) };
        ensure!(
            first.fingerprint == key.fingerprint,
            Conflict,
            "this idempotency key was used for another request"
        );
        self.storage.vault.open_optional(&key.id, first.sealed.as_deref()).map(Some)
    }

    /// Fails with `conflict` if another delivery has been recorded.
    pub async fn record(
        &self,
        tx: &mut Tx,
        key: &RequestKey,
        outcome: &impl Serialize,
    ) -> Result<()> {
        let (Some(key), Storage { clock, vault, .. }) = (&key.0, &self.storage) else {
            return Ok(());
        };
        let row = key.row(clock.after(key.life));
        match storage::idempotency::record(tx, &row, vault.seal(&key.id, outcome)?, clock.millis())
            .await?
        {
            true => Ok(()),
            false => Err(err!(Conflict, "this idempotency key is in use").because(Cause::KeyInUse)),
        }
    }

    /// [`record`](Self::record), for a delivery that has changed nothing and must not later.
    pub async fn record_alone(&self, key: &RequestKey, outcome: &impl Serialize) -> Result<()> {
        if key.0.is_none() {
            return Ok(());
        }
        let mut tx = self.storage.write().await?;
        self.record(&mut tx, key, outcome).await?;
        tx.commit().await
    }

    /// Replaces what this delivery has recorded.
    pub fn amend(&self, tx: &mut Tx, key: &RequestKey, outcome: &impl Serialize) -> Result<()> {
        if let Some(key) = &key.0 {
            storage::idempotency::amend(tx, &key.id, self.storage.vault.seal(&key.id, outcome)?);
        }
        Ok(())
    }

    /// Waits while the first delivery is at work on the session or the event `id`, for one call's time at most.
    pub async fn wait_for_first(&self, id: &str) -> Result<()> {
        let end = Instant::now() + Duration::from_millis(self.settings.ceilings.timeout_ms.into());
        let mut pause = Duration::from_millis(10);
        while Instant::now() < end
            && storage::idempotency::is_at_work(&self.storage, id, self.storage.clock.millis())
                .await?
        {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
        Ok(())
    }
}
