//! The connections that write, and the turns at them. They are kept here because sqlx's pool checks one on each way in
//! and out, which costs more than a small transaction does.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AnyPool, Connection, Either, Executor};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::columns::Value;
use super::database::{ACQUIRE_TIMEOUT, Database, Dialect};
use super::fault::{self, failed, failed_to_write};
use super::query::Query;
use super::sqlite_writer::{SqliteWriter, Thread};
use crate::types::{KIB, OrInternal, Result};

/// The server takes a frozen node's locks away, and nobody waits long for one meanwhile.
const BEGIN_BOUNDED: &str =
    "BEGIN; SET LOCAL lock_timeout = '3s'; SET LOCAL idle_in_transaction_session_timeout = '5s'";
const POSTGRES_WRITERS: u32 = 8;
/// How long a write waits behind those of its own process.
const TURN_TIMEOUT: Duration = Duration::from_secs(20);
const IDLE_TIMEOUT: Duration = Duration::from_mins(10);
/// A transaction on SQLite lets other tasks run after so long, and leaves its caller's thread to send more than so much.
const BRIEF_TIME: Duration = Duration::from_millis(1);
const BRIEF_BYTES: usize = 64 * KIB;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Grouped,
    Bulk,
    Synced,
    Lengthy,
}

pub(super) enum Origin {
    File(Arc<Path>),
    /// It only makes new connections.
    Server(AnyPool),
}

#[allow(clippy::large_enum_variant, reason = "there are a few at most")]
enum Writer {
    Sqlite(SqliteWriter),
    Postgres(AnyConnection),
}

pub(super) struct Writers {
    origin: Origin,
    /// The one that was used last comes last.
    idle: Mutex<Vec<(Instant, Box<Writer>)>>,
    /// SQLite has one writer, and makes the others sleep and retry. Here they queue instead.
    turns: Arc<Semaphore>,
    runtime: Handle,
}

/// A connection with an open transaction. Dropping it closes the connection, which rolls back.
pub(super) struct Turn {
    writer: Box<Writer>,
    thread: Thread,
    /// How long it has run on its caller's thread since it last let others run.
    used: Duration,
    permit: OwnedSemaphorePermit,
}

impl Origin {
    fn writers(&self) -> u32 {
        if matches!(self, Self::File(_)) { 1 } else { POSTGRES_WRITERS }
    }
}

impl Writers {
    pub fn new(origin: Origin) -> Self {
        let turns = Arc::new(Semaphore::new(origin.writers() as usize));
        Self { origin, idle: Mutex::default(), turns, runtime: Handle::current() }
    }

    pub async fn begin(&self, kind: Kind) -> Result<Turn> {
        let permit = tokio::time::timeout(TURN_TIMEOUT, self.turns.clone().acquire_owned());
        let permit = permit.await.map_err(|_| fault::too_slow())?.or_internal("database")?;
        let mut idle = self.idle.lock().pop().map(|(_, writer)| writer);
        let begun = match idle.as_deref_mut() {
            Some(Writer::Sqlite(writer)) => {
                kind == Kind::Grouped
                    && !writer.is_due_for_checkpoint()
                    && writer.set_syncs(false).and_then(|()| writer.begin(Thread::Shared)).is_ok()
            }
            // It fails if the server has closed the connection meanwhile.
            Some(Writer::Postgres(connection)) => begin_on_server(connection, kind).await.is_ok(),
            None => false,
        };
        match (idle, &self.origin) {
            (Some(writer), _) if begun => Ok(Turn::new(writer, Thread::Shared, permit)),
            (_, Origin::Server(pool)) => {
                let mut connection = pool.acquire().await.map_err(failed)?.detach();
                begin_on_server(&mut connection, kind).await.map_err(failed)?;
                Ok(Turn::new(Writer::Postgres(connection).into(), Thread::Blocking, permit))
            }
            (idle, Origin::File(file)) => {
                let file = file.clone();
                let begin = move || {
                    let mut writer = match idle.map(|writer| *writer) {
                        Some(Writer::Sqlite(writer)) => writer,
                        _ => SqliteWriter::open(&file)?,
                    };
                    writer.set_syncs(matches!(kind, Kind::Synced | Kind::Lengthy))?;
                    writer.begin(Thread::Blocking)?;
                    Ok(Turn::new(Writer::Sqlite(writer).into(), Thread::Blocking, permit))
                };
                self.runtime
                    .spawn_blocking(begin)
                    .await
                    .or_internal("database")?
                    .map_err(failed_to_write)
            }
        }
    }

