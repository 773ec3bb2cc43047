//! Deleting what has outlived its retention.

use std::sync::Arc;
use std::time::Duration;

use sqlx::AssertSqlSafe;

use super::Operator;
use crate::Result;
use crate::catalog::Catalog;
use crate::store::sql;
use crate::time::{days, millis};

const INTERVAL: Duration = Duration::from_secs(60);
/// Runs go a few at a time, so that other writers get their turn.
const BATCH: u64 = 5000;

impl Operator {
    /// Deletes all that has outlived its retention now, and returns how many records that was.
    /// A host does this by itself every minute, and when it closes.
    pub async fn prune(&self) -> Result<u64> {
        self.host.path.recorder.flush().await?;
        let deleted = prune(self.catalog()).await?;
        self.note("prune").await?;
        Ok(deleted)
    }
}

pub(super) async fn keep_pruning(catalog: Arc<Catalog>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = prune_if_due(&catalog).await {
            tracing::warn!(%error, "cannot delete expired records");
        }
    }
}

/// Prunes unless some process has done so lately.
pub(super) async fn prune_if_due(catalog: &Catalog) -> Result<()> {
    let last = sql("SELECT value FROM counters WHERE name = 'pruned_at'")
        .optional(&catalog.store.pool)
        .await?;
    let last: i64 = last.map_or(Ok(0), |row| row.get("value"))?;
    if catalog.clock.millis().abs_diff(last) >= millis(INTERVAL).unsigned_abs() {
        prune(catalog).await?;
    }
    Ok(())
}

async fn prune(catalog: &Catalog) -> Result<u64> {
    let store = &catalog.store;
    // Nothing undoes a deletion, so one clock that is ahead must not be enough.
    let now = catalog.clock.millis().min(store.millis().await?);
    let mut tx = store.write().await?;
    sql("INSERT INTO counters (name, value) VALUES ('pruned_at', $1) ON CONFLICT (name) DO UPDATE SET value = $1").bind(catalog.clock.millis()).run(&mut *tx).await?;
    let mut deleted = 0;
    for parts in [
        "DELETE FROM journal WHERE job IN (SELECT id FROM jobs WHERE expires_at <= $1)",
        "DELETE FROM task_artifacts WHERE task IN (SELECT id FROM tasks WHERE expires_at <= $1)",
    ] {
        sql(parts).bind(now).run(&mut *tx).await?;
    }
    for table in [
        "approvals",
        "idempotency",
        "artifacts",
        "samples",
        "jobs",
        "outbox",
        "sessions",
        "tasks",
        "events",
    ] {
        deleted += sql(AssertSqlSafe(format!("DELETE FROM {table} WHERE expires_at <= $1")))
            .bind(now)
            .run(&mut *tx)
            .await?;
    }
    tx.commit().await?;

    let cutoff = now - millis(days(catalog.settings.retention.runs_days));
    loop {
        // Ids sort by time, so only the oldest rows need a look.
        let oldest = "DELETE FROM runs WHERE started_at <= $1 AND id IN (SELECT id FROM runs ORDER BY id LIMIT $2)";
        match store.execute(sql(oldest).bind(cutoff).number(BATCH)).await? {
            0 => return Ok(deleted),
            runs => deleted += runs,
        }
    }
}
