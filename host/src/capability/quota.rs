//! How much one call may use of one capability.

use super::invocation::Invocation;
use super::services::Granted;
use crate::types::Result;

pub(super) struct Quota {
    pub name: &'static str,
    pub operations: usize,
    /// In both directions together.
    pub bytes: usize,
}

impl Quota {
    /// Counts one operation that moves `bytes`. It takes a [`Granted`], so that none is made without the permission check.
    pub fn operation(&self, _: &Granted, call: &Invocation, bytes: usize) -> Result<()> {
        self.spend(call, 1, bytes)
    }

    /// The same for one that only copies within the call's own memory, which needs no permission.
    pub fn local_operation(&self, call: &Invocation, bytes: usize) -> Result<()> {
        self.spend(call, 1, bytes)
    }

    /// Counts further bytes of an operation.
    pub fn bytes(&self, call: &Invocation, bytes: usize) -> Result<()> {
        self.spend(call, 0, bytes)
    }

    /// Fails if so much more would not fit, and counts nothing.
    pub fn check_room(&self, call: &Invocation, operations: usize, bytes: usize) -> Result<()> {
        let spent = call.trace.lock().spent.get(self.name).copied().unwrap_or_default();
        self.check((spent.0 + operations, spent.1.saturating_add(bytes)))
    }

    fn spend(&self, call: &Invocation, operations: usize, bytes: usize) -> Result<()> {
        let mut trace = call.trace.lock();
        let spent = trace.spent.entry(self.name).or_default();
        *spent = (spent.0 + operations, spent.1.saturating_add(bytes));
        self.check(*spent)
    }

    fn check(&self, spent: (usize, usize)) -> Result<()> {
        ensure!(
            spent.0 <= self.operations,
            OverBudget,
            "one call may use `{}` {} times at most",
            self.name,
            self.operations
        );
        ensure!(
            spent.1 <= self.bytes,
            OverBudget,
            "one call may move {} bytes through `{}` at most",
            self.bytes,
            self.name
        );
        Ok(())
    }
}

/// Fails if one value is over its limit.
pub(super) fn check_size(what: &str, size: usize, limit: usize) -> Result<()> {
    ensure!(size <= limit, TooLarge, "{what} may have {limit} bytes at most");
    Ok(())
}
