//! The change log, by which each process learns what to drop from its caches.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, watch};

use super::Catalog;
use crate::store::{Row, Store, Tx, failed, sql};
use crate::{Digest, Result, Scope, SkillId};

const POLL: Duration = Duration::from_millis(200);
/// How long a process serves from memory without having read the log.
const MAX_STALENESS: Duration = Duration::from_secs(5);
const KEPT: i64 = 10_000;
const COUNTER: &str = "changes";

pub(crate) enum Change {
    Skill(SkillId),
    Publisher(String),
    /// One skill's binding, grants, secrets or allowance in one scope.
    Terms(SkillId, Scope),
    /// By its hash.
    ApiKey(Digest),
    Everything,
}

impl Change {
    pub(super) async fn log(&self, tx: &mut Tx) -> Result<()> {
        let (kind, subject, scope) = match self {
            Self::Skill(id) => ("skill", Some(id.to_string()), None),
            Self::Publisher(name) => ("publisher", Some(name.clone()), None),
            Self::ApiKey(hash) => ("api key", Some(hash.to_string()), None),
            Self::Terms(id, scope) => ("terms", Some(id.to_string()), Some(scope)),
            Self::Everything => ("everything", None, None),
        };
        let seq = tx.count(COUNTER, 1).await?;
        let insert = sql("INSERT INTO changes (seq, kind, subject, scope) VALUES ($1, $2, $3, $4)");
        insert.bind(seq).bind(kind).bind(subject).optional_text(scope).run(&mut **tx).await?;
        sql("DELETE FROM changes WHERE seq <= $1").bind(seq - KEPT).run(&mut **tx).await.map(drop)
    }

    fn read(row: &Row) -> Result<Self> {
        Ok(match row.get::<String>("kind")?.as_str() {
            "skill" => Self::Skill(row.parse("subject")?),
            "publisher" => Self::Publisher(row.get("subject")?),
            "terms" => Self::Terms(row.parse("subject")?, row.parse("scope")?),
            "api key" => Self::ApiKey(row.parse("subject")?),
            _ => Self::Everything,
        })
    }
}

/// The skills whose versions have changed, for an index that follows them.
#[derive(Default)]
pub(crate) struct Touched {
    pub all: bool,
    pub skills: BTreeSet<SkillId>,
}

impl Touched {
    pub fn is_empty(&self) -> bool {
        !self.all && self.skills.is_empty()
    }
}

pub(super) struct Feed {
    touched: parking_lot::Mutex<Touched>,
    last_seq: Mutex<i64>,
    started: Instant,
    /// When the log was last read, in milliseconds since `started`.
    read_at: AtomicU64,
    changed: watch::Sender<()>,
    /// Counts changes of every kind.
    revision: watch::Sender<u64>,
}

impl Feed {
    pub async fn start(store: &Store) -> Result<Self> {
        let started = Instant::now();
        let last = sql("SELECT value FROM counters WHERE name = $1")
            .bind(COUNTER)
            .optional(&store.pool)
            .await?;
        let last_seq = Mutex::new(last.map_or(Ok(0), |row| row.get("value"))?);
        let touched = Touched { all: true, ..Touched::default() }.into();
        Ok(Self {
            touched,
            last_seq,
            started,
            read_at: AtomicU64::new(0),
            changed: watch::Sender::new(()),
            revision: watch::Sender::new(0),
        })
    }

    fn is_stale(&self) -> bool {
        self.started.elapsed()
            > Duration::from_millis(self.read_at.load(Ordering::Acquire)) + MAX_STALENESS
    }
}

impl Catalog {
    /// Follows the log for as long as it is polled.
    pub async fn follow_changes(self: Arc<Self>) {
        loop {
            tokio::time::sleep(POLL).await;
            if let Err(error) = self.catch_up().await
                && !self.store.watch.is_closed()
            {
                tracing::warn!(%error, "cannot read the change log");
            }
        }
    }

    /// Fails unless the caches are known to be recent: a revocation may be waiting in the log.
    pub async fn ensure_fresh(&self) -> Result<()> {
        if !self.feed.is_stale() {
            return Ok(());
        }
        // The cause is for the log, where `follow_changes` puts it.
        Box::pin(self.catch_up()).await.map_err(|_| {
            err!(
                Busy,
                "this node cannot read the database's change log, and serves no calls until it can"
            )
            .with("retryable", true)
        })
    }

    /// Wakes whenever a skill or a publisher has changed.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.feed.changed.subscribe()
    }

    pub fn revisions(&self) -> watch::Receiver<u64> {
        self.feed.revision.subscribe()
    }

    pub fn is_touched(&self) -> bool {
        !self.feed.touched.lock().is_empty()
    }

    /// Moves what has changed since the last time into `pending`. The first time, that is everything.
    pub fn take_touched(&self, pending: &mut Touched) {
        let mut touched = std::mem::take(&mut *self.feed.touched.lock());
        pending.all |= touched.all;
        pending.skills.append(&mut touched.skills);
    }

    pub(super) fn apply(&self, change: &Change) {
        self.caches.invalidate(change);
        match (change, &mut *self.feed.touched.lock()) {
            (Change::Skill(id), Touched { all: false, skills }) => drop(skills.insert(id.clone())),
            (Change::Everything, touched) => touched.all = true,
            _ => {}
        }
        self.feed.revision.send_modify(|revision| *revision += 1);
        if !matches!(change, Change::Terms(..)) {
            self.feed.changed.send_replace(());
        }
    }

    pub async fn catch_up(&self) -> Result<()> {
        let read = async {
            let mut last_seq = self.feed.last_seq.lock().await;
            let now = self.feed.started.elapsed();
            for row in sql("SELECT * FROM changes WHERE seq > $1 ORDER BY seq")
                .bind(*last_seq)
                .rows(&self.store.watch)
                .await?
            {
                let seq = row.get("seq")?;
                // After a gap there is no telling what was missed.
                self.apply(&if seq == *last_seq + 1 {
                    Change::read(&row)?
                } else {
                    Change::Everything
                });
                *last_seq = seq;
            }
            self.feed.read_at.store(now.as_millis() as u64, Ordering::Release);
            Ok(())
        };
        tokio::time::timeout(MAX_STALENESS, read)
            .await
            .unwrap_or_else(|_| Err(failed(sqlx::Error::PoolTimedOut)))
    }
}
