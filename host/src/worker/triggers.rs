//! Firing events, and the triggers that manifests declare.
//!
//! A manifest's trigger fires for a caller only if that version is the one they get and `schedule` is
//! granted. Otherwise nothing happens and nobody is told, since nobody asked for it.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use semver::Version;
use serde_json::{Value, json};

use crate::catalog::{Release, Resolver, Use};
use crate::jobs::{Event, Events, Fired, JobSpec, Jobs, Overlap, Queue, RequestKeys, Schedules};
use crate::package::{DeclaredTrigger, MAX_JOB_INPUT};
use crate::storage::triggers::TriggerRow;
use crate::storage::{self, Storage};
use crate::types::{
    Caller, Error, ErrorCode, INACTIVE_TOPIC, OrInternal, Permission, Result, Shutdown, SkillId,
    Tenants, event_topic, json,
};

/// A clock that goes back by less repeats no cron slot. One that goes back by more was wrong, and slots follow the new time.
const CORRECTION_MS: i64 = 3 * 3_600_000;

/// How long a trigger that cannot be read stands aside.
const UNREADABLE_PAUSE_MS: i64 = 60_000;

pub(crate) struct Triggers {
    pub(super) storage: Storage,
    resolver: Resolver,
    shutdown: Shutdown,
    pub(super) keys: Arc<RequestKeys>,
    pub(super) queue: Arc<Queue>,
    schedules: Arc<Schedules>,
    events: Arc<Events>,
    /// The time of the last look for what is due. Before the first, the clock may have shown any.
    looked_at: AtomicI64,
}

/// The trigger that a row stands for.
struct Declared {
    skill: SkillId,
    version: Version,
    trigger: DeclaredTrigger,
}

impl Triggers {
    pub fn new(storage: Storage, resolver: Resolver, shutdown: Shutdown, jobs: &Jobs) -> Self {
        let (keys, queue, schedules, events) = (
            jobs.request_keys.clone(),
            jobs.queue.clone(),
            jobs.schedules.clone(),
            jobs.events.clone(),
        );
        Self {
            storage,
            resolver,
            shutdown,
            keys,
            queue,
            schedules,
            events,
            looked_at: i64::MAX.into(),
        }
    }

    /// A trigger that its version lacks, or whose row is damaged, is logged and holds up no other.
    async fn declared(&self, row: &TriggerRow) -> Result<Option<Declared>> {
        let read = async {
            let (skill, version) =
                (row.skill.parse()?, row.version.parse().or_internal("its version")?);
            let stored = self.resolver.cache.skill(&skill).await?;
            let trigger = stored.and_then(|stored| {
                stored.release(&version).ok()?.manifest.triggers.get(row.place as usize).cloned()
            });
            Ok::<_, Error>(trigger.map(|trigger| Declared { skill, version, trigger }))
        };
        match read.await {
            Err(error) if !error.is_outage() => {
                tracing::error!(%error, skill = row.skill, "a trigger cannot be read");
                Ok(None)
            }
            declared => declared,
        }
    }

