//! Deleting what has expired, as the [registry](super::registry) has it.

use std::time::Duration;

use super::Storage;
use super::database::Database;
use super::query::Query;
use super::registry::{Expiry, TABLES, Table};
use super::run_totals::{DAY, SPANS};
use crate::storage::counters;
use crate::types::time::millis;
use crate::types::{Result, RunId};

const PRUNED_AT: &str = "pruned_at";

/// For each table whose rows expire, the statements that delete one batch.
pub(super) fn batches(now: i64, runs_before: i64) -> Vec<Vec<Query>> {
    let of_table = |table: &Table| {
        let batch = |test, first, values: Query| {
            table.batch(test, first).iter().map(|text| values.clone().then(text)).collect()
        };
        let values = || Query::new("");
        match table.expiry {
            Expiry::At => vec![batch("expires_at <= $1", "expires_at,", values().bind(&now))],
            Expiry::WithRuns => {
                vec![batch("id < $1", "", values().bind(&RunId::first_at(runs_before + 1)))]
            }
            Expiry::WithSpan => Vec::from(SPANS.map(|(span, days)| {
                let end = runs_before.max(now - days * DAY);
                batch("span = $1 AND start <= $2", "", values().bind(&span).bind(&(end - span)))
            })),
            Expiry::Never | Expiry::WithServer => Vec::new(),
        }
    };
    TABLES.iter().flat_map(of_table).collect()
}

/// When some process last pruned.
pub(crate) async fn pruned_at(storage: &Storage) -> Result<i64> {
    counters::get(storage.reader(), PRUNED_AT).await
}

/// Returns how many records it has deleted.
pub(crate) async fn prune(storage: &Storage, runs_kept: Duration) -> Result<u64> {
    // Nothing undoes a deletion, so one clock that is ahead must not be enough.
    let now = storage.clock.millis().min(storage.server_time().await?);
    let mut tx = storage.write().await?;
    counters::set(&mut tx, PRUNED_AT, storage.clock.millis());
    tx.commit_unsynced().await?;
    delete_in_batches(storage, batches(now, now - millis(runs_kept))).await
}

/// Repeats each batch until it finds nothing, and lets other writers in between. Returns how many rows that was.
///
/// It does not wait for the disk: a deletion that a crash undoes is made again.
pub(super) async fn delete_in_batches(
    database: &Database,
    batches: Vec<Vec<Query>>,
) -> Result<u64> {
    let mut deleted = 0;
    for batch in batches {
        loop {
            let (mut tx, mut rows) = (database.write_in_bulk().await?, 0);
            for statement in &batch {
                rows = tx.run(statement.clone()).await?;
            }
            tx.commit_unsynced().await?;
            deleted += rows;
            if rows == 0 {
                break;
            }
        }
    }
    Ok(deleted)
}
