//! Secret values, each stored with the one origin that may receive it.

use jiff::Timestamp;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::damage::all_sound;
use super::skill::Skill;
use super::{Actor, Catalog, Change, OAuth, Tokens};
use crate::store::{Row, sql};
use crate::{Origin, Result, Scope, SkillId};

const MAX_SECRET: usize = 8192;

/// A stored secret, without its value.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretInfo {
    /// The skill that it is for.
    pub skill: SkillId,
    /// Its name in the manifest.
    pub name: String,
    /// Whose it is.
    pub scope: Scope,
    /// The only origin that receives it.
    pub origin: Origin,
    /// When it was set.
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

impl SecretInfo {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            skill: row.parse("skill")?,
            name: row.get("name")?,
            scope: row.parse("scope")?,
            origin: row.parse("origin")?,
            updated_at: row.time("updated_at")?,
        })
    }

    pub(super) fn place(&self) -> String {
        json!(["secret", self.skill, self.name, self.scope, self.origin]).to_string()
    }
}

#[derive(Clone)]
pub(crate) struct StoredSecret {
    pub info: SecretInfo,
    pub(super) sealed: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum SecretValue {
    Plain(String),
    OAuth(Tokens),
}

impl SecretValue {
    pub fn plain(value: &str) -> Result<Self> {
        let value = value.trim_start_matches('\u{feff}').trim();
        ensure!(
            (1..=MAX_SECRET).contains(&value.len()),
            InvalidInput,
            "a secret's value has 1 to {MAX_SECRET} bytes"
        );
        ensure!(
            !value.contains(char::is_control),
            InvalidInput,
            "a secret's value is one line with no control characters"
        );
        Ok(Self::Plain(value.into()))
    }

    pub fn oauth(grant: OAuth) -> Result<Self> {
        ensure!(
            json!(grant).to_string().len() <= 2 * MAX_SECRET,
            InvalidInput,
            "an OAuth secret has {} bytes at most",
            2 * MAX_SECRET
        );
        Ok(Self::OAuth(Tokens { grant, access: None, is_refused: false, paused_until: 0 }))
    }
}

impl StoredSecret {
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self { info: SecretInfo::read(row)?, sealed: row.get("sealed")? })
    }
}

impl Catalog {
    /// Stores a value for the origin that `version`, or else the current version, declares.
    pub async fn set_secret(
        &self,
        actor: &Actor,
        id: &SkillId,
        version: Option<&semver::Version>,
        name: &str,
        scope: &Scope,
        value: SecretValue,
    ) -> Result<SecretInfo> {
        actor.check_scope(scope)?;
        if let SecretValue::OAuth(tokens) = &value {
            ensure!(
                scope.user().is_some(),
                InvalidInput,
                "a refresh token is one user's; give the scope user:ID"
            );
            self.check_oauth(&tokens.grant, actor.user().is_none())?;
        }
        let mut edit = self.edit(actor).await?;
        let skill = Skill::require(&mut edit.tx, actor, id).await?;
        let mut releases = skill
            .open_to(actor)
            .filter(|release| version.is_none_or(|version| version == release.version()));
        let declared = releases.find_map(|release| release.manifest.secrets.get(name));
        let declared = declared.ok_or_else(|| {
            let name = crate::text::clip(name, 80);
            err!(NotFound, "{id} declares no secret named {name:?}; see `skillhost show {id}`")
        })?;
        ensure!(
            !declared.personal || scope.user().is_some(),
            InvalidInput,
            "{name} is personal: each user sets their own, with the scope user:ID"
        );

        let info = SecretInfo {
            skill: id.clone(),
            name: name.into(),
            scope: scope.clone(),
            origin: declared.origin.clone(),
            updated_at: self.clock.now(),
        };
        let statement = "INSERT INTO secrets (skill, scope, name, origin, sealed, updated_at) VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (skill, scope, name, origin) DO UPDATE SET sealed = $5, updated_at = $6, refreshing_until = NULL, org_unknown = 0";
        let upsert = sql(statement)
            .text(id)
            .text(scope)
            .bind(name)
            .text(&info.origin)
            .bind(self.vault.seal(&info.place(), &value)?);
        upsert.bind(info.updated_at.as_millisecond()).run(&mut *edit.tx).await?;
        let detail = json!({"name": name, "origin": info.origin});
        edit.changed(Change::Terms(id.clone(), scope.clone()))
            .commit("secret.set", id, Some(scope), detail)
            .await?;
        Ok(info)
    }

    pub async fn remove_secret(
        &self,
        actor: &Actor,
        id: &SkillId,
        name: &str,
        scope: &Scope,
    ) -> Result<()> {
        let mut edit = self.edit(actor).await?;
        let wider = actor.also_removes_from(scope);
        let delete = "DELETE FROM secrets WHERE skill = $1 AND name = $2 AND (scope = $3 OR (scope = $4 AND org_unknown = 1))";
        let delete = sql(delete).text(id).bind(name).text(scope).text(wider);
        ensure!(
            delete.run(&mut *edit.tx).await? > 0,
            NotFound,
            "{id} has no secret {:?} for {scope}",
            crate::text::clip(name, 80)
        );
        edit.changed_terms(id, scope, wider)
            .commit("secret.remove", id, Some(scope), json!({"name": name}))
            .await
    }

    pub async fn secrets(
        &self,
        id: Option<&SkillId>,
        scope: Option<&Scope>,
    ) -> Result<Vec<SecretInfo>> {
        let rows = sql("SELECT * FROM secrets WHERE ($1 IS NULL OR skill = $1) AND ($2 IS NULL OR scope = $2) ORDER BY skill, name, scope")
            .optional_text(id)
            .optional_text(scope)
            .rows(&self.store.pool)
            .await?;
        Ok(all_sound("secrets", &rows, SecretInfo::read))
    }

    pub fn reveal(&self, secret: &StoredSecret) -> Result<SecretValue> {
        self.vault.open_secret(&secret.info.place(), &secret.sealed)
    }
}
