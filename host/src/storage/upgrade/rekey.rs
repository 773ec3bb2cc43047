//! Moving an installation's records to its master key, from the key that version 0.1 derived from the salt in the database.
//! It did so on PostgreSQL with no `master_key_file`.

use chacha20poly1305::XChaCha20Poly1305;
use sqlx::Row as _;

use crate::storage::database::Database;
use crate::storage::fault::failed;
use crate::storage::installation;
use crate::storage::query::Query;
use crate::storage::secrets::SecretRow;
use crate::storage::transaction::Tx;
use crate::storage::vault::{MARK, open, seal};
use crate::types::{Result, text};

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
pub(crate) async fn rekey(
    database: &Database,
    old: &XChaCha20Poly1305,
    new: &XChaCha20Poly1305,
) -> Result<()> {
    let mut tx = database.write_at_length().await?;
    let mark = installation::lock(&mut tx, MARK).await?.unwrap_or_default();
    if open(old, MARK, &mark).is_err() || !fits_the_secrets(&mut tx, new).await? {
        return Ok(());
    }
    for (table, column, key) in SEALED {
        let (names, mut after) = (key.join(", "), vec![String::new(); key.len()]);
        let values = text::list((1..=key.len()).map(|n| format!("${n}")));
        let page = format!(
            "SELECT {names}, {column} FROM {table} WHERE ({names}) > ({values}) AND {column} IS NOT NULL ORDER BY {names} LIMIT {PAGE}"
        );
        let update = format!(
            "UPDATE {table} SET {column} = ${} WHERE ({names}) = ({values})",
            key.len() + 1
        );
        let at = |statement: &str, key: &[String]| {
            key.iter().fold(Query::new(statement.to_owned()), Query::bind)
        };
        loop {
            let rows = at(&page, &after).raw(&mut tx).await?;
            for row in &rows {
                after = key
                    .iter()
                    .map(|name| row.try_get(*name).map_err(failed))
                    .collect::<Result<_>>()?;
                let place = after.join("/");
                // A damaged row stays as it is.
                if let Ok(plain) =
                    open(old, &place, &row.try_get::<Vec<u8>, _>(column).map_err(failed)?)
                {
                    tx.run(at(&update, &after).bind(&seal(new, &place, &plain)?)).await?;
                }
            }
            if rows.len() < PAGE {
                break;
            }
        }
    }
    installation::replace(&mut tx, MARK, Some(&seal(new, MARK, &[])?));
    tx.commit().await?;
    tracing::warn!(
        "sessions and jobs have been encrypted with this node's master key; give every other node the same key"
    );
    Ok(())
}

/// Secrets were always under the master key of the home that stored them, and only one home could.
async fn fits_the_secrets(tx: &mut Tx, key: &XChaCha20Poly1305) -> Result<bool> {
    let all = scan!("SELECT * FROM secrets").sound::<SecretRow>(tx).await?;
    Ok(all.is_empty()
        || all.iter().any(|secret| open(key, &secret.sealed_for(), &secret.sealed).is_ok()))
}
