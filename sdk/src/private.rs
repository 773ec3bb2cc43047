//! What the macros expand to. Not for direct use.

pub use inventory;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use serde::de::IgnoredAny;
use serde_json::Value;

pub use crate::bindings::system::log;
use crate::workflow::Next;
use crate::{Error, Result};

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub idempotency: &'static str,
    pub approval: &'static str,
    pub hidden: bool,
    pub schemas: fn() -> (Schema, Schema),
    pub run: fn(&str) -> Result<String>,
}

inventory::collect!(Tool);

#[derive(serde::Deserialize, JsonSchema)]
pub struct NoInput {}

pub struct Workflow {
    pub schemas: fn() -> (Schema, Schema),
    pub step: fn(&str, &str) -> Result<String>,
}

inventory::collect!(Workflow);

pub(crate) fn input_schema<I: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_deserialize().into_generator().into_root_schema_for::<I>()
}

fn output_schema<O: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<O>()
}

pub fn schemas<I: JsonSchema, O: JsonSchema>(_: fn(I) -> Result<O>) -> (Schema, Schema) {
    (input_schema::<I>(), output_schema::<O>())
}

pub fn workflow_schemas<S, I: JsonSchema, O: JsonSchema>(
    _start: fn(&mut S, I) -> Result<Next<O>>,
) -> (Schema, Schema) {
    (input_schema::<I>(), output_schema::<O>())
}

pub fn step<S, I, O>(turn: &str, step: fn(&mut S, I) -> Result<Next<O>>) -> Result<String>
where
    S: Default + Serialize + DeserializeOwned,
    I: DeserializeOwned,
{
    let mut turn: Value = serde_json::from_str(turn)?;
    let mut state = serde_json::from_value::<Option<S>>(turn["state"].take())?.unwrap_or_default();
    let input = serde_json::from_value(turn["event"]["input"].take())
        .map_err(|e| Error::new("invalid_input", e.to_string()))?;
    let mut outcome = step(&mut state, input)?.0;
    outcome["state"] = serde_json::to_value(state)?;
    Ok(outcome.to_string())
}

pub fn unknown_step(name: &str) -> Result<String> {
    Err(Error::new("unknown_step", format!("no method of the workflow is the step `{name}`")))
}

pub fn run<I: DeserializeOwned, O: Serialize>(
    json: &str,
    tool: fn(I) -> Result<O>,
) -> Result<String> {
    let input =
        serde_json::from_str(json).map_err(|e| Error::new("invalid_input", e.to_string()))?;
    Ok(serde_json::to_string(&tool(input)?)?)
}
