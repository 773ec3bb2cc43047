//! The form of a schema that is handed to models and MCP clients. Values are checked against the original.
//!
//! One schema that a client cannot read costs it all its tools. So this form has only the keywords that
//! every draft and model API reads alike, and no references. What it leaves out makes it looser, never
//! stricter, since clients hold results to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::MAX_SCHEMA;
use super::cost::{listed, target};
use super::draft::Draft;
use crate::types::text;

const MAX_DEPTH: usize = 24;
/// How many times its own size the references of a schema may add to it.
const GROWTH: usize = 10;
/// What they may add to all the schemas of one skill, beyond writing each target once.
const GROWTH_OF_SKILL: usize = 512 * 1024;
const FORMATS: [&str; 10] =
    ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uri", "uuid"];
/// What a model is told in a description, as some API or other refuses it as a keyword.
const TOLD: [&str; 11] = [
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "else",
    "if",
    "not",
    "pattern",
    "patternProperties",
    "propertyNames",
    "then",
];

/// Anchored patterns in the syntax that JavaScript's Unicode mode, Python and Rust share.
static COMMON_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let (escape, member) = (r"\\[dDsSwWnrt.*+?()\[\]{}|^$\\/]", r"[^\\\[\]&~-]");
    let class = format!(r"\[(?:{member}(?:-{member})?|{escape})+-?\]");
    let repeat = r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})?";
    let atom = format!(r"(?:[^\\\[\](){{}}*+?|^$]|{escape}|{class}|\)){repeat}");
    Regex::new(&format!(r"^\^(?:{atom}|\((?:\?:)?|\|)*\$$")).expect("the pattern is a constant")
});

type Keywords = Map<String, Value>;

/// For a model to write by. Its root is one object with `properties`. `tools` is how many its skill has.
pub(crate) fn portable_input(schema: &Value, tools: usize) -> Value {
    let mut root = Writer::new(schema, Side::Input, tools).keywords(schema, 0);
    flatten(&mut root);
    root.retain(|keyword, _| keyword != "enum" && keyword != "const");
    root.insert("type".into(), "object".into());
    complete(root)
}

/// For a client to check results with. Whatever fits the original fits this.
pub(crate) fn portable_output(schema: &Value, tools: usize) -> Value {
    Writer::new(schema, Side::Output, tools).write(schema, 0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Input,
    Output,
}

struct Writer<'a> {
    root: &'a Value,
    draft: Draft,
    side: Side,
    /// The targets of the references that are being written out.
    open: Vec<&'a Value>,
    /// The bytes that further targets may have, once a reference has been met.
    bytes_left: Option<usize>,
    /// Its part of [`GROWTH_OF_SKILL`].
    share: usize,
}

impl<'a> Writer<'a> {
    fn new(root: &'a Value, side: Side, tools: usize) -> Self {
        let share = GROWTH_OF_SKILL / (2 * tools.max(1));
        Self { root, draft: Draft::of(root), side, open: vec![root], bytes_left: None, share }
    }

    fn write(&mut self, schema: &'a Value, depth: usize) -> Value {
        complete(self.keywords(schema, depth))
    }

    fn keywords(&mut self, schema: &'a Value, depth: usize) -> Keywords {
        let Some(source) = schema.as_object() else { return Keywords::new() };
        if depth >= MAX_DEPTH {
            return self.outline(schema);
        }
        let reference = source.get("$ref").and_then(|reference| target(self.root, reference));
        if let Some(target) = reference.filter(|_| !self.draft.reads_beside_references()) {
            let mut written = self.follow(target, depth + 1);
            describe(&mut written, schema["description"].as_str().unwrap_or_default());
            return written;
        }

        let mut written = self.plain_keywords(source);
        self.write_contents(source, &mut written, depth + 1);
        for branches in ["anyOf", "oneOf"].iter().filter_map(|it| source.get(*it)?.as_array()) {
            let branches: Vec<_> = branches
                .iter()
                .filter(|branch| **branch != false)
                .map(|branch| self.write(branch, depth + 1))
                .collect();
            if !branches.is_empty() {
                merge(&mut written, Keywords::from_iter([("anyOf".into(), branches.into())]));
            }
        }
        if let Some(target) = reference {
            merge(&mut written, self.follow(target, depth + 1));
        }
        for part in listed(source, &["allOf"]) {
            merge(&mut written, self.keywords(part, depth + 1));
        }
        written
    }

