//! The queue: putting jobs in, reading them, and ending them.

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::setbacks::Problem;
use super::{Agenda, Filter, NotificationKind, Table, owned};
use crate::caller::Tenants;
use crate::catalog::Actor;
use crate::id::new_id;
use crate::store::{Row, Tx, sql};
use crate::time::days;
use crate::{Caller, DeclaredTrigger, Error, Result, SkillId, When};

pub(super) const JOBS: Table = Table { name: "jobs", noun: "job", expires: true };

/// Where a job stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobStatus {
    /// A worker takes it once it is due.
    Queued,
    /// A worker holds its lease.
    Running,
    /// Until its skill is enabled, a guard can answer, or a person approves, consents or decides.
    Waiting,
    /// It succeeded.
    Completed,
    /// It failed, and runs again only if a person retries it.
    Dead,
    /// A person ended it.
    Cancelled,
}

display_as_serialized!(JobStatus);

/// One firing of a trigger, or the next step of a session.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Job {
    /// Its id, which for a step is the session's.
    pub id: String,
    /// The skill.
    pub skill: SkillId,
    /// The version that has begun to have effects, and so must finish it.
    #[schemars(with = "Option<String>")]
    pub version: Option<Version>,
    /// For whom.
    pub user: Option<String>,
    /// In which organization.
    pub org: Option<String>,
    /// The tool; absent for a step.
    pub tool: Option<String>,
    /// What fired it; absent for a step.
    pub trigger: Option<When>,
    /// Where it stands.
    pub status: JobStatus,
    /// How often it has failed, or its worker has died while running it.
    pub failures: u64,
    /// When it runs next, if it is queued.
    #[schemars(with = "Option<String>")]
    pub due_at: Option<Timestamp>,
    /// Why it is dead, waits, or is being retried.
    pub problem: Option<Error>,
}

/// What a job is to do.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    pub caller: Caller,
    pub tool: String,
    pub input: Map<String, Value>,
    pub when: When,
    /// Whether the skill itself set this up, and so needs `schedule` each time it fires.
    pub is_own: bool,
}

impl Order {
    pub fn declared(trigger: &DeclaredTrigger, caller: &Caller) -> Result<Self> {
        let DeclaredTrigger { when, tool, input, .. } = trigger.clone();
        Ok(Self { caller: caller.in_background()?, tool, input, when, is_own: true })
    }

    /// Whether what happened for `caller` may reach this order: not in a group that was not there, nor in
    /// another organization.
    pub fn may_hear(&self, caller: &Caller, tenants: Tenants) -> bool {
        let own = &self.caller;
        own.owner() == caller.owner()
            && (tenants == Tenants::All || own.org == caller.org)
            && (own.group.is_none() || own.group == caller.group)
    }

    /// With `payload` laid over the input.
    pub fn with(mut self, payload: &Map<String, Value>) -> Self {
        self.input.extend(payload.clone());
        self
    }
}

/// What to do about an earlier job of the same origin.
#[derive(Clone, Copy)]
pub(crate) enum Overlap {
    /// Nothing: each event is handled.
    Allow,
    /// Skip this one if that has not ended.
    Skip,
    /// Skip this one if that has not begun, and so will see the newest state.
    Merge,
}

impl Agenda {
    /// Queues a job that is due now. Returns its id, unless it is skipped for overlap, or is refused because the
    /// user's queue is full, of which they are told.
    pub async fn enqueue(
        &self,
        tx: &mut Tx,
        skill: &SkillId,
        order: &Order,
        origin: &str,
        overlap: Overlap,
    ) -> Result<Option<String>> {
        let earlier = match overlap {
            Overlap::Allow => None,
            Overlap::Skip => {
                Some("SELECT 1 FROM jobs WHERE origin = $1 AND expires_at IS NULL LIMIT 1")
            }
            // Locked, or a worker could start it before the change is committed.
            Overlap::Merge => Some(
                "UPDATE jobs SET failures = failures WHERE origin = $1 AND expires_at IS NULL AND status <> 'running' AND version IS NULL RETURNING id",
            ),
        };
        if let Some(earlier) = earlier
            && sql(earlier).bind(origin).optional(&mut **tx).await?.is_some()
        {
            return Ok(None);
        }
        let (caller, limit) = (&order.caller, self.catalog.settings.quotas.jobs);
        let open = sql(
            "SELECT COUNT(*) AS n FROM jobs WHERE user_id = $1 AND org = $2 AND skill = $3 AND expires_at IS NULL",
        );
        let open = open.bind(caller.user_id()).bind(caller.org_id()).text(skill);
        if open.one(&mut **tx).await?.number("n")? >= limit.into() {
            return self.tell_of_full_queue(tx, skill, caller).await.map(|()| None);
        }
        let id = new_id("job");
        let insert = "INSERT INTO jobs ({owner}, id, skill, origin, status, failures, due_at, sealed) VALUES ($1, $2, $3, $4, $5, $6, $7, 'queued', 0, $8, $9)";
        let insert = owned(insert, caller)
            .bind(id.as_str())
            .text(skill)
            .bind(origin)
            .bind(self.catalog.clock.millis());
        insert.bind(self.catalog.vault.seal(&id, order)?).run(&mut **tx).await?;
        Ok(Some(id))
    }

