//! Values that all nodes of an installation must agree on.

use crate::storage::database::{Database, Reader};
use crate::storage::transaction::Tx;
use crate::types::Result;

pub(crate) async fn get(from: Reader<'_>, name: &str) -> Result<Option<Vec<u8>>> {
    sql!("SELECT value FROM installation WHERE name = $1", name).value(from).await
}

/// The same, and nobody else can change it until `tx` ends.
pub(crate) async fn lock(tx: &mut Tx, name: &str) -> Result<Option<Vec<u8>>> {
    sql!("SELECT value FROM installation WHERE name = $1 {lock}", name).value(tx).await
}

/// The value of this name, which is `first` if it has none yet.
pub(crate) async fn get_or_insert(
    database: &Database,
    name: &str,
    first: &[u8],
) -> Result<Vec<u8>> {
    if let Some(value) = get(database.reader(), name).await? {
        return Ok(value);
    }
    let insert = sql!(
        "INSERT INTO installation (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        name,
        first
    );
    database.execute(insert).await?;
    get(database.reader(), name).await.map(Option::unwrap_or_default)
}

/// With no value, it deletes the row.
pub(crate) fn replace(tx: &mut Tx, name: &str, value: Option<&[u8]>) {
    tx.queue(match value {
        Some(value) => sql!("UPDATE installation SET value = $2 WHERE name = $1", name, value),
        None => sql!("DELETE FROM installation WHERE name = $1", name),
    });
}
