//! Named numbers.

use crate::storage::database::{Database, Reader};
use crate::storage::transaction::Tx;
use crate::types::Result;

/// Zero for one that has never been set.
pub(crate) async fn get(from: Reader<'_>, name: &str) -> Result<i64> {
    Ok(sql!("SELECT value FROM counters WHERE name = $1", name)
        .value(from)
        .await?
        .unwrap_or_default())
}

pub(crate) fn set(tx: &mut Tx, name: &str, value: i64) {
    tx.queue(sql!(
        "INSERT INTO counters (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2",
        name, value
    ));
}

/// Sets it to `value`, unless it lies between that and `most` already.
pub(crate) async fn raise(database: &Database, name: &str, value: i64, most: i64) -> Result<()> {
    let upsert = sql!(
        "INSERT INTO counters (name, value) VALUES ($1, $2)
        ON CONFLICT (name) DO UPDATE SET value = $2 WHERE counters.value NOT BETWEEN $2 AND $3",
        name,
        value,
        most
    );
    database.execute(upsert).await.map(drop)
}

/// Returns the sum. Others who touch the counter wait until `tx` ends.
pub(super) async fn add(tx: &mut Tx, name: &str, by: i64) -> Result<i64> {
    let upsert = sql!(
        "INSERT INTO counters (name, value) VALUES ($1, $2)
        ON CONFLICT (name) DO UPDATE SET value = counters.value + $2 RETURNING value",
        name,
        by
    );
    Ok(upsert.value(tx).await?.unwrap_or_default())
}
