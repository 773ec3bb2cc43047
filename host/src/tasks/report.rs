//! A task as others see it.

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;

use super::evidence::{Evidence, EvidenceKind};
use super::stage::Stage;
use super::state::TaskState;
use crate::capability::Artifact;
use crate::executor::Spent;
use crate::package::Contract;
use crate::types::time::timestamp;
use crate::types::{Digest, text};

/// Work under a contract.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Task {
    /// Its id.
    pub id: String,
    /// Where it stands.
    pub stage: Stage,
    /// Why it stands there: the verifier's words, a person's, or the host's.
    pub reasons: Vec<String>,
    /// What it must achieve.
    pub contract: Contract,
    /// Covers the contract, its budget and the verifier's digest.
    pub contract_hash: Digest,
    /// The only version of the verifier that judges it.
    #[schemars(with = "String")]
    pub verifier_version: Version,
    /// Who opened it.
    pub user: Option<String>,
    /// In which organization.
    pub org: Option<String>,
    /// The session that does it, unless an outside agent does.
    pub session: Option<String>,
    /// When it was opened.
    #[schemars(with = "String")]
    pub opened_at: Timestamp,
    /// How often the verifier has rejected it.
    pub rejections: u32,
    /// What it has used of its budget.
    pub spent: Spent,
    /// The person who completed or stopped it, if one did.
    pub decided_by: Option<String>,
    /// What to pass on to whoever asked for the work.
    pub report: Report,
}

/// The result of a task, with nothing of how it was reached.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// Its stage.
    pub outcome: Stage,
    /// What is wrong, in short.
    pub error: Option<String>,
    /// Fetch each by the task's id and its name.
    pub artifacts: Vec<Artifact>,
    /// The last claim's evidence.
    pub evidence: Findings,
}

/// Evidence by how it is known.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Findings {
    /// Bound to an artifact as it now is, or to a run.
    pub observed: Vec<Evidence>,
    /// Believed.
    pub inferred: Vec<Evidence>,
    /// Not known, or observed of an artifact that has changed since.
    pub unknown: Vec<Evidence>,
}

impl TaskState {
    pub(super) fn view(&self) -> Task {
        let mut evidence = Findings::default();
        for item in self.evidence.iter().cloned() {
            match item.kind {
                EvidenceKind::Observed if item.flaw(self.proof()).is_none() => {
                    evidence.observed.push(item)
                }
                EvidenceKind::Inferred => evidence.inferred.push(item),
                _ => evidence.unknown.push(Evidence { kind: EvidenceKind::Unknown, ..item }),
            }
        }
        let is_wrong = self.stage() != Stage::Completed && !self.reasons.is_empty();
        Task {
            id: self.id.clone(),
            stage: self.stage(),
            reasons: self.reasons.clone(),
            contract: self.terms.contract.clone(),
            contract_hash: self.terms.hash,
            verifier_version: self.terms.verifier_version.clone(),
            user: self.caller.user.clone(),
            org: self.caller.org.clone(),
            session: self.session.clone(),
            opened_at: timestamp(self.opened_at),
            rejections: self.rejections,
            spent: self.spent,
            decided_by: self.decided_by.clone(),
            report: Report {
                outcome: self.stage(),
                error: is_wrong.then(|| text::clip(&self.reasons.join("; "), 500).into()),
                artifacts: self.artifacts.values().cloned().collect(),
                evidence,
            },
        }
    }
}
