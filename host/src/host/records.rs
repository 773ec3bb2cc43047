//! What an admin can read of the past.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Operator;
use crate::{
    Artifact, AuditEntry, AuditFilter, Interval, Result, Run, RunFilter, RunId, Sample, SkillId,
    Stats,
};

/// One run with all that is kept of it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunDetails {
    /// Its record.
    #[serde(flatten)]
    pub run: Run,
    /// The guards asked about it, and the skills that it called.
    pub children: Vec<Run>,
    /// Its artifacts that have not expired.
    pub artifacts: Vec<Artifact>,
    /// Its debug sample, if one was taken and has not expired.
    pub sample: Option<Sample>,
}

impl Operator {
    /// Run records, newest first.
    pub async fn runs(&self, filter: &RunFilter) -> Result<Vec<Run>> {
        self.host.path.runs(filter).await
    }

    /// One run. Fails with `not_found`.
    pub async fn run(&self, id: RunId) -> Result<RunDetails> {
        let path = &self.host.path;
        let run = path.find_run(id).await?;
        let children = path
            .runs(&RunFilter { parent: Some(id), limit: Some(1000), ..RunFilter::default() })
            .await?;
        Ok(RunDetails {
            run,
            children,
            artifacts: path.artifacts_of(id).await?,
            sample: path.sample(id).await?,
        })
    }

    /// Use, success rate and latency for each skill and version.
    pub async fn stats(
        &self,
        skill: Option<&SkillId>,
        since: Option<Timestamp>,
    ) -> Result<Vec<Stats>> {
        self.host.path.stats(skill, since).await
    }

    /// Runs and their latency in 48 equal intervals from `since` until now.
    pub async fn timeline(
        &self,
        skill: Option<&SkillId>,
        since: Timestamp,
    ) -> Result<Vec<Interval>> {
        self.host.path.timeline(skill, since).await
    }

    /// The log of actions, newest first.
    pub async fn audit(&self, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
        self.catalog().audit(filter).await
    }
}
