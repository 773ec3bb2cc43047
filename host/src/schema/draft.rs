//! Where the drafts of JSON Schema differ in what a keyword means.

use serde_json::{Map, Value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Draft {
    Four,
    SixOrSeven,
    Of2019,
    Of2020,
}

impl Draft {
    pub fn of(root: &Value) -> Self {
        match root["$schema"].as_str().unwrap_or_default() {
            named if named.contains("draft-04") => Self::Four,
            named if named.contains("draft-0") => Self::SixOrSeven,
            named if named.contains("2019-09") => Self::Of2019,
            _ => Self::Of2020,
        }
    }

    /// Whether the keywords beside a `$ref` count.
    pub fn reads_beside_references(self) -> bool {
        self >= Self::Of2019
    }

    /// The schemas for an array's first items, and the one for the rest.
    pub fn items(self, keywords: &Map<String, Value>) -> (&[Value], Option<&Value>) {
        match (keywords.get("items"), keywords.get("prefixItems")) {
            (Some(Value::Array(first)), _) => (first, keywords.get("additionalItems")),
            (rest, Some(Value::Array(first))) if self == Self::Of2020 => (first, rest),
            (all, _) => (&[], all),
        }
    }
}
