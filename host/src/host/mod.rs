//! The handle that an embedder holds.

mod backlog;
mod backup;
mod builder;
mod forget;
mod import;
mod install;
mod later;
mod operator;
mod principal;
mod records;
mod retention;
mod selecting;
mod tenants;
mod user;
mod work;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;

pub use backlog::Backlog;
pub use builder::HostBuilder;
pub use import::{ImportReport, Imported, Refused};
pub use install::Installation;
pub use operator::Operator;
pub use principal::Principal;
pub use records::RunDetails;
pub use user::User;
pub use work::Work;
pub use worker::{Worked, Worker};

use crate::agenda::Agenda;
use crate::background::Background;
use crate::call::{Account, CallPath};
use crate::catalog::{Actor, Catalog};
use crate::sandbox::Task;
use crate::select::Selector;
use crate::workflow::Workflows;
use crate::{Call, CallResult, Caller, Content, Explanation, Result, Settings, SkillId};

/// Runs skills. Cheap to clone; make one for the whole process.
///
/// It works on the tokio runtime that it was opened on, which must outlive it.
#[derive(Clone)]
pub struct Host {
    pub(crate) path: Arc<CallPath>,
    selector: Arc<Selector>,
    workflows: Workflows,
    /// They end with the last clone.
    _background: Arc<[Task<()>; 2]>,
}

impl Host {
    /// Starts configuring a host whose keys, compiled code and files are in the folder `home`.
    pub fn builder(home: impl Into<PathBuf>) -> HostBuilder {
        HostBuilder::new(home.into())
    }

    /// Runs one tool in a fresh sandbox. Dropping the future ends the call, unless it is for a task.
    ///
    /// The error's [`code`](crate::Error::code) says whether the call was refused, a limit stopped
    /// it, or the skill failed.
    pub async fn call(&self, mut call: Call) -> Result<CallResult> {
        match call.task.take() {
            Some(task) => Box::pin(self.workflows.gate.call(task, call)).await,
            None => self.path.call(call).await,
        }
    }

    /// A skill's instructions, or the reference at `path`, from the version that `caller` gets.
    ///
    /// Fails as a call would if the caller may not use the skill, and with `unavailable` for an
    /// expired reference.
    pub async fn load(
        &self,
        skill: &SkillId,
        path: Option<&str>,
        caller: &Caller,
    ) -> Result<Content> {
        self.catalog().load(skill, path, caller).await
    }

    /// Which binding and grants decide for `caller`, and what is missing.
    ///
    /// Fails with `not_found` if the skill does not exist for them.
    pub async fn explain(&self, skill: &SkillId, caller: &Caller) -> Result<Explanation> {
        let mut explanation = self.catalog().explain(skill, caller).await?;
        if let (None, Some(allowance)) = (&explanation.refusal, explanation.allowance) {
            explanation.refusal = Account::new(skill, caller, allowance)
                .check(self.catalog())
                .await
                .err()
                .map(crate::Error::logged);
        }
        Ok(explanation)
    }

    /// The actions of an admin, recorded under `name`. The embedder decides who is one.
    pub fn operator(&self, name: impl Into<String>) -> Operator {
        Operator { host: self.clone(), actor: Actor::Admin(name.into()) }
    }

    /// The actions that a user may take for themselves. Offer none of them to a model.
    pub fn user(&self, id: impl Into<String>) -> User {
        User::new(self.clone(), id.into())
    }

    /// The time by which this host goes. On PostgreSQL it is the database's, so that all nodes agree.
    pub fn now(&self) -> jiff::Timestamp {
        self.catalog().clock.now()
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.catalog().settings
    }

    /// Fails unless the host is open, reaches its database, can record calls there, and has that database's master key.
    pub async fn ready(&self) -> Result<()> {
        self.path.require_open()?;
        self.catalog().vault.check_key()?;
        self.path.recorder.check()?;
        self.catalog().catch_up().await
    }

    /// As [`ready`](Self::ready), but it also reads the whole of a SQLite database for damage.
    #[doc(hidden)]
    pub async fn examine(&self) -> Result<()> {
        self.ready().await?;
        self.catalog().store.check_pages().await
    }

    /// Waits until the catalog has changed since the number `seen`, through this host or another, and
    /// returns the new number. With none, it returns the present one at once.
    #[doc(hidden)]
    pub async fn revision_after(&self, seen: Option<u64>) -> u64 {
        let mut revisions = self.catalog().revisions();
        revisions.wait_for(|revision| Some(*revision) != seen).await.map_or(0, |revision| *revision)
    }

    /// How many more calls could start now without waiting.
    #[doc(hidden)]
    pub fn free_places(&self) -> usize {
        self.path.sandbox.places.free()
    }

    /// Refuses new calls on all clones, waits for those in flight, and writes the last records.
    pub async fn close(self) -> Result<()> {
        self.path.close().await?;
        self.agenda().leave().await?;
        retention::prune_if_due(self.catalog()).await?;
        self.catalog().store.close().await;
        Ok(())
    }

    fn agenda(&self) -> &Agenda {
        &self.path.services.agenda
    }

    fn background(&self) -> Background<'_> {
        Background { path: &self.path }
    }

    fn catalog(&self) -> &Catalog {
        self.path.catalog()
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Host").finish_non_exhaustive()
    }
}
