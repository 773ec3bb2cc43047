//! Choosing a skill for a message, and planning with the skills in view. It runs no skill.

mod background;
mod body;
pub(crate) mod builtin;
mod candidates;
mod compose;
mod drafting;
mod eval;
mod features;
mod index;
mod markup;
mod names;
mod obstacles;
mod offers;
mod pick;
mod plan;
mod profile;
mod recent;
mod request;
mod rules;
mod secondary;
mod slash;
mod threshold;
mod tiebreak;
mod turn;
mod vectors;
mod waiting;

use std::sync::Arc;

pub(crate) use builtin::BUILTIN;
pub use eval::{Confusion, Evaluation};
use index::Index;
pub use obstacles::{BlockReason, Blocked};
pub use offers::Offer;
pub use plan::{Plan, PlanPrompt, Step};
pub use request::{Candidate, Pick, Query, Selection, Suggestion};
use tokio::sync::{RwLock, RwLockReadGuard};
pub use turn::{Turn, TurnTool};
pub(crate) use waiting::Waiting;

use crate::catalog::{
    Catalog, Contents, Examples, Listings, Resolver, Runtimes, SignInLinks, Touched,
};
use crate::config::Settings;
use crate::executor::{Activity, Executor, RunWriter};
use crate::llm::{Embedder, Model};
use crate::storage::Storage;
use crate::types::Result;

pub(crate) struct Selector {
    storage: Storage,
    settings: Arc<Settings>,
    resolver: Resolver,
    listings: Listings,
    contents: Contents,
    examples: Examples,
    runtimes: Arc<Runtimes>,
    links: SignInLinks,
    runs: Arc<RunWriter>,
    activity: Arc<Activity>,
    model: Option<Model>,
    embedder: Option<Arc<dyn Embedder>>,
    background: tokio::sync::OnceCell<background::Embedded>,
    state: RwLock<State>,
    /// Held while skills are embedded, so that it is done once.
    embedding: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    index: Index,
    /// Changes that the index has yet to take in. They stay here if the caller who took them gives up.
    pending: Touched,
}

impl Selector {
    pub fn new(
        catalog: &Catalog,
        executor: &Executor,
        model: Option<Model>,
        embedder: Option<Arc<dyn Embedder>>,
    ) -> Self {
        Self {
            storage: executor.storage.clone(),
            settings: executor.settings.clone(),
            resolver: catalog.resolver.clone(),
            listings: catalog.listings.clone(),
            contents: catalog.contents.clone(),
            examples: catalog.examples.clone(),
            runtimes: catalog.runtimes.clone(),
            links: catalog.links.clone(),
            runs: executor.runs.clone(),
            activity: executor.activity.clone(),
            model,
            embedder,
            background: Default::default(),
            state: RwLock::default(),
            embedding: Default::default(),
        }
    }

    /// The index, brought up to date. It is built on first use, and then changed one skill at a time.
    async fn index(&self) -> Result<RwLockReadGuard<'_, Index>> {
        let changes = &self.resolver.cache.changes;
        changes.ensure_fresh().await?;
        let untouched = !changes.is_touched();
        let state = self.state.read().await;
        if untouched && state.pending.is_empty() {
            return Ok(RwLockReadGuard::map(state, |state| &state.index));
        }
        drop(state);

        let mut state = self.state.write().await;
        let State { index, pending } = &mut *state;
        changes.take_touched(pending);
        if pending.all {
            *index = Box::pin(self.build_index()).await?;
            *pending = Touched::default();
        }
        while let Some(id) = pending.skills.first() {
            let profile = Box::pin(self.profile(id, None)).await?;
            index.remove(id);
            profile.into_iter().for_each(|profile| index.insert(profile));
            pending.skills.pop_first();
        }
        Ok(RwLockReadGuard::map(state.downgrade(), |state| &state.index))
    }
}
