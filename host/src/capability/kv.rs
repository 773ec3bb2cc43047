//! `skillhost:skill/kv`.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmtime::component::Resource;

use super::invocation::Invocation;
use super::quota::{Quota, check_size};
use super::services::Granted;
use super::{Capabilities, Reply, bindings};
use crate::config::Quotas;
use crate::jobs::{Effect, JournalEntry};
use crate::storage::kv::{StoreKey, Usage};
use crate::storage::{self, Tx};
use crate::types::{Field, MIB, Permission, Result, Scene, Scope, When};

const QUOTA: Quota = Quota { name: "kv", operations: 1000, bytes: 32 * MIB };
const MAX_KEY: usize = 512;
const MAX_VALUE: usize = MIB;
const MAX_PAGE: u32 = 1000;

#[derive(Clone)]
pub struct KvStore {
    call: Arc<Invocation>,
    permission: Permission,
    key: Arc<StoreKey>,
}

impl KvStore {
    async fn open(call: Arc<Invocation>, permission: Permission) -> Result<Self> {
        call.authorize(&permission).await?;
        let owner = match (&permission, &call.caller.conversation) {
            (Permission::KvShared, _) => Scope::System,
            (Permission::KvConversation, Some(id)) => Scope::Conversation(id.clone()),
            (Permission::KvConversation, None) => {
                return Err(
                    err!(Denied, "this call has no conversation").needs(Field::Conversation)
                );
            }
            _ => Scope::User(call.user("kv")?.into()),
        };
        if owner != Scope::System {
            call.services.catalog.migrated.claim(&owner, &call.caller).await?;
        }
        Ok(Self {
            key: StoreKey::new(&call.manifest().id, &owner, &call.caller).into(),
            call,
            permission,
        })
    }

    async fn admit(&self, key: &str) -> Result<Granted> {
        let granted = self.call.authorize(&self.permission).await?;
        check_size("a key", key.len(), MAX_KEY)?;
        QUOTA.operation(&granted, &self.call, key.len()).map(|()| granted)
    }

    async fn get(self, key: String) -> Result<Option<Vec<u8>>> {
        let granted = self.admit(&key).await?;
        let read = storage::kv::get(granted.storage.reader(), &self.key, &key);
        let value = self.call.gate().unsynced(&granted.storage, read).await?;
        QUOTA.bytes(&self.call, value.as_ref().map_or(0, Vec::len)).map(|()| value)
    }

    async fn keys(self, prefix: String, after: Option<String>, limit: u32) -> Result<Vec<String>> {
        let granted = self.admit(&prefix).await?;
        check_size("a key", after.as_ref().map_or(0, String::len), MAX_KEY + 1)?;
        let read = storage::kv::keys(
            &granted.storage,
            &self.key,
            &prefix,
            after.as_deref(),
            limit.min(MAX_PAGE),
        );
        let keys = self.call.gate().unsynced(&granted.storage, read).await?;
        QUOTA.bytes(&self.call, keys.iter().map(String::len).sum()).map(|()| keys)
    }

    /// Every write: `change` edits the value in place, while no one else can touch this store.
    async fn update<T: Serialize>(
        self,
        entry: JournalEntry,
        key: String,
        change: impl FnOnce(&mut Option<Vec<u8>>) -> Result<T>,
    ) -> Result<T> {
        let granted = self.admit(&key).await?;
        self.call.begin_effect("write to `kv`")?;
        let write = async {
            let mut tx = granted.storage.write().await?;
            let old = storage::kv::lock(&mut tx, &self.key, &key).await?;
            let mut new = old.value.clone();
            let answer = change(&mut new)?;
            let length = |value: &Option<Vec<u8>>| value.as_ref().map_or(0, Vec::len);
            check_size("a value", length(&new), MAX_VALUE)?;
            QUOTA.bytes(&self.call, length(&new).max(length(&old.value)))?;
            if new == old.value {
                return Ok(answer);
            }
            self.check_room(old.usage, old.usage_with(&key, new.as_deref()))?;
            let has_fired = self.fire_triggers(&granted, &mut tx, &key).await?;
            entry.write(&mut tx, &answer).await?;
            old.write(&mut tx, &self.key, &key, new.as_deref());
            // Whoever lists jobs would see the new one.
            if has_fired {
                tx.commit().await?
            } else {
                tx.commit_unsynced().await?
            }
            Ok(answer)
        };
        self.call.gate().unsynced(&granted.storage, write).await
    }

    /// A store over a lowered quota can still shrink.
    fn check_room(&self, before: Usage, after: Usage) -> Result<()> {
        let Quotas { kv_keys, kv_mb, .. } = self.call.services.settings.quotas;
        let fits = after.entries <= before.entries.max(kv_keys.into())
            && after.size <= before.size.max(i64::from(kv_mb) * MIB as i64);
        ensure!(
            fits,
            OverBudget,
            "the store is full: it holds {kv_keys} keys and {kv_mb} MB at most"
        );
        Ok(())
    }

