//! Deleting many rows a few at a time, so that other writers get their turn.

use std::time::{Duration, Instant};

use sqlx::Row as _;

use super::columns::Value;
use super::database::Database;
use super::query::Query;
use super::registry::{Expiry, Table};
use super::transaction::Tx;
use crate::types::{OrInternal, Result, text};

/// A row's parts may be many, so a transaction takes on no further row after this long.
const TIME_FOR_PARTS: Duration = Duration::from_millis(50);

/// The rows of one table that pass a test.
pub(super) struct Batches {
    size: usize,
    /// Deletes the first few. If they have parts, it only locks them and returns their keys.
    first: Query,
    /// The statements that delete one of those by its key.
    by_key: Vec<String>,
}

impl Batches {
    /// `test` may end in an `ORDER BY`.
    pub fn new(table: &Table, test: &str, values: Vec<Value>) -> Self {
        let Table { name, key, .. } = table;
        let size = if table.expiry == Expiry::WithRuns { 1000 } else { 100 };
        // Without the lock, PostgreSQL would delete a row that was renewed while the statement waited for it.
        let mut first = format!("SELECT {key} FROM {name} WHERE {test} LIMIT {size} {{lock}}");
        let mut by_key = Vec::new();
        if table.has_parts() {
            let marks = text::list((1..=key.split(',').count()).map(|number| format!("${number}")));
            by_key = table.deletions(&format!("({key}) = ({marks})"));
        } else {
            first = format!("DELETE FROM {name} WHERE ({key}) IN ({first})");
        }
        Self { size, first: Query { text: first.into(), values }, by_key }
    }

    #[cfg(test)]
    pub fn statements(self) -> impl Iterator<Item = Query> {
        self.by_key.into_iter().map(Query::new).chain([self.first])
    }

    /// Returns how many rows it has deleted, and whether there may be more.
    async fn delete_one(&self, tx: &mut Tx) -> Result<(usize, bool)> {
        let (started, (keys, changed)) = (Instant::now(), tx.send(self.first.clone()).await?);
        let Some((own, parts)) = self.by_key.split_last() else {
            return Ok((changed as usize, changed as usize >= self.size));
        };
        for (done, key) in keys.iter().enumerate() {
            if done > 0 && started.elapsed() > TIME_FOR_PARTS {
                return Ok((done, true));
            }
            let values = (0..key.len()).map(|index| key.try_get(index).map(Value::Text));
            let values = values.collect::<Result<Vec<_>, _>>().or_internal("reading a key")?;
            let statement =
                |text: &String| Query { text: text.clone().into(), values: values.clone() };
            parts.iter().for_each(|part| tx.queue(statement(part)));
            tx.run(statement(own)).await?;
        }
        Ok((keys.len(), keys.len() >= self.size))
    }
}

/// Returns how many rows it has deleted. It does not wait for the disk: a deletion that a crash undoes is made again.
pub(super) async fn delete(database: &Database, all: Vec<Batches>) -> Result<u64> {
    let mut deleted = 0;
    for batches in all {
        loop {
            let mut tx = database.write_in_bulk().await?;
            let (rows, may_be_more) = batches.delete_one(&mut tx).await?;
            tx.commit_unsynced().await?;
            deleted += rows as u64;
            if !may_be_more {
                break;
            }
        }
    }
    Ok(deleted)
}
