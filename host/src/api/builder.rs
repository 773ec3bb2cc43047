//! Configuring and opening a host.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use super::testing::TestOptions;
use super::{Host, Parts, backup, retention};
use crate::capability::{self, Callback, HostTool, Network, Resources, Services};
use crate::catalog::{Catalog, Renewals};
use crate::config::Settings;
use crate::executor::{BeforeCall, Executor, Observer, RunEnd};
use crate::jobs::Jobs;
use crate::llm::{Embedder, Model};
use crate::sandbox::{Backtraces, CacheFolders, Compiler, Sandbox};
use crate::select::Selector;
use crate::sessions::Sessions;
use crate::storage::{Home, Storage, run_totals};
use crate::tasks::Tasks;
use crate::types::time::Clock;
use crate::types::{Result, Shutdown, check_identifier};
use crate::worker::{JobRunner, Triggers};

/// Made by [`Host::builder`].
#[must_use]
pub struct HostBuilder {
    home: PathBuf,
    database: Option<String>,
    settings: Option<Settings>,
    compiler: Compiler,
    interpreter_cache: Option<PathBuf>,
    clock: Option<Clock>,
    model: Option<Model>,
    embedder: Option<Arc<dyn Embedder>>,
    hook: Option<Arc<dyn BeforeCall>>,
    observer: Option<Observer>,
    test_options: Option<TestOptions>,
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
            interpreter_cache: None,
            clock: None,
            model,
            embedder,
            hook,
            observer: None,
            test_options: None,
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

    /// A folder in which builds on this machine have left compiled interpreters, so that the host need not compile them again.
    /// It is used only if it belongs to this user, and nobody else can write there.
    pub fn interpreter_cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { interpreter_cache: Some(folder.into()), ..self }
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

    /// Registers the function behind the permission `tool:NAME`, in the place of any callback in the settings.
    pub fn tool(mut self, name: impl Into<String>, tool: impl HostTool) -> Self {
        self.tools.insert(name.into(), Arc::new(tool));
        self
    }

    /// Makes it an author's throwaway host: a trap has the detail `backtrace`, WASI's clocks follow the host's, and
    /// [`Host::test_data`] works. Never use it in service.
    pub fn for_tests(self, options: TestOptions) -> Self {
        Self { test_options: Some(options), ..self }
    }

    /// Opens the host, creating the home folder and the database's tables on first use.
    ///
    /// Fails with `invalid_input` for bad settings, and `internal` or `busy` if the folder or the
    /// database cannot be used.
    pub async fn open(mut self) -> Result<Host> {
        self.tools.keys().try_for_each(|name| check_identifier(name))?;
        let home = Home::open(&self.home)?;
        let settings =
            self.settings.map_or_else(|| Settings::read(&home.path(Home::CONFIG)), Ok)?;
        settings.check()?;
        let storage = Storage::open(
            &home,
            self.database.as_deref(),
            settings.master_key_file.as_deref(),
            self.clock,
        )
        .await?;
        run_totals::add_earlier_runs(&storage).await?;
        let (settings, shutdown, is_test) =
            (Arc::new(settings), Shutdown::new(), self.test_options.is_some());
        let catalog = Catalog::open(&storage, &settings).await?;
        let jobs = Jobs::new(&storage, &settings, &catalog, &home);

        for (name, callback) in &settings.tools {
            let callback = check_identifier(name)
                .and_then(|()| Callback::new(name, callback, storage.clock.clone()));
            let callback = callback.map_err(|error| error.about(format!("tools.{name}")))?;
            self.tools.entry(name.clone()).or_insert(Arc::new(callback));
        }
        let TestOptions { cache, network } = self.test_options.unwrap_or_default();
        let resources = Resources {
            storage: storage.clone(),
            home: home.clone(),
            network: Network::new(settings.allow_private.clone(), network),
            renewals: Renewals {
                storage: storage.clone(),
                changes: catalog.changes.clone(),
                settings: settings.clone(),
            },
            model: self.model.clone(),
            host_tools: self.tools,
            outbox: jobs.outbox.clone(),
            schedules: jobs.schedules.clone(),
        };
        let mut services =
            Services::new(settings.clone(), catalog.cache.clone(), shutdown.clone(), resources);
        services.is_test = is_test;
        let backtraces = if is_test { Backtraces::Shown } else { Backtraces::Hidden };
        let own = cache.unwrap_or_else(|| home.path("cache"));
        let cache = CacheFolders { own, interpreters: self.interpreter_cache };
        let sandbox = Sandbox::new(&settings, self.compiler, cache, backtraces, capability::link)?;
        let executor = Arc::new(Executor::new(
            &storage,
            &catalog,
            services,
            sandbox,
            self.hook,
            self.observer,
        ));

        let tasks = Arc::new(Tasks {
            storage: storage.clone(),
            settings: settings.clone(),
            editor: catalog.editor.clone(),
            resolver: catalog.resolver.clone(),
            keys: jobs.request_keys.clone(),
            executor: executor.clone(),
        });
        let sessions = Arc::new(Sessions {
            storage: storage.clone(),
            settings: settings.clone(),
            editor: catalog.editor.clone(),
            resolver: catalog.resolver.clone(),
            keys: jobs.request_keys.clone(),
            queue: jobs.queue.clone(),
            leases: jobs.leases.clone(),
            failures: jobs.failures.clone(),
            outbox: jobs.outbox.clone(),
            executor: executor.clone(),
            tasks: tasks.clone(),
        });
        let runner = JobRunner {
            storage: storage.clone(),
            catalog: catalog.cache.clone(),
            queue: jobs.queue.clone(),
            leases: jobs.leases.clone(),
            failures: jobs.failures.clone(),
            executor: executor.clone(),
        };
        let triggers =
            Triggers::new(storage.clone(), catalog.resolver.clone(), shutdown.clone(), &jobs);
        let selector = Selector::new(&catalog, &executor, self.model, self.embedder);
        let _background = [
            tokio::spawn(catalog.changes.clone().follow()),
            tokio::spawn(executor.activity.clone().keep_writing()),
            tokio::spawn(retention::keep_pruning(storage.clone(), settings.clone())),
        ]
        .map(AbortOnDropHandle::new);
        let parts = Parts {
            storage,
            settings,
            home,
            shutdown,
            catalog,
            jobs,
            executor,
            runner,
            triggers,
            tasks,
            sessions,
            selector,
            is_test,
            _background,
        };
        Ok(Host { parts: Arc::new(parts) })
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
