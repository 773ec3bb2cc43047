//! Idempotency keys for what outlasts its request: events, turns, sessions, replies, schedules and tasks.
//!
//! The key is stored by the transaction that accepts the work, so both happen or neither. A second delivery
//! finds it there, or fails to store it again, and is answered from the first.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Agenda;
use crate::caller::check_id;
use crate::store::{Tx, sql};
use crate::{Caller, Error, Result};

const IN_USE: &str = "key_in_use";

/// A request's idempotency key, if it has one.
#[derive(Clone)]
pub(crate) struct RequestKey(Option<Keyed>);

#[derive(Clone)]
struct Keyed {
    id: String,
    fingerprint: String,
    user: Option<String>,
}

impl RequestKey {
    /// Whether `error` says that another delivery was first.
    pub fn is_in_use(error: &Error) -> bool {
        error.details().contains_key(IN_USE)
    }
}

pub(crate) enum Delivered<T, R> {
    First(T),
    /// With what the first delivery has recorded.
    Again(R),
}

impl Agenda {
    /// Each `kind` of request and each chat has keys of its own, so one message's id can serve for all that it causes.
    pub fn request_key(
        &self,
        kind: &str,
        key: Option<&str>,
        caller: &Caller,
        request: impl FnOnce() -> Value,
    ) -> Result<RequestKey> {
        let Some(key) = key else { return Ok(RequestKey(None)) };
        caller.check()?;
        check_id(key).map_err(|error| error.about("the idempotency key"))?;
        let (vault, scopes) = (&self.catalog.vault, json!(caller.scopes().collect::<Vec<_>>()));
        Ok(RequestKey(Some(Keyed {
            id: vault.hash("request key", &[kind, &scopes.to_string(), key]),
            fingerprint: vault.hash("request", &[&request().to_string()]),
            user: caller.user.clone(),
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
        let (Some(key), catalog) = (&key.0, &self.catalog) else { return Ok(None) };
        let query = sql("SELECT * FROM idempotency WHERE id = $1 AND expires_at > $2");
        let query = query.bind(key.id.as_str()).bind(catalog.clock.millis());
        let Some(row) = query.optional(&catalog.store.pool).await? else { return Ok(None) };
        ensure!(
            row.get::<String>("fingerprint")? == key.fingerprint,
            Conflict,
            "this idempotency key was used for another request"
        );
        catalog.vault.open_column(&row, "sealed").map(Some)
    }

    /// Fails with `conflict` if another delivery has been recorded.
    pub async fn record(
        &self,
        tx: &mut Tx,
        key: &RequestKey,
        outcome: &impl Serialize,
    ) -> Result<()> {
        let (Some(key), catalog) = (&key.0, &self.catalog) else { return Ok(()) };
        let kept = Duration::from_hours(catalog.settings.retention.idempotency_hours.into());
        let insert = "INSERT INTO idempotency (id, skill, user_id, fingerprint, run_id, sealed, lease_until, expires_at) VALUES ($1, '', $2, $3, '', $4, 0, $5)
            ON CONFLICT (id) DO UPDATE SET fingerprint = $3, sealed = $4, expires_at = $5 WHERE idempotency.expires_at <= $6";
        let insert = sql(insert)
            .bind(key.id.as_str())
            .bind(key.user.as_deref())
            .bind(key.fingerprint.as_str())
            .bind(catalog.vault.seal(&key.id, outcome)?)
            .bind(catalog.clock.after(kept))
            .bind(catalog.clock.millis());
        match insert.run(&mut **tx).await? {
            0 => Err(err!(Conflict, "this idempotency key is in use").with(IN_USE, true)),
            _ => Ok(()),
        }
    }

    /// [`record`](Self::record), for a delivery that has changed nothing and must not later.
    pub async fn record_alone(&self, key: &RequestKey, outcome: &impl Serialize) -> Result<()> {
        if key.0.is_none() {
            return Ok(());
        }
        let mut tx = self.catalog.store.write().await?;
        self.record(&mut tx, key, outcome).await?;
        tx.commit().await
    }

    /// Replaces what this delivery has recorded.
    pub(super) async fn amend_record(
        &self,
        tx: &mut Tx,
        key: &RequestKey,
        outcome: &impl Serialize,
    ) -> Result<()> {
        let Some(key) = &key.0 else { return Ok(()) };
        let update = sql("UPDATE idempotency SET sealed = $2 WHERE id = $1").bind(key.id.as_str());
        update.bind(self.catalog.vault.seal(&key.id, outcome)?).run(&mut **tx).await.map(drop)
    }

    /// Waits while the first delivery is at work on the session or the event `id`, for one call's time at most.
    pub async fn wait_for_first(&self, id: &str) -> Result<()> {
        let catalog = &self.catalog;
        let end =
            Instant::now() + Duration::from_millis(catalog.settings.ceilings.timeout_ms.into());
        let at_work = "SELECT 1 FROM jobs WHERE id = $1 AND status = 'running' AND due_at > $2
            UNION ALL SELECT 1 FROM events WHERE id = $1 AND due_at > $2";
        let mut pause = Duration::from_millis(10);
        while Instant::now() < end
            && sql(at_work)
                .bind(id)
                .bind(catalog.clock.millis())
                .optional(&catalog.store.pool)
                .await?
                .is_some()
        {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
        Ok(())
    }
}
