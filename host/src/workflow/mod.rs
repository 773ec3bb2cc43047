//! Sessions: workflows whose state is stored between steps.
//!
//! A session's next step is a job with the session's id. Whoever starts or answers the session runs
//! that job at once, and a worker takes over after a sleep, a setback or a crash.

mod drive;
mod question;
mod session;
mod step;
mod turns;

use std::sync::Arc;

pub use question::Question;
use serde_json::json;
use session::{Pending, Progress};
pub use session::{Reply, Session, SessionStatus};
pub(crate) use turns::Delivery;

use crate::agenda::{Agenda, Table, owned};
use crate::call::CallPath;
use crate::catalog::{Actor, Catalog};
use crate::gate::Gate;
use crate::store::{Row, Tx};
use crate::time::days;
use crate::{Caller, Filter, NotificationKind, Result, Scope};

const SESSIONS: Table = Table { name: "sessions", noun: "session", expires: true };

#[derive(Clone)]
pub(crate) struct Workflows {
    pub gate: Gate,
}

impl Workflows {
    fn path(&self) -> &Arc<CallPath> {
        &self.gate.path
    }

    fn catalog(&self) -> &Catalog {
        self.path().catalog()
    }

    fn agenda(&self) -> &Agenda {
        &self.path().services.agenda
    }

    /// One that has outlived its time reads as failed, whether or not a worker has come by.
    fn read(&self, row: &Row) -> Result<Progress> {
        let mut progress: Progress = self.catalog().vault.open_column(row, "sealed")?;
        for error in [&mut progress.session.problem, &mut progress.session.failure] {
            *error = error.take().map(crate::Error::without_internals);
        }
        if !progress.session.status.has_ended()
            && progress.session.expires_at <= self.catalog().clock.now()
        {
            progress.end(
                SessionStatus::Failed,
                Some(err!(Timeout, "the session expired (`ttl` under the manifest's [workflow])")),
            );
        }
        Ok(progress)
    }

    async fn find(&self, actor: Option<&Actor>, id: &str) -> Result<Progress> {
        self.read(&SESSIONS.find(self.catalog(), actor, id).await?)
    }

    /// Take this before the session's task or job, as everyone does.
    async fn lock(&self, tx: &mut Tx, actor: Option<&Actor>, id: &str) -> Result<Progress> {
        self.read(&SESSIONS.lock(tx, actor, id).await?)
    }

    /// A session that has ended also loses its job, and stops its task unless that is completed.
    async fn save(&self, tx: &mut Tx, progress: &Progress) -> Result<()> {
        let (catalog, session) = (self.catalog(), &progress.session);
        let (id, has_ended) = (session.id.as_str(), session.status.has_ended());
        let upsert = "INSERT INTO sessions ({owner}, id, skill, status, asked_in, updated_at, due_at, expires_at, sealed)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
            ON CONFLICT (id) DO UPDATE SET status = $7, asked_in = $8, updated_at = $9, due_at = $10, expires_at = $11, sealed = $12";
        owned(upsert, &session.caller)
            .bind(id)
            .text(&session.skill)
            .text(session.status)
            .bind(session.ask.as_ref().map(|_| self.chat_of(&session.caller)))
            .bind(catalog.clock.millis())
            .bind((!has_ended).then(|| session.expires_at.as_millisecond()))
            .bind(
                has_ended
                    .then(|| catalog.clock.after(days(catalog.settings.retention.sessions_days))),
            )
            .bind(catalog.vault.seal(id, progress)?)
            .run(&mut **tx)
            .await?;
        if let Some(task) = session.task.as_ref().filter(|_| has_ended) {
            let cause = session
                .failure
                .as_ref()
                .map_or("was cancelled".into(), |failure| format!("failed: {failure}"));
            self.gate.stop(tx, task, format!("its session {cause}")).await?;
        }
        match progress.pending {
            Pending::Answer { .. } | Pending::Nothing => self.agenda().remove_job(tx, id).await,
            Pending::Step(_) | Pending::Claim(_) => Ok(()),
        }
    }

    fn chat_of(&self, caller: &Caller) -> String {
        let place = json!([
            caller.owner(),
            caller.agent,
            caller.group,
            caller.conversation,
            caller.in_group()
        ]);
        let vault = &self.catalog().vault;
        vault.within(caller.org_id(), vault.hash("chat", &[&place.to_string()]))
    }

    /// Tells the user what a session has come to while they were not there.
    async fn tell(&self, tx: &mut Tx, session: &Session) -> Result<()> {
        let text = session.ask.as_ref().map_or_else(
            || format!("{}: {}", session.skill, session.status),
            |question| question.text.clone(),
        );
        self.agenda()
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
        SESSIONS.page(self.catalog(), actor, filter, |row| Ok(self.read(row)?.session)).await
    }

    pub async fn cancel(&self, actor: &Actor, id: &str) -> Result<Session> {
        let mut edit = self.catalog().edit(actor).await?;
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
        let due = SESSIONS.due(self.catalog()).await?;
        if due.is_empty() {
            return Ok(false);
        }
        let mut tx = self.catalog().store.write().await?;
        for id in &due {
            let row = SESSIONS.lock(&mut tx, None, id).await?;
            let read = SESSIONS.unless_damaged(self.catalog(), &mut tx, &row, self.read(&row));
            let Some(progress) = read.await? else { continue };
            self.save(&mut tx, &progress).await?;
            // One that the user walked away from needs no farewell.
            if row.parse("status").ok() == Some(SessionStatus::Active) {
                self.tell(&mut tx, &progress.session).await?;
            }
        }
        tx.commit().await.map(|()| true)
    }
}
