//! The one path that every execution takes: resolve, admit, run, check, record.

mod admit;
mod approval;
mod artifacts;
mod capacity;
mod errand;
mod execute;
mod hooks;
mod idempotency;
mod ledger;
mod nested;
mod recorder;
mod request;
mod runs;
mod samples;
mod spending;
mod timeline;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use admit::Admission;
pub use errand::Spent;
pub(crate) use errand::{Cap, Errand, Purpose, Verifier};
pub use hooks::{BeforeCall, Decision, PendingCall};
use ledger::Ledger;
use nested::Outer;
pub use request::{Call, CallResult};
pub use runs::{Run, RunEnd, RunFilter, RunStatus, Stats, Trigger};
pub use samples::Sample;
pub(crate) use spending::Account;
pub use timeline::Interval;
use tokio::sync::watch;

use crate::capability::{self, Capabilities, Services};
use crate::catalog::Catalog;
use crate::sandbox::Sandbox;
use crate::{Compiler, Digest, Result};

pub(crate) type Observer = Box<dyn Fn(RunEnd<'_>) + Send + Sync>;

pub(crate) struct CallPath {
    pub services: Arc<Services>,
    pub sandbox: Sandbox<Capabilities>,
    pub recorder: recorder::Recorder,
    hook: Option<Arc<dyn BeforeCall>>,
    observer: Option<Observer>,
    closing: AtomicBool,
    /// Each call holds a receiver until it is recorded.
    in_flight: watch::Sender<()>,
}

impl CallPath {
    pub fn new(
        services: Services,
        compiler: Compiler,
        hook: Option<Arc<dyn BeforeCall>>,
        observer: Option<Observer>,
    ) -> Result<Self> {
        let catalog = &services.catalog;
        Ok(Self {
            sandbox: Sandbox::new(
                &catalog.settings,
                compiler,
                services.cache.clone(),
                services.is_trial,
                capability::link,
            )?,
            recorder: recorder::Recorder::start(catalog.store.clone()),
            services: Arc::new(services),
            hook,
            observer,
            closing: AtomicBool::new(false),
            in_flight: watch::Sender::new(()),
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.services.catalog
    }

    pub async fn call(self: &Arc<Self>, call: Call) -> Result<CallResult> {
        // A short call never waits, so a loop of them would keep its thread from other tasks, such as the one that
        // writes records. Tokio's budget of 128 then lasts about a millisecond.
        for _ in 0..4 {
            tokio::task::coop::consume_budget().await;
        }
        self.run(call, None, None).await
    }

    async fn run(
        self: &Arc<Self>,
        mut call: Call,
        outer: Option<&Outer>,
        errand: Option<&Errand>,
    ) -> Result<CallResult> {
        call.caller.check()?;
        let (caller, wants_log) = (Arc::new(std::mem::take(&mut call.caller)), call.log);
        let mut ledger = Ledger::open(
            self,
            &call.skill,
            &caller,
            outer.map(|outer| outer.invocation.run_id),
            errand.map_or(Trigger::Explicit, Errand::trigger),
        );
        // After the ledger is open, so that `close` either waits for this call or is seen by it.
        if outer.is_none() {
            if let Err(refusal) = self.require_open().and_then(|()| self.recorder.check()) {
                ledger.discard();
                return Err(refusal);
            }
            match errand {
                Some(errand) => ledger.reason(errand.reason.clone()),
                None => self.recorder.seen(&caller, ledger.started_at()),
            }
        }
        let result = match self.admit(call, caller, outer, errand, &mut ledger).await {
            Ok(Admission::Run(admitted)) => self.execute(admitted, outer, &mut ledger).await,
            Ok(Admission::Repeat(first)) => {
                ledger.discard();
                let repeated = |error: crate::Error| {
                    error.and("that was the first call with this idempotency key, so a new try needs a new key".into())
                };
                return first.map(|first| CallResult { replayed: true, ..first }).map_err(repeated);
            }
            Err(refusal) => Err(refusal),
        };
        if let Some(errand) = errand {
            *errand.spent.lock() = ledger.spent();
        }
        ledger.close(result, wants_log).await
    }

    /// Compiles and links a verified component, so that a bad one is refused before it is stored.
    pub async fn prepare(&self, skill: &crate::SkillId, component: bytes::Bytes) -> Result<()> {
        self.sandbox
            .programs
            .get(
                Digest::of(&component),
                &crate::Caller::user(skill.publisher()),
                skill,
                || async move { Ok(component.into()) },
            )
            .await
            .map(drop)
    }

    /// Refuses new calls, and waits until those in flight are recorded.
    pub async fn close(&self) -> Result<()> {
        self.closing.store(true, Ordering::SeqCst);
        self.in_flight.closed().await;
        self.services.renewals.closed().await;
        self.recorder.flush().await
    }
}
