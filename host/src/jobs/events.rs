//! Bringing an event to all the schedules that listen, or to none.
//!
//! One transaction accepts the event and reaches its first listeners. If there are more, it also stores the event, so
//! that a worker goes on if this process does not. One transaction for all would keep other writers waiting.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::job::JobSpec;
use super::queue::{Overlap, Queue};
use super::request_keys::{Delivered, RequestKey, RequestKeys};
use super::schedules::sound_spec;
use crate::storage::events::EventRow;
use crate::storage::work::{self, BATCH};
use crate::storage::{self, Storage, Tx};
use crate::types::{Caller, Result, SkillId, Tenants, new_id};

/// What an event set off.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Fired {
    /// The ids of the jobs.
    pub jobs: Vec<String>,
    /// How many listeners got no job, because the user's queue for their skill is full. Each such user is told.
    pub dropped: usize,
    /// Whether this list was cut short by a fault. A worker then brings the event to the remaining listeners.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

impl Fired {
    fn count(&mut self, job: Option<String>) {
        self.dropped += usize::from(job.is_none());
        self.jobs.extend(job);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Event {
    pub topic: String,
    pub payload: Map<String, Value>,
    pub caller: Caller,
    pub tenants: Tenants,
}

impl Event {
    /// With a user it is for that user. With none it is for everyone within the caller's other scopes.
    fn reaches(&self, spec: &JobSpec) -> bool {
        match self.caller.user {
            Some(_) => spec.may_hear(&self.caller, self.tenants),
            None => self.caller.scopes().all(|scope| spec.caller.scopes().any(|own| own == scope)),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Accepted {
    event: Event,
    /// The id of the newest schedule that listened when it happened.
    newest: String,
}

pub(crate) struct Events {
    pub(super) storage: Storage,
    pub(super) lease_time: Duration,
    pub(super) queue: Arc<Queue>,
    pub(super) keys: Arc<RequestKeys>,
}

impl Events {
    /// Queues a job for each of the manifests' triggers in `declared`, by origin, and for each schedule that listens.
    pub async fn fire(
        &self,
        event: Event,
        declared: Vec<(SkillId, String, JobSpec)>,
        key: &RequestKey,
    ) -> Result<Fired> {
        match self.keys.once::<_, (String, Fired)>(key, self.accept(event, declared, key)).await? {
            Delivered::First(fired) => Ok(fired),
            Delivered::Again((id, fired)) => {
                self.keys.wait_for_first(&id).await?;
                Ok(self
                    .keys
                    .recorded::<(String, Fired)>(key)
                    .await?
                    .map_or(fired, |(_, whole)| whole))
            }
        }
    }

    async fn accept(
        &self,
        event: Event,
        declared: Vec<(SkillId, String, JobSpec)>,
        key: &RequestKey,
    ) -> Result<Fired> {
        let (id, mut fired) = (new_id("evt"), Fired::default());
        let mut tx = self.storage.write().await?;
        // First, so that a second delivery waits here and holds no other lock.
        self.keys.record(&mut tx, key, &(&id, &fired)).await?;
        for (skill, origin, spec) in &declared {
            fired.count(self.queue.enqueue(&mut tx, skill, spec, origin, Overlap::Allow).await?);
        }
        let newest = storage::schedules::newest_listener(&mut tx, &event.topic).await?;
        let accepted = Accepted { event, newest };
        if let Some(reached) = self.reach_listeners(&mut tx, &accepted, "", &mut fired).await? {
            let row = EventRow {
                sealed: self.storage.vault.seal(&id, &accepted)?,
                id: id.clone(),
                reached,
            };
            storage::events::insert(
                &mut tx,
                &row,
                &accepted.event.caller,
                self.storage.clock.after(self.lease_time),
            );
            fired.partial = true;
        }
        self.keys.amend(&mut tx, key, &(&id, &fired))?;
        tx.commit().await?;

        // From here on the event has happened, and an error would only have it sent again.
        if fired.partial
            && let Err(error) = self.reach_the_rest(&id, key, &mut fired).await
        {
            tracing::warn!(%error, "a worker will bring an event to its remaining listeners");
        }
        Ok(fired)
    }

    async fn reach_the_rest(&self, id: &str, key: &RequestKey, fired: &mut Fired) -> Result<()> {
        while fired.partial {
            let mut tx = self.storage.write().await?;
            let lease_until = self.storage.clock.after(self.lease_time);
            let Some(more) = self.go_on_with(&mut tx, id, lease_until).await? else {
                return Ok(());
            };
            if !more.partial {
                let (jobs, dropped) =
                    ([&fired.jobs[..], &more.jobs].concat(), fired.dropped + more.dropped);
                self.keys.amend(&mut tx, key, &(id, Fired { jobs, dropped, partial: false }))?;
            }
            tx.commit().await?;
            fired.jobs.extend(more.jobs);
            (fired.dropped, fired.partial) = (fired.dropped + more.dropped, more.partial);
        }
        Ok(())
    }

    /// Goes on with the events that a process has left half delivered, and says whether there were any.
    pub async fn resume(&self) -> Result<bool> {
        let due = work::due::<EventRow>(&self.storage).await?;
        for id in &due {
            let mut tx = self.storage.write().await?;
            self.go_on_with(&mut tx, id, self.storage.clock.millis()).await?;
            tx.commit().await?;
        }
        Ok(!due.is_empty())
    }

    /// Reaches the next listeners of a stored event, unless another process has reached the last.
    async fn go_on_with(&self, tx: &mut Tx, id: &str, due_at: i64) -> Result<Option<Fired>> {
        let Some(row) = storage::events::take(tx, id, due_at).await? else { return Ok(None) };
        let read =
            |row: EventRow| Ok((self.storage.vault.open_sealed(id, &row.sealed)?, row.reached));
        let Some((accepted, after)) = row.unless_damaged(&self.storage, tx, read).await? else {
            return Ok(None);
        };
        let mut fired = Fired::default();
        let reached = self.reach_listeners(tx, &accepted, &after, &mut fired).await?;
        fired.partial = reached.is_some();
        storage::events::advance(tx, id, reached.as_deref());
        Ok(Some(fired))
    }

    /// Queues the jobs of one batch of the schedules `after` an id. Returns the last one's id if there may be more.
    async fn reach_listeners(
        &self,
        tx: &mut Tx,
        Accepted { event, newest }: &Accepted,
        after: &str,
        fired: &mut Fired,
    ) -> Result<Option<String>> {
        let rows = storage::schedules::listeners(
            tx,
            &event.topic,
            event.caller.user.as_deref(),
            after,
            newest,
        )
        .await?;
        let reached = rows.get(BATCH - 1).map(|last| last.id.clone());
        for row in rows {
            if let Some((row, spec)) = sound_spec(&self.storage, tx, row).await?
                && event.reaches(&spec)
            {
                fired.count(
                    self.queue
                        .enqueue(
                            tx,
                            &row.skill,
                            &spec.with(&event.payload),
                            &row.id,
                            Overlap::Allow,
                        )
                        .await?,
                );
            }
        }
        Ok(reached)
    }
}