    /// The version whose triggers fire for a caller in the background, if any does.
    pub(super) async fn listening(
        &self,
        skill: &SkillId,
        caller: &Caller,
    ) -> Result<Option<Arc<Release>>> {
        match self.resolver.resolve(skill, caller, Use::Queueing).await {
            Ok(got) => Ok(got
                .access
                .is_granted(&got.release, &Permission::Schedule)
                .then_some(got.release)),
            Err(error) if error.code() == ErrorCode::Internal || error.is_retryable() => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// The caller in each organization that an event is for: with `Tenants::All`, those that its user is active in.
    async fn audience(&self, caller: &Caller, tenants: Tenants) -> Result<Vec<Caller>> {
        let orgs = match (&caller.user, tenants) {
            (Some(user), Tenants::All) => storage::users::orgs(&self.storage, user).await?,
            _ => Vec::new(),
        };
        let in_org =
            |org: String| Caller { org: Some(org).filter(|org| !org.is_empty()), ..caller.clone() };
        Ok(if orgs.is_empty() {
            vec![caller.clone()]
        } else {
            orgs.into_iter().map(in_org).collect()
        })
    }

    pub async fn emit(
        &self,
        event: &str,
        payload: Value,
        caller: &Caller,
        tenants: Tenants,
        key: Option<&str>,
    ) -> Result<Fired> {
        let (topic, caller) = (event_topic(event)?, caller.in_background()?);
        ensure!(
            payload.to_string().len() <= MAX_JOB_INPUT,
            TooLarge,
            "an event's payload may have {MAX_JOB_INPUT} bytes at most"
        );
        json::check_depth(&payload)?;
        let key = self.keys.key("event", key, &caller, || json!([topic, payload]))?;
        let Value::Object(payload) = payload else {
            return Err(err!(InvalidInput, "an event's payload must be a JSON object"));
        };
        let (skills, mut declared) =
            (storage::triggers::listeners(&self.storage, &topic).await?, Vec::new());
        if !skills.is_empty() {
            self.resolver.cache.changes.catch_up().await?;
            for caller in self.audience(&caller, tenants).await? {
                for skill in &skills {
                    let Some(release) = self.listening(skill, &caller).await? else { continue };
                    for (position, trigger) in release.manifest.triggers.iter().enumerate() {
                        if trigger.when.topic()?.as_ref() == Some(&topic) {
                            let spec = JobSpec::declared(trigger, &caller)?.with(&payload);
                            declared.push((skill.clone(), format!("{skill}#{position}"), spec));
                        }
                    }
                }
            }
        }
        let (events, event) = (self.events.clone(), Event { topic, payload, caller, tenants });
        self.shutdown.start(async move { events.fire(event, declared, &key).await }).await
    }

    /// Queues the jobs of some schedules and triggers that are due, and says whether there were any.
    pub async fn fire_due(&self) -> Result<bool> {
        let now = self.storage.clock.millis();
        if self.looked_at.load(Relaxed) > now + CORRECTION_MS {
            self.schedules.rewind(now + CORRECTION_MS).await?;
            self.rewind_declared(now + CORRECTION_MS).await?;
        }
        self.looked_at.store(now, Relaxed);
        Ok(self.schedules.fire_due().await? | self.fire_declared().await?)
    }

    async fn rewind_declared(&self, wrong_after: i64) -> Result<()> {
        // Looking for silent users too early does no harm.
        storage::triggers::hasten(
            &self.storage,
            INACTIVE_TOPIC,
            wrong_after,
            self.storage.clock.millis(),
        )
        .await?;
        for row in storage::triggers::reckoned_after(&self.storage, wrong_after).await? {
            self.resolver.cache.changes.catch_up().await?;
            let Some(Declared { trigger, .. }) = self.declared(&row).await? else { continue };
            let now = self.storage.clock.now();
            self.postpone(
                &row,
                trigger.when.again(now, trigger.tz.as_deref()).or(row.due_at),
                now.as_millisecond(),
            )
            .await?;
        }
        Ok(())
    }

    async fn postpone(&self, row: &TriggerRow, due_at: Option<i64>, swept_to: i64) -> Result<()> {
        let mut tx = self.storage.write().await?;
        storage::triggers::advance(&mut tx, row, due_at, swept_to).await?;
        tx.commit().await
    }

    async fn fire_declared(&self) -> Result<bool> {
        let rows = storage::triggers::due(&self.storage, self.storage.clock.millis()).await?;
        if !rows.is_empty() {
            self.resolver.cache.changes.catch_up().await?;
        }
        for row in &rows {
            match self.declared(row).await? {
                Some(declared) => self.fire(row, declared).await?,
                None => {
                    self.postpone(
                        row,
                        Some(self.storage.clock.millis() + UNREADABLE_PAUSE_MS),
                        row.swept_to,
                    )
                    .await?
                }
            }
        }
        Ok(!rows.is_empty())
    }

    async fn fire(
        &self,
        row: &TriggerRow,
        Declared { skill, version, trigger }: Declared,
    ) -> Result<()> {
        let Storage { clock, vault, .. } = &self.storage;
        let (callers, next, swept_to) = match trigger.when.silence_ms()? {
            Some(silence) => self.fallen_silent(row.swept_to, silence).await?,
            None => {
                let nobody = Caller { tz: trigger.tz.clone(), ..Caller::default() };
                (
                    vec![nobody],
                    trigger.when.again(clock.now(), trigger.tz.as_deref()),
                    clock.millis(),
                )
            }
        };
        let mut specs = Vec::new();
        for caller in &callers {
            let spec = JobSpec::declared(&trigger, caller)?;
            let release = self.listening(&skill, &spec.caller).await?;
            specs.extend(release.filter(|release| *release.version() == version).map(|_| spec));
        }
        let mut tx = self.storage.write().await?;
        if storage::triggers::advance(&mut tx, row, next, swept_to).await? {
            for spec in &specs {
                let user = vault
                    .within(spec.caller.org_id(), vault.hash("origin", &[spec.caller.user_id()]));
                self.queue
                    .enqueue(
                        &mut tx,
                        &skill,
                        spec,
                        &format!("{skill}#{}/{user}", row.place),
                        Overlap::Skip,
                    )
                    .await?;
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
        let (times, now) = (
            storage::users::times_seen(&self.storage, swept_to).await?,
            self.storage.clock.millis(),
        );
        let Some(&last) = times.iter().rfind(|seen_at| **seen_at <= now.saturating_sub(silence))
        else {
            return Ok((
                Vec::new(),
                Some(times.first().map_or(now, |first| now.min(*first)).saturating_add(silence)),
                swept_to,
            ));
        };
        Ok((storage::users::seen_between(&self.storage, swept_to, last).await?, Some(now), last))
    }
}
