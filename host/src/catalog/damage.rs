//! Rows that cannot be read. A list goes on without them, and a check that needs one refuses.

use std::fmt::Display;

use crate::store::Row;
use crate::{Error, Result};

/// The columns that tell an operator which row is meant. None holds a secret or a config.
const NAMING: [&str; 7] = ["id", "skill", "version", "scope", "publisher", "key_id", "name"];

fn log(table: &str, row: &Row, error: &Error) {
    let names = NAMING.iter().filter_map(|column| row.get::<String>(column).ok());
    let row = names.chain(row.number("seq").ok().map(|seq| seq.to_string()));
    let row = crate::text::list(row.map(|name| crate::text::clip(&name, 300).into_owned()));
    tracing::error!(table, ?row, %error, "a row of the database is damaged");
}

/// What `read` makes of a row, or nothing if the row is damaged.
pub(super) fn sound<T>(table: &str, row: &Row, read: impl FnOnce(&Row) -> Result<T>) -> Option<T> {
    read(row).inspect_err(|error| log(table, row, error)).ok()
}

/// The rows that can be read. Use it only where a missing row allows nothing more.
pub(super) fn all_sound<T>(table: &str, rows: &[Row], read: impl Fn(&Row) -> Result<T>) -> Vec<T> {
    rows.iter().filter_map(|row| sound(table, row, &read)).collect()
}

/// All the rows, or the refusal for `subject` if one is damaged.
pub(super) fn all_or_refuse<T>(
    table: &str,
    subject: impl Display,
    rows: &[Row],
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    rows.iter()
        .map(|row| sound(table, row, &read).ok_or_else(|| refusal(table, &subject)))
        .collect()
}

/// It is `unavailable`, so that it takes one skill out of a turn or an offer and leaves the others.
pub(super) fn refusal(table: &str, subject: impl Display) -> Error {
    err!(
        Unavailable,
        "what is stored of {subject} is damaged, in the table {table}; the host's log names the row"
    )
}
