//! Whose keys count for which publisher.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use sqlx::AnyConnection;

use super::damage::{all_or_refuse, all_sound};
use super::{Actor, Catalog, Change};
use crate::id::check_name;
use crate::package::VerifiedPackage;
use crate::store::{Row, sql};
use crate::{Package, PublicKey, Result};

/// The name under which the operator's countersigning keys are trusted. No publisher can have it.
pub const OPERATOR: &str = "@operator";

/// A key that is, or was, trusted for a publisher.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TrustedKey {
    /// The name that it may sign for.
    pub publisher: String,
    /// The hex SHA-256 of the raw key.
    pub key_id: String,
    /// When it was first trusted.
    #[schemars(with = "String")]
    pub added_at: Timestamp,
    /// When it stopped counting.
    #[schemars(with = "Option<String>")]
    pub revoked_at: Option<Timestamp>,
    #[serde(skip)]
    pem: String,
}

impl TrustedKey {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            publisher: row.get("publisher")?,
            key_id: row.get("key_id")?,
            added_at: row.time("added_at")?,
            revoked_at: row.optional_time("revoked_at")?,
            pem: row.get("pem")?,
        })
    }
}

pub(super) struct Publisher {
    keys: Vec<TrustedKey>,
    /// The reason.
    pub disabled: Option<String>,
}

impl Publisher {
    pub async fn load(connection: &mut AnyConnection, name: &str) -> Result<Self> {
        let keys = sql("SELECT * FROM publisher_keys WHERE publisher = $1 ORDER BY added_at")
            .bind(name)
            .rows(&mut *connection)
            .await?;
        // Without one of its keys, the name could look unclaimed.
        let keys = all_or_refuse("publisher_keys", name, &keys, TrustedKey::read)?;
        let disabled = sql("SELECT reason FROM disabled_publishers WHERE publisher = $1")
            .bind(name)
            .optional(connection)
            .await?;
        Ok(Self { keys, disabled: disabled.map(|row| row.get("reason")).transpose()? })
    }

    pub fn is_known(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn trusts_any(&self, key_ids: &[String]) -> bool {
        self.keys.iter().any(|key| key.revoked_at.is_none() && key_ids.contains(&key.key_id))
    }

    /// Its keys, revoked or current, that claim a signature on `package`.
    fn signers(&self, package: &Package, revoked: bool) -> Result<Vec<PublicKey>> {
        let keys = self
            .keys
            .iter()
            .filter(|key| key.revoked_at.is_some() == revoked)
            .map(|key| PublicKey::from_pem(&key.pem));
        Ok(keys
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .filter(|key| package.is_signed_by(key))
            .collect())
    }
}

fn check_publisher(name: &str) -> Result<()> {
    if name == OPERATOR { Ok(()) } else { check_name(name) }
}

impl Catalog {
    pub(super) async fn connection(&self) -> Result<sqlx::pool::PoolConnection<sqlx::Any>> {
        self.store.pool.acquire().await.map_err(crate::store::failed)
    }

    pub(super) async fn publisher(&self, name: &str) -> Result<Arc<Publisher>> {
        let load =
            || async { Ok(Arc::new(Publisher::load(&mut *self.connection().await?, name).await?)) };
        self.caches.publishers.get(name, load).await
    }

    /// Also restores a key that was revoked.
    pub async fn trust(&self, actor: &Actor, publisher: &str, key: &PublicKey) -> Result<()> {
        let edit = self.edit(actor).await?;
        self.add_key(edit, publisher, key).await
    }

    /// Trusts `key` for a name that no other key holds, and never restores a revoked one.
    pub async fn claim_publisher(&self, actor: &Actor, name: &str, key: &PublicKey) -> Result<()> {
        let mut edit = self.edit(actor).await?;
        let publisher = Publisher::load(&mut edit.tx, name).await?;
        if let Some(known) = publisher.keys.iter().find(|known| known.key_id == key.id()) {
            ensure!(
                known.revoked_at.is_none(),
                Revoked,
                "this home's own key has been revoked for {name}"
            );
            return Ok(());
        }
        ensure!(
            name == OPERATOR || !publisher.is_known(),
            Untrusted,
            "another key holds the publisher name {name}; choose another name, or if another home imported under it, copy its import.key here"
        );
        self.add_key(edit, name, key).await
    }

    async fn add_key(
        &self,
        mut edit: super::edit::Edit<'_>,
        publisher: &str,
        key: &PublicKey,
    ) -> Result<()> {
        check_publisher(publisher)?;
        let statement =
            "INSERT INTO publisher_keys (publisher, key_id, pem, added_at) VALUES ($1, $2, $3, $4)
            ON CONFLICT (publisher, key_id) DO UPDATE SET revoked_at = NULL";
        sql(statement)
            .bind(publisher)
            .bind(key.id())
            .bind(key.to_pem())
            .bind(self.clock.millis())
            .run(&mut *edit.tx)
            .await?;
        edit.changed(Change::Publisher(publisher.into()))
            .commit("trust.add", publisher, None, json!({"key_id": key.id()}))
            .await
    }

    pub async fn distrust(&self, actor: &Actor, publisher: &str, key_id: &str) -> Result<()> {
        check_publisher(publisher)?;
        let mut edit = self.edit(actor).await?;
        let update = sql(
            "UPDATE publisher_keys SET revoked_at = COALESCE(revoked_at, $3) WHERE publisher = $1 AND key_id = $2",
        );
        let found = update
            .bind(publisher)
            .bind(key_id)
            .bind(self.clock.millis())
            .run(&mut *edit.tx)
            .await?;
        ensure!(
            found > 0,
            NotFound,
            "the key {key_id} was never trusted for {publisher}; see `skillhost trust list`"
        );
        edit.changed(Change::Publisher(publisher.into()))
            .commit("trust.revoke", publisher, None, json!({"key_id": key_id}))
            .await
    }

    pub async fn trusted_keys(&self) -> Result<Vec<TrustedKey>> {
        let query = sql("SELECT * FROM publisher_keys ORDER BY publisher, added_at");
        Ok(all_sound("publisher_keys", &query.rows(&self.store.pool).await?, TrustedKey::read))
    }

    /// The revoked ones too. Fails if one is damaged.
    pub async fn keys_of(&self, publisher: &str) -> Result<Vec<TrustedKey>> {
        Ok(Publisher::load(&mut *self.connection().await?, publisher).await?.keys)
    }

    /// Checks that a key trusted for the package's publisher signed it.
    pub async fn verify(&self, package: Package) -> Result<VerifiedPackage> {
        let id = package.claimed_id()?;
        let name = id.publisher();
        let mut connection = self.connection().await?;
        let publisher = Publisher::load(&mut connection, name).await?;
        let mut keys = publisher.signers(&package, false)?;
        if keys.is_empty() {
            ensure!(
                publisher.signers(&package, true)?.is_empty(),
                Revoked,
                "the key that signed {id} has been revoked for {name}"
            );
            return Err(err!(
                Untrusted,
                "no key trusted for {name} signed {id}; if you trust its author: `skillhost trust add {name} KEY.pub`"
            ));
        }
        keys.extend(Publisher::load(&mut connection, OPERATOR).await?.signers(&package, false)?);
        package.verify_with(&keys)
    }
}
