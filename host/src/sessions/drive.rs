//! Running a session's job: move after move, each committed under the lease, until it must wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Sessions;
use super::session::{Progress, Session, SessionStatus};
use crate::catalog::Awaited;
use crate::executor::RunEnding;
use crate::jobs::{JobFailure, Lease, Leased};
use crate::storage::work::{self, Reach};
use crate::storage::{self};
use crate::types::{Error, Result};

/// After this long a worker puts a session back in the queue, so that others get their turn.
const WORKERS_TURN: Duration = Duration::from_secs(1);

/// Who runs a session.
#[derive(Clone, Copy, PartialEq)]
enum Runner {
    /// The request that started or answered it, whose reply tells the user.
    Request,
    /// Its user gets a notification of what comes of it.
    Worker,
}

impl Sessions {
    /// Goes on with a session in the background.
    pub async fn resume(&self, leased: Leased) -> Result<()> {
        let row = work::find(self.storage.reader(), Reach::default(), &leased.job.id).await?.row;
        match row.and_then(|row| self.read(row)) {
            Ok(progress) => self.drive(leased, progress, Runner::Worker).await.map(drop),
            Err(damage) => self.queue.set_aside(&leased.job.id, &damage).await,
        }
    }

    /// Runs a session for its user, and returns it as it then stands.
    pub(super) async fn run_for_user(&self, leased: Leased, progress: Progress) -> Result<Session> {
        let id = leased.job.id.clone();
        match self.drive(leased, progress, Runner::Request).await? {
            Some(session) => Ok(session),
            None => self.session(None, &id).await,
        }
    }

    /// Returns the session if its last move went well.
    async fn drive(
        &self,
        mut leased: Leased,
        mut progress: Progress,
        runner: Runner,
    ) -> Result<Option<Session>> {
        let (lease, started) = (leased.lease.clone(), Instant::now());
        let moves = async {
            while !progress.session.status.has_ended() {
                let ending = Arc::new(RunEnding::default());
                progress = match Box::pin(self.advance(&progress, &leased, &ending)).await {
                    Ok(next) => next,
                    Err(error) if Lease::is_loss(&error) => return Ok(None),
                    Err(error) => {
                        return self
                            .record_failure(&leased, error, &ending, runner)
                            .await
                            .map(|()| None);
                    }
                };
                if runner == Runner::Worker
                    && started.elapsed() > WORKERS_TURN
                    && progress.session.status == SessionStatus::Active
                {
                    progress.session.wakes_at.get_or_insert(self.storage.clock.now());
                }
                if !self.commit(&mut leased, &mut progress, &ending, runner).await? {
                    return Ok(Some(progress.session));
                }
            }
            self.expire_due().await.map(|_| None)
        };
        self.leases
            .while_leased(&lease, moves)
            .await
            .or_else(|error| if Lease::is_loss(&error) { Ok(None) } else { Err(error) })
    }

    /// Returns whether the next move is this worker's, now.
    async fn commit(
        &self,
        leased: &mut Leased,
        progress: &mut Progress,
        ending: &RunEnding,
        runner: Runner,
    ) -> Result<bool> {
        let mut tx = ending.begin(&self.storage).await?;
        let stored = self.lock(&mut tx, None, &leased.job.id).await?;
        leased.lease.fence(&mut tx).await?;
        let was_active = stored.session.status == SessionStatus::Active;
        if stored.session.status.has_ended() {
            *progress = stored;
        }
        let (session, has_job) = (&progress.session, progress.pending.has_job());
        if was_active && has_job {
            let sealed = self.storage.vault.seal(&session.id, progress)?;
            storage::sessions::put_content(
                &mut tx,
                &session.id,
                &sealed,
                self.storage.clock.millis(),
            );
        } else {
            self.save(&mut tx, progress).await?;
        }
        if has_job {
            self.leases.next_step(
                &mut tx,
                leased,
                session.wakes_at.map(|time| time.as_millisecond()),
            );
        } else if runner == Runner::Worker {
            self.tell(&mut tx, session).await?;
        }
        ending.commit(tx).await?;
        Ok(has_job && session.wakes_at.is_none())
    }

    async fn record_failure(
        &self,
        leased: &Leased,
        error: Error,
        ending: &RunEnding,
        runner: Runner,
    ) -> Result<()> {
        let (failure, error) = (self.failures.classify(leased, &error), error.logged());
        let mut tx = ending.begin(&self.storage).await?;
        storage::audit::hold_edits(&mut tx).await?;
        let mut progress = self.lock(&mut tx, None, &leased.job.id).await?;
        if matches!(failure, JobFailure::Fatal) && !progress.session.status.has_ended() {
            progress.end(SessionStatus::Failed, Some(error.clone()));
        }
        let session = &mut progress.session;
        if session.status.has_ended() {
            leased.lease.fence(&mut tx).await?;
            if runner == Runner::Worker {
                self.tell(&mut tx, session).await?;
            }
        } else {
            session.wakes_at = self.failures.record(&mut tx, leased, &failure, &error).await?;
            let is_for_user =
                matches!(failure, JobFailure::Wait(Awaited::Access(_) | Awaited::Person(_)));
            session.status =
                if is_for_user { SessionStatus::WaitingUser } else { SessionStatus::Active };
            if runner == Runner::Worker {
                self.failures.tell(&mut tx, leased, &session.caller, &failure, &error).await?;
            }
            session.problem = Some(error);
        }
        self.save(&mut tx, &progress).await?;
        ending.commit(tx).await
    }
}
