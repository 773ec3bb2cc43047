//! Transactions: the one place where writes take turns and are committed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AnyPool, Connection, Either, Executor};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::database::{ACQUIRE_TIMEOUT, Database, Dialect, Reader};
use super::fault::{self, failed};
use super::query::Query;
use crate::types::{OrInternal, Result};

/// The server takes a frozen node's locks away, and nobody waits long for one meanwhile.
const BEGIN_BOUNDED: &str =
    "BEGIN; SET LOCAL lock_timeout = '3s'; SET LOCAL idle_in_transaction_session_timeout = '5s'";
const POSTGRES_WRITERS: u32 = 8;
/// How long a write waits behind those of its own process.
const TURN_TIMEOUT: Duration = Duration::from_secs(20);
const IDLE_TIMEOUT: Duration = Duration::from_mins(10);
/// How many statements go to SQLite at once. Each distinct run of them is prepared apart.
const CHAIN: usize = 8;

/// The connections that write. They are kept here because sqlx's pool checks one on each way in and out, which
/// costs more than a small transaction does.
pub(super) struct Writers {
    /// It only makes new ones.
    source: AnyPool,
    /// The one that was used last comes last.
    idle: Mutex<Vec<(Instant, Writer)>>,
    /// SQLite has one writer, and makes the others sleep and retry. Here they queue instead.
    turns: Arc<Semaphore>,
    count: u32,
    runtime: Handle,
}

struct Writer {
    connection: AnyConnection,
    /// Whether SQLite syncs its commits itself.
    syncs: bool,
}

impl Writers {
    pub fn new(source: AnyPool, dialect: Dialect) -> Self {
        let count = if dialect == Dialect::Sqlite { 1 } else { POSTGRES_WRITERS };
        let turns = Arc::new(Semaphore::new(count as usize));
        Self { source, idle: Mutex::default(), turns, count, runtime: Handle::current() }
    }

    async fn connect(&self) -> Result<Writer> {
        let connection = self.source.acquire().await.map_err(failed)?.detach();
        Ok(Writer { connection, syncs: true })
    }

    fn put_back(&self, writer: Writer) {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        idle.retain(|(since, _)| now - *since < IDLE_TIMEOUT);
        idle.push((now, writer));
    }

    pub async fn close(&self) {
        let _all = self.turns.acquire_many(self.count).await;
        self.turns.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        for (_, writer) in idle {
            let _ = writer.connection.close().await;
        }
        self.source.close().await;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Grouped,
    Synced,
    Lengthy,
}

impl Database {
    /// Starts a transaction. Dropping it rolls back. PostgreSQL ends one that waits 3 seconds for a lock, or
    /// stands idle for 5.
    ///
    /// On SQLite others can read what it wrote a moment before that is on disk; see [`synced`](Self::synced).
    pub async fn write(&self) -> Result<Tx> {
        self.begin(Kind::Grouped).await
    }

    /// As [`write`](Self::write), but nobody can read what it wrote before that is on disk. It shares no sync.
    pub async fn write_synced(&self) -> Result<Tx> {
        self.begin(Kind::Synced).await
    }

    /// As [`write_synced`](Self::write_synced) with no limit on time, for restoring or upgrading, which others wait for.
    pub async fn write_at_length(&self) -> Result<Tx> {
        self.begin(Kind::Lengthy).await
    }

    fn begin(&self, kind: Kind) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async move {
            let writers = &self.0.writers;
            let turn = tokio::time::timeout(TURN_TIMEOUT, writers.turns.clone().acquire_owned());
            let turn = turn.await.map_err(|_| fault::too_slow())?.or_internal("database")?;
            let idle = writers.idle.lock().pop().map(|(_, writer)| writer);
            let mut queued = Vec::new();
            let writer = match (self.0.dialect, idle) {
                (Dialect::Sqlite, idle) => {
                    // A transaction that reads first may fail at its first write, whatever the timeout.
                    queued.push(Query::new("BEGIN IMMEDIATE"));
                    let writer = match idle {
                        Some(writer) => writer,
                        None => writers.connect().await?,
                    };
                    writer.with_syncs_for(kind).await?
                }
                (Dialect::Postgres, Some(writer)) => match writer.begin(kind).await {
                    Ok(writer) => writer,
                    // The server has closed it while it was idle.
                    Err(_) => writers.connect().await?.begin(kind).await.map_err(failed)?,
                },
                (Dialect::Postgres, None) => {
                    writers.connect().await?.begin(kind).await.map_err(failed)?
                }
            };
            let state = if queued.is_empty() { State::Open } else { State::Closed };
            Ok(Tx { database: self.clone(), held: Some((writer, turn)), queued, state })
        })
    }

    /// Runs one writing statement, and returns how many rows it changed.
    pub(super) async fn execute(&self, statement: Query) -> Result<u64> {
        let mut tx = self.write().await?;
        let changed = tx.run(statement).await?;
        tx.commit().await.map(|()| changed)
    }
}

