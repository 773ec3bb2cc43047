//! Running one function of an untrusted component within limits. Knows nothing of permissions: what
//! a guest can reach is whatever the host state `T` and its linker functions offer.

mod backtrace;
mod compiler;
mod disk_cache;
mod engine;
mod fair;
mod instance;
mod lanes;
mod log;
mod meter;
mod permits;
mod program;
mod replay;

use std::path::PathBuf;
use std::sync::Arc;

pub use compiler::Compiler;
pub(crate) use engine::Backtraces;
pub(crate) use instance::{Failure, Guest, MAX_HANDLES};
pub(crate) use lanes::spawn;
pub(crate) use meter::{Budget, Meter};
pub(crate) use permits::Permit;
pub(crate) use program::Program;
pub(crate) use replay::Replay;
use wasmtime::component::Linker;

use crate::config::Settings;
use crate::types::{Error, OrInternal, Result};

/// How many levels of skills may run below the first. The pool has room for them in every permit.
pub(crate) const MAX_NESTING: u32 = 3;

pub(crate) struct Sandbox<T: 'static> {
    pub programs: Arc<program::Programs<T>>,
    pub permits: permits::Permits,
    slow_lane: lanes::SlowLane,
}

/// One call of a guest.
pub(crate) struct Execution<T: 'static> {
    pub program: Arc<Program<T>>,
    /// Held until the instance is gone.
    pub permit: Arc<Permit>,
    pub meter: Arc<Meter>,
    pub host: T,
    /// Whether `name` is a workflow's step rather than a tool.
    pub is_step: bool,
    pub name: String,
    pub input: String,
    pub replay: Option<Arc<dyn Replay>>,
}

impl<T: Send + 'static> Sandbox<T> {
    /// `link` adds the host's own interfaces. `cache` is a folder for compiled code.
    pub fn new(
        settings: &Settings,
        compiler: Compiler,
        cache: PathBuf,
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
        execution: Execution<T>,
        stop: impl Future<Output = Error>,
    ) -> Result<Result<String, Failure>> {
        let (program, meter) = (execution.program.clone(), execution.meter.clone());
        tokio::select! {
            biased;
            result = self.slow_lane.drive(Box::pin(instance::run(execution)), &program.behavior, &meter) => result,
            // In a block, so that a call that never waits makes no timer.
            () = async { tokio::time::sleep_until(meter.deadline().into()).await } => Err(meter.timed_out()),
            error = stop => Err(error),
        }
    }
}
