//! What a call leaves behind, whether it ends or is dropped: its record, its charge, its idempotency
//! result and its debug sample.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::idempotency::Claim;
use super::recorder::Record;
use super::spending::Account;
use super::{CallPath, CallResult, RunEnd, RunStatus, Spent, Trigger};
use crate::capability::Invocation;
use crate::catalog::Release;
use crate::error::OrInternal;
use crate::{Caller, ErrorCode, Result, RunId, SkillId};

pub(super) struct Ledger(Option<Entries>);

struct Entries {
    path: Arc<CallPath>,
    record: Record,
    started: Instant,
    invocation: Option<Arc<Invocation>>,

    claim: Option<Claim>,
    /// With the fuel that it had left.
    account: Option<(Account, u64)>,
    sampled_input: Option<String>,
    _in_flight: watch::Receiver<()>,
}

impl Ledger {
    pub fn open(
        path: &Arc<CallPath>,
        skill: &SkillId,
        caller: &Arc<Caller>,
        parent: Option<RunId>,
        trigger: Trigger,
    ) -> Self {
        let record =
            Record::new(skill, caller.clone(), parent, trigger, path.catalog().clock.millis());
        let (invocation, claim, account, sampled_input) = Default::default();
        let (path, _in_flight) = (path.clone(), path.in_flight.subscribe());
        Self(Some(Entries {
            path,
            record,
            started: Instant::now(),
            invocation,
            claim,
            account,
            sampled_input,
            _in_flight,
        }))
    }

    fn entries(&mut self) -> &mut Entries {
        self.0
            .as_mut()
            .expect("only `close`, `discard` and `drop` empty a ledger, and they consume it")
    }

    pub fn run_id(&mut self) -> RunId {
        self.entries().record.id
    }

    pub fn caller(&mut self) -> &Caller {
        &self.entries().record.caller
    }

    pub fn key_id(&mut self) -> Option<String> {
        self.entries().claim.as_ref().map(|claim| claim.id.clone())
    }

    pub fn resolved(&mut self, release: &Arc<Release>) {
        self.entries().record.release = Some(release.clone());
    }

    pub fn tool(&mut self, tool: usize) {
        self.entries().record.tool = Some(tool);
    }

    pub fn step(&mut self, name: &str) {
        self.entries().record.step = Some(name.into());
    }

    pub fn reason(&mut self, reason: Option<String>) {
        self.entries().record.reason = reason;
    }

    pub fn started_at(&mut self) -> i64 {
        self.entries().record.started_at
    }

    pub fn spent(&mut self) -> Spent {
        let meter = self.entries().invocation.as_ref().map(|invocation| &invocation.meter);
        meter.map_or(Spent::default(), |meter| Spent {
            fuel: meter.fuel_used(),
            tokens: meter.tokens_used(),
        })
    }

    pub fn claimed(&mut self, claim: Claim) {
        self.entries().claim = Some(claim);
    }

    pub fn charge_to(&mut self, account: Option<Account>, fuel_left: u64) {
        self.entries().account = account.map(|account| (account, fuel_left));
    }

    pub fn running(&mut self, invocation: &Arc<Invocation>, sampled_input: Option<String>) {
        let entries = self.entries();
        entries.invocation = Some(invocation.clone());

        entries.sampled_input = sampled_input;
    }

    /// For a call that neither ran nor was refused.
    pub fn discard(mut self) {
        self.0 = None;
    }

