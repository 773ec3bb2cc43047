//! A job: what it is to do, and how it is shown.

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::package::DeclaredTrigger;
use crate::storage::Vault;
use crate::storage::jobs::JobRow;
use crate::storage::work::Weight;
use crate::types::{Caller, Error, JobStatus, Result, SkillId, Tenants, When};

/// One firing of a trigger, or the next step of a session.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Job {
    /// Its id, which for a step is the session's.
    pub id: String,
    /// The skill.
    pub skill: SkillId,
    /// The version that has begun to have effects, and so must finish it.
    #[schemars(with = "Option<String>")]
    pub version: Option<Version>,
    /// For whom.
    pub user: Option<String>,
    /// In which organization.
    pub org: Option<String>,
    /// The tool; absent for a step.
    pub tool: Option<String>,
    /// What fired it; absent for a step.
    pub trigger: Option<When>,
    /// Where it stands.
    pub status: JobStatus,
    /// How often it has failed, or its worker has died while running it.
    pub failures: u64,
    /// When it runs next, if it is queued.
    #[schemars(with = "Option<String>")]
    pub due_at: Option<Timestamp>,
    /// Why it is dead, waits, or is being retried.
    pub problem: Option<Error>,
}

/// What a job is to do.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JobSpec {
    pub caller: Caller,
    pub tool: String,
    pub input: Map<String, Value>,
    pub when: When,
    /// Whether the skill itself set this up, and so needs `schedule` each time it fires.
    pub is_own: bool,
}

impl JobSpec {
    pub fn declared(trigger: &DeclaredTrigger, caller: &Caller) -> Result<Self> {
        let DeclaredTrigger { when, tool, input, .. } = trigger.clone();
        Ok(Self { caller: caller.in_background()?, tool, input, when, is_own: true })
    }

    /// Whether what happened for `caller` may reach this spec: not in a group that was not there, nor in
    /// another organization.
    pub fn may_hear(&self, caller: &Caller, tenants: Tenants) -> bool {
        let own = &self.caller;
        own.owner() == caller.owner()
            && (tenants == Tenants::All || own.org == caller.org)
            && (own.group.is_none() || own.group == caller.group)
    }

    /// With `payload` laid over the input.
    pub fn with(mut self, payload: &Map<String, Value>) -> Self {
        self.input.extend(payload.clone());
        self
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Problem {
    pub error: Error,
    pub approvals: Vec<String>,
    /// How many times in a row it has waited for a guard.
    #[serde(default)]
    pub holds: u64,
}

impl Job {
    pub(super) fn read(vault: &Vault, row: &JobRow, weight: &mut Weight) -> Result<Self> {
        let spec: Option<JobSpec> = vault.open_weighed(&row.id, row.sealed.as_deref(), weight)?;
        let problem: Option<Problem> =
            vault.open_weighed(&row.id, row.sealed_problem.as_deref(), weight)?;
        Ok(Self::of(row, spec.as_ref(), problem.as_ref()))
    }

    pub(super) fn of(row: &JobRow, spec: Option<&JobSpec>, problem: Option<&Problem>) -> Self {
        Self {
            id: row.id.clone(),
            skill: row.skill.clone(),
            version: row.version.clone(),
            user: row.owner.user(),
            org: row.owner.org(),
            tool: spec.map(|spec| spec.tool.clone()),
            trigger: spec.map(|spec| spec.when.clone()),
            status: row.status,
            failures: row.failures,
            due_at: row.due_at.filter(|_| row.status == JobStatus::Queued),
            problem: problem.map(|problem| problem.error.clone().without_internals()),
        }
    }
}
