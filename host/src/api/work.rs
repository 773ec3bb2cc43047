//! Looking at and steering what is under way.

use super::Host;
use crate::capability::{Artifact, Attachment};
use crate::catalog::Actor;
use crate::jobs::{Filter, Job, Notification, Retry, Schedule};
use crate::package::Contract;
use crate::sessions::{Session, SessionStatus};
use crate::tasks::{Evidence, Ruling, Stage, Task};
use crate::types::{Digest, JobStatus, Result};

/// Sessions, tasks, schedules, jobs and notifications: everyone's from
/// [`Operator::work`](crate::Operator::work), and one user's from [`User::work`](crate::User::work).
///
/// Whatever takes an id fails with `not_found` if there is no such thing, or it is another user's, and
/// with `illegal_transition` if it is past the point of being changed so.
#[derive(Debug, Clone)]
pub struct Work {
    pub(super) host: Host,
    pub(super) actor: Actor,
}

impl Work {
    /// A file that a call or a step made, and its content.
    pub async fn artifact(&self, digest: Digest) -> Result<(Artifact, Vec<u8>)> {
        self.host.parts.executor.artifacts.get(&self.actor, digest).await
    }

    /// One session.
    pub async fn session(&self, id: &str) -> Result<Session> {
        let session = self.host.parts.sessions.session(Some(&self.actor), id).await?;
        Ok(if self.actor.user().is_some() {
            self.host.with_sign_in_link(session).await
        } else {
            session
        })
    }

    /// Sessions, newest first.
    pub async fn sessions(&self, filter: &Filter<SessionStatus>) -> Result<Vec<Session>> {
        self.host.parts.sessions.sessions(&self.actor, filter).await
    }

    /// Ends a session and stops its task. A step that is running has no further effect.
    pub async fn cancel_session(&self, id: &str) -> Result<Session> {
        self.host.parts.sessions.cancel(&self.actor, id).await
    }

    /// One task.
    pub async fn task(&self, id: &str) -> Result<Task> {
        self.host.parts.tasks.task(Some(&self.actor), id).await
    }

    /// Tasks, newest first.
    pub async fn tasks(&self, filter: &Filter<Stage>) -> Result<Vec<Task>> {
        self.host.parts.tasks.tasks(&self.actor, filter).await
    }

    /// Adds a file to a task, in place of any of that name. It voids a verification under way.
    pub async fn attach(&self, task: &str, file: &Attachment) -> Result<Artifact> {
        self.host.parts.tasks.attach(&self.actor, task, file).await
    }

    /// A task's artifact and its content.
    pub async fn task_artifact(&self, task: &str, name: &str) -> Result<(Artifact, Vec<u8>)> {
        self.host.parts.tasks.artifact(&self.actor, task, name).await
    }

    /// Counts the tokens of an agent's own model against a task's budget.
    pub async fn spend(&self, task: &str, tokens: u64) -> Result<Task> {
        self.host.parts.tasks.spend(&self.actor, task, tokens).await
    }

    /// Claims that a task is done, and runs its verifier. The stage and the reasons say what came of it.
    ///
    /// Fails with `unverified` if evidence is missing or stale, and `over_budget` once the budget is spent.
    pub async fn claim(&self, task: &str, evidence: Vec<Evidence>) -> Result<Task> {
        self.host.parts.tasks.claim(&self.actor, task, evidence).await
    }

    /// Replaces a task's contract. Earlier evidence is void; rejections and spending stay. It is
    /// audited. Never offer it to a model.
    pub async fn amend(&self, task: &str, contract: Contract) -> Result<Task> {
        self.host.parts.tasks.amend(&self.actor, task, contract).await
    }

    /// A person's decision on a task. It is audited. Never offer it to a model.
    pub async fn decide(&self, task: &str, ruling: Ruling, reason: &str) -> Result<Task> {
        self.host.parts.tasks.decide(&self.actor, task, ruling, reason).await
    }

    /// Schedules, newest first. Manifests' triggers are not among them.
    pub async fn schedules(&self, filter: &Filter) -> Result<Vec<Schedule>> {
        self.host.parts.jobs.schedules.list(&self.actor, filter).await
    }

    /// Removes a schedule, and cancels its jobs that have not ended.
    pub async fn cancel_schedule(&self, id: &str) -> Result<()> {
        self.host.parts.jobs.schedules.cancel(&self.actor, id).await
    }

    /// Jobs, newest first.
    pub async fn jobs(&self, filter: &Filter<JobStatus>) -> Result<Vec<Job>> {
        self.host.parts.jobs.queue.list(&self.actor, filter).await
    }

    /// Queues a dead job again. Its finished effects are not repeated.
    pub async fn retry_job(&self, id: &str, unknown_effect: Retry) -> Result<Job> {
        self.host.parts.jobs.failures.retry(&self.actor, id, unknown_effect).await
    }

    /// Ends a job. If it is running, it has no further effect.
    pub async fn cancel_job(&self, id: &str) -> Result<Job> {
        self.host.parts.jobs.queue.cancel(&self.actor, id).await
    }

    /// The notifications that are not yet delivered, newest first. Listing them takes none.
    pub async fn notifications(&self, filter: &Filter) -> Result<Vec<Notification>> {
        self.host.parts.jobs.outbox.undelivered(&self.actor, filter).await
    }
}
