//! Running a session's job: move after move, each committed under the lease, until it must wait.

use std::time::{Duration, Instant};

use super::{Pending, Progress, SESSIONS, SessionStatus, Workflows};
use crate::agenda::{Lease, Leased, Setback};
use crate::catalog::{Awaited, EDITS};

use crate::{Error, Result};

/// After this long a worker puts a session back in the queue, so that others get their turn.
const WORKERS_TURN: Duration = Duration::from_secs(1);

impl Workflows {
    /// If it is not `attended` by the user, they are told what comes of it.
    pub async fn drive(&self, mut leased: Leased, attended: bool) -> Result<()> {
        let (lease, started) = (leased.lease.clone(), Instant::now());
        let moves = async {
            let mut progress =
                match self.read(&SESSIONS.find(self.catalog(), None, &lease.job).await?) {
                    Ok(progress) => progress,
                    Err(damage) => return self.agenda().set_aside_job(&lease.job, &damage).await,
                };
            while !progress.session.status.has_ended() {
                progress = match Box::pin(self.advance(&progress, &leased)).await {
                    Ok(next) => next,
                    Err(error) if Lease::is_loss(&error) => return Ok(()),
                    Err(error) => return self.set_back(&leased, error, attended).await,
                };
                if !attended
                    && started.elapsed() > WORKERS_TURN
                    && progress.session.status == SessionStatus::Active
                {
                    progress.session.wakes_at.get_or_insert(self.catalog().clock.now());
                }
                if !self.commit(&mut leased, &mut progress, attended).await? {
                    return Ok(());
                }
            }
            self.expire_due().await.map(drop)
        };
        self.agenda()
            .while_leased(&lease, moves)
            .await
            .or_else(|error| if Lease::is_loss(&error) { Ok(()) } else { Err(error) })
    }

    /// Returns whether the next move is this worker's, now.
    async fn commit(
        &self,
        leased: &mut Leased,
        progress: &mut Progress,
        attended: bool,
    ) -> Result<bool> {
        let mut tx = self.catalog().store.write().await?;
        let stored = self.lock(&mut tx, None, &leased.job.id).await?;
        leased.lease.fence(&mut tx).await?;
        if stored.session.status.has_ended() {
            *progress = stored;
        }
        let (has_job, wakes_at) = (
            matches!(progress.pending, Pending::Step(_) | Pending::Claim(_)),
            progress.session.wakes_at,
        );
        self.save(&mut tx, progress).await?;
        if has_job {
            self.agenda()
                .next_step(&mut tx, leased, wakes_at.map(|time| time.as_millisecond()))
                .await?;
        } else if !attended {
            self.tell(&mut tx, &progress.session).await?;
        }
        tx.commit().await?;
        Ok(has_job && wakes_at.is_none())
    }

    async fn set_back(&self, leased: &Leased, error: Error, attended: bool) -> Result<()> {
        let agenda = self.agenda();
        let setback = match error.detail("escalated") {
            Some(task) => Setback::Wait(Awaited::Decision(task)),
            None => agenda.setback(leased, &error),
        };
        let error = error.logged();
        let mut tx = self.catalog().store.write().await?;
        tx.count(EDITS, 0).await?;
        let mut progress = self.lock(&mut tx, None, &leased.job.id).await?;
        if matches!(setback, Setback::Fatal) && !progress.session.status.has_ended() {
            progress.end(SessionStatus::Failed, Some(error.clone()));
        }
        let session = &mut progress.session;
        if session.status.has_ended() {
            leased.lease.fence(&mut tx).await?;
            if !attended {
                self.tell(&mut tx, session).await?;
            }
        } else {
            session.wakes_at = agenda.set_back(&mut tx, leased, &setback, &error).await?;
            let is_for_user =
                matches!(setback, Setback::Wait(Awaited::Terms(_) | Awaited::Decision(_)));
            session.status =
                if is_for_user { SessionStatus::WaitingUser } else { SessionStatus::Active };
            if !attended {
                agenda.tell_of_setback(&mut tx, leased, &session.caller, &setback, &error).await?;
            }
            session.problem = Some(error);
        }
        self.save(&mut tx, &progress).await?;
        tx.commit().await
    }
}
