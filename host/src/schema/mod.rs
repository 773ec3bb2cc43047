//! JSON Schema from strangers: compiled offline, and checked within a bound on work.

mod cost;
mod draft;
mod lenient;
mod portable;

use std::sync::Arc;

pub(crate) use cost::pattern_states;
use jsonschema::{PatternOptions, Validator};
pub(crate) use lenient::as_meant;
pub(crate) use portable::{portable_input, portable_output};
use serde_json::Value;

use crate::types::json::{self, Share};
use crate::types::{Error, ErrorCode, KIB, OrInternal, Result, text};

const MAX_SCHEMA: usize = 256 * KIB;
/// Steps allowed for any value, and for each byte of it beyond that.
const BASE_STEPS: usize = 2_000_000;
const STEPS_PER_BYTE: usize = 8;
/// A few milliseconds at worst, which an async thread can spare.
const QUICK_STEPS: usize = 100_000;

pub(crate) struct Schema {
    validator: Validator,
    source: Arc<Value>,
    shape: cost::Shape,
}

impl Schema {
    pub fn compile(source: &Value) -> Result<Self> {
        ensure!(
            source.to_string().len() <= MAX_SCHEMA,
            InvalidManifest,
            "a schema may have {MAX_SCHEMA} bytes at most"
        );
        let shape = cost::Shape::of(source)?;
        let validator = jsonschema::options()
            .offline()
            .with_pattern_options(PatternOptions::regex().size_limit(256 * KIB))
            .should_validate_formats(true)
            .build(source)
            .map_err(|error| {
                err!(
                    InvalidManifest,
                    "not a usable JSON Schema: {}",
                    text::clip(&error.to_string(), 300)
                )
            })?;
        Ok(Self { validator, source: source.clone().into(), shape })
    }

    /// How many patterns `source` has. It compiles none.
    pub fn count_patterns(source: &Value) -> Result<usize> {
        Ok(cost::Shape::of(source)?.patterns)
    }

    /// A model's input as it is meant, for [`check`](Self::check). Keep the share while the value lives.
    pub async fn as_meant(&self, input: Value) -> Result<(Value, Share)> {
        as_meant(&self.source, input).await
    }

    /// Checks `value`, whose JSON text has `size` bytes, on another thread unless that is little work.
    /// A mismatch fails with `code`, and names the field without quoting its value.
    pub async fn check(
        self: &Arc<Self>,
        value: Value,
        size: usize,
        code: ErrorCode,
    ) -> Result<Value> {
        if size <= json::SMALL_JSON
            && self.shape.takes_at_most(QUICK_STEPS, &self.source, &value, size)
        {
            return self.validate(&value, code).map(|()| value);
        }
        let schema = self.clone();
        let check = move || {
            schema
                .check_within(BASE_STEPS + STEPS_PER_BYTE * size, &value, size, code)
                .map(|()| value)
        };
        tokio::task::spawn_blocking(check).await.or_internal("checking a schema")?
    }

    /// The same on this thread, refusing whatever is more than a little work.
    pub fn check_quickly(&self, value: &Value, size: usize, code: ErrorCode) -> Result<()> {
        self.check_within(QUICK_STEPS, value, size, code)
    }

    fn check_within(
        &self,
        steps: usize,
        value: &Value,
        size: usize,
        code: ErrorCode,
    ) -> Result<()> {
        let affordable = self.shape.takes_at_most(steps, &self.source, value, size);
        ensure!(
            affordable,
            TooLarge,
            "checking this value against its schema would take too many steps"
        );
        self.validate(value, code)
    }