impl Writer {
    async fn with_syncs_for(mut self, kind: Kind) -> Result<Self> {
        if self.syncs != (kind != Kind::Grouped) {
            self.syncs = !self.syncs;
            let pragma = if self.syncs {
                "PRAGMA synchronous = FULL"
            } else {
                "PRAGMA synchronous = NORMAL"
            };
            sqlx::raw_sql(pragma).execute(&mut self.connection).await.map_err(failed)?;
        }
        Ok(self)
    }

    async fn begin(mut self, kind: Kind) -> sqlx::Result<Self> {
        let begin = sqlx::raw_sql(if kind == Kind::Lengthy { "BEGIN" } else { BEGIN_BOUNDED });
        let begun = tokio::time::timeout(ACQUIRE_TIMEOUT, begin.execute(&mut self.connection));
        begun.await.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map(|_| self)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The database knows of no transaction: it has not been sent one yet, or has committed it.
    Closed,
    Open,
    /// A statement has failed or was abandoned, so only a rollback is left.
    Broken,
}

pub(crate) struct Tx {
    pub(super) database: Database,
    /// It is there until the transaction ends.
    held: Option<(Writer, OwnedSemaphorePermit)>,
    queued: Vec<Query>,
    state: State,
}

impl Tx {
    pub fn reader(&mut self) -> Reader<'_> {
        self.into()
    }

    /// Has a statement sent with the next one, or with the commit, which then also reports its failure.
    /// SQLite runs on a thread of its own, and the way there and back takes longer than most statements.
    pub(super) fn queue(&mut self, statement: Query) {
        self.queued.push(statement);
    }

    /// Returns how many rows changed.
    pub(super) async fn run(&mut self, statement: Query) -> Result<u64> {
        self.send(statement).await.map(|(_, changed)| changed)
    }

    /// Sends what is queued and then `statement`. Returns the rows of that, and how many it changed.
    pub(super) fn send(&mut self, statement: Query) -> BoxFuture<'_, Result<(Vec<AnyRow>, u64)>> {
        Box::pin(async move {
            self.queued.push(statement);
            self.flush().await
        })
    }

    async fn flush(&mut self) -> Result<(Vec<AnyRow>, u64)> {
        let (Some((writer, _)), false) = (&mut self.held, self.state == State::Broken) else {
            return Err(err!(Internal, "database: the transaction has failed"));
        };
        self.state = State::Broken;
        let dialect = self.database.0.dialect;
        let at_once = if dialect == Dialect::Sqlite { CHAIN } else { 1 };
        let (mut queued, mut rows, mut changed) = (self.queued.drain(..), Vec::new(), 0);
        while let Some(chain) = queued.by_ref().take(at_once).reduce(Query::chain) {
            let mut results = writer.connection.fetch_many(chain.prepare(dialect)?);
            while let Some(result) = results.try_next().await.map_err(failed)? {
                match result {
                    Either::Left(done) => changed = done.rows_affected(),
                    Either::Right(row) => rows.push(row),
                }
            }
        }
        self.state = State::Open;
        Ok((rows, changed))
    }

    /// Commits, and returns once that is on disk.
    pub async fn commit(self) -> Result<()> {
        let database = self.database.clone();
        let is_synced = self.held.as_ref().is_some_and(|(writer, _)| writer.syncs);
        self.commit_on_server().await?;
        if is_synced { Ok(()) } else { database.sync_commits().await }
    }

    /// PostgreSQL answers once it is on disk. SQLite may not.
    pub(super) async fn commit_on_server(self) -> Result<()> {
        self.end("COMMIT").await
    }

    /// Commits, and does not wait for the disk. Nobody outside may learn of it before the [gate](super::gate) is passed.
    pub async fn commit_unsynced(self) -> Result<()> {
        self.end("SET LOCAL synchronous_commit = off; COMMIT").await
    }

    fn end(mut self, on_postgres: &'static str) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            if self.database.is_sqlite() {
                self.queue(Query::new("COMMIT"));
            }
            self.flush().await?;
            if let Some((writer, _)) = self.held.as_mut().filter(|_| !self.database.is_sqlite()) {
                sqlx::raw_sql(on_postgres).execute(&mut writer.connection).await.map_err(failed)?;
            }
            self.state = State::Closed;
            drop(self);
            Ok(())
        })
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        let Some((mut writer, turn)) = self.held.take() else { return };
        if self.state == State::Closed {
            return self.database.0.writers.put_back(writer);
        }
        let database = self.database.clone();
        self.database.0.writers.runtime.spawn(async move {
            let rollback = sqlx::raw_sql("ROLLBACK").execute(&mut writer.connection);
            // Closing a connection rolls back too.
            if let Ok(Ok(_)) = tokio::time::timeout(ACQUIRE_TIMEOUT, rollback).await {
                database.0.writers.put_back(writer);
            }
            drop(turn);
        });
    }
}
