//! The one connection that writes to SQLite.
//!
//! Writers take turns, so whatever a turn waits for holds up them all. sqlx runs SQLite on a thread of its own, and the
//! way there and back takes several times as long as a small statement. This connection runs those on the caller's thread.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Statement};
use sqlx::any::{AnyRow, AnyTypeInfo, AnyTypeInfoKind};
use sqlx_core::any::{AnyColumn, AnyValue, AnyValueKind};

use super::columns::Value;
use super::database::{Dialect, PRAGMAS};
use super::query::Query;

/// How many prepared statements are kept.
const STATEMENTS: usize = 256;
/// Only a transaction that may block makes a checkpoint, so at least one in this many must be one.
const CHECKPOINT_CHANCE: u32 = 100;

/// What the thread that runs a statement can afford.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Thread {
    /// It has other tasks, so it waits neither for another process nor for a checkpoint. After one, it may sync the log's new header.
    Shared,
    Blocking,
}

pub(super) struct SqliteWriter {
    connection: Connection,
    thread: Thread,
    /// How many transactions have begun since a statement last ran on a blocking thread.
    unchecked: u32,
    /// Whether SQLite syncs its commits itself.
    syncs: bool,
}

impl SqliteWriter {
    pub fn open(file: &Path) -> rusqlite::Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(file, flags)?;
        connection.set_prepared_statement_cache_capacity(STATEMENTS);
        connection.execute_batch(PRAGMAS)?;
        // What a statement of many rows keeps in case it fails would otherwise go to a file.
        connection.execute_batch("PRAGMA temp_store = MEMORY")?;
        Ok(Self { connection, thread: Thread::Blocking, unchecked: 0, syncs: true })
    }

    fn move_to(&mut self, thread: Thread) -> rusqlite::Result<()> {
        if thread == Thread::Blocking {
            self.unchecked = 0;
        }
        if std::mem::replace(&mut self.thread, thread) == thread {
            return Ok(());
        }
        let (wait, pages) = if thread == Thread::Shared { (0, 0) } else { (20, 4000) };
        self.connection.busy_timeout(Duration::from_secs(wait))?;
        self.connection.pragma_update(None, "wal_autocheckpoint", pages)
    }

    pub fn is_due_for_checkpoint(&self) -> bool {
        self.unchecked >= CHECKPOINT_CHANCE
    }

    pub fn syncs(&self) -> bool {
        self.syncs
    }

    pub fn set_syncs(&mut self, syncs: bool) -> rusqlite::Result<()> {
        if self.syncs != syncs {
            self.connection.pragma_update(
                None,
                "synchronous",
                if syncs { "FULL" } else { "NORMAL" },
            )?;
            self.syncs = syncs;
        }
        Ok(())
    }

    /// Takes the write lock at once: a transaction that reads first may fail at its first write, whatever the timeout.
    pub fn begin(&mut self, thread: Thread) -> rusqlite::Result<()> {
        self.run(thread, vec![Query::new("BEGIN IMMEDIATE")])?;
        self.unchecked += 1;
        Ok(())
    }

    /// Returns the rows of the last statement, and how many it changed.
    pub fn run(
        &mut self,
        thread: Thread,
        statements: Vec<Query>,
    ) -> rusqlite::Result<(Vec<AnyRow>, u64)> {
        self.move_to(thread)?;
        let mut rows = Vec::new();
        for query in statements {
            let mut statement = self
                .connection
                .prepare_cached(&query.text_for(Dialect::Sqlite).replace('$', "?"))?;
            for (value, index) in query.values.iter().zip(1..=statement.parameter_count()) {
                match value {
                    Value::Int(number) => statement.raw_bind_parameter(index, number),
                    Value::Text(text) => statement.raw_bind_parameter(index, text),
                    Value::Bytes(bytes) => statement.raw_bind_parameter(index, bytes),
                }?;
            }
            rows = fetch(&mut statement)?;
        }
        Ok((rows, self.connection.changes()))
    }

    /// Says whether the connection can be used again.
    pub fn roll_back(&mut self) -> bool {
        self.connection.is_autocommit() || self.connection.execute_batch("ROLLBACK").is_ok()
    }
}

/// As sqlx would return them, so that one `FromRow` reads the rows of any connection.
fn fetch(statement: &mut Statement) -> rusqlite::Result<Vec<AnyRow>> {
    let (mut found, mut rows, mut empty) = (statement.raw_query(), Vec::new(), None);
    while let Some(row) = found.next()? {
        let empty: &AnyRow = empty.get_or_insert_with(|| empty_row(row.as_ref()));
        let values = (0..empty.columns.len()).map(|index| row.get_ref(index).map(value));
        rows.push(AnyRow { values: values.collect::<Result<_, _>>()?, ..empty.clone() });
    }
    Ok(rows)
}

fn empty_row(statement: &Statement) -> AnyRow {
    let column = |(ordinal, name): (usize, &str)| AnyColumn {
        ordinal,
        name: name.to_owned().into(),
        type_info: AnyTypeInfo { kind: AnyTypeInfoKind::Null },
    };
    let columns: Vec<_> = statement.column_names().enumerate().map(column).collect();
    let names = columns.iter().map(|column| (column.name.clone(), column.ordinal)).collect();
    AnyRow { column_names: Arc::new(names), columns, values: Vec::new() }
}

fn value(stored: ValueRef) -> AnyValue {
    let bytes = |bytes: &[u8]| AnyValueKind::Blob(Arc::new(bytes.into()));
    let kind = match stored {
        ValueRef::Null => AnyValueKind::Null(AnyTypeInfoKind::Null),
        ValueRef::Integer(number) => AnyValueKind::BigInt(number),
        ValueRef::Real(number) => AnyValueKind::Double(number),
        // Text that is no UTF-8 then fails to decode, which marks its row as damaged.
        ValueRef::Text(text) => str::from_utf8(text)
            .map_or_else(|_| bytes(text), |text| AnyValueKind::Text(Arc::new(text.into()))),
        ValueRef::Blob(blob) => bytes(blob),
    };
    AnyValue { kind }
}
