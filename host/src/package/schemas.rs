//! The schema files that a manifest names.

use std::collections::HashMap;

use serde_json::{Value, json};
use toml::Spanned;

use super::Files;
use super::size::ExpandedSize;
use super::source::{FilePath, Source, path};
use crate::schema::Schema;
use crate::types::{Result, json};

/// Parses and checks each file once, however many tools name it.
pub(super) struct Schemas<'a> {
    source: &'a Source,
    files: &'a Files,
    checked: HashMap<String, Value>,
    pub size: ExpandedSize,
}

impl<'a> Schemas<'a> {
    pub fn new(source: &'a Source, files: &'a Files) -> Self {
        Self { source, files, checked: HashMap::new(), size: ExpandedSize::default() }
    }

    pub fn get(&mut self, file: &Spanned<FilePath>) -> Result<Value> {
        let source = self.source;
        self.read(path(file)).map_err(|error| source.error(file, error.about(path(file))))
    }

    fn read(&mut self, path: String) -> Result<Value> {
        if let Some(schema) = self.checked.get(&path) {
            self.size.add(schema.to_string().as_bytes())?;
            return Ok(schema.clone());
        }
        self.size.add(&self.files[&path])?;
        let schema = json::parse_json(&self.files[&path])?;
        Schema::compile(&schema)?;
        self.checked.insert(path, schema.clone());
        Ok(schema)
    }
}

/// Makes an input schema say that it is an object, which model APIs and MCP demand.
pub(super) fn require_object(schema: &mut Value) -> Result<()> {
    let root_type =
        schema.as_object_mut().map(|schema| schema.entry("type").or_insert(json!("object")));
    ensure!(
        root_type.is_some_and(|kind| kind == "object"),
        InvalidManifest,
        "the input must be an object: in Rust, a struct with named fields"
    );
    Ok(())
}
