//! Deleting what has expired, as the [registry](super::registry) has it.

use std::time::Duration;

use super::Storage;
use super::query::Query;
use super::registry::{Expiry, TABLES, Table};
use crate::storage::counters;
use crate::types::time::millis;
use crate::types::{Result, RunId};

/// How many rows one transaction deletes, so that other writers get their turn.
const BATCH: u64 = 500;
const PRUNED_AT: &str = "pruned_at";

/// For each table whose rows expire, the statements that delete one batch.
pub(super) fn batches(now: i64, runs_before: i64) -> impl Iterator<Item = Vec<Query>> {
    TABLES.iter().filter_map(move |table @ Table { name, key, expiry, .. }| {
        let (test, column, limit) = match expiry {
            Expiry::At => ("<=", "expires_at", Query::new("").bind(&now)),
            Expiry::WithRuns => ("<", "id", Query::new("").bind(&RunId::first_at(runs_before + 1))),
            Expiry::Never | Expiry::WithServer => return None,
        };
        // In a fixed order, so that each statement of a batch means the same rows.
        let test = format!(
            "({key}) IN (SELECT {key} FROM {name} WHERE {column} {test} $1 ORDER BY {column}, {key} LIMIT {BATCH})"
        );
        Some(table.deletions(&test).iter().map(|text| limit.clone().then(text)).collect())
    })
}

/// When some process last pruned.
pub(crate) async fn pruned_at(storage: &Storage) -> Result<i64> {
    counters::get(storage.reader(), PRUNED_AT).await
}

/// Returns how many records it has deleted.
pub(crate) async fn prune(storage: &Storage, runs_kept: Duration) -> Result<u64> {
    // Nothing undoes a deletion, so one clock that is ahead must not be enough.
    let now = storage.clock.millis().min(storage.server_time().await?);
    let (mut tx, mut deleted) = (storage.write().await?, 0);
    counters::set(&mut tx, PRUNED_AT, storage.clock.millis());
    tx.commit_unsynced().await?;
    for batch in batches(now, now - millis(runs_kept)) {
        loop {
            let (mut tx, mut rows) = (storage.write().await?, 0);
            for deletion in &batch {
                rows = tx.run(deletion.clone()).await?;
            }
            // A deletion that a crash undoes is made again.
            tx.commit_unsynced().await?;
            deleted += rows;
            if rows < BATCH {
                break;
            }
        }
    }
    Ok(deleted)
}
