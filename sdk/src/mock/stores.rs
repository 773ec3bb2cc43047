//! The mock host's `kv` and `kv-batch`.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::bindings::{Result, failure, using};

type Entries = BTreeMap<String, Vec<u8>>;

pub mod kv {
    use super::*;

    /// Its permission, and a transaction's own entries.
    #[derive(Debug)]
    pub struct Store(pub(super) &'static str, pub(super) Option<RefCell<Entries>>);

    pub fn open() -> Result<Store> {
        using("kv", |_| Store("kv", None))
    }

    pub fn open_conversation() -> Result<Store> {
        using("kv:conversation", |_| Store("kv:conversation", None))
    }

    pub fn open_shared() -> Result<Store> {
        using("kv:shared", |_| Store("kv:shared", None))
    }

    impl Store {
        pub(super) fn entries<T>(&self, work: impl FnOnce(&mut Entries) -> T) -> Result<T> {
            using(self.0, |host| match &self.1 {
                Some(own) => work(&mut own.borrow_mut()),
                None => work(host.stores.entry(self.0).or_default()),
            })
        }

        pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
            self.entries(|entries| entries.get(key).cloned())
        }

        pub fn set(&self, key: &str, value: &[u8]) -> Result<()> {
            self.entries(|entries| drop(entries.insert(key.into(), value.into())))
        }

        pub fn delete(&self, key: &str) -> Result<bool> {
            self.entries(|entries| entries.remove(key).is_some())
        }

        pub fn keys(&self, prefix: &str, after: Option<&str>, limit: u32) -> Result<Vec<String>> {
            let wanted = |key: &&String| key.starts_with(prefix) && Some(key.as_str()) > after;
            self.entries(|entries| {
                entries.keys().filter(wanted).take(limit.min(1000) as usize).cloned().collect()
            })
        }

        pub fn increment(&self, key: &str, by: i64) -> Result<i64> {
            let old = self
                .get(key)?
                .map_or(Some(0), |bytes| str::from_utf8(&bytes).ok()?.parse::<i64>().ok());
            let sum = old.and_then(|old| old.checked_add(by)).ok_or_else(|| {
                failure(
                    "invalid_input",
                    "the value is not a whole number, or the sum overflows".into(),
                )
            })?;
            self.set(key, sum.to_string().as_bytes()).map(|()| sum)
        }

        pub fn compare_and_swap(
            &self,
            key: &str,
            expected: Option<&[u8]>,
            new: Option<&[u8]>,
        ) -> Result<bool> {
            if self.get(key)?.as_deref() != expected {
                return Ok(false);
            }
            new.map_or_else(|| self.delete(key).map(drop), |new| self.set(key, new)).map(|()| true)
        }
    }
}

/// No other call runs meanwhile, so a transaction is a copy of the store.
pub mod kv_batch {
    use super::kv::Store;
    use super::*;

    pub fn get_many(store: &Store, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        keys.iter().map(|key| store.get(key)).collect()
    }

    pub fn scan(
        store: &Store,
        prefix: &str,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let entry = |key: String| store.get(&key).map(|value| (key, value.unwrap_or_default()));
        store.keys(prefix, after, limit)?.into_iter().map(entry).collect()
    }

    pub fn begin(store: &Store) -> Result<Store> {
        store.entries(|entries| Store(store.0, Some(entries.clone().into())))
    }

    pub fn roll_back(_: &Store) -> Result<bool> {
        Ok(true)
    }

    pub fn commit(transaction: &Store) -> Result<bool> {
        let copy = transaction.entries(|entries| entries.clone())?;
        Store(transaction.0, None).entries(|entries| *entries = copy).map(|()| true)
    }
}
