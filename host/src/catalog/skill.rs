//! A skill and its versions, as held in memory.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{AnyConnection, AssertSqlSafe};
use tokio::sync::OnceCell;

use super::{Actor, Catalog};
use crate::error::OrInternal;
use crate::schema::Schema;
use crate::store::{Row, sql};
use crate::{
    Caller, Digest, Error, ErrorCode, Manifest, Permission, Result, Scope, SkillId, Tool, Workflow,
};

/// Where a version stands in review.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum VersionState {
    /// Waits for review. Nobody can run it.
    Draft,
    /// May run.
    Approved,
    /// Failed review.
    Rejected,
    /// Taken back for good.
    Withdrawn,
}

display_as_serialized!(VersionState);

pub(crate) struct Skill {
    pub id: SkillId,
    pub owner: Scope,
    /// The reason.
    pub deprecated: Option<String>,
    /// The reason.
    pub disabled: Option<String>,
    pub debug_until: Option<Timestamp>,
    /// Highest version first.
    pub releases: Vec<Arc<Release>>,
}

/// One version.
pub(crate) struct Release {
    pub manifest: Manifest,
    pub digest: Digest,
    pub component: Option<Digest>,
    pub state: VersionState,
    pub held: bool,
    pub reason: Option<String>,
    pub published_at: Timestamp,
    pub signers: Vec<String>,
    /// For each declared permission, what [`asked_since`](Self::asked_since) answers.
    asked: Vec<(Permission, Option<Timestamp>)>,
    /// One for each tool, compiled on first use.
    tool_schemas: Vec<OnceCell<Arc<ToolSchemas>>>,
    workflow_schemas: OnceCell<Arc<ToolSchemas>>,
    config_schema: OnceLock<Result<Schema>>,
}

pub(crate) struct ToolSchemas {
    pub input: Arc<Schema>,
    pub output: Option<Arc<Schema>>,
}

async fn compile_once(
    cell: &OnceCell<Arc<ToolSchemas>>,
    input: &Value,
    output: &Option<Value>,
) -> Result<Arc<ToolSchemas>> {
    if let Some(schemas) = cell.get() {
        return Ok(schemas.clone());
    }
    let (input, output) = (input.clone(), output.clone());
    let compile = move || {
        let output = output.as_ref().map(Schema::compile).transpose()?.map(Arc::new);
        Ok(Arc::new(ToolSchemas { input: Arc::new(Schema::compile(&input)?), output }))
    };
    let compile =
        || async { tokio::task::spawn_blocking(compile).await.or_internal("compiling a schema")? };
    Box::pin(cell.get_or_try_init(compile)).await.cloned()
}

impl Release {
    pub fn version(&self) -> &Version {
        &self.manifest.version
    }

    /// `ID@VERSION`.
    pub fn label(&self) -> String {
        format!("{}@{}", self.manifest.id, self.manifest.version)
    }

    pub async fn schemas(&self, tool: usize) -> Result<Arc<ToolSchemas>> {
        let Tool { input_schema, output_schema, .. } = &self.manifest.tools[tool];
        compile_once(&self.tool_schemas[tool], input_schema, output_schema).await
    }

    pub fn workflow(&self) -> Result<&Workflow> {
        self.manifest.workflow.as_ref().ok_or_else(|| {
            err!(
                NotFound,
                "{} has no workflow; see `skillhost show {}`",
                self.label(),
                self.manifest.id
            )
        })
    }

    pub async fn workflow_schemas(&self) -> Result<Arc<ToolSchemas>> {
        let Workflow { input_schema, output_schema, .. } = self.workflow()?;
        compile_once(&self.workflow_schemas, input_schema, output_schema).await
    }

    /// Since when the skill has asked for `permission` without a break, if an earlier version did not.
    pub(super) fn asked_since(&self, permission: &Permission) -> Option<Timestamp> {
        self.asked
            .iter()
            .filter(|(declared, _)| declared.covers(permission))
            .map(|(_, since)| *since)
            .min()?
    }

    /// Fills in `asked` from the lower versions, which are in rising order.
    fn trace_permissions(&mut self, lower: &[Arc<Self>]) {
        let since = |permission: &Permission| {
            let predecessor =
                lower.iter().rev().filter(|other| other.published_at <= self.published_at).find(
                    |other| match other.state {
                        VersionState::Rejected => false,
                        VersionState::Draft => other.manifest.declares(permission),
                        VersionState::Approved | VersionState::Withdrawn => true,
                    },
                )?;
            if predecessor.manifest.declares(permission) {
                predecessor.asked_since(permission)
            } else {
                Some(self.published_at)
            }
        };
        self.asked = self
            .manifest
            .declared()
            .map(|permission| (permission.clone(), since(permission)))
            .collect();
    }

    /// No config is checked as an empty object.
    pub fn check_config(&self, config: Option<&Value>) -> Result<()> {
        let Some(source) = &self.manifest.config_schema else { return Ok(()) };
        let schema = self
            .config_schema
            .get_or_init(|| Schema::compile(source))
            .as_ref()
            .map_err(Error::clone)?;
        let empty = Value::Object(Default::default());
        let checked = schema.check_quickly(
            config.unwrap_or(&empty),
            super::bindings::MAX_CONFIG,
            ErrorCode::InvalidInput,
        );
        checked.map_err(|error| error.about(format!("the config does not fit {}", self.label())))
    }
}

impl Skill {
    pub(super) async fn load(connection: &mut AnyConnection, id: &SkillId) -> Result<Option<Self>> {
        Ok(Self::load_all(connection, Some(id)).await?.pop())
    }

