//! A manifest without its large parts, which stands in for a version that cannot run.
//!
//! It keeps what the other versions and the listings depend on: the permissions, the secrets, whether it
//! is a guard with a hook, when its triggers fire, its kind and its description.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::package::GUARD_TOOL;
use crate::types::{OrInternal, Result};

/// Whether to keep the examples and rules that the selector ranks a version by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Words {
    Kept,
    Dropped,
}

const WORDS: [&str; 6] =
    ["trigger_examples", "keywords", "patterns", "intents", "events", "not_for"];
const LARGE: [(&str, &str); 5] = [
    ("config_schema", "null"),
    ("workflow", "null"),
    ("imports", "{}"),
    ("references", "[]"),
    ("cannot_run", "[]"),
];

type Fields<'a> = BTreeMap<&'a str, &'a RawValue>;

/// From JSON text to JSON text. What is left out is skipped, and never built in memory.
pub(super) fn outline(manifest: &str, words: Words) -> Result<String> {
    shorten(manifest, words).or_internal("unreadable data in the database")
}

fn shorten(manifest: &str, words: Words) -> serde_json::Result<String> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }

    let mut fields: Fields = serde_json::from_str(manifest)?;
    let mut list = |name| fields.remove(name).map_or("[]", RawValue::get);
    let tools: Vec<Named> = serde_json::from_str(list("tools"))?;
    let hooks = tools
        .iter()
        .filter(|tool| tool.name == GUARD_TOOL)
        .map(|tool| serde_json::json!({"name": tool.name, "description": "", "input_schema": {}}));
    let hooks = serde_json::to_string(&hooks.collect::<Vec<_>>())?;
    let mut triggers: Vec<Fields> = serde_json::from_str(list("triggers"))?;
    for trigger in &mut triggers {
        trigger.insert("input", serde_json::from_str("{}")?);
    }
    let triggers = serde_json::to_string(&triggers)?;

    let dropped = WORDS.map(|name| (name, "[]")).into_iter().filter(|_| words == Words::Dropped);
    let shortened = [("tools", hooks.as_str()), ("triggers", triggers.as_str())];
    for (name, text) in shortened.into_iter().chain(LARGE).chain(dropped) {
        fields.insert(name, serde_json::from_str(text)?);
    }
    serde_json::to_string(&fields)
}