    /// Sends `statements`. Returns the rows of the last, and how many it changed. If this is abandoned, `held` may be left empty.
    pub async fn run(
        &self,
        held: &mut Option<Turn>,
        statements: Vec<Query>,
    ) -> Result<(Vec<AnyRow>, u64)> {
        let gone = || err!(Internal, "database: the transaction has failed");
        let turn = held.as_mut().ok_or_else(gone)?;
        match &mut *turn.writer {
            Writer::Postgres(connection) => return run_on_server(connection, statements).await,
            Writer::Sqlite(writer)
                if turn.thread == Thread::Shared && size(&statements) <= BRIEF_BYTES =>
            {
                if turn.used > BRIEF_TIME {
                    turn.used = Duration::ZERO;
                    tokio::task::yield_now().await;
                }
                let started = Instant::now();
                let outcome = writer.run(Thread::Shared, statements);
                turn.used += started.elapsed();
                return outcome.map_err(failed_to_write);
            }
            Writer::Sqlite(_) => turn.thread = Thread::Blocking,
        }
        let mut turn = held.take().ok_or_else(gone)?;
        let run = move || {
            let Writer::Sqlite(writer) = &mut *turn.writer else {
                unreachable!("PostgreSQL has returned above")
            };
            (writer.run(Thread::Blocking, statements), turn)
        };
        let (outcome, turn) = self.runtime.spawn_blocking(run).await.or_internal("database")?;
        *held = Some(turn);
        outcome.map_err(failed_to_write)
    }

    /// For a turn whose transaction has ended.
    pub fn put_back(&self, Turn { writer, permit: _permit, .. }: Turn) {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        idle.retain(|(since, _)| now - *since < IDLE_TIMEOUT);
        idle.push((now, writer));
    }

    pub async fn close(&self) {
        let _all = self.turns.acquire_many(self.origin.writers()).await;
        self.turns.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        for (_, writer) in idle {
            match *writer {
                Writer::Postgres(connection) => drop(connection.close().await),
                // The last connection makes a checkpoint as it closes.
                Writer::Sqlite(writer) => drop(self.runtime.spawn_blocking(|| drop(writer)).await),
            }
        }
        if let Origin::Server(pool) = &self.origin {
            pool.close().await;
        }
    }
}

impl Turn {
    fn new(writer: Box<Writer>, thread: Thread, permit: OwnedSemaphorePermit) -> Self {
        Self { writer, thread, used: Duration::ZERO, permit }
    }

    /// Whether a commit is on disk when it returns, even on SQLite.
    pub fn syncs(&self) -> bool {
        !matches!(&*self.writer, Writer::Sqlite(writer) if !writer.syncs())
    }

    /// Does nothing on SQLite.
    pub async fn tell_server(&mut self, script: &'static str) -> Result<()> {
        let Writer::Postgres(connection) = &mut *self.writer else { return Ok(()) };
        sqlx::raw_sql(script).execute(connection).await.map(drop).map_err(failed)
    }

    pub fn roll_back(mut self, database: &Database) {
        if let Writer::Sqlite(writer) = &mut *self.writer {
            if writer.roll_back() {
                database.0.writers.put_back(self);
            }
            return;
        }
        let (runtime, database) = (&database.0.writers.runtime, database.clone());
        runtime.spawn(async move {
            if let Ok(Ok(())) =
                tokio::time::timeout(ACQUIRE_TIMEOUT, self.tell_server("ROLLBACK")).await
            {
                database.0.writers.put_back(self);
            }
        });
    }
}

fn size(statements: &[Query]) -> usize {
    let length = |value: &Value| match value {
        Value::Text(Some(text)) => text.len(),
        Value::Bytes(Some(bytes)) => bytes.len(),
        _ => size_of::<i64>(),
    };
    statements.iter().flat_map(|query| &query.values).map(length).sum()
}

async fn begin_on_server(connection: &mut AnyConnection, kind: Kind) -> sqlx::Result<()> {
    let begin = sqlx::raw_sql(if kind == Kind::Lengthy { "BEGIN" } else { BEGIN_BOUNDED });
    let begun = tokio::time::timeout(ACQUIRE_TIMEOUT, begin.execute(connection));
    begun.await.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map(drop)
}

async fn run_on_server(
    connection: &mut AnyConnection,
    statements: Vec<Query>,
) -> Result<(Vec<AnyRow>, u64)> {
    let (mut rows, mut changed) = (Vec::new(), 0);
    for statement in statements {
        rows.clear();
        let mut results = connection.fetch_many(statement.prepare(Dialect::Postgres)?);
        while let Some(result) = results.try_next().await.map_err(failed)? {
            match result {
                Either::Left(done) => changed = done.rows_affected(),
                Either::Right(row) => rows.push(row),
            }
        }
    }
    Ok((rows, changed))
}
