//! Deleting what has outlived its retention.

use std::sync::Arc;
use std::time::Duration;

use super::operator::Operator;
use crate::config::Settings;
use crate::storage::{self, Storage};
use crate::types::Result;
use crate::types::time::{days, millis};

const INTERVAL: Duration = Duration::from_secs(60);

impl Operator {
    /// Deletes all that has outlived its retention now, and returns how many records that was.
    /// A host does this by itself every minute, and when it closes.
    pub async fn prune(&self) -> Result<u64> {
        self.host.parts.executor.flush().await?;
        let deleted = storage::retention::prune(
            &self.host.parts.storage,
            days(self.host.parts.settings.retention.runs_days),
        )
        .await?;
        self.note("prune").await?;
        Ok(deleted)
    }
}

pub(super) async fn keep_pruning(storage: Storage, settings: Arc<Settings>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = prune_if_due(&storage, &settings).await {
            tracing::warn!(%error, "cannot delete expired records");
        }
    }
}

/// Prunes unless some process has done so lately.
pub(super) async fn prune_if_due(storage: &Storage, settings: &Settings) -> Result<()> {
    if storage.clock.millis().abs_diff(storage::retention::pruned_at(storage).await?)
        >= millis(INTERVAL).unsigned_abs()
    {
        storage::retention::prune(storage, days(settings.retention.runs_days)).await?;
    }
    Ok(())
}