    fn validate(&self, value: &Value, code: ErrorCode) -> Result<()> {
        let Err(error) = self.validator.validate(value) else { return Ok(()) };
        let path = text::clip(&error.instance_path().to_string(), 200).into_owned();
        let place = if path.is_empty() { String::new() } else { format!("at {path}: ") };
        let message = format!("{place}{}", text::clip(&error.masked().to_string(), 500));
        Err(Error::new(code, message).with("path", path))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(schema: &Value, value: &Value) -> Result<()> {
        let schema = Arc::new(Schema::compile(schema)?);
        let check = schema.check(value.clone(), value.to_string().len(), ErrorCode::InvalidInput);
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(check).map(drop)
    }

    #[test]
    fn a_mismatch_names_the_field_and_not_its_value() {
        let schema = json!({"properties": {"age": {"type": "integer"}}});
        let error = check(&schema, &json!({"age": "private"})).unwrap_err();
        assert!(
            error.message().contains("/age") && !error.message().contains("private"),
            "{error}"
        );
    }

    #[test]
    fn references_stay_inside_the_schema() {
        for reference in ["file:///etc/passwd", "http://127.0.0.1:1/schema", "#anchor", "#/missing"]
        {
            let error = check(&json!({"$ref": reference}), &json!({})).unwrap_err();
            assert_eq!(error.code(), ErrorCode::InvalidManifest, "{reference}");
        }
    }

    #[test]
    fn a_schema_that_doubles_its_work_at_each_level_is_refused() {
        let level = |n: u32| json!({"allOf": [{"$ref": format!("#/$defs/{}", n + 1)}, {"$ref": format!("#/$defs/{}", n + 1)}]});
        let mut defs: serde_json::Map<_, _> = (0..40).map(|n| (n.to_string(), level(n))).collect();
        defs.insert("40".into(), json!(true));
        assert!(check(&json!({"$ref": "#/$defs/0", "$defs": defs}), &json!({})).is_err());

        let branching = json!({"allOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}]});
        let nested = (0..60).fold(json!([]), |inner, _| json!([inner]));
        assert_eq!(check(&branching, &nested).unwrap_err().code(), ErrorCode::TooLarge);
        assert!(check(&json!({"$ref": "#"}), &json!({})).is_err());
    }

    #[test]
    fn patterns_are_charged_by_their_size_and_limited_in_number() {
        let (slow, text) = ("[ab]*a[ab]{2000}[cd]", "ab".repeat(8000));
        for (schema, value) in [
            (json!({"pattern": slow}), json!(text)),
            (json!({"patternProperties": {slow: true}}), json!({&text: 1})),
        ] {
            assert_eq!(check(&schema, &value).unwrap_err().code(), ErrorCode::TooLarge);
        }
        check(&json!({"pattern": "^[A-Za-z0-9+/]*={0,2}$"}), &json!(text.repeat(200))).unwrap();
        check(&json!({"pattern": "^[ab]{0,1000}$"}), &json!(text[..1000])).unwrap();
        assert!(
            check(&json!({"allOf": vec![json!({"pattern": "a"}); 65]}), &json!("a"))
                .unwrap_err()
                .message()
                .contains("64 patterns")
        );
    }

    #[test]
    fn comparing_values_is_charged_by_their_size() {
        let pair = json!([vec![0; 50_000], vec![0; 50_001]]);
        check(&json!({"uniqueItems": true}), &pair).unwrap();
        let many = json!({"allOf": vec![json!({"uniqueItems": true}); 1000]});
        assert_eq!(check(&many, &pair).unwrap_err().code(), ErrorCode::TooLarge);
        let each = json!({"$defs": {"a": {"const": vec![0; 50_000]}}, "items": {"allOf": vec![json!({"$ref": "#/$defs/a"}); 1000]}});
        assert_eq!(check(&each, &json!([pair[0]])).unwrap_err().code(), ErrorCode::TooLarge);
    }

    #[test]
    fn recursive_types_and_large_values_pass() {
        let tree = json!({"properties": {"$id": {"type": "integer"}, "children": {"items": {"$ref": "#"}}}});
        let deep = (0..50).fold(json!({"$id": 1}), |inner, _| json!({"children": [inner]}));
        check(&tree, &json!({"children": vec![deep; 500]})).unwrap();
    }
}
