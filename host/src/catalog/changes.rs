//! The change log, by which each process learns what to drop from its caches.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, watch};

use crate::storage::changes::ChangeRow;
use crate::storage::{self, Storage, Tx, too_slow};
use crate::types::{Digest, Result, Scope, SkillId};

const POLL: Duration = Duration::from_millis(200);
/// How long a process serves from memory without having read the log.
pub(crate) const MAX_STALENESS: Duration = Duration::from_secs(5);

pub(crate) enum Change {
    Skill(SkillId),
    Publisher(String),
    /// One skill's binding, preference, grants, secrets or allowance in one scope.
    Scope(SkillId, Scope),
    /// By its hash.
    ApiKey(Digest),
    /// What is set in some user's scopes, and their API keys. It does not say whose, since they have been erased.
    Users,
    /// The interpreters, or the wheels that were added.
    Runtime,
    /// The file of master keys, or which of those is in use.
    MasterKey,
    Everything,
}

impl Change {
    pub(super) async fn log(&self, tx: &mut Tx) -> Result<()> {
        let (kind, subject, scope) = match self {
            Self::Skill(id) => ("skill", Some(id.to_string()), None),
            Self::Publisher(name) => ("publisher", Some(name.clone()), None),
            Self::ApiKey(hash) => ("api key", Some(hash.to_string()), None),
            Self::Scope(id, scope) => ("terms", Some(id.to_string()), Some(scope)),
            Self::Users => ("users", None, None),
            Self::Runtime => ("runtime", None, None),
            Self::MasterKey => ("master key", None, None),
            Self::Everything => ("everything", None, None),
        };
        storage::changes::append(tx, kind, subject, scope).await
    }

    fn read(ChangeRow { kind, subject, scope, .. }: ChangeRow) -> Option<Self> {
        Some(match kind.as_str() {
            "skill" => Self::Skill(subject?.parse().ok()?),
            "publisher" => Self::Publisher(subject?),
            "terms" => Self::Scope(subject?.parse().ok()?, scope?.parse().ok()?),
            "api key" => Self::ApiKey(subject?.parse().ok()?),
            "users" => Self::Users,
            "runtime" => Self::Runtime,
            "master key" => Self::MasterKey,
            _ => return None,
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

type Listener = Box<dyn Fn(&Change) + Send + Sync>;

pub(crate) struct ChangeLog {
    storage: Storage,
    listeners: parking_lot::RwLock<Vec<Listener>>,
    touched: parking_lot::Mutex<Touched>,
    last_seq: Mutex<i64>,
    started: Instant,
    /// When the log was last read, in milliseconds since `started`.
    read_at: AtomicU64,
    skills_changed: watch::Sender<()>,
    /// Counts changes of every kind, each once the caches have dropped what it outdates.
    revision: AtomicU64,
    revised: watch::Sender<()>,
}

impl ChangeLog {
    pub(super) async fn open(storage: Storage) -> Result<Self> {
        Ok(Self {
            started: Instant::now(),
            last_seq: Mutex::new(storage::changes::last(&storage).await?),
            storage,
            listeners: Default::default(),
            touched: Touched { all: true, ..Touched::default() }.into(),
            read_at: AtomicU64::new(0),
            skills_changed: watch::Sender::new(()),
            revision: AtomicU64::new(0),
            revised: watch::Sender::new(()),
        })
    }

    /// Has a cache told of each change.
    pub(super) fn listen(&self, listener: impl Fn(&Change) + Send + Sync + 'static) {
        self.listeners.write().push(Box::new(listener));
    }

    /// Follows the log for as long as it is polled.
    pub async fn follow(self: Arc<Self>) {
        loop {
            tokio::time::sleep(POLL).await;
            if let Err(error) = self.catch_up().await
                && !self.storage.is_closed()
            {
                tracing::warn!(%error, "cannot read the change log");
            }
        }
    }

    /// Whether the caches are known to be recent at this instant.
    pub fn is_fresh(&self, now: Instant) -> bool {
        now - self.started
            <= Duration::from_millis(self.read_at.load(Ordering::Acquire)) + MAX_STALENESS
    }

    /// Fails unless the caches are known to be recent: a revocation may be waiting in the log.
    pub async fn ensure_fresh(&self) -> Result<()> {
        if self.is_fresh(Instant::now()) {
            return Ok(());
        }
        // The cause is for the log, where `follow` puts it.
        Box::pin(self.catch_up()).await.map_err(|_| {
            err!(
                Busy,
                "this node cannot read the database's change log, and serves no calls until it can"
            )
            .retryable()
        })
    }

    /// Wakes whenever a skill or a publisher has changed.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.skills_changed.subscribe()
    }

    /// What is worked out from the caches after this is read holds for as long as it stays the same.
    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    /// Waits until the revision is another than `seen`.
    pub async fn revision_after(&self, seen: Option<u64>) -> u64 {
        let _ = self.revised.subscribe().wait_for(|()| Some(self.revision()) != seen).await;
        self.revision()
    }

    pub fn is_touched(&self) -> bool {
        !self.touched.lock().is_empty()
    }

    /// Moves what has changed since the last time into `pending`. The first time, that is everything.
    pub fn take_touched(&self, pending: &mut Touched) {
        let mut touched = std::mem::take(&mut *self.touched.lock());
        pending.all |= touched.all;
        pending.skills.append(&mut touched.skills);
    }

    pub(super) fn apply(&self, change: &Change) {
        self.listeners.read().iter().for_each(|listener| listener(change));
        match (change, &mut *self.touched.lock()) {
            (Change::Skill(id), Touched { all: false, skills }) => drop(skills.insert(id.clone())),
            (Change::Everything, touched) => touched.all = true,
            _ => {}
        }
        self.revision.fetch_add(1, Ordering::Release);
        self.revised.send_replace(());
        if !matches!(change, Change::Scope(..)) {
            self.skills_changed.send_replace(());
        }
    }

    pub async fn catch_up(&self) -> Result<()> {
        let read = async {
            let mut last_seq = self.last_seq.lock().await;
            let now = self.started.elapsed();
            for row in storage::changes::after(&self.storage, *last_seq).await? {
                // After a gap there is no telling what was missed.
                let (seq, is_next) = (row.seq, *last_seq + 1 == row.seq);
                let change = Change::read(row).filter(|_| is_next).unwrap_or(Change::Everything);
                if matches!(change, Change::MasterKey | Change::Everything) {
                    self.storage.vault.reload(&self.storage).await?;
                }
                *last_seq = seq;
                self.apply(&change);
            }
            self.read_at.store(now.as_millis() as u64, Ordering::Release);
            Ok(())
        };
        tokio::time::timeout(MAX_STALENESS, read).await.unwrap_or_else(|_| Err(too_slow()))
    }
}
