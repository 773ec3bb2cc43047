//! One version's compiled schemas, each compiled once however many tools name it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::Value;

use crate::schema::Schema;
use crate::types::{Digest, Result};

pub(crate) struct ToolSchemas {
    pub input: Arc<Schema>,
    pub output: Option<Arc<Schema>>,
}

type Compiled = OnceLock<Result<Arc<Schema>>>;

/// By the digest of the schema's text.
#[derive(Default)]
pub(super) struct Schemas(Mutex<HashMap<Digest, Arc<Compiled>>>);

impl Schemas {
    /// Blocks while it, or another thread, compiles.
    pub fn compile(&self, input: &Value, output: Option<&Value>) -> Result<ToolSchemas> {
        Ok(ToolSchemas {
            input: self.one(input)?,
            output: output.map(|output| self.one(output)).transpose()?,
        })
    }

    fn one(&self, source: &Value) -> Result<Arc<Schema>> {
        let digest = Digest::of(source.to_string().as_bytes());
        let compiled = self.0.lock().entry(digest).or_default().clone();
        compiled.get_or_init(|| Schema::compile(source).map(Arc::new)).clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tools_that_name_one_schema_share_its_validator() {
        let (schemas, shared, other) =
            (Schemas::default(), json!({"required": ["a"]}), json!({"required": ["b"]}));
        let first = schemas.compile(&shared, None).unwrap();
        let second = schemas.compile(&other, Some(&shared)).unwrap();
        assert!(Arc::ptr_eq(&first.input, &second.output.unwrap()));
        assert!(!Arc::ptr_eq(&first.input, &second.input));
    }
}