    /// Those that hold no schema.
    fn plain_keywords(&self, source: &Keywords) -> Keywords {
        let (mut kept, mut told) = (Keywords::new(), Keywords::new());
        for (keyword, value) in source {
            if self.keeps(keyword, value) {
                kept.insert(keyword.clone(), value.clone());
            } else if self.side == Side::Input && TOLD.contains(&keyword.as_str()) {
                told.insert(keyword.clone(), value.clone());
            }
        }
        if !told.is_empty() {
            describe(&mut kept, &format!("It must also fit {}", Value::from(told)));
        }
        kept
    }

    fn keeps(&self, keyword: &str, value: &Value) -> bool {
        match keyword {
            "type" | "default" => true,
            "const" => self.draft > Draft::Four,
            "title" | "description" => value.is_string(),
            "enum" | "required" => value.as_array().is_some_and(|items| !items.is_empty()),
            "minimum" | "maximum" | "minLength" | "maxLength" | "minItems" | "maxItems"
            | "minProperties" | "maxProperties" => value.is_number(),
            // Validators disagree on these at the edges, and a client would throw a good result away.
            _ if self.side == Side::Output => false,
            "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => value.is_number(),
            "examples" => value.is_array(),
            "uniqueItems" => value.is_boolean(),
            "format" => value.as_str().is_some_and(|format| FORMATS.contains(&format)),
            "pattern" => value.as_str().is_some_and(|pattern| COMMON_PATTERN.is_match(pattern)),
            _ => false,
        }
    }

    /// The schemas of an object's fields and an array's items.
    fn write_contents(&mut self, source: &'a Keywords, written: &mut Keywords, depth: usize) {
        if let Some(Value::Object(properties)) = source.get("properties") {
            let properties: Keywords = properties
                .iter()
                .filter(|(_, property)| **property != false)
                .map(|(name, property)| (name.clone(), self.write(property, depth)))
                .collect();
            written.insert("properties".into(), properties.into());
        }
        let others = source.get("additionalProperties");
        if let Some(others) = others.filter(|_| !source.contains_key("patternProperties")) {
            let others =
                if others.is_boolean() { others.clone() } else { self.write(others, depth) };
            written.insert("additionalProperties".into(), others);
        }
        match self.draft.items(source) {
            ([], None) => {}
            ([], Some(all)) => drop(written.insert("items".into(), self.write(all, depth))),
            // Earlier drafts skip `prefixItems`, and would hold those items to an `items` beside it.
            (first, _) => {
                let first = first.iter().map(|item| self.write(item, depth)).collect();
                written.insert("prefixItems".into(), first);
            }
        }
    }

    /// A reference's target in its place. A type that holds itself is written out once.
    fn follow(&mut self, target: &'a Value, depth: usize) -> Keywords {
        if self.open.iter().any(|open| std::ptr::eq(*open, target)) {
            let mut outline = self.outline(target);
            describe(
                &mut outline,
                "This is recursive: it has the form of a value that encloses it.",
            );
            return outline;
        }
        let size = |schema: &Value| schema.to_string().len();
        let left = self.bytes_left.get_or_insert_with(|| {
            let own = size(self.root);
            MAX_SCHEMA.min(GROWTH * own).min(own + self.share)
        });
        if *left > 0 {
            *left = left.saturating_sub(size(target));
        }
        if *left == 0 {
            return self.outline(target);
        }
        self.open.push(target);
        let written = self.keywords(target, depth);
        self.open.pop();
        written
    }

    /// Its type alone.
    fn outline(&self, schema: &Value) -> Keywords {
        let counts = self.draft.reads_beside_references() || schema.get("$ref").is_none();
        let own = schema.get("type").filter(|_| counts);
        own.map(|own| ("type".into(), own.clone())).into_iter().collect()
    }
}

/// Adds a part that applies too. Of two keywords that cannot be joined, the first stays.
fn merge(written: &mut Keywords, part: Keywords) {
    for (keyword, value) in part {
        match (keyword.as_str(), written.get_mut(&keyword), value) {
            (_, None, value) => drop(written.insert(keyword, value)),
            ("properties", Some(Value::Object(known)), Value::Object(more)) => {
                for (name, property) in more {
                    if known.get(&name).is_none_or(is_anything) {
                        known.insert(name, property);
                    }
                }
            }
            ("required" | "allOf", Some(Value::Array(known)), Value::Array(more)) => {
                known.extend(more)
            }
            ("anyOf", _, branches) => merge(
                written,
                Keywords::from_iter([("allOf".into(), json!([{"anyOf": branches}]))]),
            ),
            ("description", _, Value::String(more)) => describe(written, &more),
            _ => {}
        }
    }
}

