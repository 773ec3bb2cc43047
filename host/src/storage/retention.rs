//! Deleting what has expired, as the [registry](super::registry) has it.

use std::time::Duration;

use super::batches::{self, Batches};
use super::columns::Param;
use super::registry::{Expiry, TABLES, Table};
use super::run_totals::{DAY, SPANS};
use super::{Storage, counters};
use crate::types::time::millis;
use crate::types::{Result, RunId};

const PRUNED_AT: &str = "pruned_at";

pub(super) fn expired(now: i64, runs_before: i64) -> Vec<Batches> {
    let of_table = |table: &Table| match table.expiry {
        Expiry::At => {
            vec![Batches::new(table, "expires_at <= $1 ORDER BY expires_at", vec![now.value()])]
        }
        Expiry::WithRuns => vec![Batches::new(
            table,
            "id < $1 ORDER BY id",
            vec![RunId::first_at(runs_before + 1).value()],
        )],
        Expiry::WithSpan => Vec::from(SPANS.map(|(span, days)| {
            let last_start = runs_before.max(now - days * DAY) - span;
            Batches::new(
                table,
                "span = $1 AND start <= $2 ORDER BY start",
                vec![span.value(), last_start.value()],
            )
        })),
        Expiry::Never | Expiry::WithServer => Vec::new(),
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
    batches::delete(storage, expired(now, now - millis(runs_kept))).await
}
