//! Compiled and linked components, cached in memory and on disk.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle};
use rustix::process::{Resource, getrlimit};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use super::compiler::Compiler;
use super::disk_cache::DiskCache;
use super::engine::{MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use super::fair::{FairSemaphore, Shares};
use super::instance::{CallParams, CallResults, Guest};
use super::lanes::Behavior;
use super::permits::busy;
use crate::config::{CompilerLimits, Settings};
use crate::package::{TOOL_INTERFACE, WORKFLOW_INTERFACE, is_offered};
use crate::types::{Caller, Digest, Error, MIB, OrInternal, Result, SkillId, text};

/// No publisher and no user gets more than two of the three turns.
const COMPILES: Shares = Shares {
    permits: 3,
    org: 3,
    publisher: 2,
    skill: 2,
    org_and_publisher: 2,
    org_and_skill: 2,
    reserved: 1,
    queue: 1024,
    queue_of_skill: 32,
};

type Loading<T> = Shared<BoxFuture<'static, Result<Arc<Program<T>>>>>;

/// A component that is ready to instantiate.
pub(crate) struct Program<T: 'static> {
    pub(super) pre: InstancePre<Guest<T>>,
    pub(super) call: Option<ComponentExportIndex>,
    pub(super) step: Option<ComponentExportIndex>,
    pub(super) behavior: Arc<Behavior>,
    size: usize,
}

#[derive(Clone)]
struct BySize {
    least: u64,
}

impl<T> quick_cache::Weighter<Digest, Arc<Program<T>>> for BySize {
    fn weight(&self, _: &Digest, program: &Arc<Program<T>>) -> u64 {
        (program.size as u64).max(self.least)
    }
}

pub(crate) struct Programs<T: 'static> {
    loader: Arc<Loader<T>>,
    compiler: Compiler,
    limits: CompilerLimits,
    compiling: FairSemaphore,
    /// It has no permits. Its queue holds the requests that wait for a component.
    waiting: FairSemaphore,
    loading: Mutex<HashMap<Digest, Loading<T>>>,
    ready: Cache<Digest, Arc<Program<T>>, BySize>,
}

impl<T: Send + 'static> Programs<T> {
    pub(super) fn new(
        linker: Linker<Guest<T>>,
        compiler: Compiler,
        settings: &Settings,
        folder: PathBuf,
    ) -> Self {
        let (limits, calls, queue) =
            (&settings.compiler, settings.concurrency.calls, settings.concurrency.queue);
        let mut engine_hash = std::hash::DefaultHasher::new();
        linker.engine().precompile_compatibility_hash().hash(&mut engine_hash);
        // Each holds a file descriptor for its memory image, so even tiny ones must count.
        let (capacity, files) =
            (u64::from(limits.cache_mb) * MIB as u64, getrlimit(Resource::Nofile).current);
        let least = capacity / (files.unwrap_or(u64::MAX) / 4).clamp(1, 16_384);
        // One shard, as an entry must fit its shard and a Python guest is large.
        let options = quick_cache::OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(512)
            .weight_capacity(capacity)
            .build()
            .expect("both capacities are set");
        Self {
            loader: Arc::new(Loader {
                linker,
                disk: DiskCache {
                    folder,
                    engine_hash: engine_hash.finish(),
                    max_bytes: u64::from(limits.disk_cache_mb) * MIB as u64,
                },
            }),
            compiler,
            limits: limits.clone(),
            compiling: FairSemaphore::new(COMPILES),
            // As many may wait here as could run or wait for a permit afterwards.
            waiting: FairSemaphore::new(Shares {
                permits: 0,
                queue: calls.saturating_add(queue),
                queue_of_skill: calls + queue / 2,
                ..COMPILES
            }),
            loading: Mutex::default(),
            ready: Cache::with_options(
                options,
                BySize { least },
                Default::default(),
                DefaultLifecycle::default(),
            ),
        }
    }

    /// The program for a component of `skill` whose signature has been verified. `source` is asked for
    /// the component only if it must be compiled. One that cannot run here leaves nothing on disk.
    pub async fn get<F>(
        self: &Arc<Self>,
        digest: Digest,
        caller: &Caller,
        skill: &SkillId,
        source: impl FnOnce() -> F,
    ) -> Result<Arc<Program<T>>>
    where
        F: Future<Output = Result<Vec<u8>>> + Send + 'static,
    {
        if let Some(program) = self.ready.get(&digest) {
            return Ok(program);
        }
        let spot = self.waiting.stand_by(caller, skill);
        let start = || self.clone().start_loading(digest, caller.clone(), skill.clone(), source());
        let loading = self.loading.lock().entry(digest).or_insert_with(start).clone();
        Box::pin(async move {
            tokio::select! {
                biased;
                program = loading => program,
                _ = spot.permit() => Err(too_many_waiting()),
            }
        })
        .await
    }

    /// Drops a component's code from memory and from disk.
    pub async fn remove(&self, digest: Digest) -> Result<()> {
        self.ready.remove(&digest);
        let loader = self.loader.clone();
        tokio::task::spawn_blocking(move || loader.disk.remove(digest))
            .await
            .or_internal("deleting compiled code")
    }

    /// In a task of its own, or callers who give up sooner than a compile takes would never see it done.
    fn start_loading(
        self: Arc<Self>,
        digest: Digest,
        caller: Caller,
        skill: SkillId,
        source: impl Future<Output = Result<Vec<u8>>> + Send + 'static,
    ) -> Loading<T> {
        let task = tokio::spawn(async move {
            let loaded = self.load(digest, &caller, &skill, source).await;
            if let Ok(program) = &loaded {
                self.ready.insert(digest, program.clone());
            }
            self.loading.lock().remove(&digest);
            loaded
        });
        task.map(|ended| ended.or_internal("loading")?).boxed().shared()
    }

    async fn load(
        &self,
        digest: Digest,
        caller: &Caller,
        skill: &SkillId,
        source: impl Future<Output = Result<Vec<u8>>>,
    ) -> Result<Arc<Program<T>>> {
        let loader = self.loader.clone();
        if let Some(program) =
            tokio::task::spawn_blocking(move || loader.read(digest)).await.or_internal("loading")?
        {
            return Ok(Arc::new(program));
        }
        let _turn = match self.compiling.request(caller, skill) {
            Ok(turn) => turn,
            Err(spot) => spot.permit().await.ok_or_else(too_many_waiting)?,
        };
        tracing::info!(%digest, "compiling");
        let code = self.compiler.compile(source.await?, &self.limits).await?;
        let loader = self.loader.clone();
        tokio::task::spawn_blocking(move || loader.adopt(digest, &code))
            .await
            .or_internal("loading")?
            .map(Arc::new)
    }
}

