//! What one call may use and has used. It outlives the instance, so a call that was cut off can
//! still be accounted for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::log::Log;
use crate::settings::{KIB, MIB};
use crate::{Ceilings, Error, Limits};

/// What one call may use.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub fuel: u64,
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
    /// As of the guest's last host call or yield.
    fuel_used: AtomicU64,
    /// Spent by called skills, and not yet taken from the store.
    fuel_owed: AtomicU64,
    memory_used: AtomicU64,
    /// When the guest was last given a thread, in microseconds since `started`.
    slice_start: AtomicU64,
}

impl Meter {
    /// Starts the clock.
    pub fn start(budget: Budget) -> Self {
        let zero = AtomicU64::default;
        let (log, started) = (Log::new(budget.log), Instant::now());
        Self {
            budget,
            log,
            started,
            fuel_used: zero(),
            fuel_owed: zero(),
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
        self.fuel_used
            .load(Relaxed)
            .saturating_add(self.fuel_owed.load(Relaxed))
            .min(self.budget.fuel)
    }

    /// Charges fuel that a called skill spent.
    pub fn charge(&self, fuel: u64) {
        self.fuel_owed.fetch_add(fuel, Relaxed);
    }

    /// Takes in the store's reading. If fuel was owed, returns what the store must be set to.
    pub(super) fn reconcile(&self, fuel_left: u64) -> Option<u64> {
        let owed = self.fuel_owed.swap(0, Relaxed);
        let fuel_left = fuel_left.saturating_sub(owed);
        self.fuel_used.store(self.budget.fuel.saturating_sub(fuel_left), Relaxed);
        (owed > 0).then_some(fuel_left)
    }

    pub(super) fn memory_used(&self) -> u64 {
        self.memory_used.load(Relaxed)
    }

    pub(super) fn take_memory(&self, bytes: u64) -> Result<(), Error> {
        let total = self.memory_used().saturating_add(bytes);
        let limit = self.budget.memory / MIB as u64;
        ensure!(
            total <= self.budget.memory,
            OutOfMemory,
            "the skill asked for more than its {limit} MB of memory (`memory_mb` under [limits])"
        );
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

    pub(super) fn timed_out(&self) -> Error {
        err!(
            Timeout,
            "the skill did not finish within {} ms (`timeout_ms` under [limits])",
            self.budget.time.as_millis()
        )
    }

    pub(super) fn out_of_fuel(&self) -> Error {
        self.fuel_used.store(self.budget.fuel, Relaxed);
        err!(
            OutOfFuel,
            "the skill used up its {} units of fuel (`fuel` under [limits])",
            self.budget.fuel
        )
    }
}
