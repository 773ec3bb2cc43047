//! The tool `run`: a command line, interpreted by the host's own components. It implements `runtime/wit`.
//!
//! Each process is a fresh instance. All those of one run share its disk, its permit and its budget.

mod environment;
mod files;
mod network;
mod output;
mod process;
mod workspace;

use std::sync::Arc;

pub(super) use environment::placeholder;
pub(super) use output::Pipe;
use process::Interpreter;
pub(super) use process::Process;
use serde::Deserialize;
use serde_json::json;
use wasmtime::component::{HasSelf, Linker};
use workspace::Workspace;

use super::{Capabilities, Invocation};
use crate::jobs::Effect;
use crate::package::Files;
use crate::sandbox::{Behavior, Guest, Permit, Program, Sandbox};
use crate::types::{Error, OrInternal, Permission, Result};

mod bindings {
    wasmtime::component::bindgen!({
        path: "runtime/wit/runtime.wit",
        world: "services",
        imports: { default: async | trappable },
    });
    pub use self::skillhost::runtime::*;
}

pub(super) fn link(linker: &mut Linker<Guest<Capabilities>>) -> wasmtime::Result<()> {
    bindings::Services::add_to_linker::<_, HasSelf<Capabilities>>(linker, |guest| &mut guest.host)
}

/// The installed runtime, ready to instantiate.
pub(crate) struct Interpreters {
    pub python: Arc<Program<Capabilities>>,
    pub javascript: Arc<Program<Capabilities>>,
    pub library: Arc<Files>,
    /// The skill's own, since it must take turns with other skills and not with all scripts.
    pub behavior: Arc<Behavior>,
}

/// One call of the tool.
pub(crate) struct ScriptRun {
    pub call: Arc<Invocation>,
    pub sandbox: Arc<Sandbox<Capabilities>>,
    pub permit: Arc<Permit>,
    pub interpreters: Interpreters,
}

impl ScriptRun {
    /// Returns the output as JSON text, unless `stop` resolves first. Nothing in the workspace changes unless the command runs to its end.
    pub async fn run(self, input: &str, stop: impl Future<Output = Error>) -> Result<String> {
        #[derive(Deserialize)]
        struct Input {
            command: String,
        }
        let Input { command } = serde_json::from_str(input).or_internal("the input of `run`")?;
        let run = Arc::new(self);
        let call = &run.call;
        let granted = call.authorize(&Permission::Scripts).await?;
        let workspace = Workspace::open(call, &granted, run.interpreters.library.clone()).await?;
        // A second run of a job must not work on the files that the first has already changed.
        let entry = call.entry(("scripts", &command))?;
        let work = async {
            let start = environment::start(call, &granted.access, &command);
            let shell = Process::first(run.clone(), workspace.disk.clone());
            let ended = tokio::select! {
                ended = shell.run(Interpreter::Shell, start) => ended?,
                error = stop => return Err(error),
            };
            let output = json!({
                "exit_code": ended.exit_code,
                "stdout": output::shortened(&ended.stdout),
                "stderr": output::shortened(&ended.stderr),
            });
            let output = output.to_string();
            if ended.exit_code != 0 {
                environment::warn_of_missing_keys(
                    call,
                    &granted.access,
                    &format!("{command}{output}"),
                );
            }
            workspace.save(call, &entry, output).await
        };
        let (output, made) = entry.clone().answer(Effect::Local, work, |_| true).await?;
        workspace.hand_over(call, made).await?;
        Ok(output)
    }
}
