//! Calls that the host makes itself: a job, a workflow's step, or a verification.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Call, CallPath, CallResult, Trigger};
use crate::agenda::Journal;
use crate::catalog::Use;
use crate::error::OrInternal;
use crate::sandbox::Budget;
use crate::{Digest, Result, SkillId, When};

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
pub(crate) struct Cap {
    pub fuel: u64,
    pub tokens: u64,
    pub time: Duration,
}

#[derive(Default)]
pub(crate) struct Errand {
    pub purpose: Purpose,
    /// Instead of the one that the bindings choose.
    pub version: Option<Version>,
    /// For the run's record.
    pub reason: Option<String>,
    pub journal: Option<Journal>,
    pub cap: Option<Cap>,
    pub verifier: Option<Arc<Verifier>>,
    /// Filled in by the run.
    pub spent: Mutex<Spent>,
}

impl Errand {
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
        self.cap.map_or(budget, |cap| Budget {
            fuel: budget.fuel.min(cap.fuel),
            tokens: budget.tokens.min(cap.tokens),
            time: budget.time.min(cap.time),
            ..budget
        })
    }
}

impl CallPath {
    /// Like [`call`](Self::call). What halted the journal outweighs whatever the guest made of it.
    pub async fn run_errand(self: &Arc<Self>, call: Call, errand: &Errand) -> Result<CallResult> {
        let outcome = Box::pin(self.run(call, None, Some(errand))).await;
        errand.journal.iter().try_for_each(Journal::check).and(outcome)
    }

    pub fn require_open(&self) -> Result<()> {
        match self.closing.load(Ordering::SeqCst) {
            true => Err(err!(Unavailable, "the host is shutting down").with("closing", true)),
            false => Ok(()),
        }
    }

    /// Keeps `close` waiting until the result is dropped.
    pub fn hold_open(&self) -> impl Send + use<> {
        self.in_flight.subscribe()
    }

    /// Does `work` even if this future is dropped, and before the host closes.
    pub async fn to_its_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let in_flight = self.hold_open();
        self.require_open()?;
        let task = self.services.runtime.spawn(async move {
            let _in_flight = in_flight;
            work.await
        });
        task.await.or_internal("a task of the host failed")?
    }
}