    /// Records the outcome and returns it. Whatever had an effect is committed first.
    pub async fn close(
        mut self,
        outcome: Result<CallResult>,
        wants_log: bool,
    ) -> Result<CallResult> {
        let Some(mut entries) = self.0.take() else { return outcome };
        let code = outcome.as_ref().err().map(|error| error.code());
        if entries.record.release.is_none() && code == Some(ErrorCode::NotFound) {
            return outcome;
        }
        let outcome = outcome.map_err(|error| match &entries.account {
            Some((account, left))
                if code == Some(ErrorCode::OutOfFuel) && entries.fuel() >= *left =>
            {
                account.out_of_fuel()
            }
            _ => error,
        });
        let mut outcome = outcome.map_err(|error| error.with("run_id", entries.record.id));
        let log = entries
            .invocation
            .as_ref()
            .filter(|_| wants_log)
            .map(|invocation| invocation.meter.log.text());

        if entries.finish(&outcome) {
            // As a task, so that it completes even if the caller gives up now.
            let commit = entries.path.services.runtime.clone().spawn(entries.commit(outcome));
            outcome = commit.await.or_internal("recording the run")?;
        } else if let Err(record) = entries.path.recorder.try_queue(entries.record) {
            let path = entries.path.clone();
            let _ = entries
                .path
                .services
                .runtime
                .spawn(async move { path.recorder.queue(*record).await })
                .await;
        }
        match log {
            Some(log) => outcome
                .map(|result| CallResult { log: Some(log.clone()), ..result })
                .map_err(|error| error.with("log", log)),
            None => outcome,
        }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        if let Some(mut entries) = self.0.take() {
            let outcome = Err(err!(Cancelled, "the caller gave up before the call ended")
                .with("run_id", entries.record.id));
            entries.finish(&outcome);
            entries.path.services.runtime.clone().spawn(entries.commit(outcome));
        }
    }
}

impl Entries {
    fn fuel(&self) -> u64 {
        self.invocation.as_ref().map_or(0, |invocation| invocation.meter.fuel_used())
    }

    /// Completes the record, and says whether anything must be committed before the reply.
    fn finish(&mut self, outcome: &Result<CallResult>) -> bool {
        self.record.error_code = outcome.as_ref().err().map(|error| error.code());
        self.record.latency_us = self.started.elapsed().as_micros() as u64;
        self.record.fuel = self.fuel();
        let mut durable =
            self.claim.is_some() || self.account.is_some() || self.sampled_input.is_some();
        if let Some(invocation) = &self.invocation {
            self.record.status =
                if outcome.is_ok() { RunStatus::Completed } else { RunStatus::Failed };
            self.record.tokens = invocation.meter.tokens_used();
            let trace = invocation.trace.lock();
            self.record.origins = trace.origins.iter().cloned().collect();
            durable |= trace.used_capability;
        }
        if let Some(observer) = &self.path.observer {
            let Record { skill, status, error_code, latency_us, fuel, tokens, .. } = &self.record;
            observer(RunEnd {
                skill,
                status: *status,
                error_code: *error_code,
                latency_us: *latency_us,
                fuel: *fuel,
                tokens: *tokens,
                memory: self
                    .invocation
                    .as_ref()
                    .map_or(0, |invocation| invocation.meter.memory_used()),
            });
        }
        durable
    }

    /// The call's own effects have happened, so a failure here is logged and does not change its outcome.
    async fn commit(self, outcome: Result<CallResult>) -> Result<CallResult> {
        let path = &self.path;
        let write = async {
            let mut tx = path.catalog().store.write().await?;
            path.recorder.insert(&mut tx, std::slice::from_ref(&self.record)).await?;
            if let Some((account, _)) = &self.account {
                account.count_use(&mut tx, self.record.fuel, self.record.tokens).await?;
            }
            if let Some(claim) = &self.claim {
                let had_effect = self
                    .invocation
                    .as_ref()
                    .is_some_and(|invocation| invocation.trace.lock().had_effect);
                path.settle_claim(&mut tx, claim, &outcome, had_effect).await?;
            }
            if let (Some(input), Some(invocation)) = (&self.sampled_input, &self.invocation) {
                path.store_sample(&mut tx, invocation, input, &outcome).await?;
            }
            tx.commit().await
        };
        if let Err(error) = write.await {
            tracing::error!(%error, run = %self.record.id, "cannot commit the end of a run; its record is queued");
            path.recorder.queue(self.record).await;
        }
        outcome
    }
}
