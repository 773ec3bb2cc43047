//! Moving all that is sealed to the current master key, a little at a time, while nodes serve.

use sqlx::Row as _;

use super::Storage;
use super::fault::failed;
use super::query::Query;
use super::registry::Table;
use crate::types::{Cause, Result, text};

/// A row may hold megabytes.
const PAGE: usize = 32;

/// What a column's values are sealed for.
#[derive(Clone, Copy)]
pub(super) enum Context {
    /// The parts of the table's key, joined by `/`.
    Key,
    /// A JSON array of this word and these columns.
    Listed(&'static str, &'static str),
}

pub(super) const SEALED: [(&str, &str, Context); 13] = [
    ("approvals", "sealed", Context::Key),
    ("events", "sealed", Context::Key),
    ("idempotency", "sealed", Context::Key),
    ("jobs", "sealed", Context::Key),
    ("jobs", "sealed_problem", Context::Key),
    ("journal", "sealed", Context::Key),
    ("outbox", "sealed", Context::Key),
    ("samples", "sealed", Context::Key),
    ("schedules", "sealed", Context::Key),
    ("secrets", "sealed", Context::Listed("secret", "skill, name, scope, origin")),
    ("sessions", "sealed", Context::Key),
    ("tasks", "sealed", Context::Key),
    ("webhooks", "sealed", Context::Listed("webhook", "id, skill, scope, event")),
];

/// What one pass over the tables has found.
#[derive(Default)]
pub(crate) struct Pass {
    /// Values under another key. Some may have been left, as they were being changed.
    pub outdated: u64,
    pub moved: u64,
    /// Values that no key opens.
    pub unreadable: u64,
}

pub(crate) async fn pass(storage: &Storage) -> Result<Pass> {
    let mut pass = Pass::default();
    for (table, column, context) in SEALED {
        let key = Table::named(table).map_or("", |table| table.key);
        let width = key.split(", ").count();
        let mut after = vec![String::new(); width];
        let values = text::list((1..=width).map(|n| format!("${n}")));
        let page = format!(
            "SELECT * FROM {table} WHERE ({key}) > ({values}) AND {column} IS NOT NULL ORDER BY {key} LIMIT {PAGE}"
        );
        let update = format!(
            "UPDATE {table} SET {column} = ${} WHERE ({key}) = ({values}) AND {column} = ${}",
            width + 1,
            width + 2
        );
        let at = |statement: &str, key: &[String]| {
            key.iter().fold(Query::new(statement.to_owned()), Query::bind)
        };
        loop {
            let (rows, mut updates) = (at(&page, &after).raw(storage.reader()).await?, Vec::new());
            for row in &rows {
                let texts = |names: &str| {
                    names
                        .split(", ")
                        .map(|name| row.try_get(name).map_err(failed))
                        .collect::<Result<Vec<String>>>()
                };
                after = texts(key)?;
                let context = match context {
                    Context::Key => after.join("/"),
                    Context::Listed(word, names) => {
                        serde_json::json!([vec![word.into()], texts(names)?].concat()).to_string()
                    }
                };
                let old: Vec<u8> = row.try_get(column).map_err(failed)?;
                let mut update = match storage.vault.reseal(&context, &old) {
                    Ok(Some(new)) => at(&update, &after).bind(&new).bind(&old),
                    Ok(None) => continue,
                    Err(error) if matches!(error.cause(), Some(Cause::DamagedRow(_))) => {
                        pass.unreadable += 1;
                        continue;
                    }
                    Err(error) => return Err(error),
                };
                if table == "secrets" {
                    // A refresh stores its new token only if the value is still the one that it began with.
                    update = update
                        .and(" AND COALESCE(refreshing_until, 0) < ?", &storage.clock.millis());
                }
                updates.push(update);
            }
            pass.outdated += updates.len() as u64;
            if !updates.is_empty() {
                let mut tx = storage.write_in_bulk().await?;
                for update in updates {
                    pass.moved += tx.run(update).await?;
                }
                tx.commit().await?;
            }
            if rows.len() < PAGE {
                break;
            }
        }
    }
    Ok(pass)
}
