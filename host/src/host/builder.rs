//! Configuring and opening a host.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::runtime::Handle;

use super::{Host, backup, retention};
use crate::call::{CallPath, Observer};
use crate::capability::{Rehearsal, Services};
use crate::catalog::Catalog;
use crate::gate::Gate;
use crate::sandbox::Task;
use crate::select::Selector;
use crate::store::{Home, Store, Vault};
use crate::time::Clock;
use crate::workflow::Workflows;
use crate::{BeforeCall, Compiler, Embedder, HostTool, Model, Result, RunEnd, Settings};

/// Made by [`Host::builder`].
#[must_use]
pub struct HostBuilder {
    home: PathBuf,
    database: Option<String>,
    settings: Option<Settings>,
    compiler: Compiler,
    clock: Option<Clock>,
    model: Option<Model>,
    embedder: Option<Arc<dyn Embedder>>,
    hook: Option<Arc<dyn BeforeCall>>,
    observer: Option<Observer>,
    pub(crate) rehearsal: Option<Rehearsal>,
    tools: HashMap<String, Arc<dyn HostTool>>,
}

impl HostBuilder {
    pub(super) fn new(home: PathBuf) -> Self {
        let (database, settings, compiler, model, embedder, hook, tools) = Default::default();
        Self {
            home,
            database,
            settings,
            compiler,
            clock: None,
            model,
            embedder,
            hook,
            observer: None,
            rehearsal: None,
            tools,
        }
    }

    /// A `postgres://` or `sqlite:` URL, instead of the SQLite file in the home folder.
    pub fn database(self, url: impl Into<String>) -> Self {
        Self { database: Some(url.into()), ..self }
    }

    /// These settings, instead of `config.toml` in the home folder.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Where components are compiled; by default in `skillhost` from `PATH`.
    pub fn compiler(self, compiler: Compiler) -> Self {
        Self { compiler, ..self }
    }

    /// The clock for expiry, budgets and records, instead of the database's. Deadlines use real time, and
    /// no record is deleted before the database's clock has passed its retention too.
    pub fn clock(self, now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { clock: Some(Clock(Arc::new(now))), ..self }
    }

    /// The chat model for unclear selections, for plans, and for skills that are granted `model`.
    pub fn model(self, model: Model) -> Self {
        Self { model: Some(model), ..self }
    }

    /// Ranks skills by meaning as well as by words.
    pub fn embedder(self, embedder: impl Embedder) -> Self {
        Self { embedder: Some(Arc::new(embedder)), ..self }
    }

    /// The hook to ask before every call.
    pub fn before_call(self, hook: impl BeforeCall) -> Self {
        Self { hook: Some(Arc::new(hook)), ..self }
    }

    /// Has `observer` told of each call as it ends, for metrics. It runs on that call's task, so keep it quick.
    pub fn on_run(self, observer: impl Fn(RunEnd<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// Registers the function behind the permission `tool:NAME`.
    pub fn tool(mut self, name: impl Into<String>, tool: impl HostTool) -> Self {
        self.tools.insert(name.into(), Arc::new(tool));
        self
    }

    /// Opens the host, creating the home folder and the database's tables on first use.
    ///
    /// Fails with `invalid_input` for bad settings, and `internal` or `busy` if the folder or the
    /// database cannot be used.
    pub async fn open(self) -> Result<Host> {
        self.tools.keys().try_for_each(|name| crate::id::check_identifier(name))?;
        let home = Home::open(&self.home)?;
        let settings =
            self.settings.map_or_else(|| Settings::read(&home.path(Home::CONFIG)), Ok)?;
        settings.check()?;
        let store = Store::open(&home, self.database.as_deref()).await?;
        let vault = Vault::open(&home, &store, settings.master_key_file.as_deref()).await?;
        let clock = match self.clock {
            Some(clock) => clock,
            None => store.clock().await?,
        };
        let catalog = Catalog::open(store, vault, clock, settings).await?;
        super::tenants::assign_migrated_rows(&catalog).await?;
        let path = Arc::new(CallPath::new(
            Services::new(catalog.clone(), home, self.model, self.tools, self.rehearsal),
            self.compiler,
            self.hook,
            self.observer,
        )?);
        let runtime = Handle::current();
        let background = [
            Task::spawn(&runtime, catalog.clone().follow_changes()),
            Task::spawn(&runtime, retention::keep_pruning(catalog)),
        ];
        Ok(Host {
            workflows: Workflows { gate: Gate { path: path.clone() } },
            selector: Arc::new(Selector::new(path.clone(), self.embedder)),
            path,
            _background: Arc::new(background),
        })
    }

    /// Fills an unused home and database from a backup, and opens the host. The backup may come from
    /// the other kind of database. `operator` is recorded as having done it.
    ///
    /// Fails with `conflict` if the database is not empty, and `invalid_input` if the backup is damaged.
    pub async fn restore(self, backup: &Path, operator: &str) -> Result<Host> {
        backup::restore(&Home::open(&self.home)?, self.database.as_deref(), backup).await?;
        let host = self.open().await?;
        host.operator(operator).note("restore").await?;
        Ok(host)
    }
}
