//! The loop that does what is due.

use std::pin::pin;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::task::JoinSet;

use super::{Host, Parts};
use crate::jobs::{Leased, Slots};
use crate::types::{Error, OrInternal, Result};
use crate::worker::Webhook;

const POLL: Duration = Duration::from_millis(250);

/// Fires triggers, runs jobs and sessions' steps, and expires sessions and tasks. Made by
/// [`Host::worker`]. Any number may share one database.
#[derive(Debug, Clone)]
#[must_use]
pub struct Worker {
    pub(super) host: Host,
    pub(super) webhook: Option<Webhook>,
}

/// What a worker has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Worked {
    /// Jobs that succeeded.
    pub completed: u64,
    /// Runs of jobs that did not. Each is now dead, waits, or will be retried.
    pub unfinished: u64,
    /// Times that it went on with a session.
    pub sessions: u64,
    /// Notifications that the webhook accepted.
    pub delivered: u64,
}

enum Done {
    Job { succeeded: bool },
    Session,
}

impl Worked {
    /// Dropping them instead would cut their effects short.
    async fn wait_for(&mut self, mut running: JoinSet<Result<Done>>) {
        while let Some(done) = running.join_next().await {
            let _ = self.count(done);
        }
    }

    fn count(&mut self, done: Result<Result<Done>, tokio::task::JoinError>) -> Result<()> {
        *match done.or_internal("a job")?? {
            Done::Job { succeeded: true } => &mut self.completed,
            Done::Job { succeeded: false } => &mut self.unfinished,
            Done::Session => &mut self.sessions,
        } += 1;
        Ok(())
    }
}

impl Worker {
    /// Also delivers the outbox there.
    pub fn webhook(self, webhook: Webhook) -> Self {
        Self { webhook: Some(webhook), ..self }
    }

    /// Works until `stop` resolves or the host closes, and then finishes the jobs in hand. A failure
    /// of the database is logged, and outlasted.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Worked {
        let (mut worked, mut delivered, mut running) = (Worked::default(), 0, JoinSet::new());
        let jobs = async {
            let mut slots = self.slots();
            while self.host.parts.shutdown.require_open().is_ok() {
                match self.drain_jobs(&mut slots, &mut running, &mut worked).await {
                    Ok(()) => tokio::time::sleep(POLL).await,
                    Err(error) => self.outlast(error).await,
                }
            }
        };
        let messages = async {
            loop {
                match self.drain_outbox(&mut delivered).await {
                    Ok(()) => tokio::time::sleep(POLL).await,
                    Err(error) => self.outlast(error).await,
                }
            }
        };
        let rollouts = async {
            loop {
                tokio::time::sleep(Duration::from_secs(10)).await;
                if let Err(error) = Box::pin(self.host.watch_rollouts()).await {
                    self.outlast(error).await;
                }
            }
        };
        tokio::select! {
            () = jobs => {}
            () = rollouts => {}
            () = messages => {}
            () = pin!(stop) => {}
        }
        worked.wait_for(running).await;
        Worked { delivered, ..worked }
    }

    async fn outlast(&self, error: Error) {
        if self.host.parts.shutdown.require_open().is_ok() {
            tracing::warn!(%error, "background work will be tried again");
            tokio::time::sleep(4 * POLL).await;
        }
    }

    /// Works until nothing is due. It waits for no retry or sleep.
    pub async fn drain(self) -> Result<Worked> {
        self.host.parts.executor.activity.flush().await?;
        let (mut worked, mut running) = (Worked::default(), JoinSet::new());
        let drained = self.drain_jobs(&mut self.slots(), &mut running, &mut worked).await;
        worked.wait_for(running).await;
        drained?;
        self.drain_outbox(&mut worked.delivered).await?;
        Box::pin(self.host.watch_rollouts()).await?;
        Ok(worked)
    }

    fn slots(&self) -> Slots {
        Slots::new(self.host.settings().background.jobs)
    }

    async fn drain_jobs(
        &self,
        slots: &mut Slots,
        running: &mut JoinSet<Result<Done>>,
        worked: &mut Worked,
    ) -> Result<()> {
        let Parts { jobs, triggers, sessions, tasks, .. } = &*self.host.parts;
        self.host.parts.storage.vault.check_key()?;
        let mut next_round = Instant::now();
        loop {
            self.host.parts.shutdown.require_open()?;
            let is_round = Instant::now() >= next_round;
            let (mut more, mut failure) = (false, Ok(()));
            if is_round {
                // One that fails holds up neither the others nor the jobs.
                let sweeps = [
                    jobs.leases.take_over_from_departed().await.map(|()| false),
                    triggers.fire_due().await,
                    jobs.events.resume().await,
                    sessions.expire_due().await,
                    tasks.settle_due().await,
                ];
                for sweep in sweeps {
                    failure = failure.and(sweep.map(|found| more |= found));
                }
                next_round = Instant::now() + if more { Duration::ZERO } else { POLL };
            }
            for leased in jobs.leases.take_due(slots).await? {
                running.spawn(self.host.clone().do_job(leased));
            }
            match tokio::time::timeout_at(next_round.into(), running.join_next()).await {
                Ok(Some(done)) => worked.count(done)?,
                Ok(None) if is_round && !more => return failure,
                Ok(None) => next_round = Instant::now(),
                Err(_) => {}
            }
            std::iter::from_fn(|| running.try_join_next())
                .try_for_each(|done| worked.count(done))?;
        }
    }

    async fn drain_outbox(&self, delivered: &mut u64) -> Result<()> {
        let Some(webhook) = &self.webhook else { return Ok(()) };
        // If none of a batch gets through, the rest can wait too.
        while let accepted @ 1.. =
            webhook.deliver(&self.host.parts.storage, &self.host.parts.jobs.outbox).await?
        {
            *delivered += accepted;
        }
        Ok(())
    }
}

impl Host {
    async fn do_job(self, leased: Leased) -> Result<Done> {
        let _in_flight = self.parts.shutdown.hold_open();
        match &leased.spec {
            Some(spec) => {
                self.parts.runner.run(&leased, spec).await.map(|succeeded| Done::Job { succeeded })
            }
            None => self.parts.sessions.resume(leased).await.map(|()| Done::Session),
        }
    }
}
