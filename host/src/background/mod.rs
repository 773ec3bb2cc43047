//! Running tools outside any chat request: firing triggers, and doing the jobs that they queue.

mod triggers;
mod webhook;

use std::sync::Arc;

pub use webhook::Webhook;

use crate::agenda::{Agenda, Journal, Lease, Leased, Order};
use crate::call::{CallPath, Errand, Purpose};
use crate::{Call, JobStatus, Result};

pub(crate) struct Background<'a> {
    pub path: &'a Arc<CallPath>,
}

impl Background<'_> {
    fn agenda(&self) -> &Agenda {
        &self.path.services.agenda
    }

    /// Runs a job's tool, and stores what comes of it. Returns whether it succeeded.
    pub async fn run(&self, leased: &Leased, order: &Order) -> Result<bool> {
        let (agenda, Leased { lease, job, .. }) = (self.agenda(), leased);
        let attempt = async {
            agenda.check_runnable(leased).await?;
            // Otherwise each look at a held job would leave a run on record.
            agenda.catalog.require_enabled(&job.skill).await?;
            let mut call =
                Call::new(job.skill.clone(), order.input.clone().into(), order.caller.clone())
                    .tool(&order.tool);
            call.approvals.clone_from(&leased.approvals);
            let errand = Errand {
                purpose: Purpose::Job { when: order.when.clone(), is_own: order.is_own },
                version: job.version.clone(),
                reason: Some(job.id.clone()),
                journal: Some(Journal::open(&agenda.catalog, lease, 0).await?),
                ..Errand::default()
            };
            self.path.run_errand(call, &errand).await
        };
        let outcome = agenda.while_leased(lease, attempt).await;
        let store = async {
            let setback = outcome
                .as_ref()
                .err()
                .map(|error| (agenda.setback(leased, error), error.clone().logged()));
            let mut tx = agenda.catalog.store.write().await?;
            if let Some((setback, error)) = &setback {
                agenda.set_back(&mut tx, leased, setback, error).await?;
                agenda.tell_of_setback(&mut tx, leased, &order.caller, setback, error).await?;
            } else {
                lease.fence(&mut tx).await?;
                agenda.end_job(&mut tx, &job.id, JobStatus::Completed).await?;
            }
            tx.commit().await.map(|()| outcome.is_ok())
        };
        store.await.or_else(|error| if Lease::is_loss(&error) { Ok(false) } else { Err(error) })
    }
}
