//! Moving an installation's records to its master key, from the key that version 0.1 derived from the salt in the database.
//! It did so on PostgreSQL with no `master_key_file`.

use chacha20poly1305::XChaCha20Poly1305;
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Row as _};

use super::vault::{MARK, open, seal};
use super::{Store, Tx, failed, sql};
use crate::Result;

/// Each column under that key, with its table's primary key. A value is sealed for the parts of that, joined by `/`.
const SEALED: [(&str, &str, &[&str]); 10] = [
    ("approvals", "sealed", &["id"]),
    ("idempotency", "sealed", &["id"]),
    ("jobs", "sealed", &["id"]),
    ("jobs", "sealed_problem", &["id"]),
    ("journal", "sealed", &["job", "position"]),
    ("outbox", "sealed", &["id"]),
    ("samples", "sealed", &["run_id"]),
    ("schedules", "sealed", &["id"]),
    ("sessions", "sealed", &["id"]),
    ("tasks", "sealed", &["id"]),
];
/// A row may hold megabytes.
const PAGE: usize = 32;

/// Moves all records or none. It does nothing if another node was first, or if `new` is not the key of the secrets.
pub(super) async fn rekey(
    store: &Store,
    old: &XChaCha20Poly1305,
    new: &XChaCha20Poly1305,
) -> Result<()> {
    let mut tx = store.write_at_length().await?;
    let lock = sql("UPDATE installation SET value = value WHERE name = $1 RETURNING value");
    let mark: Vec<u8> = lock.bind(MARK).one(&mut *tx).await?.get("value")?;
    if open(old, MARK, &mark).is_err() || !fits_the_secrets(&mut tx, new).await? {
        return Ok(());
    }
    for (table, column, key) in SEALED {
        let (names, mut after) = (key.join(", "), vec![String::new(); key.len()]);
        let values = crate::text::list((1..=key.len()).map(|n| format!("${n}")));
        let page = format!(
            "SELECT {names}, {column} FROM {table} WHERE ({names}) > ({values}) AND {column} IS NOT NULL ORDER BY {names} LIMIT {PAGE}"
        );
        let update = format!(
            "UPDATE {table} SET {column} = ${} WHERE ({names}) = ({values})",
            key.len() + 1
        );
        let at = |statement: &str, key: &[String]| {
            key.iter().fold(sql(AssertSqlSafe(statement)), |query, part| query.text(part))
        };
        loop {
            let rows = at(&page, &after).rows(&mut *tx).await?;
            for row in &rows {
                after = key.iter().map(|name| row.get(name)).collect::<Result<_>>()?;
                let place = after.join("/");
                // A damaged row stays as it is.
                if let Ok(plain) = open(old, &place, &row.get::<Vec<u8>>(column)?) {
                    at(&update, &after).bind(seal(new, &place, &plain)?).run(&mut *tx).await?;
                }
            }
            if rows.len() < PAGE {
                break;
            }
        }
    }
    let update = sql("UPDATE installation SET value = $2 WHERE name = $1");
    update.bind(MARK).bind(seal(new, MARK, &[])?).run(&mut *tx).await?;
    tx.commit().await?;
    tracing::warn!(
        "sessions and jobs have been encrypted with this node's master key; give every other node the same key"
    );
    Ok(())
}

/// Secrets were always under the master key of the home that stored them, and only one home could.
async fn fits_the_secrets(tx: &mut Tx, key: &XChaCha20Poly1305) -> Result<bool> {
    let query = sqlx::query("SELECT skill, name, scope, origin, sealed FROM secrets");
    let (mut rows, mut is_empty) = (query.fetch(&mut **tx), true);
    while let Some(row) = rows.try_next().await.map_err(failed)? {
        let text = |index: usize| row.try_get::<String, _>(index).map_err(failed);
        let place = serde_json::json!(["secret", text(0)?, text(1)?, text(2)?, text(3)?]);
        let sealed: Vec<u8> = row.try_get("sealed").map_err(failed)?;
        if open(key, &place.to_string(), &sealed).is_ok() {
            return Ok(true);
        }
        is_empty = false;
    }
    Ok(is_empty)
}
