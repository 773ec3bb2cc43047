//! What becomes of a job that did not succeed.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::jobs::JOBS;
use super::{Agenda, Job, JobStatus, Leased, NotificationKind, journal};
use crate::catalog::{Actor, Awaited, EDITS};
use crate::store::{Sql, Tx, sql};
use crate::time::timestamp;
use crate::{Caller, Error, ErrorCode, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Problem {
    pub error: Error,
    pub approvals: Vec<String>,
    /// How many times in a row it has waited for a guard.
    #[serde(default)]
    pub holds: u64,
}

/// The longest that a job waits before it asks a guard again, unless a change to the guard wakes it.
const LONGEST_HOLD: Duration = Duration::from_mins(5);

pub(crate) enum Setback {
    /// Back into the queue as it is: the host is closing, full or without its database.
    Release,
    /// Again after this pause.
    Retry(Duration),
    Wait(Awaited),
    /// Until a person retries it.
    Dead,
    /// A retry would not help. A job is dead, and a session has failed.
    Fatal,
}

/// What a person decides about an effect whose outcome is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Retry {
    /// It did not happen, or may happen twice: do it again.
    #[default]
    Repeat,
    /// Do not do it again. The skill gets the failure `outcome_unknown` for it.
    Skip,
}

impl Agenda {
    /// Fails for a job that must not run: its worker has died under it too often, or its user has no room for its journal.
    pub async fn check_runnable(&self, leased: &Leased) -> Result<()> {
        let (job, settings) = (&leased.job, &self.catalog.settings);
        if leased.was_cut_off && job.failures >= settings.background.attempts.into() {
            let error = err!(
                Internal,
                "its worker died while running it, and it has had its {} attempts",
                job.failures
            );
            return Err(error.with("cut_off", true));
        }
        // What has had an effect has a journal already, and must be able to finish.
        if job.version.is_some() || leased.order.is_none() {
            return Ok(());
        }
        let held = "SELECT CAST(SUM(LENGTH(sealed)) AS BIGINT) AS size FROM journal WHERE job IN (SELECT id FROM jobs
            WHERE user_id = $1 AND org = $2 AND skill = $3 AND sealed_problem IS NOT NULL AND origin || '' IS NOT NULL)";
        let held = [&job.user, &job.org]
            .map(|id| id.as_deref().unwrap_or_default())
            .into_iter()
            .fold(sql(held), Sql::bind);
        let limit = settings.quotas.journals_mb;
        if held.text(&job.skill).one(&self.catalog.store.pool).await?.number("size")?
            < u64::from(limit) << 20
        {
            return Ok(());
        }
        let error = err!(
            OverBudget,
            "this user's dead and waiting jobs of {} hold {limit} MB of journals; retry or cancel some, then retry this one",
            job.skill
        );
        Err(error.with("limit", "journals"))
    }

    /// Whether the user is at hand decides about consent: a session waits for it, and a job fails.
    pub fn setback(&self, leased: &Leased, error: &Error) -> Setback {
        let (job, is_session) = (&leased.job, leased.order.is_none());
        if let Some(skill) = error.detail("disabled") {
            return Setback::Wait(Awaited::Enabling(skill));
        }
        let lapsed = job
            .problem
            .as_ref()
            .and_then(Error::approval_request)
            .is_some_and(|asked| asked.expires_at <= self.catalog.clock.now());
        match (error.code(), error.approval_request()) {
            _ if journal::needs_a_person(error) || is_cut_off(error) => Setback::Dead,
            _ if error.is_failed_guard() => Setback::Wait(Awaited::Guard(error.detail("guard"))),
            (_, Some(request)) if is_session || !lapsed => {
                Setback::Wait(Awaited::Decision(request.id))
            }
            (ErrorCode::PermissionRequired | ErrorCode::SecretRequired, _)
                if is_session && !error.is_retryable() =>
            {
                Setback::Wait(Awaited::Terms(
                    error.detail("skill").unwrap_or_else(|| job.skill.clone()),
                ))
            }
            _ if error.is_outage() => Setback::Release,
            (code, _) if !error.is_retryable() && code != ErrorCode::Internal => Setback::Fatal,
            _ if job.failures + 1 >= self.catalog.settings.background.attempts.into() => {
                Setback::Dead
            }
            _ => {
                let asked =
                    Duration::from_millis(error.detail("retry_after_ms").unwrap_or_default());
                Setback::Retry(self.backoff(job.failures + 1).max(asked))
            }
        }
    }

    /// Gives up the lease, and returns when the job is due. It must come first in `tx`, as an edit's counter does.
    pub async fn set_back(
        &self,
        tx: &mut Tx,
        leased: &Leased,
        setback: &Setback,
        error: &Error,
    ) -> Result<Option<Timestamp>> {
        let (clock, id) = (&self.catalog.clock, leased.job.id.as_str());
        let request = error.approval_request();
        let (status, due_at, waits_for) = match setback {
            Setback::Release => {
                (JobStatus::Queued, Some(clock.after(Duration::from_millis(100))), None)
            }
            Setback::Retry(pause) => (JobStatus::Queued, Some(clock.after(*pause)), None),
            // What it would wait for may have happened while it ran.
            Setback::Wait(_) if tx.count(EDITS, 0).await? != leased.lease.edits => {
                (JobStatus::Queued, Some(clock.millis()), None)
            }
            Setback::Wait(awaited @ Awaited::Guard(_)) => {
                let pause = self.backoff(leased.holds + 1).min(LONGEST_HOLD);
                (JobStatus::Waiting, Some(clock.after(pause)), Some(awaited))
            }
            Setback::Wait(awaited) => {
                let lapses = request
                    .as_ref()
                    .filter(|_| leased.order.is_some())
                    .map(|request| request.expires_at.as_millisecond());
                (JobStatus::Waiting, lapses, Some(awaited))
            }
            Setback::Dead | Setback::Fatal => (JobStatus::Dead, None, None),
        };
        leased.lease.fence(tx).await?;
        if !journal::needs_a_person(error) {
            journal::trim(tx, id).await?;
        }
        let mut approvals = leased.approvals.clone();
        approvals
            .extend(request.map(|request| request.id).filter(|id| !leased.approvals.contains(id)));
        // A run that was cut off has been counted.
        let failed = matches!(setback, Setback::Retry(_) | Setback::Dead | Setback::Fatal)
            && !is_cut_off(error);
        let holds = if error.is_failed_guard() { leased.holds + 1 } else { 0 };
        // A session's job lives as long as the session.
        let expires_at =
            (status == JobStatus::Dead && leased.order.is_some()).then(|| self.job_expiry());
        let update = "UPDATE jobs SET status = $2, due_at = $3, waits_for = $4, failures = failures + $5, expires_at = $6,
            sealed_problem = $7, cut_off = 0, node = NULL, fence = NULL WHERE id = $1";
        let problem =
            self.catalog.vault.seal(id, &Problem { error: error.clone(), approvals, holds })?;
        sql(update)
            .bind(id)
            .text(status)
            .bind(due_at)
            .optional_text(waits_for)
            .flag(failed)
            .bind(expires_at)
            .bind(problem)
            .run(&mut **tx)
            .await?;

        Ok(due_at.map(timestamp))
    }

    /// Tells the user of a job that needs them: once for each decision, and once for each schedule and cause.
    pub async fn tell_of_setback(
        &self,
        tx: &mut Tx,
        leased: &Leased,
        caller: &Caller,
        setback: &Setback,
        error: &Error,
    ) -> Result<()> {
        let (job, request) = (&leased.job, error.approval_request());
        let text = match (setback, &request) {
            (Setback::Wait(_), Some(request)) => {
                format!("{} waits for your approval of {}", job.skill, request.summary)
            }
            // A passing fault is not worth a message.
            (Setback::Wait(Awaited::Guard(_)), _)
                if leased.holds >= self.catalog.settings.background.attempts.into() =>
            {
                format!("the work of {} waits for a guard that does not answer", job.skill)
            }
            (Setback::Wait(Awaited::Terms(skill)), _) => {
                format!("{skill} needs your consent or a secret to go on")
            }
            (Setback::Wait(Awaited::Decision(_)), _) => {
                format!("the work of {} was not accepted, and waits for your decision", job.skill)
            }
            (Setback::Dead | Setback::Fatal, _) => {
                format!("{} could not do its work in the background ({})", job.skill, error.code())
            }
            _ => return Ok(()),
        };
        // A skill can make new schedules at will, so all its own count as one.
        let is_own = leased.order.as_ref().is_some_and(|order| order.is_own);
        let origin = if is_own { Some(job.skill.as_str()) } else { leased.origin.as_deref() };
        let origin = origin.filter(|_| !journal::needs_a_person(error));
        let key = request.map_or_else(
            || format!("{} {}{}", origin.unwrap_or(&job.id), error.code(), cause(error)),
            |request| request.id,
        );
        let data = json!({"job": job.id, "problem": error});
        self.post(tx, &job.skill, caller, NotificationKind::Job, (&text, data), Some(&key))
            .await
            .map(drop)
    }

    pub async fn retry_job(&self, actor: &Actor, id: &str, retry: Retry) -> Result<Job> {
        let mut edit = self.catalog.edit(actor).await?;
        let job = self.read_job(&JOBS.lock(&mut edit.tx, Some(actor), id).await?)?;
        ensure!(
            job.status == JobStatus::Dead,
            IllegalTransition,
            "the job {id} is {}, and only a dead one can be retried",
            job.status
        );
        // Nobody has been told of an effect that the last run was cut off in, so the next run stops there and asks.
        if retry == Retry::Skip || !job.problem.as_ref().is_some_and(is_cut_off) {
            journal::settle(&mut edit.tx, id, retry, job.problem.as_ref()).await?;
        }
        let update = sql(
            "UPDATE jobs SET status = 'queued', failures = 0, due_at = $2, expires_at = NULL, sealed_problem = NULL WHERE id = $1",
        );
        update.bind(id).bind(self.catalog.clock.millis()).run(&mut *edit.tx).await?;
        edit.commit(
            "job.retry",
            &job.skill,
            job.user.map(crate::Scope::User).as_ref(),
            json!({"job": id, "unknown_effect": retry}),
        )
        .await?;
        self.job(Some(actor), id).await
    }
}

fn is_cut_off(error: &Error) -> bool {
    error.details().contains_key("cut_off")
}

/// What tells this problem from others with its code.
fn cause(error: &Error) -> String {
    if error.is_failed_guard() { "guard".into() } else { error.detail("limit").unwrap_or_default() }
}
