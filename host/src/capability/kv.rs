//! `skillhost:skill/kv`.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmtime::component::Resource;

use super::quota::check_size;
use super::{Capabilities, Invocation, Quota, Reply, bindings};
use crate::agenda::{Effect, Entry};
use crate::settings::MIB;
use crate::store::{Sql, sql};
use crate::{Permission, Result, Scene, Scope, When};

const QUOTA: Quota = Quota { name: "kv", operations: 1000, bytes: 32 * MIB };
const MAX_KEY: usize = 512;
const MAX_VALUE: usize = MIB;
const MAX_PAGE: u32 = 1000;

#[derive(Clone)]
pub struct Store {
    call: Arc<Invocation>,
    permission: Permission,
    owner: Scope,
}

impl Store {
    async fn open(call: Arc<Invocation>, permission: Permission) -> Result<Self> {
        call.authorize(&permission).await?;
        let owner = match (&permission, &call.caller.conversation) {
            (Permission::KvShared, _) => Scope::System,
            (Permission::KvConversation, Some(id)) => Scope::Conversation(id.clone()),
            (Permission::KvConversation, None) => {
                return Err(err!(Denied, "this call has no conversation; pass --conversation"));
            }
            _ => Scope::User(call.user("kv")?.into()),
        };
        if owner != Scope::System {
            call.services.migrated.claim(&owner, &call.caller).await?;
        }
        Ok(Self { call, permission, owner })
    }

    async fn admit(&self, key: &str) -> Result<()> {
        self.call.authorize(&self.permission).await?;
        check_size("a key", key.len(), MAX_KEY)?;
        QUOTA.operation(&self.call, key.len())
    }

    /// A statement with the skill as `$1`, the owner as `$2` and the organization as `$3`, so none can reach other rows.
    fn sql(&self, statement: &'static str) -> Sql {
        let org = if self.owner == Scope::System { "" } else { self.call.caller.org_id() };
        sql(statement).text(&self.call.manifest().id).text(&self.owner).bind(org)
    }

    fn select(&self, key: &str) -> Sql {
        self.sql("SELECT value FROM kv WHERE skill = $1 AND scope = $2 AND org = $3 AND name = $4")
            .bind(key.as_bytes().to_vec())
    }

    async fn get(self, key: String) -> Result<Option<Vec<u8>>> {
        self.admit(&key).await?;
        let row = self.select(&key).optional(&self.call.services.catalog.store.pool).await?;
        let value: Option<Vec<u8>> = row.map(|row| row.get("value")).transpose()?;
        QUOTA.bytes(&self.call, value.as_ref().map_or(0, Vec::len))?;
        Ok(value)
    }

    async fn keys(self, prefix: String, after: Option<String>, limit: u32) -> Result<Vec<String>> {
        self.admit(&prefix).await?;
        check_size("a key", after.as_ref().map_or(0, String::len), MAX_KEY + 1)?;
        // A zero byte gives the next key after another, and UTF-8 never holds 0xFF.
        let start = after.map(|after| after + "\0").unwrap_or_default().max(prefix.clone());
        let end = [prefix.as_bytes(), &[0xFF]].concat();
        let query = self.sql("SELECT name FROM kv WHERE skill = $1 AND scope = $2 AND org = $3 AND name >= $4 AND name < $5 ORDER BY name LIMIT $6");
        let query = query.bind(start.into_bytes()).bind(end).number(limit.min(MAX_PAGE));
        let read = |row: &crate::store::Row| {
            Ok(String::from_utf8_lossy(&row.get::<Vec<u8>>("name")?).into_owned())
        };
        let keys = query.all(&self.call.services.catalog.store.pool, read).await?;
        QUOTA.bytes(&self.call, keys.iter().map(String::len).sum())?;
        Ok(keys)
    }

