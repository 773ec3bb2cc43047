//! Starting what outlasts one request: sessions, tasks, schedules and events. And reading the outbox.

use std::time::Duration;

use serde_json::Value;

use super::Host;
use super::worker::Worker;
use crate::jobs::{Fired, NewSchedule, Notification, Schedule};
use crate::package::Contract;
use crate::sessions::{NewSession, Reply, Session};
use crate::tasks::Task;
use crate::types::{Caller, Result, SkillId, Tenants};

impl Host {
    /// Starts a skill's workflow, and runs it until it asks, sleeps, must wait, or ends. Dropping the
    /// future does not stop it; [`Work::cancel_session`](crate::Work::cancel_session) does.
    ///
    /// Fails as a call would if the caller may not use the skill or the input does not fit. What goes
    /// wrong in a step is the session's [`failure`](Session::failure) or [`problem`](Session::problem).
    pub async fn start_session(
        &self,
        skill: &SkillId,
        input: Value,
        caller: &Caller,
    ) -> Result<Session> {
        self.start_session_once(None, skill, input, caller).await
    }

    /// [`start_session`](Self::start_session) under an idempotency key. A repeat starts nothing, and returns the
    /// first one's session as it stands. Also fails with `conflict` if the key was used for another request.
    pub async fn start_session_once(
        &self,
        idempotency_key: Option<&str>,
        skill: &SkillId,
        input: Value,
        caller: &Caller,
    ) -> Result<Session> {
        let idempotency_key = idempotency_key.map(String::from);
        self.start(NewSession {
            idempotency_key,
            ..NewSession::new(skill.clone(), input, caller.clone())
        })
        .await
    }

    /// [`start_session`](Self::start_session), with files or a listener for progress.
    pub async fn start(&self, session: NewSession) -> Result<Session> {
        let caller = session.caller.clone();
        match self.parts.sessions.start(session).await {
            Err(error) => Err(self.parts.catalog.links.add_to(error, &caller).await),
            Ok(session) => Ok(self.with_sign_in_link(session).await),
        }
    }

    /// For the session's own user alone.
    pub(super) async fn with_sign_in_link(&self, mut session: Session) -> Session {
        if let Some(problem) = session.problem.take() {
            session.problem =
                Some(Box::pin(self.parts.catalog.links.add_to(problem, &session.caller)).await);
        }
        session
    }

    /// Answers a session's question, and runs it on as [`start_session`](Self::start_session) does. If
    /// it waits for an approval, a consent or a decision instead, any reply has it try again. A reply such as "cancel" ends it.
    ///
    /// Fails with `not_found` for anyone but its starter in the same organization, `invalid_input` if the answer does not fit,
    /// `conflict` if another reply came first, and `illegal_transition` once it has ended.
    pub async fn reply(&self, reply: Reply) -> Result<Session> {
        Ok(self.with_sign_in_link(self.parts.sessions.reply(reply).await?).await)
    }

    /// Opens a task for an outside agent to do. Fails as a call of the verifier would, and with
    /// `invalid_input` for a malformed contract.
    pub async fn open_task(&self, contract: Contract, caller: &Caller) -> Result<Task> {
        self.open_task_once(None, contract, caller).await
    }

    /// [`open_task`](Self::open_task) under an idempotency key. A repeat returns the first one's task as it stands.
    pub async fn open_task_once(
        &self,
        idempotency_key: Option<&str>,
        contract: Contract,
        caller: &Caller,
    ) -> Result<Task> {
        self.parts.tasks.open(contract, caller, idempotency_key).await
    }

    /// Has a [`Worker`] run a tool later. Bindings and grants are checked each time it fires.
    ///
    /// Fails with `unavailable` for a skill that does not run in the background, and `invalid_input`
    /// if the input does not fit or it could never fire.
    pub async fn schedule(&self, schedule: NewSchedule) -> Result<Schedule> {
        self.parts.jobs.schedules.add(schedule).await
    }

    /// Queues a job for each trigger and schedule of `caller` that listens for this event. With no
    /// user, the schedules of all users within the caller's other scopes hear it. It reaches all of them or
    /// none, even if the future is dropped or the process dies.
    ///
    /// Fails with `invalid_input` unless `payload` is an object, and `too_large` over 64 KiB.
    pub async fn emit(&self, event: &str, payload: Value, caller: &Caller) -> Result<Fired> {
        self.emit_once(None, event, payload, caller).await
    }

    /// [`emit`](Self::emit) under an idempotency key. A repeat queues nothing, and returns the first one's jobs.
    pub async fn emit_once(
        &self,
        idempotency_key: Option<&str>,
        event: &str,
        payload: Value,
        caller: &Caller,
    ) -> Result<Fired> {
        let tenants = if caller.org.is_some() { Tenants::Own } else { Tenants::All };
        if tenants == Tenants::All && caller.user.is_some() {
            // It reaches the organizations that its user has been active in.
            self.parts.executor.activity.flush().await?;
        }
        self.parts.triggers.emit(event, payload, caller, tenants, idempotency_key).await
    }

    /// Nothing happens in the background unless some process runs one.
    pub fn worker(&self) -> Worker {
        Worker { host: self.clone(), webhook: None }
    }

    /// Up to `count` notifications that may be delivered now. One that is not
    /// [acknowledged](Self::acknowledge) within a minute is offered again.
    pub async fn take_notifications(&self, count: usize) -> Result<Vec<Notification>> {
        self.parts.jobs.outbox.take(count, None).await
    }

    /// Waits for the next notification, so that a loop reads the outbox as a stream. Fails with
    /// `unavailable` once the host closes.
    pub async fn next_notification(&self) -> Result<Notification> {
        loop {
            self.parts.shutdown.require_open()?;
            match self.take_notifications(1).await?.pop() {
                Some(notification) => return Ok(notification),
                None => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        }
    }

    /// Marks a notification as delivered. Fails with `not_found`.
    pub async fn acknowledge(&self, notification: &str) -> Result<()> {
        self.parts.jobs.outbox.acknowledge(notification, None).await
    }
}