    /// Says whether any watches `key`.
    async fn fire_triggers(&self, granted: &Granted, tx: &mut Tx, key: &str) -> Result<bool> {
        let (call, manifest) = (&self.call, self.call.manifest());
        // A job that a change set off sets off no other, or two triggers could keep each other going.
        if !manifest.scopes.contains(&Scene::Background)
            || matches!(call.cause, Some(When::State(_)))
        {
            return Ok(false);
        }
        let may_schedule = manifest.declares(&Permission::Schedule)
            && granted.access.is_granted(&call.release, &Permission::Schedule);
        let declared = if may_schedule { &manifest.triggers[..] } else { &[] };
        granted.schedules.fire_state(tx, &manifest.id, declared, &call.caller, key).await
    }
}

impl bindings::kv::Host for Capabilities {
    async fn open(&mut self) -> Reply<Resource<KvStore>> {
        self.open_handle(|call| KvStore::open(call, Permission::Kv)).await
    }

    async fn open_conversation(&mut self) -> Reply<Resource<KvStore>> {
        self.open_handle(|call| KvStore::open(call, Permission::KvConversation)).await
    }

    async fn open_shared(&mut self) -> Reply<Resource<KvStore>> {
        self.open_handle(|call| KvStore::open(call, Permission::KvShared)).await
    }
}

impl Capabilities {
    async fn update_kv<T, F>(
        &mut self,
        store: Resource<KvStore>,
        entry: JournalEntry,
        key: String,
        change: F,
    ) -> Reply<T>
    where
        T: Serialize + DeserializeOwned + Send + Sync + 'static,
        F: FnOnce(&mut Option<Vec<u8>>) -> Result<T> + Send + 'static,
    {
        let store = self.handles.get(&store)?.clone();
        self.answer(entry.clone(), Effect::Local, |_| store.update(entry, key, change)).await
    }

    fn kv_entry(
        &self,
        store: &Resource<KvStore>,
        request: impl Serialize,
    ) -> wasmtime::Result<JournalEntry> {
        Ok(self.entry((&self.handles.get(store)?.permission, request))?)
    }
}

impl bindings::kv::HostStore for Capabilities {
    async fn get(&mut self, store: Resource<KvStore>, key: String) -> Reply<Option<Vec<u8>>> {
        let entry = self.kv_entry(&store, ("get", &key))?;
        let store = self.handles.get(&store)?.clone();
        self.answer(entry, Effect::Local, |_| store.get(key)).await
    }

    async fn keys(
        &mut self,
        store: Resource<KvStore>,
        prefix: String,
        after: Option<String>,
        limit: u32,
    ) -> Reply<Vec<String>> {
        let entry = self.kv_entry(&store, ("keys", &prefix, &after, limit))?;
        let store = self.handles.get(&store)?.clone();
        self.answer(entry, Effect::Local, |_| store.keys(prefix, after, limit)).await
    }

    async fn set(&mut self, store: Resource<KvStore>, key: String, new: Vec<u8>) -> Reply<()> {
        let entry = self.kv_entry(&store, ("set", &key, &new))?;
        self.update_kv(store, entry, key, |value| {
            *value = Some(new);
            Ok(())
        })
        .await
    }

    async fn delete(&mut self, store: Resource<KvStore>, key: String) -> Reply<bool> {
        let entry = self.kv_entry(&store, ("delete", &key))?;
        self.update_kv(store, entry, key, |value| Ok(value.take().is_some())).await
    }

    async fn increment(&mut self, store: Resource<KvStore>, key: String, by: i64) -> Reply<i64> {
        let entry = self.kv_entry(&store, ("increment", &key, by))?;
        self.update_kv(store, entry, key, move |value| {
            let number = value
                .as_deref()
                .map_or(Some(0), |bytes| str::from_utf8(bytes).ok()?.parse::<i64>().ok());
            let number =
                number.ok_or_else(|| err!(InvalidInput, "the value is not a whole number"))?;
            let sum =
                number.checked_add(by).ok_or_else(|| err!(InvalidInput, "the sum overflows"))?;
            *value = Some(sum.to_string().into());
            Ok(sum)
        })
        .await
    }

    async fn compare_and_swap(
        &mut self,
        store: Resource<KvStore>,
        key: String,
        expected: Option<Vec<u8>>,
        new: Option<Vec<u8>>,
    ) -> Reply<bool> {
        let entry = self.kv_entry(&store, ("swap", &key, &expected, &new))?;
        self.update_kv(store, entry, key, move |value| {
            let equal = *value == expected;
            if equal {
                *value = new;
            }
            Ok(equal)
        })
        .await
    }

    async fn drop(&mut self, store: Resource<KvStore>) -> wasmtime::Result<()> {
        self.close(store)
    }
}