    /// Every write: `change` edits the value in place, while no one else can touch this store.
    async fn update<T: Serialize>(
        self,
        entry: Entry,
        key: String,
        change: impl FnOnce(&mut Option<Vec<u8>>) -> Result<T>,
    ) -> Result<T> {
        self.admit(&key).await?;
        self.call.begin_effect("write to `kv`")?;
        let (call, catalog) = (&self.call, &self.call.services.catalog);
        // A job that a change set off sets off no other, or two triggers could keep each other going.
        let is_watched = call.manifest().scopes.contains(&Scene::Background)
            && !matches!(call.cause, Some(When::State(_)));
        let may_schedule = is_watched && call.authorize(&Permission::Schedule).await.is_ok();
        let mut tx = catalog.store.write().await?;
        let lock = "INSERT INTO kv_totals (skill, scope, org, entries, size) VALUES ($1, $2, $3, 0, 0)
            ON CONFLICT (skill, scope, org) DO UPDATE SET entries = kv_totals.entries RETURNING entries, size";
        let totals = self.sql(lock).one(&mut *tx).await?;
        let old: Option<Vec<u8>> =
            self.select(&key).optional(&mut *tx).await?.map(|row| row.get("value")).transpose()?;
        let mut new = old.clone();
        let answer = change(&mut new)?;
        let length = |value: &Option<Vec<u8>>| value.as_ref().map_or(0, Vec::len);
        check_size("a value", length(&new), MAX_VALUE)?;
        QUOTA.bytes(&self.call, length(&new).max(length(&old)))?;
        if new == old {
            return Ok(answer);
        }

        let footprint = |value: &Option<Vec<u8>>| {
            value.as_ref().map_or((0, 0), |value| (1, (key.len() + value.len()) as i64))
        };
        let (before, after) = (footprint(&old), footprint(&new));
        let entries = totals.get::<i64>("entries")? - before.0 + after.0;
        let size = totals.get::<i64>("size")? - before.1 + after.1;
        let quotas = &catalog.settings.quotas;
        // A store over a lowered quota can still shrink.
        let fits = (after.0 <= before.0 || entries <= quotas.kv_keys.into())
            && (after.1 <= before.1 || size <= i64::from(quotas.kv_mb) * MIB as i64);
        ensure!(
            fits,
            OverBudget,
            "the store is full: it holds {} keys and {} MB at most",
            quotas.kv_keys,
            quotas.kv_mb
        );
        if is_watched {
            call.services
                .agenda
                .fire_state(&mut tx, &call.release, may_schedule, &call.caller, &key)
                .await?;
        }
        let write = match new {
            Some(value) => {
                let upsert = "INSERT INTO kv (skill, scope, org, name, value) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (skill, scope, org, name) DO UPDATE SET value = $5";
                self.sql(upsert).bind(key.into_bytes()).bind(value)
            }
            None => self
                .sql("DELETE FROM kv WHERE skill = $1 AND scope = $2 AND org = $3 AND name = $4")
                .bind(key.into_bytes()),
        };
        write.run(&mut *tx).await?;
        self.sql("UPDATE kv_totals SET entries = $4, size = $5 WHERE skill = $1 AND scope = $2 AND org = $3")
            .bind(entries)
            .bind(size)
            .run(&mut *tx)
            .await?;
        entry.store(tx, answer).await
    }
}

impl bindings::kv::Host for Capabilities {
    async fn open(&mut self) -> Reply<Resource<Store>> {
        self.open_handle(|call| Store::open(call, Permission::Kv)).await
    }

    async fn open_conversation(&mut self) -> Reply<Resource<Store>> {
        self.open_handle(|call| Store::open(call, Permission::KvConversation)).await
    }

    async fn open_shared(&mut self) -> Reply<Resource<Store>> {
        self.open_handle(|call| Store::open(call, Permission::KvShared)).await
    }
}

impl Capabilities {
    async fn update_kv<T, F>(
        &mut self,
        store: Resource<Store>,
        entry: Entry,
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
        store: &Resource<Store>,
        request: impl Serialize,
    ) -> wasmtime::Result<Entry> {
        Ok(self.entry((&self.handles.get(store)?.permission, request))?)
    }
}

impl bindings::kv::HostStore for Capabilities {
    async fn get(&mut self, store: Resource<Store>, key: String) -> Reply<Option<Vec<u8>>> {
        let entry = self.kv_entry(&store, ("get", &key))?;
        let store = self.handles.get(&store)?.clone();
        self.answer(entry, Effect::Local, |_| store.get(key)).await
    }

    async fn keys(
        &mut self,
        store: Resource<Store>,
        prefix: String,
        after: Option<String>,
        limit: u32,
    ) -> Reply<Vec<String>> {
        let entry = self.kv_entry(&store, ("keys", &prefix, &after, limit))?;
        let store = self.handles.get(&store)?.clone();
        self.answer(entry, Effect::Local, |_| store.keys(prefix, after, limit)).await
    }

    async fn set(&mut self, store: Resource<Store>, key: String, new: Vec<u8>) -> Reply<()> {
        let entry = self.kv_entry(&store, ("set", &key, &new))?;
        self.update_kv(store, entry, key, |value| {
            *value = Some(new);
            Ok(())
        })
        .await
    }

    async fn delete(&mut self, store: Resource<Store>, key: String) -> Reply<bool> {
        let entry = self.kv_entry(&store, ("delete", &key))?;
        self.update_kv(store, entry, key, |value| Ok(value.take().is_some())).await
    }

    async fn increment(&mut self, store: Resource<Store>, key: String, by: i64) -> Reply<i64> {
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
        store: Resource<Store>,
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

    async fn drop(&mut self, store: Resource<Store>) -> wasmtime::Result<()> {
        self.close(store)
    }
}