/// Replaces an object's alternatives by the fields of them all, and says in words which go together.
fn flatten(root: &mut Keywords) {
    let further = take_list(root, "allOf").into_iter().map(|mut part| part["anyOf"].take());
    let groups: Vec<_> = root.remove("anyOf").into_iter().chain(further).collect();
    for group in groups {
        let Value::Array(branches) = group else { continue };
        let mut variants = BTreeMap::<String, BTreeMap<String, Value>>::new();
        let (mut always, mut forms) = (None::<BTreeSet<String>>, String::new());
        for branch in branches {
            let Value::Object(mut branch) = branch else { continue };
            if branch.contains_key("type") && !has_type(&branch, "object") {
                continue;
            }
            flatten(&mut branch);
            let required = take_required(&mut branch);
            let mut fields = take_properties(&mut branch);
            required.iter().for_each(|name| _ = fields.entry(name).or_insert(json!({})));
            forms += &form(&fields, &required, branch.get("description").and_then(Value::as_str));
            for (name, field) in fields {
                let known = variants.entry(name).or_default();
                known.extend((!is_anything(&field)).then(|| (field.to_string(), field)));
            }
            always = Some(always.map_or_else(|| required.clone(), |always| &always & &required));
        }
        let either = |(name, variants): (String, BTreeMap<String, Value>)| {
            let mut variants: Vec<_> = variants.into_values().collect();
            match variants.len() {
                0 | 1 => (name, variants.pop().unwrap_or(json!({}))),
                _ => (name, json!({"anyOf": variants})),
            }
        };
        let joined = [
            ("properties", variants.into_iter().map(either).collect()),
            ("required", always.into_iter().flatten().collect()),
            ("description", format!("Give the fields of one of these forms:{forms}").into()),
        ];
        merge(root, joined.into_iter().map(|(keyword, value)| (keyword.into(), value)).collect());
    }
}

/// A line such as `- shape = "circle", radius, label (optional): A circle.`
fn form(fields: &Keywords, required: &BTreeSet<String>, description: Option<&str>) -> String {
    let field = |(name, field): (&String, &Value)| match field.get("const") {
        Some(only) => format!("{name} = {only}"),
        None if required.contains(name) => name.clone(),
        None => format!("{name} (optional)"),
    };
    let about = description.map(|text| format!(": {text}")).unwrap_or_default();
    format!("\n- {}{about}", text::list(fields.iter().map(field)))
}

/// Adds what model APIs demand: an object's `properties`, with each required one among them, and an array's `items`.
fn complete(mut written: Keywords) -> Value {
    let required = take_required(&mut written);
    if has_type(&written, "object") || written.contains_key("properties") {
        if !written.contains_key("properties") {
            // Servers that make a grammar of the schema would otherwise allow no field at all.
            written.entry("additionalProperties").or_insert(true.into());
        }
        let mut properties = take_properties(&mut written);
        required.iter().for_each(|name| _ = properties.entry(name).or_insert(json!({})));
        written.insert("properties".into(), properties.into());
    }
    if !required.is_empty() {
        written.insert("required".into(), required.into_iter().collect());
    }
    if has_type(&written, "array") {
        written.entry("items").or_insert(json!({}));
    }
    written.into()
}

fn describe(written: &mut Keywords, more: &str) {
    match written.get_mut("description") {
        _ if more.is_empty() => {}
        Some(Value::String(known)) => *known += &format!("\n{more}"),
        _ => drop(written.insert("description".into(), more.into())),
    }
}

fn has_type(written: &Keywords, name: &str) -> bool {
    listed(written, &["type"]).any(|own| own == name)
}

fn is_anything(written: &Value) -> bool {
    written.as_object().is_some_and(Map::is_empty)
}

fn take_list(written: &mut Keywords, keyword: &str) -> Vec<Value> {
    match written.remove(keyword) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    }
}

fn take_required(written: &mut Keywords) -> BTreeSet<String> {
    take_list(written, "required").iter().filter_map(Value::as_str).map(String::from).collect()
}

fn take_properties(written: &mut Keywords) -> Keywords {
    match written.remove("properties") {
        Some(Value::Object(properties)) => properties,
        _ => Keywords::new(),
    }
}
