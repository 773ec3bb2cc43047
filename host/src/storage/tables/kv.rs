//! Skills' key-value stores, and the size of each.

use sqlx::FromRow;

use crate::storage::database::{Database, Reader};
use crate::storage::transaction::Tx;
use crate::types::{Caller, Result, Scope, SkillId};

/// Names one store. Every statement here is confined to it.
pub(crate) struct StoreKey {
    skill: SkillId,
    scope: String,
    org: String,
}

impl StoreKey {
    /// The system's store spans all organizations.
    pub fn new(skill: &SkillId, owner: &Scope, caller: &Caller) -> Self {
        let org = if *owner == Scope::System { "" } else { caller.org_id() };
        Self { skill: skill.clone(), scope: owner.to_string(), org: org.into() }
    }
}

pub(crate) async fn get(from: Reader<'_>, store: &StoreKey, key: &str) -> Result<Option<Vec<u8>>> {
    let query = sql!(
        "SELECT value FROM kv WHERE skill = $1 AND scope = $2 AND org = $3 AND name = $4",
        store.skill,
        store.scope,
        store.org,
        key.as_bytes()
    );
    query.value(from).await
}

/// In order, from just `after` one.
pub(crate) async fn keys(
    database: &Database,
    store: &StoreKey,
    prefix: &str,
    after: Option<&str>,
    limit: u32,
) -> Result<Vec<String>> {
    // A zero byte gives the next key after another, and UTF-8 never holds 0xFF.
    let start = after.map(|after| format!("{after}\0")).unwrap_or_default().max(prefix.into());
    let query = sql!(
        "SELECT name FROM kv WHERE skill = $1 AND scope = $2 AND org = $3 AND name >= $4 AND name < $5 ORDER BY name LIMIT $6",
        store.skill,
        store.scope,
        store.org,
        start.as_bytes(),
        [prefix.as_bytes(), &[0xFF]].concat(),
        limit
    );
    let names = query.column::<Vec<u8>>(database).await?;
    Ok(names.iter().map(|name| String::from_utf8_lossy(name).into()).collect())
}

/// How much a store holds. The size is that of its keys and values.
#[derive(Clone, Copy, PartialEq, FromRow)]
pub(crate) struct Usage {
    pub entries: i64,
    pub size: i64,
}

/// One key of a store that nobody else can change until the transaction ends.
#[derive(FromRow)]
pub(crate) struct Locked {
    #[sqlx(flatten)]
    pub usage: Usage,
    pub value: Option<Vec<u8>>,
}

pub(crate) async fn lock(tx: &mut Tx, store: &StoreKey, key: &str) -> Result<Locked> {
    let StoreKey { skill, scope, org } = store;
    // A statement sees only what was committed when it began, so the wait must be over before the value is read.
    let insert = sql!(
        "INSERT INTO kv_totals (skill, scope, org, entries, size) VALUES ($1, $2, $3, 0, 0)
        ON CONFLICT (skill, scope, org) DO UPDATE SET entries = 0 WHERE FALSE",
        skill,
        scope,
        org
    );
    tx.queue(insert);
    let query = sql!(
        "SELECT entries, size, (SELECT value FROM kv WHERE skill = $1 AND scope = $2 AND org = $3 AND name = $4) AS value
        FROM kv_totals WHERE skill = $1 AND scope = $2 AND org = $3",
        skill, scope, org, key.as_bytes()
    );
    query.one(tx).await
}

impl Locked {
    /// What the store would hold if `key` had the value `new`.
    pub fn usage_with(&self, key: &str, new: Option<&[u8]>) -> Usage {
        let size = |value: Option<&[u8]>| value.map_or(0, |value| (key.len() + value.len()) as i64);
        Usage {
            entries: self.usage.entries - i64::from(self.value.is_some())
                + i64::from(new.is_some()),
            size: self.usage.size - size(self.value.as_deref()) + size(new),
        }
    }

    /// With no value, it deletes the key.
    pub fn write(&self, tx: &mut Tx, store: &StoreKey, key: &str, new: Option<&[u8]>) {
        let (StoreKey { skill, scope, org }, usage) = (store, self.usage_with(key, new));
        tx.queue(match new {
            Some(value) => sql!(
                "INSERT INTO kv (skill, scope, org, name, value) VALUES ($1, $2, $3, $4, $5)
                ON CONFLICT (skill, scope, org, name) DO UPDATE SET value = $5",
                skill,
                scope,
                org,
                key.as_bytes(),
                value
            ),
            None => sql!(
                "DELETE FROM kv WHERE skill = $1 AND scope = $2 AND org = $3 AND name = $4",
                skill,
                scope,
                org,
                key.as_bytes()
            ),
        });
        if usage != self.usage {
            tx.queue(sql!(
                "UPDATE kv_totals SET entries = $4, size = $5 WHERE skill = $1 AND scope = $2 AND org = $3",
                skill, scope, org, usage.entries, usage.size
            ));
        }
    }
}
