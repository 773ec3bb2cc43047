//! Bounded caches that never keep a value older than the last invalidation.

use std::borrow::Borrow;
use std::hash::Hash;

use parking_lot::RwLock;

use crate::types::Result;

pub(super) struct Cache<K, V> {
    entries: quick_cache::sync::Cache<K, V>,
    /// Counts invalidations. A load that one overtook may have read the old state, and is not kept.
    epoch: RwLock<u64>,
}

impl<K: Eq + Hash + Clone, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: quick_cache::sync::Cache::new(capacity), epoch: RwLock::new(0) }
    }

    pub async fn get<Q, F>(&self, key: &Q, load: impl FnOnce() -> F) -> Result<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V>>,
    {
        if let Some(value) = self.entries.get(key) {
            return Ok(value);
        }
        let started = *self.epoch.read();
        // Boxed, or every caller's future would carry room for a query that it rarely makes.
        let value = Box::pin(load()).await?;
        let epoch = self.epoch.read();
        if *epoch == started {
            self.entries.insert(key.to_owned(), value.clone());
        }
        Ok(value)
    }

    /// Drops one entry, or all.
    pub fn forget(&self, key: Option<&K>) {
        let mut epoch = self.epoch.write();
        *epoch += 1;
        match key {
            Some(key) => drop(self.entries.remove(key)),
            None => self.entries.clear(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_load_overtaken_by_a_change_is_not_kept() {
        let cache = Cache::new(100);
        let overtaken = || async {
            cache.forget(Some(&1));
            Ok("old")
        };
        assert_eq!(cache.get(&1, overtaken).await.unwrap(), "old");
        assert_eq!(cache.get(&1, || async { Ok("new") }).await.unwrap(), "new");
        assert_eq!(cache.get(&1, || async { Ok("never loaded") }).await.unwrap(), "new");
    }
}
