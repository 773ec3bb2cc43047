//! A manifest that has passed every check, as the host stores and shows it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::contract::Contract;
use super::requests::{Endpoint, SecretUse};
use super::scripts::Obstacle;
use crate::types::{Field, Permission, Remedy, Result, Role, Scene, SkillId, When, text};

/// What a skill says of itself: its `skill.toml`, with defaults, schemas and derived tools filled in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Manifest {
    /// `publisher/name`.
    pub id: SkillId,
    /// This version.
    #[schemars(with = "String")]
    pub version: Version,
    /// A name for people.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// What selecting it starts.
    pub kind: Kind,
    /// The path of its component.
    pub component: Option<String>,
    /// The version of `skillhost:skill` that the component was built for. A plain component has none.
    #[schemars(with = "Option<String>")]
    pub interface: Option<Version>,
    /// The functions that the component imports, by interface.
    pub imports: BTreeMap<String, Vec<String>>,
    /// The path of its instructions.
    pub instructions: Option<String>,
    /// The scenes in which it may run.
    pub scopes: Vec<Scene>,
    /// Messages that it is meant for.
    pub trigger_examples: Vec<String>,
    /// Words or phrases that choose it outright.
    pub keywords: Vec<String>,
    /// Regular expressions that do.
    pub patterns: Vec<String>,
    /// Intents that do, when the caller names one.
    pub intents: Vec<String>,
    /// Events that do, when the caller names one.
    pub events: Vec<String>,
    /// What a model should not use it for.
    pub not_for: Vec<String>,
    /// Skills whose steps come before its own in a plan.
    pub requires: Vec<SkillId>,
    /// Whether it is on for a caller whom no binding covers.
    pub enabled_by_default: bool,
    /// Whether only an explicit choice picks it: never a rule, similarity or a model.
    #[serde(default)]
    pub explicit_only: bool,
    /// Its rank among skills that fit equally. A binding may override it.
    pub priority: i32,
    /// How it combines with other skills.
    pub role: Role,
    /// Skills never to combine it with.
    pub conflicts_with: Vec<SkillId>,
    /// Skills that it may be combined with.
    pub can_compose_with: Vec<SkillId>,
    /// Without a grant of each, a call is refused.
    pub permissions: Vec<Permission>,
    /// Without a grant, opening that capability fails.
    pub optional_permissions: Vec<Permission>,
    /// What it asks for. The operator's ceilings cap these.
    pub limits: Limits,
    /// The servers whose URL an admin or a user sets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub endpoints: BTreeMap<String, Endpoint>,
    /// Where each secret goes.
    pub secrets: BTreeMap<String, SecretUse>,
    /// The schema of a binding's config.
    pub config_schema: Option<Value>,
    /// What can be called.
    pub tools: Vec<Tool>,
    /// What a session runs.
    pub workflow: Option<Workflow>,
    /// What runs its tools in the background.
    pub triggers: Vec<DeclaredTrigger>,
    /// Files that can be loaded on request.
    pub references: Vec<Reference>,
    /// Its scripts that need more than the runtime has, with no wheel added.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cannot_run: Vec<Obstacle>,
}

impl Manifest {
    /// The required permissions, then the optional ones.
    pub fn declared(&self) -> impl Iterator<Item = &Permission> {
        self.permissions.iter().chain(&self.optional_permissions)
    }

    pub(crate) fn declares(&self, permission: &Permission) -> bool {
        self.declared().any(|declared| declared.covers(permission))
    }

    /// Whether its component knows nothing of skillhost, and its tools are the functions that it exports.
    pub fn is_plain_component(&self) -> bool {
        self.component.is_some() && self.interface.is_none()
    }

    /// Whether an admin can grant it an origin that it does not declare. No author has listed those of scripts or of a plain component.
    pub(crate) fn takes_any_origin(&self) -> bool {
        self.has_scripts() || self.is_plain_component()
    }

