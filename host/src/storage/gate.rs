//! The output gate: nobody outside learns of a write before it is on disk.
//!
//! A write is visible as soon as it commits. Whoever has made or read one passes the gate before any effect or reply,
//! and all who wait there at the same time share one sync.
//!
//! On SQLite the sync is an `fdatasync` of the write-ahead log, which covers other processes' commits too. On PostgreSQL
//! it is a synchronous commit, which flushes all before it. That server can crash and come back while this process
//! lives on, so there the gate also checks the [`Epoch`].

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::database::Database;
use super::fault;
use super::transaction::Tx;
use crate::types::{OrInternal, Result, random};

/// Names the database server's life between two crashes. It is a random number in an unlogged table, which
/// PostgreSQL empties whenever it may have lost commits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Epoch(i64);

impl Epoch {
    /// Fails unless what was committed in this epoch has lasted until `now`.
    pub fn require_lasted(self, now: Self) -> Result<()> {
        if self == now { Ok(()) } else { Err(fault::restarted()) }
    }
}

#[derive(Default)]
pub(super) struct Gate {
    /// SQLite's write-ahead log.
    log: Option<Arc<Path>>,
    /// The last that was committed. It is forgotten when a connection is made, or a transaction finds another.
    pub epoch: Arc<parking_lot::Mutex<Option<Epoch>>>,
    /// How many syncs have been started.
    started: AtomicU64,
    /// Held during a sync. It has the number of the last that succeeded, and the epoch in which it did.
    finished: tokio::sync::Mutex<(u64, Epoch)>,
    /// After a failed `fdatasync` the kernel may have dropped the data, and a later one would still succeed.
    has_failed: Arc<AtomicBool>,
}

impl Gate {
    pub fn for_sqlite(file: Vec<u8>) -> Self {
        let log = OsString::from_vec([&file[..], b"-wal"].concat());
        Self { log: Some(Path::new(&log).into()), ..Self::default() }
    }

    async fn sync_log(&self, log: Arc<Path>) -> Result<()> {
        let has_failed = self.has_failed.clone();
        let sync = move || match std::fs::File::open(log) {
            Ok(file) => file.sync_data().inspect_err(|_| has_failed.store(true, SeqCst)),
            // All of it is in the database's own file, which SQLite syncs.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        };
        let synced = tokio::task::spawn_blocking(sync).await.or_internal("syncing the database")?;
        synced.map_err(fault::not_synced)
    }
}

impl Database {
    /// Take this before making or reading a write that may not be on disk.
    pub async fn epoch(&self) -> Result<Epoch> {
        let known =
            if self.is_sqlite() { Some(Epoch::default()) } else { *self.0.gate.epoch.lock() };
        if let Some(epoch) = known {
            return Ok(epoch);
        }
        let mut tx = self.write().await?;
        let epoch = tx.epoch().await?;
        tx.commit_unsynced().await?;
        *self.0.gate.epoch.lock() = Some(epoch);
        Ok(epoch)
    }

    /// Returns once all that has been committed `since` that epoch was taken is on disk.
    pub async fn pass_gate(&self, since: Epoch) -> Result<()> {
        since.require_lasted(self.sync().await?)
    }

    /// Fails once this process can promise nothing of the disk.
    pub fn check_disk(&self) -> Result<()> {
        match self.0.gate.has_failed.load(SeqCst) {
            true => Err(fault::not_synced("an earlier sync failed; restart this node")),
            false => Ok(()),
        }
    }

    /// Waits until the ordinary commits so far are on disk. PostgreSQL shows none before it is.
    pub(super) async fn sync_commits(&self) -> Result<()> {
        if self.is_sqlite() { self.sync().await.map(drop) } else { Ok(()) }
    }

    async fn sync(&self) -> Result<Epoch> {
        let gate = &self.0.gate;
        // One that is under way may have begun before the caller's commit.
        let needed = gate.started.load(SeqCst) + 1;
        let mut finished = gate.finished.lock().await;
        self.check_disk()?;
        if finished.0 < needed {
            let number = gate.started.fetch_add(1, SeqCst) + 1;
            let epoch = match &gate.log {
                Some(log) => gate.sync_log(log.clone()).await.map(|()| Epoch::default())?,
                None => self.flush_server().await?,
            };
            *finished = (number, epoch);
        }
        Ok(finished.1)
    }

    async fn flush_server(&self) -> Result<Epoch> {
        let mut tx = self.write().await?;
        // A commit that wrote nothing flushes nothing. This row is gone again, so no node waits for another's.
        let name = hex::encode(random::<16>());
        tx.queue(sql!("INSERT INTO counters (name, value) VALUES ($1, 0)", name));
        tx.queue(sql!("DELETE FROM counters WHERE name = $1", name));
        let epoch = tx.epoch().await?;
        tx.commit_on_server().await.map(|()| epoch)
    }
}

impl Tx {
    /// Fails unless what was committed `since` that epoch was taken has lasted until this transaction.
    pub async fn require_epoch(&mut self, since: Option<Epoch>) -> Result<()> {
        let Some(since) = since else { return Ok(()) };
        since.require_lasted(self.epoch().await?)
    }

    /// The present one. Committing this transaction then passes the gate for all that has lasted until it.
    pub async fn epoch(&mut self) -> Result<Epoch> {
        while !self.database.is_sqlite() {
            let token = sql!("SELECT token FROM server_epoch WHERE id = 1").value(&mut *self);
            if let Some(epoch) = token.await?.map(Epoch) {
                self.database.0.gate.epoch.lock().take_if(|known| *known != epoch);
                return Ok(epoch);
            }
            let token = i64::from_le_bytes(random());
            self.queue(sql!(
                "INSERT INTO server_epoch (id, token) VALUES (1, $1) ON CONFLICT DO NOTHING",
                token
            ));
        }
        Ok(Epoch::default())
    }
}
