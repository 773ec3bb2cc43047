//! A view of a store that holds its writes back. It takes no lock: the commit checks that all it has read still holds.
//!
//! Only its reads from the store are in the journal. A second run of a job builds the same view from those.

use std::collections::{BTreeMap, BTreeSet};

use super::store::Store;
use super::{Entries, MAX_KEY, MAX_PAGE, MAX_VALUE, QUOTA, Value, size};
use crate::capability::quota::check_size;
use crate::storage::kv::KeyRange;
use crate::types::Result;

/// What holding a key takes, besides its bytes.
const OVERHEAD: usize = 128;

#[derive(Default)]
pub(super) struct Changes {
    /// Each value as it was first seen.
    pub read: BTreeMap<String, Value>,
    pub written: BTreeMap<String, Value>,
    pub listed: Vec<(KeyRange, Vec<String>)>,
    /// The different keys that were read or written.
    touched: usize,
}

impl Changes {
    fn known(&self, key: &str) -> Option<&Value> {
        self.written.get(key).or_else(|| self.read.get(key))
    }

    /// All that were read or written, each once.
    pub fn keys(&self) -> Vec<&str> {
        let unread = self.written.keys().filter(|key| !self.read.contains_key(*key));
        self.read.keys().chain(unread).map(String::as_str).collect()
    }
}

pub(super) struct Transaction {
    store: Store,
    changes: Changes,
}

/// Whether a listing needs the values too.
#[derive(Clone, Copy)]
enum Listing {
    Keys,
    Entries,
}

impl Transaction {
    pub fn new(store: Store) -> Self {
        Self { store, changes: Changes::default() }
    }

    /// Other writers wait while a commit checks the keys. A migration may replace all of a store's, so there is room for that.
    fn check_count(&self, count: usize) -> Result<()> {
        let limit = 3 * self.store.call.services.settings.quotas.kv_keys as usize;
        ensure!(count <= limit, OverBudget, "a transaction may touch {limit} keys at most");
        Ok(())
    }

    fn make_room(&mut self, key: &str, value: &Value) -> Result<()> {
        let touched = self.changes.touched + usize::from(self.changes.known(key).is_none());
        self.check_count(touched)?;
        self.store.call.meter.take_memory((OVERHEAD + key.len() + size(value)) as u64)?;
        self.changes.touched = touched;
        Ok(())
    }

    fn remember(&mut self, key: &str, value: Value) -> Result<()> {
        if self.changes.known(key).is_none() {
            self.make_room(key, &value)?;
            self.changes.read.insert(key.into(), value);
        }
        Ok(())
    }

    fn copy(&self, key: &str) -> Result<Value> {
        let value = self.changes.known(key).unwrap_or(&None);
        QUOTA.bytes(&self.store.call, size(value)).map(|()| value.clone())
    }

    async fn load(&mut self, keys: &[&str]) -> Result<()> {
        let unknown: Vec<_> =
            keys.iter().copied().filter(|key| self.changes.known(key).is_none()).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let values = self.store.get_many(&unknown).await?;
        unknown.iter().zip(values).try_for_each(|(key, value)| self.remember(key, value))
    }

    pub async fn get_many(&mut self, keys: &[&str]) -> Result<Vec<Value>> {
        self.load(keys).await?;
        keys.iter().map(|key| self.copy(key)).collect()
    }

    pub fn set(&mut self, key: &str, value: Value) -> Result<()> {
        self.store.call.check_writable("write to `kv`")?;
        check_size("a key", key.len(), MAX_KEY)?;
        check_size("a value", size(&value), MAX_VALUE)?;
        QUOTA.bytes(&self.store.call, key.len() + size(&value))?;
        self.make_room(key, &value)?;
        self.changes.written.insert(key.into(), value);
        Ok(())
    }

    pub async fn update<T>(
        &mut self,
        key: &str,
        change: impl FnOnce(&mut Value) -> Result<T>,
    ) -> Result<T> {
        self.load(&[key]).await?;
        let mut value = self.changes.known(key).cloned().flatten();
        let answer = change(&mut value)?;
        self.set(key, value).map(|()| answer)
    }

    async fn stored_page(&mut self, range: &KeyRange, listing: Listing) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        match listing {
            Listing::Keys => keys = self.store.keys(range).await?,
            Listing::Entries => {
                for (key, value) in self.store.scan(range).await? {
                    self.remember(&key, Some(value))?;
                    keys.push(key);
                }
            }
        }
        let listed: usize = self.changes.listed.iter().map(|(_, keys)| keys.len()).sum();
        self.check_count(listed + keys.len())?;
        let bytes: usize = keys.iter().map(|key| OVERHEAD + key.len()).sum();
        self.store.call.meter.take_memory(bytes as u64)?;
        self.changes.listed.push((range.clone(), keys.clone()));
        Ok(keys)
    }

    /// The stored keys with the transaction's own writes laid over them.
    async fn list(&mut self, mut range: KeyRange, listing: Listing) -> Result<Vec<String>> {
        range.limit = range.limit.min(MAX_PAGE);
        let (limit, mut keys) = (range.limit as usize, Vec::new());
        while keys.len() < limit {
            let stored = self.stored_page(&range, listing).await?;
            // More may be stored after this one, so no own key beyond it has its place yet.
            let last = stored.last().filter(|_| stored.len() == limit).cloned();
            let written = self.changes.written.range(range.start()..).map(|(key, _)| key);
            let own = written.take_while(|key| {
                key.starts_with(&range.prefix) && last.as_ref().is_none_or(|last| *key <= last)
            });
            let merged: BTreeSet<_> = stored.iter().chain(own).collect();
            let present = merged.into_iter().filter(|key| self.changes.known(key) != Some(&None));
            keys.extend(present.take(limit - keys.len()).cloned());
            if last.is_none() {
                break;
            }
            range.after = last;
        }
        Ok(keys)
    }

    pub async fn keys(&mut self, range: KeyRange) -> Result<Vec<String>> {
        self.list(range, Listing::Keys).await
    }

    pub async fn scan(&mut self, range: KeyRange) -> Result<Entries> {
        let keys = self.list(range, Listing::Entries).await?;
        let entry = |key: String| self.copy(&key).map(|value| (key, value.unwrap_or_default()));
        keys.into_iter().map(entry).collect()
    }

    pub async fn roll_back(&mut self) -> Result<bool> {
        self.changes.written.clear();
        self.commit().await
    }

    pub async fn commit(&mut self) -> Result<bool> {
        let changes = std::mem::take(&mut self.changes);
        self.store.commit(&changes).await
    }
}
