//! Running tools outside any chat request: firing triggers, and doing the jobs that they queue.

mod inbound;
mod triggers;
mod webhook;

use std::sync::Arc;

pub(crate) use triggers::Triggers;
pub use webhook::Webhook;

use crate::catalog::CatalogCache;
use crate::executor::{Call, Executor, JobContext, Purpose, RunEnding};
use crate::jobs::{Failures, JobSpec, Journal, Lease, Leased, Leases, Queue};
use crate::storage::Storage;
use crate::types::{JobStatus, Result};

pub(crate) struct JobRunner {
    pub storage: Storage,
    pub catalog: Arc<CatalogCache>,
    pub queue: Arc<Queue>,
    pub leases: Arc<Leases>,
    pub failures: Arc<Failures>,
    pub executor: Arc<Executor>,
}

impl JobRunner {
    /// Runs a job's tool, and stores what comes of it. Returns whether it succeeded.
    pub async fn run(&self, leased: &Leased, spec: &JobSpec) -> Result<bool> {
        let (Leased { lease, job, .. }, ending) = (leased, Arc::new(RunEnding::default()));
        let attempt = async {
            self.failures.check_runnable(leased)?;
            // Otherwise each look at a held job would leave a run on record.
            self.catalog.require_enabled(&job.skill).await?;
            let mut call =
                Call::new(job.skill.clone(), spec.input.clone().into(), spec.caller.clone())
                    .tool(&spec.tool);
            call.approvals.clone_from(&leased.approvals);
            let context = JobContext {
                purpose: Purpose::Job { when: spec.when.clone(), is_own: spec.is_own },
                version: job.version.clone(),
                reason: Some(job.id.clone()),
                journal: Some(Journal::open(&self.storage, leased, 0).await?),
                ending: Some(ending.clone()),
                ..JobContext::default()
            };
            self.executor.run_with(call, &context).await.map(drop)
        };
        let outcome = self.leases.while_leased(lease, attempt).await;
        let store = async {
            let mut tx = ending.begin(&self.storage).await?;
            if let Err(error) = &outcome {
                let (failure, error) =
                    (self.failures.classify(leased, error), error.clone().logged());
                self.failures.record(&mut tx, leased, &failure, &error).await?;
                self.failures.tell(&mut tx, leased, &spec.caller, &failure, &error).await?;
            } else {
                lease.fence(&mut tx).await?;
                self.queue.end(&mut tx, &job.id, JobStatus::Completed);
            }
            ending.commit(tx).await.map(|()| outcome.is_ok())
        };
        store.await.or_else(|error| if Lease::is_loss(&error) { Ok(false) } else { Err(error) })
    }
}
