//! Types for a verifier: a skill with a tool named `verify`, which judges other skills' and agents' work.
//!
//! It runs read-only. The task's artifacts are its [attachments](crate::attachments).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::workflow::Evidence;

/// A claim that a task is done.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Claim {
    /// What was to be done.
    pub contract: Contract,
    /// The observed evidence. The host has checked that each item names a current artifact or a run.
    pub evidence: Vec<Evidence>,
}

/// What a task must achieve.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Contract {
    /// In a sentence.
    pub goal: String,
    /// All must hold.
    pub criteria: Vec<Criterion>,
}

/// One thing that must hold.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Criterion {
    /// What evidence calls it.
    pub id: String,
    /// In a sentence.
    pub text: String,
}

/// A verifier's answer.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Verdict {
    verdict: &'static str,
    reasons: Vec<String>,
}

impl Verdict {
    /// A pass if there are no `faults`, and otherwise a rejection for them.
    pub fn pass_unless(faults: Vec<String>) -> Self {
        Self { verdict: if faults.is_empty() { "pass" } else { "fail" }, reasons: faults }
    }
}
