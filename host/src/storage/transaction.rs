//! Transactions: the one place where writes are committed.

use futures_util::future::BoxFuture;
use sqlx::any::AnyRow;

use super::database::{Database, Reader};
use super::query::Query;
use super::writers::{Kind, Turn};
use crate::types::Result;

impl Database {
    /// Starts a transaction. Dropping it rolls back. PostgreSQL ends one that waits 3 seconds for a lock, or
    /// stands idle for 5.
    ///
    /// On SQLite others can read what it wrote a moment before that is on disk; see [`synced`](Self::synced).
    pub async fn write(&self) -> Result<Tx> {
        self.begin(Kind::Grouped).await
    }

    /// As [`write`](Self::write), for statements that touch many rows each.
    pub async fn write_in_bulk(&self) -> Result<Tx> {
        self.begin(Kind::Bulk).await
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
            let turn = Some(self.0.writers.begin(kind).await?);
            Ok(Tx { database: self.clone(), turn, queued: Vec::new(), is_broken: false })
        })
    }

    /// Runs one writing statement, and returns how many rows it changed.
    pub(super) async fn execute(&self, statement: Query) -> Result<u64> {
        let mut tx = self.write().await?;
        let changed = tx.run(statement).await?;
        tx.commit().await.map(|()| changed)
    }
}

pub(crate) struct Tx {
    pub(super) database: Database,
    /// It is there until the transaction ends.
    turn: Option<Turn>,
    queued: Vec<Query>,
    /// A statement has failed or was abandoned, so only a rollback is left.
    is_broken: bool,
}

impl Tx {
    pub fn reader(&mut self) -> Reader<'_> {
        self.into()
    }

    /// Has a statement sent with the next one, or with the commit, which then also reports its failure.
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
        ensure!(!self.is_broken, Internal, "database: the transaction has failed");
        self.is_broken = true;
        let outcome =
            self.database.0.writers.run(&mut self.turn, std::mem::take(&mut self.queued)).await;
        self.is_broken = outcome.is_err();
        outcome
    }

    /// Commits, and returns once that is on disk.
    pub async fn commit(self) -> Result<()> {
        let database = self.database.clone();
        let is_synced = self.turn.as_ref().is_some_and(Turn::syncs);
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
            if let Some(turn) = &mut self.turn {
                turn.tell_server(on_postgres).await?;
            }
            self.turn.take().into_iter().for_each(|turn| self.database.0.writers.put_back(turn));
            Ok(())
        })
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        self.turn.take().into_iter().for_each(|turn| turn.roll_back(&self.database));
    }
}
