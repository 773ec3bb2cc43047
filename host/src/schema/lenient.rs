//! Reading a model's input as it is meant: `"3"` for 3, an object as JSON text, `null` for a field left out.
//!
//! A value changes only where the schema has no place for it as it is, so input that fits means what it
//! did. Nothing is refused for not fitting: the schema's own check comes afterwards.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::cost::{listed, target};
use super::draft::Draft;
use super::{BASE_STEPS, QUICK_STEPS};
use crate::types::json::{Share, TEXTS, check_json_size, from_json};
use crate::types::{Error, KIB, OrInternal, Result};

const MAX_DEPTH: usize = 128;
/// Decoded text that weighs less needs no share of memory.
const LIGHT: usize = 128 * KIB;
/// From here on, a float may be what is left of another integer.
const EXACT_BELOW: f64 = (1u64 << 53) as f64;

/// A set of JSON's types.
type Types = u8;
const NULL: Types = 1;
const BOOLEAN: Types = 2;
const INTEGER: Types = 4;
const FRACTION: Types = 8;
const STRING: Types = 16;
const ARRAY: Types = 32;
const OBJECT: Types = 64;

type Keywords = Map<String, Value>;
/// One way to fit a schema: the subschemas that all apply once each `anyOf` and `oneOf` is decided.
type Choice<'a> = Vec<&'a Keywords>;

/// A tool's or a workflow's input as its writer meant it, and the memory to hold while it lives.
pub(crate) async fn as_meant(schema: &Arc<Value>, mut input: Value) -> Result<(Value, Share)> {
    if input.is_null() || input.as_str().is_some_and(|text| text.trim().is_empty()) {
        input = Map::new().into();
    }
    let mut decoded = Decoded::default();
    if read_within(QUICK_STEPS / 4, schema, &mut input, &mut decoded)? {
        return Ok((input, decoded.share));
    }
    let schema = schema.clone();
    let go_on = move || {
        read_within(BASE_STEPS, &schema, &mut input, &mut decoded)?;
        Ok((input, decoded.share))
    };
    tokio::task::spawn_blocking(go_on).await.or_internal("reading the input")?
}

/// Whether it got through all of `input`.
fn read_within(
    steps: usize,
    root: &Value,
    input: &mut Value,
    decoded: &mut Decoded,
) -> Result<bool> {
    let mut reader = Reader { root, draft: Draft::of(root), steps, decoded };
    match reader.choices(root, 0).and_then(|choices| reader.read(&choices, input, 0)) {
        Ok(()) => Ok(true),
        Err(Stop::OutOfSteps) => Ok(false),
        Err(Stop::Refused(error)) => Err(error),
    }
}

/// The memory that the JSON inside strings has come to.
#[derive(Default)]
struct Decoded {
    weight: usize,
    share: Share,
}

enum Stop {
    OutOfSteps,
    Refused(Error),
}

struct Reader<'a, 'd> {
    root: &'a Value,
    draft: Draft,
    steps: usize,
    decoded: &'d mut Decoded,
}