    /// The position of the tool `name`, or of the sole tool.
    pub(crate) fn find_tool(&self, name: Option<&str>) -> Result<usize> {
        let (id, names) = (&self.id, || text::list(self.tools.iter().map(|tool| &tool.name)));
        if self.tools.is_empty() {
            let skill = id.clone();
            let instead = if self.workflow.is_some() {
                Remedy::StartSession { skill }
            } else {
                Remedy::Load { skill }
            };
            return Err(err!(NotFound => instead, "{id} has no tools"));
        }
        let Some(name) = name else {
            ensure!(
                self.tools.len() == 1,
                InvalidInput => Remedy::Give { field: Field::Tool }, "{id} has several tools: {}",
                names()
            );
            return Ok(0);
        };
        let position = self.tools.iter().position(|tool| tool.name == name);
        position.ok_or_else(|| {
            err!(NotFound, "{id} has no tool {:?}; it has {}", text::clip(name, 80), names())
        })
    }

    /// Whether it is a guard that the host asks before other skills' calls.
    pub(crate) fn is_hook(&self) -> bool {
        self.role == Role::Guard && self.tools.iter().any(|tool| tool.name == GUARD_TOOL)
    }
}

pub(crate) const GUARD_TOOL: &str = "before_call";

/// What selecting a skill starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Instructions for a model.
    Prompt,
    /// Typed calls.
    Tool,
    /// Steps and state across turns.
    Workflow,
    /// Tools that run outside any chat request.
    Background,
}

/// What one call may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// About one unit an instruction.
    pub fuel: u64,
    /// Wall-clock time.
    pub timeout_ms: u64,
    /// All memories and tables together.
    pub memory_mb: u64,
    /// The model's tokens, prompts and replies together.
    pub tokens: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: 50_000_000_000, timeout_ms: 10_000, memory_mb: 256, tokens: 4000 }
    }
}

/// One thing that can be called.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Tool {
    /// Unique within the skill.
    pub name: String,
    /// What it does.
    pub description: String,
    /// A JSON Schema whose root is an object.
    pub input_schema: Value,
    /// A JSON Schema. Without one, any JSON passes.
    pub output_schema: Option<Value>,
    /// What a repeat does.
    #[serde(default)]
    pub idempotency: Idempotency,
    /// Whether a person must approve each call.
    #[serde(default)]
    pub approval: Approval,
    /// Whether models are neither shown it nor can call it, as for a tool that only a trigger runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
    /// For a plain component, the function that it calls: `NAME`, or `INTERFACE#NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
}

/// What repeating a tool's call does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Idempotency {
    /// Nothing is promised.
    #[default]
    None,
    /// It may be retried freely.
    Safe,
    /// Every call needs an idempotency key.
    Key,
}

/// Whether a person must approve a tool's call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approval {
    /// Only if a hook or guard asks.
    #[default]
    Never,
    /// Every call.
    Always,
}

display_as_serialized!(Kind, Idempotency, Approval);

/// A file that can be loaded on request.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reference {
    /// Its path in the package.
    pub path: String,
    /// When to read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Who keeps it up to date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Its own version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// From when it is withheld.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub expires: Option<Timestamp>,
    /// When it was last checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_verified: Option<Timestamp>,
}

/// A skill's workflow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Workflow {
    /// A JSON Schema for what a session starts with. Its root is an object.
    pub input_schema: Value,
    /// A JSON Schema for what it ends with. Without one, any JSON passes.
    pub output_schema: Option<Value>,
    /// How long a session may live.
    pub ttl_seconds: u64,
    /// With one, each session is a task, and only its verifier can complete it.
    pub contract: Option<Contract>,
}

impl Default for Workflow {
    fn default() -> Self {
        Self {
            input_schema: json!({}),
            output_schema: None,
            ttl_seconds: 7 * 86_400,
            contract: None,
        }
    }
}

/// A trigger that a manifest sets up for everyone who grants `schedule`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DeclaredTrigger {
    /// When it fires.
    #[serde(flatten)]
    pub when: When,
    /// Set if outside services can send its event to an address, and how they sign it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<super::WebhookSignature>,
    /// The time zone of a cron pattern.
    pub tz: Option<String>,
    /// The tool to run.
    pub tool: String,
    /// Its input.
    pub input: Map<String, Value>,
}