    /// Once a day at most, however many jobs are refused.
    async fn tell_of_full_queue(
        &self,
        tx: &mut Tx,
        skill: &SkillId,
        caller: &Caller,
    ) -> Result<()> {
        let limit = self.catalog.settings.quotas.jobs;
        let problem = err!(
            OverBudget,
            "a trigger of {skill} got no job, as one user may have {limit} that have not ended at most"
        );
        let text = format!(
            "{skill} could not begin new work in the background, as too much of its work is waiting"
        );
        let data = json!({"job": null, "problem": problem.clone().with("limit", "jobs")});
        let key = format!("full queue {}", self.catalog.clock.millis() / 86_400_000);
        if self.post(tx, skill, caller, NotificationKind::Job, (&text, data), Some(&key)).await? {
            tracing::warn!("{problem}");
        }
        Ok(())
    }

    pub(super) fn read_job(&self, row: &Row) -> Result<Job> {
        let order: Option<Order> = self.catalog.vault.open_column(row, "sealed")?;
        let problem: Option<Problem> = self.catalog.vault.open_column(row, "sealed_problem")?;
        let (status, (tool, trigger)) =
            (row.parse("status")?, order.map(|order| (order.tool, order.when)).unzip());
        Ok(Job {
            id: row.get("id")?,
            skill: row.parse("skill")?,
            version: row.optional_parse("version")?,
            user: row.user()?,
            org: row.org()?,
            tool,
            trigger,
            status,
            failures: row.number("failures")?,
            due_at: row.optional_time("due_at")?.filter(|_| status == JobStatus::Queued),
            problem: problem.map(|problem| problem.error.without_internals()),
        })
    }

    pub async fn job(&self, actor: Option<&Actor>, id: &str) -> Result<Job> {
        self.read_job(&JOBS.find(&self.catalog, actor, id).await?)
    }

    pub async fn jobs(&self, actor: &Actor, filter: &Filter<JobStatus>) -> Result<Vec<Job>> {
        JOBS.page(&self.catalog, actor, filter, |row| self.read_job(row)).await
    }

    /// Ends a job for good. If it is running, it can have no further effect.
    pub async fn end_job(&self, tx: &mut Tx, id: &str, status: JobStatus) -> Result<()> {
        let update = "UPDATE jobs SET status = $2, expires_at = $3, node = NULL, fence = NULL, waits_for = NULL,
            due_at = NULL, sealed_problem = NULL WHERE id = $1";
        sql(update).bind(id).text(status).bind(self.job_expiry()).run(&mut **tx).await?;
        super::journal::clear(tx, id).await
    }

    /// Ends a job that cannot run for `damage` to its row or its session's. Left open, it would keep its
    /// schedule from firing again.
    pub async fn set_aside_job(&self, id: &str, damage: &Error) -> Result<()> {
        let mut tx = self.catalog.store.write().await?;
        self.catalog.vault.check_key()?;
        self.catalog.vault.confirm_key(&mut tx).await?;
        tracing::error!(error = %damage, id, "a job is set aside");
        let update = "UPDATE jobs SET status = 'dead', expires_at = $2, node = NULL, fence = NULL, due_at = NULL WHERE id = $1";
        sql(update).bind(id).bind(self.job_expiry()).run(&mut *tx).await?;
        tx.commit().await
    }

    /// For a session that has no step to run.
    pub async fn remove_job(&self, tx: &mut Tx, id: &str) -> Result<()> {
        sql("DELETE FROM jobs WHERE id = $1").bind(id).run(&mut **tx).await?;
        super::journal::clear(tx, id).await
    }

    pub(super) fn job_expiry(&self) -> i64 {
        self.catalog.clock.after(days(self.catalog.settings.retention.jobs_days))
    }

    pub async fn cancel_job(&self, actor: &Actor, id: &str) -> Result<Job> {
        let mut edit = self.catalog.edit(actor).await?;
        let job = self.read_job(&JOBS.lock(&mut edit.tx, Some(actor), id).await?)?;
        ensure!(
            job.tool.is_some(),
            InvalidInput,
            "this is a session's step; use `skillhost session cancel {id}`"
        );
        ensure!(job.status != JobStatus::Completed, IllegalTransition, "the job {id} is completed");
        self.end_job(&mut edit.tx, id, JobStatus::Cancelled).await?;
        edit.commit(
            "job.cancel",
            &job.skill,
            job.user.map(crate::Scope::User).as_ref(),
            json!({"job": id}),
        )
        .await?;
        self.job(Some(actor), id).await
    }
}
