//! Keys and values, private to this skill and kept across its versions. Values are stored as JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::kv as wit;
use crate::{Error, Result};

/// The calling user's store. Needs the permission `kv`, and a user.
pub fn open() -> Result<Store> {
    wit::open().map(Store).map_err(Error::from_host)
}

/// The conversation's store. Needs the permission `kv:conversation`, and a conversation.
pub fn open_conversation() -> Result<Store> {
    wit::open_conversation().map(Store).map_err(Error::from_host)
}

/// The store common to all users of this skill. Needs the permission `kv:shared`.
pub fn open_shared() -> Result<Store> {
    wit::open_shared().map(Store).map_err(Error::from_host)
}

/// One store. Any method fails once its grant is gone or its quota is used up.
#[derive(Debug)]
pub struct Store(wit::Store);

impl Store {
    /// The value under `key`. Fails if it is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.get_bytes(key)?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    }

    /// Stores `value` under `key`.
    pub fn set<T: Serialize + ?Sized>(&self, key: &str, value: &T) -> Result<()> {
        self.set_bytes(key, &serde_json::to_vec(value)?)
    }

    /// The bytes under `key`.
    pub fn get_bytes(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.0.get(key).map_err(Error::from_host)
    }

    /// Stores bytes as they are.
    pub fn set_bytes(&self, key: &str, value: &[u8]) -> Result<()> {
        self.0.set(key, value).map_err(Error::from_host)
    }

    /// Removes `key`, and says whether it was there.
    pub fn delete(&self, key: &str) -> Result<bool> {
        self.0.delete(key).map_err(Error::from_host)
    }

    /// All keys that start with `prefix`, in byte order.
    pub fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        const PAGE: u32 = 1000;
        let mut keys: Vec<String> = Vec::new();
        loop {
            let page = self.keys_after(prefix, keys.last().map(String::as_str), PAGE)?;
            let more = page.len() == PAGE as usize;
            keys.extend(page);
            if !more {
                return Ok(keys);
            }
        }
    }

    /// One page of [`keys`](Self::keys): up to `limit` (1,000 at most) that sort after `after`.
    pub fn keys_after(&self, prefix: &str, after: Option<&str>, limit: u32) -> Result<Vec<String>> {
        self.0.keys(prefix, after, limit).map_err(Error::from_host)
    }

    /// Atomically adds to the number under `key` (0 if absent), and returns the sum.
    pub fn increment(&self, key: &str, by: i64) -> Result<i64> {
        self.0.increment(key, by).map_err(Error::from_host)
    }

    /// Atomically replaces the value with `new` if its JSON equals that of `expected`, and says
    /// whether it did. `None` stands for an absent key.
    pub fn compare_and_swap<T: Serialize>(
        &self,
        key: &str,
        expected: Option<&T>,
        new: Option<&T>,
    ) -> Result<bool> {
        let json = |value: Option<&T>| value.map(serde_json::to_vec).transpose();
        self.0
            .compare_and_swap(key, json(expected)?.as_deref(), json(new)?.as_deref())
            .map_err(Error::from_host)
    }
}
