//! Compiling a stranger's component, which has no fuel and cannot be cancelled, in a process that
//! can be limited and killed.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use wasmtime::Engine;

use crate::config::CompilerLimits;
use crate::types::{MIB, OrInternal, Result, text};

const ARGUMENT: &str = "--compile-component";
/// The exit status for a component that does not compile.
const REJECTED: i32 = 65;

/// Where components are compiled.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Compiler {
    /// In a child process with limits on time and memory. The program is `skillhost` of the same
    /// version as this library; by default the one on `PATH`.
    Process(PathBuf),
    /// In this process, with no limits. For hosts whose publishers can be trusted not to exhaust it.
    InProcess,
}

impl Default for Compiler {
    fn default() -> Self {
        Self::Process("skillhost".into())
    }
}

impl Compiler {
    /// Makes the running program its own compiler, so that no `skillhost` binary is needed.
    ///
    /// Call this first in `main`. When the process was started as a compiler, it compiles and exits
    /// instead of returning.
    pub fn this_program() -> Self {
        let arguments: Vec<_> = std::env::args_os()
            .skip(1)
            .filter_map(|argument| argument.into_string().ok())
            .collect();
        if let [first, memory_mb, cpu_seconds] = &arguments[..]
            && first == ARGUMENT
        {
            if let Err(error) = serve(memory_mb, cpu_seconds) {
                eprintln!("{error:#}");
                std::process::exit(REJECTED);
            }
            std::process::exit(0);
        }
        // Unlike its path, this still names the running binary after an upgrade has replaced the file.
        let linux = cfg!(target_os = "linux").then(|| PathBuf::from("/proc/self/exe"));
        linux.or_else(|| std::env::current_exe().ok()).map_or_else(Self::default, Self::Process)
    }

    pub(super) async fn compile(
        &self,
        component: Vec<u8>,
        limits: &CompilerLimits,
    ) -> Result<Vec<u8>> {
        let rejected = |why: &str| {
            err!(InvalidPackage, "the component does not compile: {}", text::clip(why.trim(), 500))
        };
        let Self::Process(program) = self else {
            let compiled = tokio::task::spawn_blocking(move || precompile(&component))
                .await
                .or_internal("compiling")?;
            return compiled.map_err(|error| rejected(&format!("{error:#}")));
        };
        let timeout = Duration::from_millis(limits.timeout_ms.into());
        // Ends the child even if this process dies first.
        let cpu_seconds = (timeout.as_secs() + 1) * super::lanes::cores() as u64;
        let mut child = tokio::process::Command::new(program)
            .args([ARGUMENT, &limits.memory_mb.to_string(), &cpu_seconds.to_string()])
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            // Otherwise that allocator takes a gigabyte at once, before the child has set its limit.
            .env("MIMALLOC_ARENA_EAGER_COMMIT", "0")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| {
                err!(
                    Internal,
                    "cannot start the compiler {}: {error}; see `Compiler` in the library's docs",
                    program.display()
                )
            })?;
        let stdin = child.stdin.take();
        let feed = async move {
            // A child that stops reading has failed, and its status says how.
            let _ = stdin?.write_all(&component).await;
            Some(())
        };
        let (_, output) =
            tokio::time::timeout(timeout, async { tokio::join!(feed, child.wait_with_output()) })
                .await
                .map_err(|_| {
                    err!(
                        Timeout,
                        "compiling took over {} ms, the limit `compiler.timeout_ms`",
                        limits.timeout_ms
                    )
                })?;
        let output = output.or_internal("reading from the compiler")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            _ if stderr.contains("memory allocation of") || stderr.contains("out of memory") => {
                Err(err!(
                    OutOfMemory,
                    "compiling took over {} MB, the limit `compiler.memory_mb`",
                    limits.memory_mb
                ))
            }
            Some(REJECTED) => Err(rejected(&stderr)),
            _ => Err(err!(
                Internal,
                "the compiler ended with {}: {}",
                output.status,
                text::clip(stderr.trim(), 500)
            )),
        }
    }
}

/// A core module is a snapshot's memory.
fn precompile(wasm: &[u8]) -> wasmtime::Result<Vec<u8>> {
    let engine = Engine::new(&super::engine::config())?;
    if wasmparser::Parser::is_core_wasm(wasm) {
        engine.precompile_module(wasm)
    } else {
        engine.precompile_component(wasm)
    }
}

/// The child's side. It limits itself before it reads a byte of the component.
fn serve(memory_mb: &str, cpu_seconds: &str) -> wasmtime::Result<()> {
    let memory = memory_mb.parse::<u64>()? * MIB as u64;
    for (resource, limit) in
        [(Resource::Data, memory), (Resource::Cpu, cpu_seconds.parse()?), (Resource::Core, 0)]
    {
        let limit = Some(
            rustix::process::getrlimit(resource)
                .maximum
                .map_or(limit, |maximum| maximum.min(limit)),
        );
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    super::lanes::lower_priority();
    let mut component = Vec::new();
    std::io::stdin().read_to_end(&mut component)?;
    let mut stdout = std::io::stdout();
    stdout.write_all(&precompile(&component)?)?;
    Ok(stdout.flush()?)
}
