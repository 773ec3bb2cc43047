//! `skill.toml` as written, with the position of each value for error messages.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::manifest::{Approval, Idempotency, Kind};
use super::requests::{Endpoint, SecretUse};
use super::{MANIFEST, archive};
use crate::types::{Error, ErrorCode, MIB, Permission, Result, Role, Scene, SkillId, text, time};

const FORMAT: u32 = 1;
pub(super) const MAX_MANIFEST: usize = MIB;
const MAX_TABLES: usize = 50_000;

pub(super) struct Source {
    text: String,
    pub fields: Fields,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Fields {
    #[serde(rename = "format")]
    _format: Option<u32>,
    pub id: SkillId,
    pub version: Spanned<String>,
    pub description: Spanned<String>,
    pub kind: Spanned<Kind>,
    pub component: Option<Spanned<FilePath>>,
    pub name: Option<Spanned<String>>,
    pub instructions: Option<Spanned<FilePath>>,
    pub scopes: Option<Spanned<Vec<Scene>>>,
    #[serde(default)]
    pub trigger_examples: Vec<Spanned<String>>,
    #[serde(default)]
    pub keywords: Vec<Spanned<String>>,
    #[serde(default)]
    pub patterns: Vec<Spanned<String>>,
    #[serde(default)]
    pub intents: Vec<Spanned<String>>,
    #[serde(default)]
    pub events: Vec<Spanned<String>>,
    #[serde(default)]
    pub not_for: Vec<Spanned<String>>,
    #[serde(default)]
    pub requires: Vec<SkillId>,
    pub enabled_by_default: Option<bool>,
    #[serde(default)]
    pub explicit_only: bool,
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub role: Role,
    #[serde(default)]
    pub conflicts_with: Vec<SkillId>,
    #[serde(default)]
    pub can_compose_with: Vec<SkillId>,
    #[serde(default)]
    pub permissions: Vec<Spanned<Permission>>,
    #[serde(default)]
    pub optional_permissions: Vec<Spanned<Permission>>,
    pub limits: Option<Spanned<LimitFields>>,
    #[serde(default)]
    pub endpoints: BTreeMap<String, Spanned<Endpoint>>,
    #[serde(default)]
    pub secrets: BTreeMap<String, Spanned<SecretUse>>,
    pub config_schema: Option<Spanned<FilePath>>,
    #[serde(default)]
    pub tools: Vec<ToolFields>,
    #[serde(default)]
    pub references: Vec<ReferenceFields>,
    pub workflow: Option<WorkflowFields>,
    #[serde(default)]
    pub triggers: Vec<Spanned<TriggerFields>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LimitFields {
    pub fuel: Option<u64>,
    pub timeout_ms: Option<u64>,
    pub memory_mb: Option<u64>,
    pub tokens: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolFields {
    pub name: Spanned<String>,
    pub description: Option<String>,
    pub input_schema: Option<Spanned<FilePath>>,
    pub output_schema: Option<Spanned<FilePath>>,
    pub idempotency: Option<Idempotency>,
    pub approval: Option<Approval>,
    pub hidden: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReferenceFields {
    pub path: Spanned<FilePath>,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub version: Option<String>,
    pub expires: Option<Date>,
    pub last_verified: Option<Date>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WorkflowFields {
    pub input_schema: Option<Spanned<FilePath>>,
    pub output_schema: Option<Spanned<FilePath>>,
    pub ttl: Option<Spanned<String>>,
    pub contract: Option<Spanned<FilePath>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TriggerFields {
    pub cron: Option<String>,
    pub at: Option<DateText>,
    pub event: Option<String>,
    pub state: Option<String>,
    pub inactive: Option<String>,
    pub webhook: Option<super::WebhookSignature>,
    pub tz: Option<String>,
    pub tool: Option<String>,
    #[serde(default)]
    pub input: serde_json::Map<String, serde_json::Value>,
}

/// A path inside the skill's folder.
pub(super) struct FilePath(pub String);

impl<'de> Deserialize<'de> for FilePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let path = String::deserialize(deserializer)?;
        let path = path.strip_prefix("./").unwrap_or(&path);
        archive::check_path(path).map_err(D::Error::custom)?;
        Ok(Self(path.into()))
    }
}

/// A date as written, in quotes or not.
#[derive(Clone)]
pub(super) struct DateText(pub String);

impl<'de> Deserialize<'de> for DateText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            other => other.to_string(),
        }))
    }
}

pub(super) struct Date(pub Timestamp);

