//! `skillhost:runtime/process`.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use memchr::memmem;

use super::ScriptRun;
pub(super) use super::bindings::process::Interpreter;
use super::bindings::process::{Host, Outcome};
use super::output::Pipe;
use crate::capability::Capabilities;
use crate::capability::filesystem::disk::Disk;
use crate::sandbox::{Execution, Export, Input, MAX_PROCESSES, Meter, Sink, Streams, spawn};
use crate::types::{ErrorCode, Permission, Result};

/// As a shell reports a program that aborted.
const CRASHED: u8 = 134;
/// What the JavaScript engine writes before each such promise's reason, when it aborts.
const UNHANDLED: &[u8] = b"Promise rejected but never handled: ";

pub(in crate::capability) struct Process {
    run: Arc<ScriptRun>,
    pub disk: Arc<Disk>,
    meter: Arc<Meter>,
    /// How many processes wait for it.
    depth: u32,
    pub stdin: Input,
    pub stdout: Arc<Pipe>,
    pub stderr: Arc<Pipe>,
    /// Its exit code, and how much it had written to `stderr` by then.
    ending: OnceLock<(u8, usize)>,
}

impl Process {
    pub(super) fn first(run: Arc<ScriptRun>, disk: Arc<Disk>) -> Self {
        let meter = run.call.meter.clone();
        Self::new(run, disk, meter, 0, Bytes::new())
    }

    fn new(
        run: Arc<ScriptRun>,
        disk: Arc<Disk>,
        meter: Arc<Meter>,
        depth: u32,
        stdin: Bytes,
    ) -> Self {
        let (stdout, stderr) = (Pipe::new(&meter), Pipe::new(&meter));
        Self {
            run,
            disk,
            meter,
            depth,
            stdin: Input::new(stdin),
            stdout,
            stderr,
            ending: OnceLock::new(),
        }
    }

    /// It gets what its parent has left.
    fn child(&self, stdin: Bytes) -> Self {
        let meter = Meter::start(self.meter.budget.within(&self.meter), Some(self.meter.clone()));
        Self::new(self.run.clone(), self.disk.clone(), meter.into(), self.depth + 1, stdin)
    }

    /// Fails if it reaches a limit, which ends the whole run.
    pub(super) async fn run(self, interpreter: Interpreter, start: String) -> Result<Outcome> {
        self.meter.take_memory((self.stdin.len() + start.len()) as u64)?;
        let process = Arc::new(self);
        let ScriptRun { call, sandbox, permit, interpreters } = &*process.run;
        let (name, program) = match interpreter {
            Interpreter::Shell => ("shell", &interpreters.python),
            Interpreter::Node => ("node", &interpreters.javascript),
            Interpreter::Python => ("python", &interpreters.python),
        };
        let (stdin, stdout, stderr) =
            (process.stdin.clone(), process.stdout.clone(), process.stderr.clone());
        let execution = Execution {
            program: program.clone(),
            permit: permit.clone(),
            meter: process.meter.clone(),
            host: Capabilities {
                process: Some(process.clone()),
                ..Capabilities::new(call.clone())
            },
            export: Export::Tool,
            name: name.into(),
            input: start,
            replay: call.replay(),
            streams: Some(Box::new(Streams { stdin, stdout, stderr })),
            behavior: Some(interpreters.behavior.clone()),
        };
        let result = sandbox.run(execution, std::future::pending()).await;
        call.journal.iter().try_for_each(|journal| journal.check())?;
        let mut stderr = process.stderr.take();
        let exit_code = match (process.ending.get(), result) {
            // A child has only what is left, so the message is that of the whole call.
            (_, Err(error)) if error.code() == ErrorCode::OutOfFuel => {
                return Err(call.meter.out_of_fuel());
            }
            (_, Err(error)) if error.code() == ErrorCode::OutOfMemory => {
                return Err(call.meter.out_of_memory());
            }
            (_, Err(error)) if error.code() == ErrorCode::Timeout => {
                return Err(call.meter.timed_out());
            }
            (Some(&(code, written)), _) => {
                let afterwards = stderr.split_off(written);
                let unhandled = memmem::find(&afterwards, UNHANDLED).map(|at| &afterwards[at..]);
                stderr.extend(unhandled.unwrap_or_default());
                if unhandled.is_some() { 1 } else { code }
            }
            (None, Err(error))
                if !matches!(error.code(), ErrorCode::Trap | ErrorCode::TooLarge) =>
            {
                return Err(error);
            }
            (None, result) => {
                let why = result
                    .err()
                    .map_or("it did not exit".into(), |error| error.message().to_owned());
                stderr.extend(format!("{name} was stopped: {why}\n").bytes());
                CRASHED
            }
        };
        Ok(Outcome {
            exit_code,
            stdout: process.stdout.take(),
            stderr,
            has_read: process.stdin.was_read(),
        })
    }

    fn end(&self, code: u8) {
        self.ending.get_or_init(|| (code, self.stderr.content.lock().len()));
    }
}

impl Capabilities {
    pub(super) fn process(&self) -> Result<&Arc<Process>> {
        self.process.as_ref().ok_or_else(|| {
            err!(Denied, "only the host's own interpreters may use `skillhost:runtime`")
        })
    }
}

impl Host for Capabilities {
    async fn spawn(
        &mut self,
        interpreter: Interpreter,
        start: String,
        stdin: Vec<u8>,
    ) -> wasmtime::Result<Result<Outcome, String>> {
        let (parent, call) = (self.process()?, self.call.clone());
        if parent.depth + 1 == MAX_PROCESSES {
            return Ok(Err(format!(
                "cannot start another process: {MAX_PROCESSES} may wait for each other at most"
            )));
        }
        let child = parent.child(stdin.into());
        let run = async move {
            call.authorize(&Permission::Scripts).await?;
            child.run(interpreter, start).await
        };
        Ok(Ok(spawn(&self.call.services.shutdown.runtime, run).await?))
    }

    async fn read_stdin(&mut self) -> wasmtime::Result<Vec<u8>> {
        Ok(self.process()?.stdin.take(usize::MAX).into())
    }

    async fn write_stdout(&mut self, bytes: Vec<u8>) -> wasmtime::Result<bool> {
        Ok(self.process()?.stdout.write(&bytes))
    }

    async fn write_stderr(&mut self, bytes: Vec<u8>) -> wasmtime::Result<bool> {
        Ok(self.process()?.stderr.write(&bytes))
    }

    async fn exit(&mut self, code: u8) -> wasmtime::Result<()> {
        self.process()?.end(code);
        Err(wasmtime::format_err!("the process has exited"))
    }

    async fn finish(&mut self, code: u8) -> wasmtime::Result<()> {
        self.process()?.end(code);
        Ok(())
    }
}
