//! The host's own tools, with which a model finds skills, reads their files and calls their tools.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Selector;
use super::offers::Offer;
use super::request::Query;
use super::turn::TurnTool;
use crate::executor::Call;
use crate::package::{Approval, Idempotency};
use crate::schema::{as_meant, portable_input};
use crate::types::{Caller, Result, SkillId};

/// The skill that they count as those of. None can be published under it.
pub(crate) const BUILTIN: &str = "skillhost/builtin";

/// Find the skills that suit a request, when none of your tools does. Returns the best few, with their tools and schemas.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FindSkills {
    /// What the user wants, in their words.
    pub query: String,
}

/// Read a skill's instructions, or one of its files. A file that is not text comes as a handle.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LoadSkill {
    /// Its id, as publisher/name.
    pub skill: String,
    /// A file's path; by default the instructions.
    pub path: Option<String>,
}

/// Call a tool by its name: one that find_skills has named, or any tool that is to get files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallTool {
    /// The tool's name.
    pub name: String,
    /// What its input schema asks for.
    #[serde(default)]
    pub arguments: Map<String, Value>,
    /// The handles of files for it to read, such as those that another tool has made.
    #[serde(default)]
    pub files: Vec<String>,
}

/// Start a skill's workflow. If the result has `ask`, put that question to the user and stop: the workflow gets their answer.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartWorkflow {
    /// The skill's id.
    pub skill: String,
    /// What the workflow's schema asks for.
    #[serde(default)]
    pub input: Map<String, Value>,
}

fn schema<T: JsonSchema>() -> schemars::Schema {
    let settings = schemars::generate::SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}

fn id() -> SkillId {
    BUILTIN.parse().expect("it is a valid id")
}

pub(crate) fn tool<T: JsonSchema>(name: &str, idempotency: Idempotency) -> TurnTool {
    let mut schema = schema::<T>();
    let description = schema.remove("description").unwrap_or_default();
    schema.remove("title");
    TurnTool {
        name: name.into(),
        description: description.as_str().unwrap_or_default().into(),
        input_schema: portable_input(schema.as_value(), 1),
        output_schema: None,
        skill: id(),
        tool: name.into(),
        idempotency,
        approval: Approval::Never,
    }
}

/// Reads a model's input as it is meant.
pub(crate) async fn read<T: DeserializeOwned + JsonSchema>(input: Value) -> Result<T> {
    let (input, _share) = as_meant(&Value::from(schema::<T>()).into(), input).await?;
    serde_json::from_value(input)
        .map_err(|error| err!(InvalidInput, "the input does not fit the tool: {error}"))
}

impl TurnTool {
    /// `find_skills`, `load_skill` and `call_tool`.
    pub fn builtin() -> &'static [Self] {
        static TOOLS: LazyLock<[TurnTool; 3]> = LazyLock::new(|| {
            [
                tool::<FindSkills>("find_skills", Idempotency::Safe),
                tool::<LoadSkill>("load_skill", Idempotency::Safe),
                tool::<CallTool>("call_tool", Idempotency::Key),
            ]
        });
        &*TOOLS
    }
}

pub(super) fn has(name: &str) -> bool {
    name == "start_workflow" || TurnTool::builtin().iter().any(|tool| tool.name == name)
}

pub(super) fn call(name: &str, input: Value, caller: Caller) -> Call {
    Call { from_model: true, ..Call::new(id(), input, caller).tool(name) }
}

impl Selector {
    pub async fn find(&self, text: &str, caller: &Caller) -> Result<Vec<Offer>> {
        let selection = self.select(&Query::new(text, caller.clone()), None).await?;
        let ranked = selection.candidates.iter().filter(|it| it.score > 0.0).map(|it| &it.skill);
        let ids: Vec<_> = selection.suggestions.iter().map(|it| &it.skill).chain(ranked).collect();
        let mut offers = Vec::new();
        for id in ids {
            // A model writes the text, so a `/name` in it is no choice of the user's.
            offers.extend(
                Some(self.offer(id, caller).await?).filter(|offer| !offer.manifest.explicit_only),
            );
        }
        Ok(offers)
    }
}
