//! Running one function of an untrusted component within limits. Knows nothing of permissions: what
//! a guest can reach is whatever the host state `T` and its linker functions offer.

mod backtrace;
mod compiler;
mod disk_cache;
mod engine;
mod fair;
mod instance;
mod lanes;
mod loader;
mod meter;
mod permits;
mod program;
mod replay;
mod streams;
mod values;

use std::sync::Arc;

pub use compiler::Compiler;
pub(crate) use disk_cache::CacheFolders;
pub(crate) use engine::Backtraces;
pub(crate) use instance::{Failure, Guest, MAX_HANDLES};
pub(crate) use lanes::{Behavior, spawn};
pub(crate) use loader::Program;
pub(crate) use meter::{Budget, Meter};
pub(crate) use permits::Permit;
pub(crate) use replay::Replay;
pub(crate) use streams::{Input, Sink, Streams};
use wasmtime::component::Linker;

use crate::config::Settings;
use crate::types::{Error, OrInternal, Result};

/// How many levels of skills may run below the first. The pool has room for them in every permit.
pub(crate) const MAX_NESTING: u32 = 3;
/// How many of a script's processes may wait for each other. The pool has room for them too.
pub(crate) const MAX_PROCESSES: u32 = 8;

pub(crate) struct Sandbox<T: 'static> {
    pub programs: Arc<program::Programs<T>>,
    pub permits: permits::Permits,
    slow_lane: lanes::SlowLane,
}

/// What an execution's `name` is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Export {
    Tool,
    /// A workflow's.
    Step,
    /// A plain component's.
    Function,
}

/// One call of a guest.
pub(crate) struct Execution<T: 'static> {
    pub program: Arc<Program<T>>,
    /// Held until the instance is gone.
    pub permit: Arc<Permit>,
    pub meter: Arc<Meter>,
    pub host: T,
    pub export: Export,
    pub name: String,
    pub input: String,
    pub replay: Option<Arc<dyn Replay>>,
    /// For a script's process. Without them, output goes to the log.
    pub streams: Option<Box<Streams>>,
    /// In place of the program's, where many skills share that.
    pub behavior: Option<Arc<Behavior>>,
}

impl<T: Send + 'static> Sandbox<T> {
    /// `link` adds the host's own interfaces.
    pub fn new(
        settings: &Settings,
        compiler: Compiler,
        cache: CacheFolders,
        backtraces: Backtraces,
        link: fn(&mut Linker<Guest<T>>) -> wasmtime::Result<()>,
    ) -> Result<Self> {
        let mut linker = Linker::new(&engine::serving(settings, backtraces)?);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)
            .and_then(|()| link(&mut linker))
            .or_internal("linking")?;
        Ok(Self {
            programs: Arc::new(program::Programs::new(linker, compiler, settings, cache)),
            permits: permits::Permits::new(&settings.concurrency),
            slow_lane: lanes::SlowLane::default(),
        })
    }

    /// Runs the execution in a fresh instance until it returns, a limit stops it, or `stop` resolves.
    /// Dropping the future stops it too. The inner result is the guest's own.
    pub async fn run(
        &self,
        mut execution: Execution<T>,
        stop: impl Future<Output = Error>,
    ) -> Result<Result<String, Failure>> {
        let (program, meter) = (execution.program.clone(), execution.meter.clone());
        let behavior = execution.behavior.take();
        let behavior = behavior.as_ref().unwrap_or(&program.behavior);
        tokio::select! {
            biased;
            result = self.slow_lane.drive(Box::pin(instance::run(execution)), behavior, &meter) => result,
            // In a block, so that a call that never waits makes no timer.
            () = async { tokio::time::sleep_until(meter.deadline().into()).await } => Err(meter.timed_out()),
            error = stop => Err(error),
        }
    }
}
