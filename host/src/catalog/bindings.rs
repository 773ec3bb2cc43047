//! Who gets which version of a skill, and with what config.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::skill::Skill;
use super::{Actor, Catalog, Change, Release};
use crate::store::{Row, sql};
use crate::{Error, Result, Role, Scope, SkillId};

pub(super) const MAX_CONFIG: usize = 16 * crate::settings::KIB;

/// Which versions a binding admits. Written `latest`, `1.2.0` or as a range such as `^1.2`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum VersionChoice {
    /// The highest that this host supports and that is not held.
    #[default]
    Latest,
    /// The same, within a range.
    Compatible(VersionReq),
    /// This one, held or not.
    Exact(Version),
}

impl VersionChoice {
    pub(super) fn admits(&self, version: &Version) -> bool {
        match self {
            Self::Latest => true,
            Self::Compatible(range) => range.matches(version),
            Self::Exact(exact) => exact == version,
        }
    }
}

impl FromStr for VersionChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "latest" {
            return Ok(Self::Latest);
        }
        let choice = text
            .trim_start_matches('=')
            .parse()
            .map(Self::Exact)
            .or_else(|_| text.parse().map(Self::Compatible));
        choice.map_err(|_| {
            err!(
                InvalidInput,
                "{text:?} is not `latest`, a version like 1.2.0, or a range like ^1.2"
            )
        })
    }
}

impl fmt::Display for VersionChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest => f.write_str("latest"),
            Self::Compatible(range) => range.fmt(f),
            Self::Exact(version) => version.fmt(f),
        }
    }
}

serialize_as_text!(VersionChoice);

/// How a skill is set up in one scope. The narrowest binding decides whole: nothing is merged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default = "Binding::on", deny_unknown_fields)]
#[non_exhaustive]
pub struct Binding {
    /// On or off.
    pub enabled: bool,
    /// Which version.
    pub version: VersionChoice,
    /// Replaces the manifest's priority.
    pub priority: Option<i32>,
    /// An object that the skill can read, checked against its `config_schema`.
    pub config: Option<Value>,
}

impl Binding {
    /// On, at the latest version. Set the other fields as needed.
    pub fn on() -> Self {
        Self { enabled: true, version: VersionChoice::Latest, priority: None, config: None }
    }

    /// Off.
    pub fn off() -> Self {
        Self { enabled: false, ..Self::on() }
    }

    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            enabled: row.flag("enabled")?,
            version: row.optional_parse("version")?.unwrap_or_default(),
            priority: row.get::<Option<i64>>("priority")?.map(|priority| priority as i32),
            config: row.json("config")?,
        })
    }
}

impl Catalog {
    pub async fn bind(
        &self,
        actor: &Actor,
        id: &SkillId,
        scope: &Scope,
        binding: &Binding,
    ) -> Result<()> {
        scope.check()?;
        if let Some(config) = &binding.config {
            ensure!(config.is_object(), InvalidInput, "a config is a JSON object");
            crate::json::check_depth(config)?;
            ensure!(
                config.to_string().len() <= MAX_CONFIG,
                TooLarge,
                "a config may have {MAX_CONFIG} bytes at most"
            );
        }
        let mut edit = self.edit(actor).await?;
        let skill = Skill::require(&mut edit.tx, actor, id).await?;
        let mut role = None;
        if binding.enabled {
            let existing =
                sql("SELECT 1 FROM bindings WHERE skill = $1 AND scope = $2 AND enabled = 1")
                    .text(id)
                    .text(scope);
            let is_new = existing.optional(&mut *edit.tx).await?.is_none();
            ensure!(
                !is_new || skill.deprecated.is_none(),
                Unavailable,
                "{id} is deprecated, and takes no new bindings"
            );
            let release = bound_release(&skill, actor, &binding.version)?;
            release.check_config(binding.config.as_ref())?;
            // Fixed now, so that a later version cannot turn an ordinary binding into a view of all calls.
            role = Some(release.manifest.role).filter(|role| *role != Role::Primary);
        }
        let statement = "INSERT INTO bindings (skill, scope, enabled, version, priority, config, role) VALUES ($1, $2, $3, $4, $5, $6, $7)
            ON CONFLICT (skill, scope) DO UPDATE SET enabled = $3, version = $4, priority = $5, config = $6, role = $7";
        let upsert =
            sql(statement).text(id).text(scope).flag(binding.enabled).text(&binding.version);
        upsert
            .bind(binding.priority.map(i64::from))
            .optional_text(binding.config.as_ref())
            .optional_text(role)
            .run(&mut *edit.tx)
            .await?;
        let detail = json!({"enabled": binding.enabled, "version": binding.version, "priority": binding.priority, "config": binding.config.is_some()});
        edit.changed(Change::Terms(id.clone(), scope.clone()))
            .commit("bind", id, Some(scope), detail)
            .await
    }

    pub async fn unbind(&self, actor: &Actor, id: &SkillId, scope: &Scope) -> Result<()> {
        let mut edit = self.edit(actor).await?;
        let found = sql("DELETE FROM bindings WHERE skill = $1 AND scope = $2")
            .text(id)
            .text(scope)
            .run(&mut *edit.tx)
            .await?;
        ensure!(found > 0, NotFound, "{id} has no binding for {scope}");
        edit.changed(Change::Terms(id.clone(), scope.clone()))
            .commit("unbind", id, Some(scope), json!({}))
            .await
    }
}

/// The version that a new binding is checked against.
fn bound_release<'a>(
    skill: &'a Skill,
    actor: &Actor,
    choice: &VersionChoice,
) -> Result<&'a Arc<Release>> {
    if let VersionChoice::Exact(version) = choice {
        skill.release(version)?;
    }
    let release = skill.open_to(actor).find(|release| choice.admits(release.version()));
    release.ok_or_else(|| {
        err!(
            Unavailable,
            "no usable version of {} matches {choice}; see `skillhost show {0}`",
            skill.id
        )
    })
}
