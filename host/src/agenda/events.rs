//! Bringing an event to all the schedules that listen, or to none.
//!
//! One transaction accepts the event and reaches its first listeners. If there are more, it also stores the event, so
//! that a worker goes on if this process does not. One transaction for all would keep other writers waiting.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Agenda, BATCH, Delivered, Order, Overlap, RequestKey, Table};
use crate::caller::Tenants;
use crate::id::new_id;
use crate::store::{Tx, sql};
use crate::{Caller, Result, SkillId};

const EVENTS: Table = Table { name: "events", noun: "event", expires: true };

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
    fn reaches(&self, order: &Order) -> bool {
        match self.caller.user {
            Some(_) => order.may_hear(&self.caller, self.tenants),
            None => self.caller.scopes().all(|scope| order.caller.scopes().any(|own| own == scope)),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Accepted {
    event: Event,
    /// The id of the newest schedule that listened when it happened.
    newest: String,
}

impl Agenda {
    /// Queues a job for each of the manifests' triggers in `declared`, by origin, and for each schedule that listens.
    pub async fn fire_event(
        &self,
        event: Event,
        declared: Vec<(SkillId, String, Order)>,
        key: &RequestKey,
    ) -> Result<Fired> {
        match self.once::<_, (String, Fired)>(key, self.accept(event, declared, key)).await? {
            Delivered::First(fired) => Ok(fired),
            Delivered::Again((id, fired)) => {
                self.wait_for_first(&id).await?;
                Ok(self.recorded::<(String, Fired)>(key).await?.map_or(fired, |(_, whole)| whole))
            }
        }
    }

    async fn accept(
        &self,
        event: Event,
        declared: Vec<(SkillId, String, Order)>,
        key: &RequestKey,
    ) -> Result<Fired> {
        let (catalog, id, mut fired) = (&self.catalog, new_id("evt"), Fired::default());
        let mut tx = catalog.store.write().await?;
        // First, so that a second delivery waits here and holds no other lock.
        self.record(&mut tx, key, &(&id, &fired)).await?;
        for (skill, origin, order) in &declared {
            fired.count(self.enqueue(&mut tx, skill, order, origin, Overlap::Allow).await?);
        }
        let newest = sql("SELECT COALESCE(MAX(id), '') AS id FROM schedules WHERE topic = $1");
        let newest = newest.bind(event.topic.as_str()).one(&mut *tx).await?.get("id")?;
        let accepted = Accepted { event, newest };
        if let Some(reached) = self.reach_listeners(&mut tx, &accepted, "", &mut fired).await? {
            sql("INSERT INTO events (id, user_id, reached, due_at, sealed) VALUES ($1, $2, $3, $4, $5)")
                .bind(id.as_str())
                .bind(accepted.event.caller.user_id())
                .bind(reached)
                .bind(catalog.clock.after(self.lease_time()))
                .bind(catalog.vault.seal(&id, &accepted)?)
                .run(&mut *tx)
                .await?;
            fired.partial = true;
        }
        self.amend_record(&mut tx, key, &(&id, &fired)).await?;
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
            let mut tx = self.catalog.store.write().await?;
            let lease_until = self.catalog.clock.after(self.lease_time());
            let Some(more) = self.go_on_with(&mut tx, id, lease_until).await? else {
                return Ok(());
            };
            if !more.partial {
                let (jobs, dropped) =
                    ([&fired.jobs[..], &more.jobs].concat(), fired.dropped + more.dropped);
                self.amend_record(&mut tx, key, &(id, Fired { jobs, dropped, partial: false }))
                    .await?;
            }
            tx.commit().await?;
            fired.jobs.extend(more.jobs);
            (fired.dropped, fired.partial) = (fired.dropped + more.dropped, more.partial);
        }
        Ok(())
    }

    /// Goes on with the events that a process has left half delivered, and says whether there were any.
    pub async fn resume_events(&self) -> Result<bool> {
        let due = EVENTS.due(&self.catalog).await?;
        for id in &due {
            let mut tx = self.catalog.store.write().await?;
            self.go_on_with(&mut tx, id, self.catalog.clock.millis()).await?;
            tx.commit().await?;
        }
        Ok(!due.is_empty())
    }

    /// Reaches the next listeners of a stored event, unless another process has reached the last.
    async fn go_on_with(&self, tx: &mut Tx, id: &str, due_at: i64) -> Result<Option<Fired>> {
        let lock =
            sql("UPDATE events SET due_at = $2 WHERE id = $1 RETURNING *").bind(id).bind(due_at);
        let Some(row) = lock.optional(&mut **tx).await? else { return Ok(None) };
        let read = self.catalog.vault.open_column::<Accepted>(&row, "sealed");
        let Some(accepted) = EVENTS.unless_damaged(&self.catalog, tx, &row, read).await? else {
            return Ok(None);
        };
        let (mut fired, after) = (Fired::default(), row.get::<String>("reached")?);
        let reached = self.reach_listeners(tx, &accepted, &after, &mut fired).await?;
        fired.partial = reached.is_some();
        let note = match reached {
            Some(reached) => {
                sql("UPDATE events SET reached = $2 WHERE id = $1").bind(id).bind(reached)
            }
            None => sql("DELETE FROM events WHERE id = $1").bind(id),
        };
        note.run(&mut **tx).await?;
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
        // With a user, their own index is the narrower one.
        let query = match event.caller.user {
            Some(_) => {
                "SELECT * FROM schedules WHERE topic || '' = $1 AND id || '' > $2 AND id || '' <= $3 AND user_id = $5 ORDER BY id LIMIT $4"
            }
            None => {
                "SELECT * FROM schedules WHERE topic = $1 AND id > $2 AND id <= $3 AND $5 = '' ORDER BY id LIMIT $4"
            }
        };
        let query =
            sql(query).bind(event.topic.as_str()).bind(after).bind(newest.as_str()).number(BATCH);
        let rows = query.bind(event.caller.user_id()).rows(&mut **tx).await?;
        for row in &rows {
            if let Some((id, skill, order)) = self.sound_order(tx, row).await?
                && event.reaches(&order)
            {
                fired.count(
                    self.enqueue(tx, &skill, &order.with(&event.payload), &id, Overlap::Allow)
                        .await?,
                );
            }
        }
        rows.get(BATCH - 1).map(|last| last.get("id")).transpose()
    }
}