impl<'de> Deserialize<'de> for Date {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        time::parse_time(&DateText::deserialize(deserializer)?.0, None)
            .map(Self)
            .map_err(D::Error::custom)
    }
}

impl Source {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Format {
            format: Option<Spanned<u32>>,
        }

        ensure!(
            bytes.len() <= MAX_MANIFEST,
            TooLarge,
            "{MANIFEST} may have {MAX_MANIFEST} bytes at most"
        );
        // Each of these can open a table, which takes a kilobyte to parse.
        ensure!(
            memchr::memchr3_iter(b'.', b'[', b'{', bytes).count() <= MAX_TABLES,
            TooLarge,
            "{MANIFEST} may have {MAX_TABLES} of the characters `.`, `[` and `{{` at most"
        );
        let text = text::decode(bytes)
            .map_err(|error| error.about(MANIFEST).recode(ErrorCode::InvalidManifest))?;
        let misread = |error: toml::de::Error| {
            located(&text, error.span().unwrap_or(0..0), suggest(error.message()))
        };
        // A newer format may have fields unknown here, and its number is the better message.
        let Format { format } = toml::from_str(&text).map_err(misread)?;
        if let Some(format) = format.filter(|format| *format.get_ref() != FORMAT) {
            let why = if *format.get_ref() > FORMAT {
                "is too new; upgrade skillhost"
            } else {
                "does not exist"
            };
            return Err(located(
                &text,
                format.span(),
                format!("format {format} {why}; this host reads format {FORMAT}"),
            ));
        }
        let fields = toml::from_str(&text).map_err(misread)?;
        Ok(Self { text, fields })
    }

    /// An error that points at `value`.
    pub fn error<T>(&self, value: &Spanned<T>, message: impl Display) -> Error {
        located(&self.text, value.span(), message)
    }

    /// Fails, pointing at `value`, unless `holds`.
    pub fn require<T>(&self, holds: bool, value: &Spanned<T>, message: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(value, message)) }
    }

    pub fn declares_scripts(&self) -> bool {
        let mut declared = self.fields.permissions.iter().chain(&self.fields.optional_permissions);
        declared.any(|permission| *permission.get_ref() == Permission::Scripts)
    }

    /// Every file that the manifest names.
    pub fn paths(&self) -> impl Iterator<Item = &Spanned<FilePath>> {
        let fields = &self.fields;
        let schemas =
            fields.tools.iter().flat_map(|tool| [&tool.input_schema, &tool.output_schema]);
        let single = [&fields.component, &fields.instructions, &fields.config_schema];
        single
            .into_iter()
            .chain(schemas)
            .chain(
                fields
                    .workflow
                    .iter()
                    .flat_map(|flow| [&flow.input_schema, &flow.output_schema, &flow.contract]),
            )
            .flatten()
            .chain(fields.references.iter().map(|reference| &reference.path))
    }
}

fn located(text: &str, span: Range<usize>, message: impl Display) -> Error {
    let before = &text[..text.floor_char_boundary(span.start)];
    let line_start = before.rfind('\n').map_or(0, |end| end + 1);
    let line = before.matches('\n').count() + 1;
    let excerpt = text[line_start..].lines().next().unwrap_or_default();
    let marked = &text[before.len()
        ..text.floor_char_boundary(span.end.min(line_start + excerpt.len()).max(before.len()))];
    err!(InvalidManifest, "{MANIFEST} line {line}: {}", text::clip(&message.to_string(), 600))
        .with("file", MANIFEST)
        .with("line", line)
        .with("column", before[line_start..].chars().count() + 1)
        .with("length", marked.chars().count())
        .with("excerpt", text::clip(excerpt, 300))
}

/// Rewords serde's messages to name the likely fix.
fn suggest(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(word) = quoted.next() else { return message.into() };
    if message.starts_with("missing field") {
        return format!("{message}; add a line `{word} = \"…\"`");
    }
    let Some((problem, _)) =
        message.split_once(", expected").filter(|_| message.starts_with("unknown "))
    else {
        return message.into();
    };
    const TOP_LEVEL: [&str; 7] = [
        "permissions",
        "optional_permissions",
        "instructions",
        "component",
        "scopes",
        "role",
        "config_schema",
    ];
    if TOP_LEVEL.contains(&word) {
        return format!("{problem} in this table; move the line above the first [table]");
    }
    match text::closest(word, quoted) {
        Some(meant) => format!("{problem}; did you mean `{meant}`?"),
        None => message.into(),
    }
}

pub(super) fn path(file: &Spanned<FilePath>) -> String {
    file.get_ref().0.clone()
}