impl<'a> Reader<'a, '_> {
    fn read(
        &mut self,
        choices: &[Choice<'a>],
        value: &mut Value,
        depth: usize,
    ) -> Result<(), Stop> {
        if depth == MAX_DEPTH || choices.iter().any(Vec::is_empty) {
            return Ok(());
        }
        let (mut types, mut fits) = (0, false);
        for choice in choices {
            let own = self.types(choice)?;
            types |= own;
            fits |= own & type_of(value) != 0 && choice.iter().all(|part| lists(part, value));
        }
        if let Value::String(text) = value
            && !fits
            && let Some(meant) = self.decode(text.trim(), types)?
        {
            *value = meant;
        }
        match value {
            Value::Number(number) if number.is_f64() && types & FRACTION == 0 => {
                let whole =
                    number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < EXACT_BELOW);
                if let Some(whole) = whole {
                    *number = (whole as i64).into();
                }
                Ok(())
            }
            Value::Array(items) => self.read_items(choices, items, depth + 1),
            Value::Object(fields) => self.read_fields(choices, fields, depth + 1),
            _ => Ok(()),
        }
    }

    fn read_items(
        &mut self,
        choices: &[Choice<'a>],
        items: &mut [Value],
        depth: usize,
    ) -> Result<(), Stop> {
        let (choices, draft) = (self.of_type(choices, ARRAY)?, self.draft);
        let fixed = choices.iter().flatten().map(|part| draft.items(part).0.len()).max();
        let mut inner = Vec::new();
        for (place, item) in items.iter_mut().enumerate() {
            if place <= fixed.unwrap_or_default() {
                inner = self.inside(&choices, |part| {
                    let (first, rest) = draft.items(part);
                    first.get(place).or(rest)
                })?;
            }
            self.read(&inner, item, depth)?;
        }
        Ok(())
    }

    fn read_fields(
        &mut self,
        choices: &[Choice<'a>],
        fields: &mut Keywords,
        depth: usize,
    ) -> Result<(), Stop> {
        let all = self.of_type(choices, OBJECT)?;
        let mut likely = Vec::new();
        for choice in &all {
            if all.len() == 1 || self.could_be(choice, fields)? {
                likely.push(choice.clone());
            }
        }
        let mut left_out = Vec::new();
        for (name, field) in fields.iter_mut() {
            let inner = self.inside(&likely, |part| {
                let others = part.get("additionalProperties");
                property(part, name).or(others.filter(|_| !part.contains_key("patternProperties")))
            })?;
            self.read(&inner, field, depth)?;
            // In a map, whose keys the schema does not name, a null may be meant.
            if field.is_null() && self.of_type(&inner, NULL)?.is_empty() {
                self.spend(all.iter().map(Vec::len).sum())?;
                if all.iter().flatten().any(|part| property(part, name).is_some()) {
                    left_out.push(name.clone());
                }
            }
        }
        left_out.iter().for_each(|name| drop(fields.remove(name)));
        Ok(())
    }

    /// What `text` stands for, if it is JSON of one of these types, or null.
    fn decode(&mut self, text: &str, types: Types) -> Result<Option<Value>, Stop> {
        let lower;
        let text = match text.as_bytes().first() {
            Some(b'{') if types & OBJECT != 0 => text,
            Some(b'[') if types & ARRAY != 0 => text,
            _ if text.len() <= 64 => {
                lower = text.to_ascii_lowercase();
                &lower
            }
            _ => return Ok(None),
        };
        self.spend(text.len() / 4)?;
        let weight = check_json_size(text.as_bytes()).map_err(Stop::Refused)?;
        if text.starts_with(['{', '[']) {
            self.decoded.weight += weight;
        }
        if self.decoded.weight > LIGHT {
            TEXTS.grow(&mut self.decoded.share, self.decoded.weight).map_err(Stop::Refused)?;
        }
        let meant = from_json(text.as_bytes()).ok();
        Ok(meant.filter(|meant| type_of(meant) & (types | NULL) & !STRING != 0))
    }

    /// Whether an object has the required fields of this choice, and the tag that names it.
    fn could_be(&mut self, choice: &Choice<'a>, fields: &Keywords) -> Result<bool, Stop> {
        for part in choice {
            for name in listed(part, &["required"]).filter_map(Value::as_str) {
                let own = property(part, name).and_then(Value::as_object);
                self.spend(1 + own.map_or(0, |own| allowed(own).len()))?;
                let is_other_tag = |field: &Value| {
                    own.is_some_and(|own| {
                        allowed(own).iter().all(Value::is_string) && !lists(own, field)
                    })
                };
                if fields.get(name).is_none_or(is_other_tag) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn choices(&mut self, schema: &'a Value, depth: usize) -> Result<Vec<Choice<'a>>, Stop> {
        self.spend(if depth < MAX_DEPTH { 1 } else { usize::MAX })?;
        let Value::Object(keywords) = schema else {
            return Ok(if *schema == false { Vec::new() } else { vec![Choice::new()] });
        };
        let reference = keywords.get("$ref").and_then(|reference| target(self.root, reference));
        if let Some(target) = reference.filter(|_| !self.draft.reads_beside_references()) {
            return self.choices(target, depth + 1);
        }
        let mut choices = vec![vec![keywords]];
        for part in reference.into_iter().chain(listed(keywords, &["allOf"])) {
            let more = self.choices(part, depth + 1)?;
            choices = self.both(&choices, &more)?;
        }
        for branches in ["anyOf", "oneOf"].iter().filter_map(|it| keywords.get(*it)?.as_array()) {
            let mut either = Vec::new();
            for branch in branches {
                either.extend(self.choices(branch, depth + 1)?);
            }
            choices = self.both(&choices, &either)?;
        }
        Ok(choices)
    }

    /// The choices for one item or field, whose schema `find` takes from each part.
    fn inside(
        &mut self,
        choices: &[Choice<'a>],
        find: impl Fn(&'a Keywords) -> Option<&'a Value>,
    ) -> Result<Vec<Choice<'a>>, Stop> {
        let mut all = Vec::new();
        for choice in choices {
            self.spend(choice.len())?;
            let mut own = vec![Choice::new()];
            for schema in choice.iter().filter_map(|part| find(part)) {
                let more = self.choices(schema, 0)?;
                own = self.both(&own, &more)?;
            }
            all.extend(own);
        }
        Ok(all)
    }

    fn both(
        &mut self,
        these: &[Choice<'a>],
        those: &[Choice<'a>],
    ) -> Result<Vec<Choice<'a>>, Stop> {
        let mut pairs = Vec::new();
        for (this, that) in these.iter().flat_map(|this| those.iter().map(move |that| (this, that)))
        {
            // A pair stays in memory, so it costs more than a step's time.
            self.spend(16 + this.len() + that.len())?;
            pairs.push([&this[..], &that[..]].concat());
        }
        Ok(pairs)
    }

    fn of_type(&mut self, choices: &[Choice<'a>], wanted: Types) -> Result<Vec<Choice<'a>>, Stop> {
        let mut kept = Vec::new();
        for choice in choices {
            if self.types(choice)? & wanted != 0 {
                kept.push(choice.clone());
            }
        }
        Ok(kept)
    }

    fn types(&mut self, choice: &Choice<'a>) -> Result<Types, Stop> {
        let mut types = Types::MAX;
        for part in choice {
            self.spend(1 + allowed(part).len())?;
            types &= listed(part, &["type"]).map(named_type).reduce(|a, b| a | b).unwrap_or(types);
            types &= allowed(part).iter().map(type_of).reduce(|a, b| a | b).unwrap_or(types);
        }
        Ok(types)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps = self.steps.checked_sub(steps).ok_or(Stop::OutOfSteps)?;
        Ok(())
    }
}

fn property<'a>(keywords: &'a Keywords, name: &str) -> Option<&'a Value> {
    keywords.get("properties")?.get(name)
}

/// The values under `enum` or `const`.
fn allowed(keywords: &Keywords) -> &[Value] {
    let listed = keywords.get("enum").and_then(Value::as_array).map(Vec::as_slice);
    listed.or(keywords.get("const").map(std::slice::from_ref)).unwrap_or_default()
}

/// Whether `value` is among those, if there are any.
fn lists(keywords: &Keywords, value: &Value) -> bool {
    allowed(keywords).is_empty() || allowed(keywords).contains(value)
}

fn named_type(name: &Value) -> Types {
    match name.as_str() {
        Some("null") => NULL,
        Some("boolean") => BOOLEAN,
        Some("integer") => INTEGER,
        Some("number") => INTEGER | FRACTION,
        Some("string") => STRING,
        Some("array") => ARRAY,
        Some("object") => OBJECT,
        _ => Types::MAX,
    }
}

fn type_of(value: &Value) -> Types {
    match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if number.as_f64().is_some_and(|it| it.fract() == 0.0) => INTEGER,
        Value::Number(_) => FRACTION,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}
