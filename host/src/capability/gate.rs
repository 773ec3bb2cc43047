//! One call's side of the output gate: whether it knows of a write that may not be on disk.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::storage::{Database, Epoch};
use crate::types::Result;

/// The skills that a call calls use that call's.
#[derive(Default)]
pub(crate) struct OutputGate {
    /// From before the first such write.
    epoch: OnceLock<Epoch>,
    /// How many it has made or read, and how many of those are known to be on disk.
    seen: AtomicU64,
    synced: AtomicU64,
}

impl OutputGate {
    /// Does `work`, which makes or reads a write that may not be on disk.
    pub async fn unsynced<T>(
        &self,
        database: &Database,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.epoch.get().is_none() {
            let _ = self.epoch.set(database.epoch().await?);
        }
        // Before it in case it is dropped halfway, and after it in case the gate is passed meanwhile.
        self.seen.fetch_add(1, SeqCst);
        let outcome = work.await;
        self.seen.fetch_add(1, SeqCst);
        outcome
    }

    /// Returns once all that the call knows of is on disk.
    pub async fn pass(&self, database: &Database) -> Result<()> {
        let seen = self.seen.load(SeqCst);
        if let Some(epoch) = self.epoch() {
            database.pass_gate(epoch).await?;
            self.synced.fetch_max(seen, SeqCst);
        }
        Ok(())
    }

    /// What the commit that ends the call must find unchanged, if the call knows of any such write.
    pub fn epoch(&self) -> Option<Epoch> {
        self.epoch.get().copied().filter(|_| self.synced.load(SeqCst) < self.seen.load(SeqCst))
    }
}
