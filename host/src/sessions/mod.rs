//! Sessions: workflows whose state is stored between steps.
//!
//! A session's next step is a job with the session's id. Whoever starts or answers the session runs
//! that job at once, and a worker takes over after a sleep, a failure or a crash.

mod drive;
mod question;
mod session;
mod step;
mod turns;

use std::sync::Arc;

pub use question::Question;
pub(crate) use question::{Fit, is_cancel, is_cancel_command};
use serde_json::json;
use session::Progress;
pub use session::{NewSession, Reply, Session, SessionStatus};
pub(crate) use turns::{Delivery, Wait};

use crate::catalog::{Actor, Editor, Resolver, reach_of};
use crate::config::Settings;
use crate::executor::Executor;
use crate::jobs::{Failures, Filter, Leases, Outbox, Queue, RequestKeys};
use crate::storage::sessions::{SessionKeys, SessionRow};
use crate::storage::work::{self, Reach, Weight};
use crate::storage::{self, Storage, Tx};
use crate::tasks::Tasks;
use crate::types::time::days;
use crate::types::{Caller, Error, NotificationKind, Result, Scope};

pub(crate) struct Sessions {
    pub storage: Storage,
    pub settings: Arc<Settings>,
    pub editor: Editor,
    pub resolver: Resolver,
    pub keys: Arc<RequestKeys>,
    pub queue: Arc<Queue>,
    pub leases: Arc<Leases>,
    pub failures: Arc<Failures>,
    pub outbox: Arc<Outbox>,
    pub executor: Arc<Executor>,
    pub tasks: Arc<Tasks>,
}

impl Sessions {
    /// One that has outlived its time reads as failed, whether or not a worker has come by.
    fn read(&self, row: SessionRow) -> Result<Progress> {
        self.read_weighed(row, &mut Weight::default())
    }

    fn read_weighed(&self, row: SessionRow, weight: &mut Weight) -> Result<Progress> {
        let mut progress: Progress =
            self.storage.vault.open_weighed(&row.id, Some(&row.sealed), weight)?;
        for error in [&mut progress.session.problem, &mut progress.session.failure] {
            *error = error.take().map(Error::without_internals);
        }
        if !progress.session.status.has_ended()
            && progress.session.expires_at <= self.storage.clock.now()
        {
            progress.end(
                SessionStatus::Failed,
                Some(err!(Timeout, "the session expired (`ttl` under the manifest's [workflow])")),
            );
        }
        Ok(progress)
    }

    async fn find(&self, actor: Option<&Actor>, id: &str) -> Result<Progress> {
        self.read(work::find(self.storage.synced(), reach_of(actor)?, id).await?.row?)
    }

    /// Take this before the session's task or job, as everyone does.
    async fn lock(&self, tx: &mut Tx, actor: Option<&Actor>, id: &str) -> Result<Progress> {
        self.read(work::lock(tx, reach_of(actor)?, id).await?.row?)
    }

    /// A session that has ended also loses its job, and stops its task unless that is completed.
    async fn save(&self, tx: &mut Tx, progress: &Progress) -> Result<()> {
        let (Storage { clock, vault, .. }, session) = (&self.storage, &progress.session);
        let (id, has_ended) = (session.id.as_str(), session.status.has_ended());
        let keys = SessionKeys {
            skill: &session.skill,
            caller: &session.caller,
            asked_in: Wait::of(session).map(|wait| wait.key(self.chat_of(&session.caller))),
            due_at: (!has_ended).then(|| session.expires_at.as_millisecond()),
            expires_at: has_ended.then(|| clock.after(days(self.settings.retention.sessions_days))),
        };
        let row = SessionRow {
            id: id.into(),
            status: session.status.to_string(),
            sealed: vault.seal(id, progress)?,
        };
        storage::sessions::put(tx, &row, &keys, clock.millis());
        if let Some(task) = session.task.as_ref().filter(|_| has_ended) {
            let cause = session
                .failure
                .as_ref()
                .map_or("was cancelled".into(), |failure| format!("failed: {failure}"));
            self.tasks.stop(tx, task, format!("its session {cause}")).await?;
        }
        if !progress.pending.has_job() {
            storage::jobs::remove(tx, id);
        }
        Ok(())
    }

    fn chat_of(&self, caller: &Caller) -> String {
        let place = json!([
            caller.owner(),
            caller.agent,
            caller.group,
            caller.conversation,
            caller.in_group()
        ]);
        let vault = &self.storage.vault;
        vault.within(caller.org_id(), vault.hash("chat", &[&place.to_string()]))
    }

    /// Tells the user what a session has come to while they were not there.
    async fn tell(&self, tx: &mut Tx, session: &Session) -> Result<()> {
        let text = session.ask.as_ref().map_or_else(
            || format!("{}: {}", session.skill, session.status),
            |question| question.text.clone(),
        );
        self.outbox
            .post(
                tx,
                &session.skill,
                &session.caller,
                NotificationKind::Session,
                (&text, json!(session)),
                None,
            )
            .await
            .map(drop)
    }

    pub async fn session(&self, actor: Option<&Actor>, id: &str) -> Result<Session> {
        Ok(self.find(actor, id).await?.session)
    }

    pub async fn sessions(
        &self,
        actor: &Actor,
        filter: &Filter<SessionStatus>,
    ) -> Result<Vec<Session>> {
        self.expire_due().await?;
        filter
            .list(&self.storage, actor, |row, weight| Ok(self.read_weighed(row, weight)?.session))
            .await
    }

    pub async fn cancel(&self, actor: &Actor, id: &str) -> Result<Session> {
        let mut edit = self.editor.edit(actor).await?;
        let status = self.lock(&mut edit.tx, Some(actor), id).await?.session.status;
        ensure!(!status.has_ended(), IllegalTransition, "the session has ended: it is {status}");
        let session = self.cancel_in(&mut edit.tx, id).await?;
        edit.commit(
            "session.cancel",
            &session.skill,
            session.caller.user.clone().map(Scope::User).as_ref(),
            json!({"session": id}),
        )
        .await?;
        Ok(session)
    }

    pub async fn cancel_in(&self, tx: &mut Tx, id: &str) -> Result<Session> {
        let mut progress = self.lock(tx, None, id).await?;
        if !progress.session.status.has_ended() {
            progress.end(SessionStatus::Cancelled, None);
        }
        self.save(tx, &progress).await.map(|()| progress.session)
    }

    /// Ends some of the sessions that have expired, and says whether there were any.
    pub async fn expire_due(&self) -> Result<bool> {
        let due = work::due::<SessionRow>(&self.storage).await?;
        if due.is_empty() {
            return Ok(false);
        }
        let mut tx = self.storage.write().await?;
        for id in &due {
            let row = work::lock(&mut tx, Reach::default(), id).await?;
            let read = |row: SessionRow| Ok((row.status.parse().ok(), self.read(row)?));
            let Some((status, progress)) = row.unless_damaged(&self.storage, &mut tx, read).await?
            else {
                continue;
            };
            self.save(&mut tx, &progress).await?;
            // One that the user walked away from needs no farewell.
            if status == Some(SessionStatus::Active) {
                self.tell(&mut tx, &progress.session).await?;
            }
        }
        tx.commit().await.map(|()| true)
    }
}
