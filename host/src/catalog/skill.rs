//! A skill and its versions, as held in memory.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use semver::Version;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::actor::Actor;
use super::rollouts::Canary;
use super::schemas::{Schemas, ToolSchemas};
use crate::package::{Manifest, Tool, Workflow};
use crate::schema::Schema;
use crate::storage::Database;
use crate::storage::package_files::{self, FileRow};
use crate::storage::skills::{Depth, SkillRow, VersionRow};
use crate::types::{
    Caller, Cause, Digest, Error, ErrorCode, KIB, OrInternal, Permission, Remedy, Result, Scope,
    SkillId, VersionState,
};

pub(super) const MAX_CONFIG: usize = 16 * KIB;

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
    /// Whether a version that may have served is missing from them, as its row cannot be read.
    pub(super) is_damaged: bool,
}

/// One version.
pub(crate) struct Release {
    /// Whole for an approved version. For another it is an [outline](super::outline).
    pub manifest: Manifest,
    pub(super) is_outline: bool,
    pub digest: Digest,
    pub component: Option<Digest>,
    pub state: VersionState,
    pub held: bool,
    pub rollout: Option<Canary>,
    pub reason: Option<String>,
    pub published_at: Timestamp,
    pub signers: Vec<String>,
    /// For each declared permission, what [`asked_since`](Self::asked_since) answers.
    asked: Vec<(Permission, Option<Timestamp>)>,
    /// One for each tool, compiled on first use.
    tool_schemas: Vec<OnceCell<Arc<ToolSchemas>>>,
    workflow_schemas: OnceCell<Arc<ToolSchemas>>,
    compiled: Arc<Schemas>,
    config_schema: OnceLock<Result<Schema>>,
    files: OnceCell<Vec<FileRow>>,
}

impl Release {
    /// With no signers yet.
    pub(super) fn new(row: VersionRow, manifest: Manifest, depth: Depth) -> Self {
        Self {
            is_outline: depth == Depth::Listed || row.state != VersionState::Approved,
            digest: row.digest,
            component: row.component,
            state: row.state,
            held: row.held,
            rollout: row.rollout.and_then(|json| serde_json::from_str(&json).ok()),
            reason: row.reason,
            published_at: row.published_at,
            signers: Vec::new(),
            asked: Vec::new(),
            tool_schemas: manifest.tools.iter().map(|_| OnceCell::new()).collect(),
            workflow_schemas: OnceCell::new(),
            compiled: Arc::default(),
            config_schema: OnceLock::new(),
            files: OnceCell::new(),
            manifest,
        }
    }

    /// The same version with its whole manifest.
    pub(super) fn with(&self, manifest: Manifest) -> Self {
        Self {
            is_outline: false,
            reason: self.reason.clone(),
            signers: self.signers.clone(),
            asked: self.asked.clone(),
            tool_schemas: manifest.tools.iter().map(|_| OnceCell::new()).collect(),
            workflow_schemas: OnceCell::new(),
            compiled: Arc::default(),
            config_schema: OnceLock::new(),
            files: OnceCell::new(),
            manifest,
            ..*self
        }
    }

    async fn compile_once(
        &self,
        cell: &OnceCell<Arc<ToolSchemas>>,
        input: &Value,
        output: &Option<Value>,
    ) -> Result<Arc<ToolSchemas>> {
        if let Some(schemas) = cell.get() {
            return Ok(schemas.clone());
        }
        let compile = || async {
            let (compiled, input, output) = (self.compiled.clone(), input.clone(), output.clone());
            let compile = move || compiled.compile(&input, output.as_ref()).map(Arc::new);
            tokio::task::spawn_blocking(compile).await.or_internal("compiling a schema")?
        };
        Box::pin(cell.get_or_try_init(compile)).await.cloned()
    }

    pub fn version(&self) -> &Version {
        &self.manifest.version
    }

    /// Listed on first use.
    pub async fn files(&self, database: &Database) -> Result<&[FileRow]> {
        let list = || package_files::list(database, &self.manifest.id, self.version());
        self.files.get_or_try_init(list).await.map(Vec::as_slice)
    }

    /// Whether it has ever been approved.
    pub(super) fn has_served(&self) -> bool {
        matches!(self.state, VersionState::Approved | VersionState::Withdrawn)
    }

    /// `ID@VERSION`.
    pub fn label(&self) -> String {
        format!("{}@{}", self.manifest.id, self.manifest.version)
    }

    pub async fn schemas(&self, tool: usize) -> Result<Arc<ToolSchemas>> {
        let Tool { input_schema, output_schema, .. } = &self.manifest.tools[tool];
        self.compile_once(&self.tool_schemas[tool], input_schema, output_schema).await
    }

    pub fn workflow(&self) -> Result<&Workflow> {
        self.manifest.workflow.as_ref().ok_or_else(|| {
            err!(
                NotFound => Remedy::Show { skill: self.manifest.id.clone() }, "{} has no workflow", self.label()
            )
        })
    }

    pub async fn workflow_schemas(&self) -> Result<Arc<ToolSchemas>> {
        let Workflow { input_schema, output_schema, .. } = self.workflow()?;
        self.compile_once(&self.workflow_schemas, input_schema, output_schema).await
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
        let checked =
            schema.check_quickly(config.unwrap_or(&empty), MAX_CONFIG, ErrorCode::InvalidInput);
        checked.map_err(|error| error.about(format!("the config does not fit {}", self.label())))
    }
}

impl Skill {
    pub(super) fn new(row: SkillRow, mut loaded: Vec<Release>) -> Self {
        loaded.sort_by(|a, b| a.version().cmp(b.version()));
        let mut releases = Vec::new();
        for mut release in loaded {
            release.trace_permissions(&releases);
            releases.push(Arc::new(release));
        }
        releases.reverse();
        let SkillRow { skill: id, owner, deprecated, disabled, debug_until } = row;
        Self { id, owner, deprecated, disabled, debug_until, releases, is_damaged: false }
    }

    pub fn exists_for(&self, caller: &Caller) -> bool {
        is_owned_by(&self.owner, caller)
    }

    pub fn release(&self, version: &Version) -> Result<&Arc<Release>> {
        let release = self.releases.iter().find(|release| release.version() == version);
        release.ok_or_else(|| {
            err!(NotFound => Remedy::Show { skill: self.id.clone() }, "{} has no version {version}", self.id)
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
        Scope::InOrg { .. } => {
            owner.user().is_some_and(|user| caller.user.as_deref() == Some(user))
                && caller.org.as_deref() == owner.within()
        }
        owner => *owner == Scope::System,
    }
}

pub(super) fn no_such_skill(id: &SkillId) -> Error {
    err!(NotFound, "there is no skill {id}").because(Cause::NoSuchSkill(id.clone()))
}
