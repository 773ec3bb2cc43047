//! `skillhost:skill/system`.

use super::quota::check_size;
use super::{Capabilities, bindings};
use crate::types::{Error, text};

impl bindings::system::Host for Capabilities {
    async fn now_ms(&mut self) -> wasmtime::Result<i64> {
        Ok(self.entry("now")?.observe(|| Ok(self.call.services.clock.millis()))?)
    }

    async fn random_bytes(&mut self, count: u32) -> wasmtime::Result<Vec<u8>> {
        check_size("a request for random bytes", count as usize, 65_536)?;
        let mut bytes = vec![0; count as usize];
        getrandom::fill(&mut bytes).map_err(|error| err!(Internal, "no randomness: {error}"))?;
        Ok(self.entry(("random", count))?.observe(|| Ok(bytes))?)
    }

    async fn log(&mut self, line: String) -> wasmtime::Result<()> {
        self.call.meter.log.write(line.as_bytes());
        self.call.meter.log.write(b"\n");
        Ok(())
    }

    async fn abort(&mut self, message: String) -> wasmtime::Result<()> {
        Err(crash(&message).into())
    }

    async fn abort_with(&mut self, message: String, backtrace: String) -> wasmtime::Result<()> {
        let error = crash(&message);
        if !self.call.services.is_test {
            return Err(error.into());
        }
        Err(error
            .with("backtrace", text::clip(&backtrace, 8000).lines().collect::<Vec<_>>())
            .into())
    }
}

fn crash(message: &str) -> Error {
    err!(Trap, "the skill crashed: {}", text::clip(message, 2000).replace('\n', " "))
}
