//! The interpreters that run scripts, their library, and the wheels that an operator has added.

use sqlx::FromRow;

use crate::storage::columns::Text;
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{Digest, Result};

#[derive(FromRow)]
pub(crate) struct PartRow {
    pub name: String,
    #[sqlx(try_from = "Text")]
    pub digest: Digest,
    /// What a wheel says of itself, as JSON.
    pub wheel: Option<String>,
}

pub(crate) async fn list(database: &Database) -> Result<Vec<PartRow>> {
    scan!("SELECT name, digest, wheel FROM runtime_parts ORDER BY name").all(database).await
}

/// Fails with `busy` if the part has been replaced since it was listed.
pub(crate) async fn content(database: &Database, name: &str, digest: Digest) -> Result<Vec<u8>> {
    let query =
        sql!("SELECT content FROM runtime_parts WHERE name = $1 AND digest = $2", name, digest);
    let content: Vec<u8> = query
        .value(database)
        .await?
        .ok_or_else(|| err!(Busy, "the runtime has just been changed; try again").retryable())?;
    ensure!(
        Digest::of(&content) == digest,
        Internal,
        "the database is damaged: the runtime's {name} no longer matches {digest}; install it again"
    );
    Ok(content)
}

pub(crate) async fn put(tx: &mut Tx, part: &PartRow, content: &[u8]) -> Result<()> {
    let upsert = sql!(
        "INSERT INTO runtime_parts (name, digest, wheel, content) VALUES ($1, $2, $3, $4)
        ON CONFLICT (name) DO UPDATE SET digest = excluded.digest, wheel = excluded.wheel, content = excluded.content",
        part.name,
        part.digest,
        part.wheel,
        content
    );
    tx.run(upsert).await.map(drop)
}

/// Whether there was one.
pub(crate) async fn remove(tx: &mut Tx, name: &str) -> Result<bool> {
    Ok(tx.run(sql!("DELETE FROM runtime_parts WHERE name = $1", name)).await? > 0)
}
