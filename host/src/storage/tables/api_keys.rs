//! API keys and the console's sign-ins. Only hashes are stored.

use jiff::Timestamp;
use sqlx::FromRow;

use crate::storage::columns::{Int, Text};
use crate::storage::database::Database;
use crate::storage::paging;
use crate::storage::transaction::Tx;
use crate::types::{Caller, Digest, KeyRole, Page, Paged, Result};

#[derive(FromRow)]
pub(crate) struct ApiKeyRow {
    pub id: String,
    #[sqlx(try_from = "Text")]
    pub hash: Digest,
    pub name: String,
    #[sqlx(try_from = "Text")]
    pub role: KeyRole,
    pub publisher: Option<String>,
    #[sqlx(try_from = "Text")]
    pub caller: Caller,
    #[sqlx(try_from = "Int")]
    pub created_at: Timestamp,
    #[sqlx(try_from = "Int")]
    pub revoked_at: Option<Timestamp>,
    #[sqlx(try_from = "Int")]
    pub valid_until: Option<Timestamp>,
}

pub(crate) fn insert(tx: &mut Tx, key: &ApiKeyRow) {
    let ApiKeyRow { id, hash, name, role, publisher, caller, created_at, valid_until, .. } = key;
    tx.queue(sql!(
        "INSERT INTO api_keys (id, hash, name, role, publisher, user_id, caller, created_at, valid_until) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        id, hash, name, role, publisher, caller.user, caller, created_at, valid_until
    ));
}

pub(crate) fn remove(tx: &mut Tx, id: &str) {
    tx.queue(sql!("DELETE FROM api_keys WHERE id = $1", id));
}

/// The key that has this id, or else this hash.
pub(crate) async fn revoke(
    tx: &mut Tx,
    id: &str,
    hash: Digest,
    now: Timestamp,
) -> Result<Option<ApiKeyRow>> {
    let update = sql!(
        "UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $3) WHERE id = $1 OR hash = $2 RETURNING *",
        id,
        hash,
        now
    );
    update.optional(tx).await
}

pub(crate) async fn page(database: &Database, page: &Page) -> Result<Paged<ApiKeyRow>> {
    let [after] = paging::key(page)?;
    let query =
        sql!("SELECT * FROM api_keys WHERE id > $1 ORDER BY id LIMIT $2", after, page.limit);
    query.page(database, page, &["id"]).await
}

pub(crate) async fn unrevoked(database: &Database, hash: Digest) -> Result<Option<ApiKeyRow>> {
    sql!("SELECT * FROM api_keys WHERE hash = $1 AND revoked_at IS NULL", hash)
        .optional(database)
        .await
}

/// Gives the key this publisher unless it has another, and says whether it now has this one.
pub(crate) async fn fix_publisher(database: &Database, id: &str, publisher: &str) -> Result<bool> {
    let update = sql!(
        "UPDATE api_keys SET publisher = $2 WHERE id = $1 AND COALESCE(publisher, $2) = $2",
        id,
        publisher
    );
    Ok(database.execute(update).await? == 1)
}

pub(crate) async fn sign_in(database: &Database, ticket: Digest, until: i64) -> Result<()> {
    let insert = sql!("INSERT INTO sign_ins (hash, expires_at) VALUES ($1, $2)", ticket, until);
    database.execute(insert).await.map(drop)
}

pub(crate) async fn sign_out(database: &Database, ticket: Digest) -> Result<()> {
    database.execute(sql!("DELETE FROM sign_ins WHERE hash = $1", ticket)).await.map(drop)
}

pub(crate) async fn is_signed_in(database: &Database, ticket: Digest, now: i64) -> Result<bool> {
    sql!("SELECT 1 FROM sign_ins WHERE hash = $1 AND expires_at > $2", ticket, now)
        .exists(database)
        .await
}
