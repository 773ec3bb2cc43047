//! What one call may use and has used. It outlives the instance, so a call that was cut off can
//! still be accounted for.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::streams::Log;
use crate::config::Ceilings;
use crate::package::Limits;
use crate::types::{Error, KIB, MIB};

/// What one call may use.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub fuel: u64,
    pub tokens: u64,
    pub time: Duration,
    pub memory: u64,
    pub output: usize,
    pub log: usize,
}

impl Budget {
    /// What a manifest asks for, within the operator's ceilings.
    pub fn new(limits: &Limits, ceilings: &Ceilings) -> Self {
        Self {
            // wasmtime counts fuel as a signed number.
            fuel: limits.fuel.min(ceilings.fuel).min(i64::MAX as u64),
            tokens: limits.tokens.min(ceilings.tokens),
            time: Duration::from_millis(limits.timeout_ms.min(ceilings.timeout_ms.into())),
            memory: limits.memory_mb.min(ceilings.memory_mb.into()) * MIB as u64,
            output: ceilings.output_kb as usize * KIB,
            log: ceilings.log_kb as usize * KIB,
        }
    }

    /// The same, and no more than a suspended outer call has left.
    pub fn within(self, outer: &Meter) -> Self {
        Self {
            fuel: self.fuel.min(outer.budget.fuel - outer.fuel_used()),
            tokens: self.tokens.min(outer.tokens_left()),
            time: self.time.min(outer.time_left()),
            memory: self.memory.min(outer.budget.memory - outer.memory_used()),
            ..self
        }
    }
}

pub(crate) struct Meter {
    pub budget: Budget,
    pub log: Log,
    started: Instant,
    /// The meter of the call that made this one, which pays too.
    outer: Option<Arc<Meter>>,
    /// The guest's own, as of its last host call or yield.
    own_fuel: AtomicU64,
    /// That of the skills that it called, and how much of it has been taken from its store.
    inner_fuel: AtomicU64,
    inner_fuel_taken: AtomicU64,
    /// Its own and those of the skills that it called.
    tokens_used: AtomicU64,
    memory_used: AtomicU64,
    /// When the guest was last given a thread, in microseconds since `started`.
    slice_start: AtomicU64,
}

impl Meter {
    /// Starts the clock.
    pub fn start(budget: Budget, outer: Option<Arc<Meter>>) -> Self {
        let zero = AtomicU64::default;
        let (log, started) = (Log::new(budget.log), Instant::now());
        Self {
            budget,
            log,
            started,
            outer,
            own_fuel: zero(),
            inner_fuel: zero(),
            inner_fuel_taken: zero(),
            tokens_used: zero(),
            memory_used: zero(),
            slice_start: zero(),
        }
    }

    pub fn deadline(&self) -> Instant {
        self.started + self.budget.time
    }

    pub fn time_left(&self) -> Duration {
        self.budget.time.saturating_sub(self.started.elapsed())
    }

    pub fn fuel_used(&self) -> u64 {
        (self.own_fuel.load(Relaxed) + self.inner_fuel.load(Relaxed)).min(self.budget.fuel)
    }

    /// Takes in the store's reading. If called skills have spent fuel since the last one, returns what
    /// the store must be set to.
    pub(super) fn reconcile(&self, fuel_left: u64) -> Option<u64> {
        let (inner, taken) = (self.inner_fuel.load(Relaxed), self.inner_fuel_taken.load(Relaxed));
        let own = self.budget.fuel.saturating_sub(fuel_left + taken);
        let spent = own.saturating_sub(self.own_fuel.load(Relaxed));
        self.own_fuel.store(own, Relaxed);
        self.inner_fuel_taken.store(inner, Relaxed);
        // At once, so that an outer call that is cut off has already been charged.
        for outer in self.outers() {
            outer.inner_fuel.fetch_add(spent, Relaxed);
        }
        (inner > taken).then(|| fuel_left.saturating_sub(inner - taken))
    }

    pub fn tokens_used(&self) -> u64 {
        self.tokens_used.load(Relaxed)
    }

    pub fn tokens_left(&self) -> u64 {
        self.budget.tokens.saturating_sub(self.tokens_used())
    }

    /// Charges `tokens` in place of an earlier charge of `instead`, here and in the outer calls.
    pub fn charge_tokens(&self, tokens: u64, instead: u64) {
        for meter in self.outers().chain([self]) {
            meter.tokens_used.store(
                (meter.tokens_used() - instead).saturating_add(tokens.min(u32::MAX.into())),
                Relaxed,
            );
        }
    }

    fn outers(&self) -> impl Iterator<Item = &Meter> {
        std::iter::successors(self.outer.as_deref(), |meter| meter.outer.as_deref())
    }

    pub fn memory_used(&self) -> u64 {
        self.memory_used.load(Relaxed)
    }

    pub fn take_memory(&self, bytes: u64) -> Result<(), Error> {
        let total = self.memory_used().saturating_add(bytes);
        if total > self.budget.memory {
            return Err(self.out_of_memory());
        }
        self.memory_used.store(total, Relaxed);
        Ok(())
    }

    pub(super) fn begin_slice(&self) {
        self.slice_start.store(self.started.elapsed().as_micros() as u64, Relaxed);
    }

    /// How long the guest has held its thread.
    pub(super) fn slice(&self) -> Duration {
        self.started.elapsed().saturating_sub(Duration::from_micros(self.slice_start.load(Relaxed)))
    }

    pub fn out_of_memory(&self) -> Error {
        err!(
            OutOfMemory,
            "the skill asked for more than its {} MB of memory (`memory_mb` under the manifest's [limits], within the host's [ceilings])",
            self.budget.memory / MIB as u64
        )
    }

    pub fn timed_out(&self) -> Error {
        err!(
            Timeout,
            "the skill did not finish within {} ms (`timeout_ms` under the manifest's [limits], within the host's [ceilings])",
            self.budget.time.as_millis()
        )
    }

    pub fn out_of_fuel(&self) -> Error {
        err!(
            OutOfFuel,
            "the skill used up its {} units of fuel (`fuel` under the manifest's [limits], within the host's [ceilings])",
            self.budget.fuel
        )
    }
}
