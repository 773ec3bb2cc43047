//! JSON Schema from strangers: compiled offline, and checked within a bound on work.

mod cost;

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::settings::KIB;
use crate::{ErrorCode, Result, text};

const MAX_SCHEMA: usize = 256 * KIB;

pub(crate) struct Schema {
    validator: Validator,
    source: Value,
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
        Ok(Self { validator, source: source.clone(), shape })
    }

    /// Checks `value`, whose JSON text has `size` bytes. A mismatch fails with `code`, and names the
    /// field without quoting its value.
    pub fn check(&self, value: &Value, size: usize, code: ErrorCode) -> Result<()> {
        ensure!(
            self.shape.affordable(&self.source, value, size),
            TooLarge,
            "checking this value against its schema would take too many steps"
        );
        let Err(error) = self.validator.validate(value) else { return Ok(()) };
        let path = text::clip(&error.instance_path().to_string(), 200).into_owned();
        let place = if path.is_empty() { String::new() } else { format!("at {path}: ") };
        let message = format!("{place}{}", text::clip(&error.masked().to_string(), 500));
        Err(crate::Error::new(code, message).with("path", path))
    }

    /// Whether checking `size` bytes is too little work to be worth another thread.
    pub fn is_quick(&self, size: usize) -> bool {
        self.shape.is_quick(size)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(schema: &Value, value: &Value) -> Result<()> {
        Schema::compile(schema)?.check(value, value.to_string().len(), ErrorCode::InvalidInput)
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
    fn recursive_types_and_large_values_pass() {
        let tree = json!({"properties": {"$id": {"type": "integer"}, "children": {"items": {"$ref": "#"}}}});
        let deep = (0..50).fold(json!({"$id": 1}), |inner, _| json!({"children": [inner]}));
        check(&tree, &json!({"children": vec![deep; 500]})).unwrap();
    }
}
