//! Calls that the host makes itself: a job, a workflow's step, or a verification.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::run_recorder::RunEnding;
use crate::catalog::Use;
use crate::jobs::Journal;
use crate::sandbox::Budget;
use crate::types::Digest;
use crate::types::Result;
use crate::types::SkillId;
use crate::types::Trigger;
use crate::types::When;

/// What a call is for.
#[derive(Clone, Default)]
pub(crate) enum Purpose {
    /// A caller named the tool.
    #[default]
    Tool,
    /// A trigger did. If the skill set that up itself, it needs `schedule`.
    Job {
        when: When,
        is_own: bool,
    },
    /// The call's tool is a step. Its session was counted as one call when it started.
    Step,
    Verification,
}

/// What runs have used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Spent {
    /// Fuel.
    pub fuel: u64,
    /// The model's tokens.
    pub tokens: u64,
}

/// The skill that will judge a task, and so may do none of its work.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Verifier {
    pub skill: SkillId,
    pub component: Option<Digest>,
}

impl Verifier {
    /// The same code under another name is the same worker.
    pub fn require_other(&self, skill: &SkillId, component: Option<Digest>) -> Result<()> {
        let is_other = self.skill != *skill && (component.is_none() || component != self.component);
        ensure!(
            is_other,
            Denied,
            "{} cannot verify work that {skill} does: the verifier must be another skill, with other code",
            self.skill
        );
        Ok(())
    }
}

/// What a task has left.
#[derive(Clone, Copy)]
pub(crate) struct TaskLimits {
    pub fuel: u64,
    pub tokens: u64,
    pub time: Duration,
}

#[derive(Default)]
pub(crate) struct JobContext {
    pub purpose: Purpose,
    /// Instead of the one that the bindings choose.
    pub version: Option<Version>,
    /// For the run's record.
    pub reason: Option<String>,
    pub journal: Option<Journal>,
    pub limits: Option<TaskLimits>,
    pub verifier: Option<Arc<Verifier>>,
    /// Filled in by the run.
    pub spent: Mutex<Spent>,
    /// If it is there, the run leaves its record in it, for the commit that ends the step or the job.
    pub ending: Option<Arc<RunEnding>>,
}

impl JobContext {
    pub(super) fn usage(&self) -> Use<'_> {
        match (&self.purpose, &self.version) {
            (Purpose::Verification, version) => Use::Verifier(version.as_ref()),
            (_, Some(version)) => Use::Pinned(version),
            (_, None) => Use::Direct(None),
        }
    }

    pub(super) fn cause(&self) -> Option<&When> {
        let Purpose::Job { when, .. } = &self.purpose else { return None };
        Some(when)
    }

    pub(super) fn trigger(&self) -> Trigger {
        match &self.purpose {
            Purpose::Job { when, .. } if when.adds_input() => Trigger::Event,
            Purpose::Job { .. } => Trigger::Schedule,
            Purpose::Verification => Trigger::Rule,
            Purpose::Tool | Purpose::Step => Trigger::Explicit,
        }
    }

    pub(super) fn limit(&self, budget: Budget) -> Budget {
        self.limits.map_or(budget, |left| Budget {
            fuel: budget.fuel.min(left.fuel),
            tokens: budget.tokens.min(left.tokens),
            time: budget.time.min(left.time),
            ..budget
        })
    }
}
