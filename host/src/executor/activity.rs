//! Noting when each user was last active, for the triggers that fire on silence.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::storage::work::BATCH;
use crate::storage::{self, Storage};
use crate::types::{Caller, Error, Result, Scene};

/// A user who stays active is noted this often.
const INTERVAL_MS: i64 = 10_000;
const MAX_PENDING: usize = 32_768;
const PAUSE: Duration = Duration::from_millis(100);

type UserInOrg = [Option<String>; 2];

pub(crate) struct Activity {
    storage: Storage,
    /// When each organization's user was last noted, by a hash that spares a call two copies.
    noted: quick_cache::sync::Cache<u64, i64>,
    hasher: RandomState,
    /// By user and organization, so that two nodes lock their rows in the same order.
    pending: Mutex<BTreeMap<UserInOrg, (Caller, i64)>>,
    has_pending: Notify,
}

impl Activity {
    pub(super) fn new(storage: Storage) -> Self {
        let (hasher, pending, has_pending) = Default::default();
        Self {
            storage,
            noted: quick_cache::sync::Cache::new(100_000),
            hasher,
            pending,
            has_pending,
        }
    }

    /// Notes that a user is active in a chat. If too many are pending, their next message does.
    pub fn note(&self, caller: &Caller, now: i64) {
        if caller.user.is_none() || caller.scene == Some(Scene::Background) {
            return;
        }
        let who = self.hasher.hash_one((&caller.user, &caller.org));
        if self.noted.get(&who).is_some_and(|noted| now - noted < INTERVAL_MS) {
            return;
        }
        let mut pending = self.pending.lock();
        if pending.len() < MAX_PENDING {
            pending.insert([caller.user.clone(), caller.org.clone()], (caller.clone(), now));
            self.noted.insert(who, now);
            self.has_pending.notify_one();
        }
    }

    /// Writes what is noted, for as long as it is polled.
    pub async fn keep_writing(self: Arc<Self>) {
        loop {
            self.has_pending.notified().await;
            if let Err(error) = self.flush().await {
                tracing::error!(%error, "cannot write users' activity yet");
                self.has_pending.notify_one();
                tokio::time::sleep(10 * PAUSE).await;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub async fn flush(&self) -> Result<()> {
        let pending: Vec<_> = self.pending.lock().clone().into_iter().collect();
        for batch in pending.chunks(BATCH) {
            let write = async {
                let mut tx = self.storage.write().await?;
                batch.iter().for_each(|(_, (caller, at))| {
                    storage::users::note_activity(&mut tx, caller, *at)
                });
                tx.commit_unsynced().await
            };
            let written = write.await;
            if !written.as_ref().is_err_and(Error::is_retryable) {
                let mut pending = self.pending.lock();
                for (who, seen) in batch {
                    if pending.get(who) == Some(seen) {
                        pending.remove(who);
                    }
                }
            }
            written?;
        }
        Ok(())
    }
}
