//! What the macros expand to. Not for direct use.

pub use inventory;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::bindings::system::log;
use crate::{Error, Result};

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub idempotency: &'static str,
    pub approval: &'static str,
    pub schemas: fn() -> (Schema, Schema),
    pub run: fn(&str) -> Result<String>,
}

inventory::collect!(Tool);

#[derive(serde::Deserialize, JsonSchema)]
pub struct NoInput {}

pub fn schemas<I: JsonSchema, O: JsonSchema>(_: fn(I) -> Result<O>) -> (Schema, Schema) {
    let settings = SchemaSettings::draft2020_12;
    (
        settings().for_deserialize().into_generator().into_root_schema_for::<I>(),
        settings().for_serialize().into_generator().into_root_schema_for::<O>(),
    )
}

pub fn run<I: DeserializeOwned, O: Serialize>(
    json: &str,
    tool: fn(I) -> Result<O>,
) -> Result<String> {
    let input =
        serde_json::from_str(json).map_err(|e| Error::new("invalid_input", e.to_string()))?;
    Ok(serde_json::to_string(&tool(input)?)?)
}
