//! API keys, of which only a hash is stored.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::damage::all_sound;
use super::{Actor, Catalog, Change};
use crate::id::{check_name, new_id};
use crate::store::{Row, random, sql};
use crate::{Caller, Digest, Result, Scope, text};

/// What a key may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeyRole {
    /// Everything.
    Admin,
    /// Act for users, and record a user's own consent, secrets and bindings.
    App,
    /// Upload drafts under one name.
    Publisher,
    /// Use MCP, and nothing else.
    Mcp,
    /// Read the metrics.
    Monitor,
}

display_as_serialized!(KeyRole);

/// What a key is for.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct KeyTerms {
    /// What it may do.
    pub role: KeyRole,
    /// A label for people.
    #[serde(default)]
    pub name: String,
    /// For a publisher's key, the one name. Without one, its first upload fixes it.
    pub publisher: Option<String>,
    /// With a user, the one caller that the key acts for.
    #[serde(default)]
    pub caller: Caller,
}

impl KeyTerms {
    /// Set the other fields as needed.
    pub fn new(role: KeyRole) -> Self {
        Self { role, name: String::new(), publisher: None, caller: Caller::default() }
    }
}

/// A key, without its secret.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ApiKey {
    /// Revoke it by this. It is no secret.
    pub id: String,
    /// What it may do.
    pub role: KeyRole,
    /// A label for people.
    pub name: String,
    /// The one name that it uploads under.
    pub publisher: Option<String>,
    /// For whom alone it acts.
    pub caller: Caller,
    /// When it was made.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// When it stopped working.
    #[schemars(with = "Option<String>")]
    pub revoked_at: Option<Timestamp>,
}

/// A key as it is made.
#[derive(Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct NewApiKey {
    /// The secret, which cannot be shown again.
    pub key: String,
    /// The rest.
    #[serde(flatten)]
    pub about: ApiKey,
}

impl std::fmt::Debug for NewApiKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NewApiKey").field("about", &self.about).finish_non_exhaustive()
    }
}

impl ApiKey {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            role: row.parse("role")?,
            name: row.get("name")?,
            publisher: row.get("publisher")?,
            caller: row.json("caller")?,
            created_at: row.time("created_at")?,
            revoked_at: row.optional_time("revoked_at")?,
        })
    }
}

impl Catalog {
    /// A key ends in a check that only this installation can make, so a guess costs no query.
    fn key_from(&self, random: &str) -> String {
        format!("skh_{random}{:.8}", self.vault.hash("api key", &[random]))
    }

    pub async fn create_api_key(&self, actor: &Actor, terms: KeyTerms) -> Result<NewApiKey> {
        let KeyTerms { role, name, publisher, caller } = terms;
        caller.check()?;
        publisher.as_deref().map(check_name).transpose()?;
        ensure!(
            name.len() <= 200 && !name.contains(char::is_control),
            InvalidInput,
            "a key's name is a line of 200 bytes at most"
        );
        ensure!(
            publisher.is_none() || role == KeyRole::Publisher,
            InvalidInput,
            "only a publisher's key has a publisher"
        );
        ensure!(
            caller == Caller::default() || matches!(role, KeyRole::App | KeyRole::Mcp),
            InvalidInput,
            "only a key with the role app or mcp can be confined to a caller"
        );
        // The host does not know who belongs to an organization or a group.
        ensure!(
            caller.user.is_some() || caller.scopes().count() == 1,
            InvalidInput,
            "a key for one caller needs a user too"
        );
        let (id, key) = (new_id("key"), self.key_from(&hex::encode(random::<24>())));
        let mut edit = self.edit(actor).await?;
        let insert = "INSERT INTO api_keys (id, hash, name, role, publisher, user_id, caller, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING *";
        let insert = sql(insert)
            .bind(id)
            .text(Digest::of(key.as_bytes()))
            .bind(name)
            .text(role)
            .bind(publisher)
            .bind(caller.user.as_deref());
        let about = ApiKey::read(
            &insert.text(json!(caller)).bind(self.clock.millis()).one(&mut *edit.tx).await?,
        )?;
        let scope =
            caller.user.map(|user| caller.org.into_iter().fold(Scope::User(user), Scope::in_org));
        edit.commit("apikey.create", "", scope.as_ref(), json!({"id": about.id, "role": role}))
            .await?;
        Ok(NewApiKey { key, about })
    }

    /// `which` is the key's id, or the key itself.
    pub async fn revoke_api_key(&self, actor: &Actor, which: &str) -> Result<ApiKey> {
        let mut edit = self.edit(actor).await?;
        let update = sql(
            "UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $3) WHERE id = $1 OR hash = $2 RETURNING *",
        );
        let row = update
            .bind(which)
            .text(Digest::of(which.as_bytes()))
            .bind(self.clock.millis())
            .optional(&mut *edit.tx)
            .await?;
        let row = row.ok_or_else(|| {
            err!(
                NotFound,
                "there is no API key {:?}; see `skillhost apikey list`",
                text::clip(which, 16)
            )
        })?;
        let key = ApiKey::read(&row)?;
        edit.changed(Change::ApiKey(row.parse("hash")?))
            .commit("apikey.revoke", "", None, json!({"id": key.id}))
            .await?;
        Ok(key)
    }

    pub async fn api_keys(&self) -> Result<Vec<ApiKey>> {
        let rows = sql("SELECT * FROM api_keys ORDER BY id").rows(&self.store.pool).await?;
        Ok(all_sound("api_keys", &rows, ApiKey::read))
    }

    /// Fails if it is revoked.
    pub async fn api_key(&self, secret: &str) -> Result<Arc<ApiKey>> {
        let hash = Digest::of(secret.as_bytes());
        self.ensure_fresh().await?;
        let unknown = || {
            err!(
                Unauthenticated,
                "the API key is unknown or revoked; make one with `skillhost apikey create`"
            )
        };
        let load = || async {
            if secret.get(4..52).is_none_or(|random| self.key_from(random) != secret) {
                return Err(unknown());
            }
            let row = sql("SELECT * FROM api_keys WHERE hash = $1 AND revoked_at IS NULL")
                .text(hash)
                .optional(&self.store.pool)
                .await?;
            row.map(|row| ApiKey::read(&row).map(Arc::new)).transpose()
        };
        self.caches.api_keys.get(&hash, load).await?.ok_or_else(unknown)
    }

    /// Fails unless the key uploads under `publisher`, which becomes its name if it has none.
    pub async fn claim_key_for(&self, key: &ApiKey, publisher: &str) -> Result<()> {
        let update = sql(
            "UPDATE api_keys SET publisher = $2 WHERE id = $1 AND COALESCE(publisher, $2) = $2",
        );
        let fits = self.store.execute(update.bind(key.id.as_str()).bind(publisher)).await? == 1;
        ensure!(fits, Denied, "this key uploads under another name than {publisher}");
        Ok(())
    }
}
