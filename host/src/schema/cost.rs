//! A bound on the work of validation, which runs outside fuel and cannot be interrupted.
//!
//! A few lines of `$ref` and `allOf` can ask for exponential work. So before validating, the schema
//! is walked over the value as if no branch could be skipped, and the walk gives up on a budget.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use crate::Result;

/// Steps allowed for any value, and for each byte of it beyond that.
const BASE_STEPS: usize = 200_000;
const STEPS_PER_BYTE: usize = 16;
const MAX_DEPTH: usize = 400;

/// Keywords whose subschemas apply to the value itself.
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const IN_PLACE_BY_NAME: [&str; 2] = ["dependentSchemas", "dependencies"];
/// Keywords whose subschemas may apply to every element, or to every property.
const PER_ITEM: [&str; 5] =
    ["items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"];
const PER_PROPERTY: [&str; 3] = ["additionalProperties", "unevaluatedProperties", "propertyNames"];
/// Keywords whose keys are names, not keywords.
const BY_NAME: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// What is known of a schema before any value is seen.
#[derive(Default)]
pub(super) struct Shape {
    weight: usize,
    /// Whether a subschema can be visited more than once for one part of the value.
    revisits: bool,
}

impl Shape {
    /// Also refuses the kinds of reference that the walk could not follow.
    pub fn of(root: &Value) -> Result<Self> {
        let mut shape = Self::default();
        let mut pending = vec![root];
        let mut seen = std::collections::HashSet::new();
        while let Some(schema) = pending.pop() {
            let Value::Object(keywords) = schema else { continue };
            if !seen.insert(std::ptr::from_ref(schema)) {
                continue;
            }
            let rebased = !std::ptr::eq(schema, root)
                && ["$id", "id"].iter().any(|k| keywords.contains_key(*k));
            let dynamic =
                ["$dynamicRef", "$recursiveRef"].iter().any(|k| keywords.contains_key(*k));
            ensure!(
                !rebased && !dynamic,
                InvalidManifest,
                "a schema may not use `$dynamicRef`, or `$id` below its root"
            );
            if let Some(reference) = keywords.get("$ref") {
                pending.push(target(root, reference).ok_or_else(|| {
                    err!(InvalidManifest, "the reference {reference} must point into the same schema, as \"#/$defs/name\" does")
                })?);
            }
            shape.weight += own_weight(keywords);
            shape.revisits |= keywords.contains_key("$ref") || rechecks(keywords);
            pending.extend(
                [&IN_PLACE[..], &PER_ITEM, &PER_PROPERTY]
                    .into_iter()
                    .flat_map(|names| listed(keywords, names)),
            );
            pending.extend(named(keywords, &BY_NAME).chain(named(keywords, &IN_PLACE_BY_NAME)));
        }
        ensure!(
            shape.affordable(root, &Value::Null, 0),
            InvalidManifest,
            "the schema's references loop or multiply without end"
        );
        Ok(shape)
    }

    pub fn is_quick(&self, size: usize) -> bool {
        size <= 32 * 1024 && (self.revisits || self.weight * size <= BASE_STEPS)
    }

    pub fn affordable(&self, root: &Value, value: &Value, size: usize) -> bool {
        let steps = BASE_STEPS + STEPS_PER_BYTE * size;
        (!self.revisits && self.weight * size <= steps)
            || Walk { root, steps }.visit(root, value, 0).is_some()
    }
}

struct Walk<'a> {
    root: &'a Value,
    steps: usize,
}

impl Walk<'_> {
    fn visit(&mut self, schema: &Value, value: &Value, depth: usize) -> Option<()> {
        let depth = (depth < MAX_DEPTH).then_some(depth + 1)?;
        let Value::Object(keywords) = schema else { return self.spend(1) };
        let scanned = match value {
            Value::String(text) => text.len() / 8,
            Value::Array(items) => items.len(),
            Value::Object(properties) => properties.len(),
            _ => 0,
        };
        self.spend(own_weight(keywords) + scanned)?;

        let reference = keywords.get("$ref").and_then(|reference| target(self.root, reference));
        for _ in 0..if rechecks(keywords) { 2 } else { 1 } {
            for subschema in listed(keywords, &IN_PLACE)
                .chain(named(keywords, &IN_PLACE_BY_NAME))
                .chain(reference)
            {
                self.visit(subschema, value, depth)?;
            }
        }
        match value {
            Value::Array(items) => {
                for subschema in listed(keywords, &PER_ITEM) {
                    items.iter().try_for_each(|item| self.visit(subschema, item, depth))?;
                }
            }
            Value::Object(properties) => {
                for (name, property) in properties {
                    let own = keywords.get("properties").and_then(|all| all.get(name));
                    for subschema in listed(keywords, &PER_PROPERTY[..2])
                        .chain(named(keywords, &["patternProperties"]))
                        .chain(own)
                    {
                        self.visit(subschema, property, depth)?;
                    }
                    if let Some(subschema) = keywords.get("propertyNames") {
                        self.visit(subschema, &name.as_str().into(), depth)?;
                    }
                }
            }
            _ => {}
        }
        Some(())
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps = self.steps.checked_sub(steps)?;
        Some(())
    }
}

/// One step, and more for the lists that a check runs through.
fn own_weight(keywords: &Map<String, Value>) -> usize {
    let length = |name| keywords.get(name).and_then(Value::as_array).map_or(0, Vec::len);
    1 + (length("enum") + length("required")) / 16
}

/// `unevaluated…` keywords evaluate their neighbours a second time.
fn rechecks(keywords: &Map<String, Value>) -> bool {
    keywords.contains_key("unevaluatedProperties") || keywords.contains_key("unevaluatedItems")
}

fn target<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(reference.as_str()?.strip_prefix('#')?).decode_utf8().ok()?)
}

/// The subschemas under keywords that hold one or an array of them.
fn listed<'a>(
    keywords: &'a Map<String, Value>,
    names: &'a [&str],
) -> impl Iterator<Item = &'a Value> {
    let values = names.iter().filter_map(|name| keywords.get(*name));
    values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

/// The subschemas under keywords that hold a map of them.
fn named<'a>(
    keywords: &'a Map<String, Value>,
    names: &'a [&str],
) -> impl Iterator<Item = &'a Value> {
    names.iter().filter_map(|name| keywords.get(*name)?.as_object()).flat_map(Map::values)
}
