//! The OpenAPI document, made from the routes' own types.

use std::collections::BTreeMap;

use axum::http::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};
use skillhost::KeyRole;

use super::reply::Failure;

pub struct Operation {
    /// The method and the path.
    pub line: &'static str,
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub role: KeyRole,
    pub upload: Option<usize>,
    pub attachments: usize,
    pub reports_progress: bool,
}

impl Operation {
    pub fn takes_json(&self) -> bool {
        self.upload.is_none() && !matches!(self.method, Method::GET | Method::DELETE)
    }
}

pub struct Document {
    paths: BTreeMap<&'static str, Map<String, Value>>,
    /// A type has more required fields in an answer than in a request, so each side has its own schemas.
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
}

const INPUTS: &str = "/components/schemas/in/";

impl Default for Document {
    fn default() -> Self {
        let settings = |path: &'static str| {
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = path.into())
        };
        Self {
            paths: BTreeMap::new(),
            inputs: settings(INPUTS).for_deserialize().into_generator(),
            outputs: settings("/components/schemas").for_serialize().into_generator(),
        }
    }
}

fn content(media_type: &str, schema: impl serde::Serialize) -> Value {
    json!({media_type: {"schema": schema}})
}

fn file() -> Value {
    content("application/octet-stream", json!({"type": "string", "format": "binary"}))
}

/// What a route answers with.
#[derive(PartialEq)]
pub enum Body {
    Json,
    File,
}

/// In words, since a second media type would make a generated client's result "JSON or a string".
const EVENTS: &str = "With `Accept: text/event-stream` it answers with events named `progress`, whose data is a ProgressReport, and then one named `result` or `error`, whose data is the JSON answer.";

impl Document {
    pub fn add<I: JsonSchema, O: JsonSchema>(&mut self, operation: &Operation, answer: Body) {
        let input = json!(I::json_schema(&mut self.inputs));
        let answer = if answer == Body::File {
            file()
        } else {
            content("application/json", self.outputs.subschema_for::<O>())
        };
        self.describe(operation, &input, answer);
    }

    /// Not generic, or it would be compiled once for each route.
    fn describe(&mut self, operation: &Operation, input: &Value, answer: Value) {
        let in_path =
            operation.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> = in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})).collect();
        let body = if operation.takes_json() {
            Some(
                json!({"required": input.get("required").is_some(), "content": content("application/json", input)}),
            )
        } else {
            let is_required = |name: &str| {
                input["required"].as_array().is_some_and(|names| names.contains(&json!(name)))
            };
            let fields = input["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, schema)| schema["type"] != "null");
            parameters.extend(fields.map(|(name, schema)| json!({"name": name, "in": "query", "required": is_required(name), "schema": schema})));
            operation.upload.map(|_| json!({"required": true, "content": file()}))
        };
        let words = operation
            .line
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !["", "v1"].contains(word));
        let mut described = json!({
            "operationId": words.collect::<Vec<_>>().join("_").to_lowercase(),
            "summary": operation.summary,
            "description": if operation.reports_progress { EVENTS } else { "" },
            "description": format!("Needs a key with the role `{}`{}.", operation.role, if operation.role == KeyRole::Admin { "" } else { " or `admin`" }),
            "x-role": operation.role,
            "tags": [operation.path.split('/').nth(2)],
            "parameters": parameters,
            "responses": {"200": {"description": "Success", "content": answer}, "default": {"$ref": "#/components/responses/Failure"}},
        });
        if let Some(body) = body {
            described["requestBody"] = body;
        }
        self.paths
            .entry(operation.path)
            .or_default()
            .insert(operation.method.as_str().to_lowercase(), described);
    }

    pub fn finish(mut self) -> Value {
        let failure = json!({"description": "A refusal or a failure", "content": content("application/json", self.outputs.subschema_for::<Failure>())});
        self.outputs.subschema_for::<skillhost::capability::ProgressReport>();
        let mut schemas = self.outputs.take_definitions(true);
        schemas.extend(
            self.inputs
                .take_definitions(true)
                .into_iter()
                .map(|(name, schema)| (format!("In{name}"), schema)),
        );
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "skillhost", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"key": []}],
            "paths": self.paths,
            "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}, "responses": {"Failure": failure}, "schemas": schemas},
        });
        let flat = document.to_string().replace(INPUTS, "/components/schemas/In");
        serde_json::from_str(&flat).expect("only names have changed")
    }
}