fn too_many_waiting() -> Error {
    busy("too many calls wait for the compiler")
}

struct Loader<T: 'static> {
    linker: Linker<Guest<T>>,
    disk: DiskCache,
}

impl<T: Send + 'static> Loader<T> {
    fn read(&self, digest: Digest) -> Option<Program<T>> {
        self.disk.read(digest, |code| self.link(code).ok())
    }

    fn adopt(&self, digest: Digest, code: &[u8]) -> Result<Program<T>> {
        self.link(code).inspect(|_| self.disk.write(digest, code))
    }

    fn link(&self, code: &[u8]) -> Result<Program<T>> {
        let unusable = |what: &str, error: wasmtime::Error| {
            err!(InvalidPackage, "{what}: {}", text::clip(&format!("{error:#}"), 600))
        };
        // SAFETY: `code` is this host's own compiler output, straight from the child process or from
        // a folder that only the host's user can write. It never comes from a package or the database.
        #[allow(unsafe_code)]
        let component = unsafe { Component::deserialize(self.linker.engine(), code) }.map_err(|error| {
            let limits = format!("{MAX_MEMORIES} memories of 4 GiB, {MAX_TABLES} tables of {MAX_TABLE_ELEMENTS} elements");
            unusable(&format!("the component does not fit this host, which takes {limits}"), error)
        })?;
        let pre = self.linker.instantiate_pre(&component).map_err(|error| {
            let lacking = self.lacking(&component);
            let error = if lacking.is_empty() {
                error
            } else {
                wasmtime::format_err!("{}", text::list(&lacking))
            };
            unusable("the component imports what this host lacks", error).with("imports", lacking)
        })?;
        let export = |interface: &str, name: &str| {
            let Some(exported) = component.get_export_index(None, interface) else {
                return Ok(None);
            };
            let Some((ComponentItem::ComponentFunc(function), index)) =
                component.get_export(Some(&exported), name)
            else {
                return Err(err!(
                    InvalidPackage,
                    "the component does not export the function `{name}` of {interface}"
                ));
            };
            function.typecheck::<CallParams, CallResults>(&pre.instance_type()).map_err(
                |error| unusable(&format!("its `{name}` is not that of {interface}"), error),
            )?;
            Ok(Some(index))
        };
        let (call, step) = (export(TOOL_INTERFACE, "call")?, export(WORKFLOW_INTERFACE, "step")?);
        Ok(Program { pre, call, step, behavior: Arc::default(), size: code.len() })
    }

    /// The linker stops at the first import that it lacks, and an author wants to know them all.
    fn lacking(&self, component: &Component) -> Vec<String> {
        let (engine, ty) = (self.linker.engine(), component.component_type());
        let has_functions = |item: &ComponentItem| match item {
            ComponentItem::ComponentInstance(interface) => interface
                .exports(engine)
                .any(|(_, item)| matches!(item.ty, ComponentItem::ComponentFunc(_))),
            other => !matches!(other, ComponentItem::Type(_)),
        };
        let lacked = ty
            .imports(engine)
            .filter(|(name, import)| !is_offered(name) && has_functions(&import.ty));
        lacked.map(|(name, _)| name.into()).collect()
    }
}
