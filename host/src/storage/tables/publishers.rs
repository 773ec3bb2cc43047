//! Publishers' keys, and which publishers are disabled.

use jiff::Timestamp;
use sqlx::FromRow;

use crate::storage::columns::Int;
use crate::storage::database::{Database, Reader};
use crate::storage::paging;
use crate::storage::query::all_or_refuse;
use crate::storage::transaction::Tx;
use crate::types::{Page, Paged, Result};

#[derive(FromRow)]
pub(crate) struct KeyRow {
    pub publisher: String,
    pub key_id: String,
    pub pem: String,
    #[sqlx(try_from = "Int")]
    pub added_at: Timestamp,
    #[sqlx(try_from = "Int")]
    pub revoked_at: Option<Timestamp>,
}

/// Fails if one is damaged: without it, the name could look unclaimed.
pub(crate) async fn keys(from: Reader<'_>, publisher: &str) -> Result<Vec<KeyRow>> {
    let rows =
        sql!("SELECT * FROM publisher_keys WHERE publisher = $1", publisher).raw(from).await?;
    all_or_refuse(&rows, "publisher_keys", publisher)
}

pub(crate) async fn key_page(database: &Database, page: &Page) -> Result<Paged<KeyRow>> {
    let [publisher, key_id] = paging::key(page)?;
    let query = sql!(
        "SELECT * FROM publisher_keys WHERE (publisher, key_id) > ($1, $2) ORDER BY publisher, key_id LIMIT $3",
        publisher,
        key_id,
        page.limit
    );
    query.page(database, page, &["publisher", "key_id"]).await
}

/// Also restores one that was revoked.
pub(crate) fn add_key(tx: &mut Tx, publisher: &str, key_id: &str, pem: &str, now: Timestamp) {
    tx.queue(sql!(
        "INSERT INTO publisher_keys (publisher, key_id, pem, added_at) VALUES ($1, $2, $3, $4)
        ON CONFLICT (publisher, key_id) DO UPDATE SET revoked_at = NULL",
        publisher,
        key_id,
        pem,
        now
    ));
}

/// Says whether there is such a key.
pub(crate) async fn revoke_key(
    tx: &mut Tx,
    publisher: &str,
    key_id: &str,
    now: Timestamp,
) -> Result<bool> {
    let update = sql!(
        "UPDATE publisher_keys SET revoked_at = COALESCE(revoked_at, $3) WHERE publisher = $1 AND key_id = $2",
        publisher,
        key_id,
        now
    );
    Ok(tx.run(update).await? > 0)
}

/// The reason, if it is disabled.
pub(crate) async fn disabled(from: Reader<'_>, publisher: &str) -> Result<Option<String>> {
    sql!("SELECT reason FROM disabled_publishers WHERE publisher = $1", publisher).value(from).await
}

/// With no reason, it is enabled.
pub(crate) fn set_disabled(tx: &mut Tx, publisher: &str, reason: Option<&str>) {
    tx.queue(match reason {
        Some(reason) => sql!(
            "INSERT INTO disabled_publishers (publisher, reason) VALUES ($1, $2) ON CONFLICT (publisher) DO UPDATE SET reason = $2",
            publisher, reason
        ),
        None => sql!("DELETE FROM disabled_publishers WHERE publisher = $1", publisher),
    });
}

/// Removes a user's own publisher, and takes the names of its skills out of the logs.
pub(crate) async fn erase(tx: &mut Tx, publisher: &str) -> Result<()> {
    if tx.run(sql!("DELETE FROM publisher_keys WHERE publisher = $1", publisher)).await? > 0 {
        let pattern = format!("{publisher}%");
        tx.queue(scan!("UPDATE audit SET subject = '' WHERE subject LIKE $1", pattern));
        tx.queue(scan!("UPDATE changes SET subject = NULL WHERE subject LIKE $1", pattern));
    }
    Ok(())
}