    /// One skill or all, in order of id.
    async fn load_all(connection: &mut AnyConnection, id: Option<&SkillId>) -> Result<Vec<Self>> {
        let select = |table: &str| match id {
            Some(id) => {
                sql(AssertSqlSafe(format!("SELECT * FROM {table} WHERE skill = $1"))).text(id)
            }
            None => sql(AssertSqlSafe(format!("SELECT * FROM {table} ORDER BY skill"))),
        };
        let skills = select("skills").rows(&mut *connection).await?;
        let mut parts = HashMap::<String, [Vec<Row>; 2]>::new();
        for (place, table) in ["versions", "signatures"].into_iter().enumerate() {
            for row in select(table).rows(&mut *connection).await? {
                parts.entry(row.get("skill")?).or_default()[place].push(row);
            }
        }
        skills
            .iter()
            .map(|row| {
                Self::read(row, parts.remove(&row.get::<String>("skill")?).unwrap_or_default())
            })
            .collect()
    }

    fn read(row: &Row, [versions, signatures]: [Vec<Row>; 2]) -> Result<Self> {
        let mut signers = HashMap::<String, Vec<String>>::new();
        for row in signatures {
            signers.entry(row.get("version")?).or_default().push(row.get("key_id")?);
        }
        signers.values_mut().for_each(|keys| keys.sort());
        let mut loaded = Vec::new();
        for row in versions {
            let manifest: Manifest = row.json("manifest")?;
            loaded.push(Release {
                asked: Vec::new(),
                digest: row.parse("digest")?,
                component: row.optional_parse("component")?,
                state: row.parse("state")?,
                held: row.flag("held")?,
                reason: row.get("reason")?,
                published_at: row.time("published_at")?,
                signers: signers.remove(&row.get::<String>("version")?).unwrap_or_default(),
                tool_schemas: manifest.tools.iter().map(|_| OnceCell::new()).collect(),
                config_schema: OnceLock::new(),
                workflow_schemas: OnceCell::new(),
                manifest,
            });
        }
        loaded.sort_by(|a, b| a.version().cmp(b.version()));
        let mut releases = Vec::new();
        for mut release in loaded {
            release.trace_permissions(&releases);
            releases.push(Arc::new(release));
        }
        releases.reverse();
        Ok(Self {
            id: row.parse("skill")?,
            owner: row.parse("owner")?,
            deprecated: row.get("deprecated")?,
            disabled: row.get("disabled")?,
            debug_until: row.optional_time("debug_until")?,
            releases,
        })
    }

    /// The skill as the database has it, if `actor` may know of it.
    pub(super) async fn require(
        connection: &mut AnyConnection,
        actor: &Actor,
        id: &SkillId,
    ) -> Result<Self> {
        let visible = |skill: &Self| match actor {
            Actor::Admin(_) => true,
            Actor::User(caller, _) => skill.exists_for(caller),
        };
        Self::load(connection, id).await?.filter(visible).ok_or_else(|| no_such_skill(id))
    }

    pub fn exists_for(&self, caller: &Caller) -> bool {
        is_owned_by(&self.owner, caller)
    }

    pub fn release(&self, version: &Version) -> Result<&Arc<Release>> {
        let release = self.releases.iter().find(|release| release.version() == version);
        release.ok_or_else(|| {
            err!(NotFound, "{} has no version {version}; see `skillhost show {0}`", self.id)
        })
    }

    /// Highest first, with pre-releases after all others.
    pub fn by_preference(&self) -> impl Iterator<Item = &Arc<Release>> + Clone {
        let stable = |wanted: bool| {
            self.releases.iter().filter(move |release| release.version().pre.is_empty() == wanted)
        };
        stable(true).chain(stable(false))
    }

    /// The version that callers get by default.
    pub fn current(&self) -> Option<&Arc<Release>> {
        self.by_preference()
            .find(|release| release.state == VersionState::Approved && !release.held)
    }

    /// The versions whose declarations `actor` may grant or supply, the current one first.
    pub(super) fn open_to(&self, actor: &Actor) -> impl Iterator<Item = &Arc<Release>> {
        let admin = matches!(actor, Actor::Admin(_));
        let open = self.releases.iter().filter(move |r| {
            r.state == VersionState::Approved || (admin && r.state == VersionState::Draft)
        });
        self.current().into_iter().chain(open)
    }
}

/// Whether a skill of `owner`'s exists for `caller`.
pub(crate) fn is_owned_by(owner: &Scope, caller: &Caller) -> bool {
    match owner {
        Scope::User(owner) => caller.user.as_ref() == Some(owner),
        Scope::Org(owner) => caller.org.as_ref() == Some(owner),
        owner => *owner == Scope::System,
    }
}

pub(super) fn no_such_skill(id: &SkillId) -> Error {
    err!(NotFound, "there is no skill {id}")
}

impl Catalog {
    /// From memory, and so up to a second behind other processes.
    pub async fn skill(&self, id: &SkillId) -> Result<Option<Arc<Skill>>> {
        self.caches
            .skills
            .get(id, || async { Ok(self.stored_skill(id).await?.map(Arc::new)) })
            .await
    }

    pub async fn stored_skills(&self) -> Result<Vec<Skill>> {
        Skill::load_all(&mut *self.connection().await?, None).await
    }

    pub async fn skill_ids(&self) -> Result<Vec<SkillId>> {
        sql("SELECT skill FROM skills").all(&self.store.pool, |row| row.parse("skill")).await
    }

    pub async fn stored_skill(&self, id: &SkillId) -> Result<Option<Skill>> {
        Skill::load(&mut *self.connection().await?, id).await
    }
}
