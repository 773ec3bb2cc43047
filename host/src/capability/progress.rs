//! `skillhost:skill/progress`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Capabilities, bindings};
use crate::types::{SkillId, text};

const MAX_REPORTS: usize = 1000;
const MAX_MESSAGE: usize = 500;

/// How far a call has come, by its skill's own word.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ProgressReport {
    /// The skill that reports, which may be one that the called skill calls.
    pub skill: SkillId,
    /// One line of a stranger's text.
    pub message: String,
    /// From 0 to 100, if the skill knows.
    pub percent: Option<u8>,
}

/// Gets a call's progress reports as they are made.
#[derive(Clone)]
pub struct ProgressListener(Arc<dyn Fn(ProgressReport) + Send + Sync>);

impl ProgressListener {
    /// The skill waits while `listen` runs, so keep it quick.
    pub fn new(listen: impl Fn(ProgressReport) + Send + Sync + 'static) -> Self {
        Self(Arc::new(listen))
    }
}

impl std::fmt::Debug for ProgressListener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ProgressListener").finish_non_exhaustive()
    }
}

impl bindings::progress::Host for Capabilities {
    async fn report(&mut self, message: String, percent: Option<u8>) -> wasmtime::Result<()> {
        let Some(ProgressListener(listen)) = self.call.progress.clone() else { return Ok(()) };
        let outermost = std::iter::successors(Some(&self.call), |call| call.outer.as_ref()).last();
        let reports = outermost.map_or(0, |call| {
            let mut trace = call.trace.lock();
            trace.reports += 1;
            trace.reports
        });
        if reports > MAX_REPORTS {
            return Ok(());
        }
        let message = text::clip(&message, MAX_MESSAGE).replace(char::is_control, " ");
        let percent = percent.map(|percent| percent.min(100));
        let tell = self.attempt(|call| async move {
            // "Saved" must not reach the user before it is so.
            call.pass_gate().await?;
            listen(ProgressReport { skill: call.manifest().id.clone(), message, percent });
            Ok(())
        });
        tell.await.map(drop)
    }
}
