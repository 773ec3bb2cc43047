//! Firing events, and the triggers that manifests declare.
//!
//! A manifest's trigger fires for a caller only if that version is the one they get and `schedule` is
//! granted. Otherwise nothing happens and nobody is told, since nobody asked for it.

use std::sync::atomic::Ordering::Relaxed;

use semver::Version;

use serde_json::{Value, json};

use super::Background;
use crate::agenda::{BATCH, Event, Order, Overlap, sound};
use crate::caller::Tenants;
use crate::catalog::Use;
use crate::package::MAX_JOB_INPUT;
use crate::store::{Row, sql};
use crate::when::{INACTIVE_TOPIC, event_topic};
use crate::{Caller, DeclaredTrigger, ErrorCode, Fired, Permission, Result, SkillId};

/// A clock that goes back by less repeats no cron slot. One that goes back by more was wrong, and slots follow the new time.
const CORRECTION_MS: i64 = 3 * 3_600_000;

/// How long a trigger that cannot be read stands aside.
const UNREADABLE_PAUSE_MS: i64 = 60_000;

struct Declared {
    skill: SkillId,
    version: Version,
    place: u64,
    trigger: DeclaredTrigger,
}

impl Background<'_> {
    /// A trigger that its version lacks, or whose row is damaged, is logged and holds up no other.
    async fn declared(&self, row: &Row) -> Result<Option<Declared>> {
        let read = async {
            let (skill, version, place): (SkillId, Version, _) =
                (row.parse("skill")?, row.parse("version")?, row.number("place")?);
            let stored = self.path.catalog().skill(&skill).await?;
            let trigger = stored.and_then(|stored| {
                stored.release(&version).ok()?.manifest.triggers.get(place as usize).cloned()
            });
            Ok::<_, crate::Error>(trigger.map(|trigger| Declared {
                skill,
                version,
                place,
                trigger,
            }))
        };
        match read.await {
            Err(error) if !error.is_outage() => {
                tracing::error!(%error, skill = row.get::<String>("skill").ok(), "a trigger cannot be read");
                Ok(None)
            }
            declared => declared,
        }
    }

    async fn order_for(&self, declared: &Declared, caller: &Caller) -> Result<Option<Order>> {
        let order = Order::declared(&declared.trigger, caller)?;
        match self.path.catalog().resolve(&declared.skill, &order.caller, Use::Queueing).await {
            // `declared` lacks the trigger's input if the version was still a draft when it was read.
            Ok(got)
                if *got.release.version() == declared.version
                    && got.access.is_granted(&got.release, &Permission::Schedule) =>
            {
                let trigger = got.release.manifest.triggers.get(declared.place as usize);
                trigger.map(|trigger| Order::declared(trigger, caller)).transpose()
            }
            Err(error) if error.code() == ErrorCode::Internal || error.is_retryable() => Err(error),
            _ => Ok(None),
        }
    }

    pub async fn emit(
        &self,
        event: &str,
        payload: Value,
        caller: &Caller,
        tenants: Tenants,
        key: Option<&str>,
    ) -> Result<Fired> {
        let (catalog, topic, caller) =
            (self.path.catalog(), event_topic(event)?, caller.in_background()?);
        ensure!(
            payload.to_string().len() <= MAX_JOB_INPUT,
            TooLarge,
            "an event's payload may have {MAX_JOB_INPUT} bytes at most"
        );
        crate::json::check_depth(&payload)?;
        let key = self.agenda().request_key("event", key, &caller, || json!([topic, payload]))?;
        let Value::Object(payload) = payload else {
            return Err(err!(InvalidInput, "an event's payload must be a JSON object"));
        };
        let rows = sql("SELECT * FROM triggers WHERE topic = $1")
            .bind(topic.as_str())
            .rows(&catalog.store.pool)
            .await?;
        catalog.catch_up().await?;
        let mut orders = Vec::new();
        for row in &rows {
            let Some(declared) = self.declared(row).await? else { continue };
            let (order, Declared { skill, place, .. }) =
                (self.order_for(&declared, &caller).await?, declared);
            orders
                .extend(order.map(|order| {
                    (skill.clone(), format!("{skill}#{place}"), order.with(&payload))
                }));
        }
        let (services, event) =
            (self.path.services.clone(), Event { topic, payload, caller, tenants });
        self.path
            .to_its_end(async move { services.agenda.fire_event(event, orders, &key).await })
            .await
    }

    /// Queues the jobs of some schedules and triggers that are due, and says whether there were any.
    pub async fn fire_due(&self) -> Result<bool> {
        let (agenda, now) = (self.agenda(), self.path.catalog().clock.millis());
        if agenda.looked_at.load(Relaxed) > now + CORRECTION_MS {
            agenda.rewind_schedules(now + CORRECTION_MS).await?;
            agenda.rewind_queues(now + CORRECTION_MS).await?;
            self.rewind_declared(now + CORRECTION_MS).await?;
        }
        agenda.looked_at.store(now, Relaxed);
        Ok(agenda.fire_schedules().await? | self.fire_declared().await?)
    }

    /// For a cron trigger, `swept_to` is the time from which its next slot was worked out.
    async fn rewind_declared(&self, wrong_after: i64) -> Result<()> {
        let catalog = self.path.catalog();
        // Looking for silent users too early does no harm.
        let look_now = sql("UPDATE triggers SET due_at = $3 WHERE due_at > $1 AND topic = $2");
        let look_now = look_now.bind(wrong_after).bind(INACTIVE_TOPIC).bind(catalog.clock.millis());
        catalog.store.execute(look_now).await?;
        let ahead = sql(
            "SELECT * FROM triggers WHERE swept_to > $1 AND topic IS NULL AND due_at IS NOT NULL",
        );
        for row in ahead.bind(wrong_after).rows(&catalog.store.pool).await? {
            catalog.catch_up().await?;
            let Some(Declared { skill, version, place, trigger }) = self.declared(&row).await?
            else {
                continue;
            };
            let (now, mut tx) = (catalog.clock.now(), catalog.store.write().await?);
            sql("UPDATE triggers SET due_at = COALESCE($4, due_at), swept_to = $5 WHERE skill = $1 AND version = $2 AND place = $3")
                .text(skill)
                .text(version)
                .number(place)
                .bind(trigger.when.again(now, trigger.tz.as_deref()))
                .bind(now.as_millisecond())
                .run(&mut *tx)
                .await?;
            tx.commit().await?;
        }
        Ok(())
    }

    async fn fire_declared(&self) -> Result<bool> {
        let catalog = self.path.catalog();
        let due = sql("SELECT * FROM triggers WHERE due_at <= $1 ORDER BY due_at LIMIT $2")
            .bind(catalog.clock.millis())
            .number(BATCH);
        let rows = due.rows(&catalog.store.pool).await?;
        if !rows.is_empty() {
            catalog.catch_up().await?;
        }
        for row in &rows {
            match self.declared(row).await? {
                Some(declared) => {
                    self.fire(declared, row.get("due_at")?, row.get("swept_to")?).await?
                }
                None => {
                    let later = sql("UPDATE triggers SET due_at = $3 WHERE skill = $1 AND version = $2 AND due_at <= $4")
                        .bind(row.get::<String>("skill")?)
                        .bind(row.get::<String>("version")?)
                        .bind(catalog.clock.millis() + UNREADABLE_PAUSE_MS)
                        .bind(catalog.clock.millis());
                    catalog.store.execute(later).await?;
                }
            }
        }
        Ok(!rows.is_empty())
    }

    async fn fire(&self, declared: Declared, due_at: i64, swept_to: i64) -> Result<()> {
        let (catalog, Declared { skill, version, place, trigger }) =
            (self.path.catalog(), &declared);
        let (callers, next, now_swept_to) = match trigger.when.silence_ms()? {
            Some(silence) => self.fallen_silent(swept_to, silence).await?,
            None => {
                let nobody = Caller { tz: trigger.tz.clone(), ..Caller::default() };
                (
                    vec![nobody],
                    trigger.when.again(catalog.clock.now(), trigger.tz.as_deref()),
                    catalog.clock.millis(),
                )
            }
        };
        let mut orders = Vec::new();
        for caller in &callers {
            orders.extend(self.order_for(&declared, caller).await?);
        }
        let mut tx = catalog.store.write().await?;
        // Of several workers that have got this far, one changes the row.
        let update = "UPDATE triggers SET due_at = $6, swept_to = $7 WHERE skill = $1 AND version = $2 AND place = $3 AND due_at = $4 AND swept_to = $5";
        let update = sql(update)
            .text(skill)
            .text(version)
            .number(*place)
            .bind(due_at)
            .bind(swept_to)
            .bind(next)
            .bind(now_swept_to);
        if update.run(&mut *tx).await? == 1 {
            for order in &orders {
                let origin = format!(
                    "{skill}#{place}/{}",
                    catalog.vault.within(
                        order.caller.org_id(),
                        catalog.vault.hash("origin", &[order.caller.user_id()])
                    )
                );
                self.agenda().enqueue(&mut tx, skill, order, &origin, Overlap::Skip).await?;
            }
        }
        tx.commit().await
    }

    /// Some of the users who were last seen after `swept_to` and have been silent for long enough;
    /// when to look again; and how far that has come.
    async fn fallen_silent(
        &self,
        swept_to: i64,
        silence: i64,
    ) -> Result<(Vec<Caller>, Option<i64>, i64)> {
        let (pool, now) = (&self.path.catalog().store.pool, self.path.catalog().clock.millis());
        let next = sql("SELECT seen_at FROM users WHERE seen_at > $1 ORDER BY seen_at LIMIT $2")
            .bind(swept_to)
            .number(BATCH);
        let times: Vec<i64> = next.all(pool, |row| row.get("seen_at")).await?;
        let Some(&last) = times.iter().rfind(|seen_at| **seen_at <= now.saturating_sub(silence))
        else {
            return Ok((
                Vec::new(),
                Some(times.first().map_or(now, |first| now.min(*first)).saturating_add(silence)),
                swept_to,
            ));
        };
        let silent = sql("SELECT caller FROM users WHERE seen_at > $1 AND seen_at <= $2")
            .bind(swept_to)
            .bind(last);
        let rows = silent.rows(pool).await?;
        Ok((sound(self.path.catalog(), &rows, |row| row.json("caller")).await?, Some(now), last))
    }
}
