//! One run's record, until it is written.

use std::sync::Arc;

use crate::catalog::Release;
use crate::storage::runs::{Failure, NewRun};
use crate::types::{Caller, ErrorCode, RunId, RunStatus, SkillId, TraceId, Trigger};

/// A run in the form that is cheapest to make. It holds no input or output.
pub(super) struct RunRecord {
    pub id: RunId,
    pub skill: SkillId,
    pub release: Option<Arc<Release>>,
    pub tool: Option<usize>,
    pub step: Option<String>,
    pub caller: Arc<Caller>,
    pub parent: Option<RunId>,
    pub trigger: Trigger,
    pub status: RunStatus,
    pub error_code: Option<ErrorCode>,
    pub started_at: i64,
    pub latency_us: u64,
    pub fuel: u64,
    pub tokens: u64,
    pub origins: Vec<String>,
    pub reason: Option<String>,
    pub trace_id: Option<TraceId>,
    pub failure: Option<Box<Failure>>,
    /// Whether only its totals are left to write.
    pub is_stored: bool,
}

impl RunRecord {
    /// Of a call that has not run.
    pub fn new(
        id: RunId,
        skill: &SkillId,
        caller: Arc<Caller>,
        trigger: Trigger,
        started_at: i64,
    ) -> Self {
        let (
            release,
            tool,
            step,
            parent,
            error_code,
            latency_us,
            fuel,
            tokens,
            origins,
            reason,
            is_stored,
        ) = Default::default();
        let (skill, status) = (skill.clone(), RunStatus::Skipped);
        Self {
            id,
            skill,
            release,
            tool,
            step,
            caller,
            parent,
            trigger,
            status,
            error_code,
            started_at,
            latency_us,
            fuel,
            tokens,
            origins,
            reason,
            trace_id: TraceId::current(),
            failure: None,
            is_stored,
        }
    }

    pub fn row(&self) -> NewRun<'_> {
        let release = self.release.as_deref();
        let tool = release
            .zip(self.tool)
            .map(|(release, tool)| release.manifest.tools[tool].name.as_str());
        NewRun {
            id: self.id,
            skill: &self.skill,
            version: release.map(Release::version),
            tool: tool.or(self.step.as_deref()),
            caller: &self.caller,
            parent: self.parent,
            cause: self.trigger,
            status: self.status,
            error_code: self.error_code,
            started_at: self.started_at,
            latency_us: self.latency_us,
            fuel: self.fuel,
            tokens: self.tokens,
            origins: &self.origins,
            reason: self.reason.as_deref(),
            trace_id: self.trace_id,
            failure: self.failure.as_deref(),
        }
    }
}
