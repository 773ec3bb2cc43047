//! Whether a value is as expected, and if not, how it differs.

use serde_json::Value;

/// In `pattern`, a `*` stands for any text.
pub(super) fn text_fits(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let (first, last) = (parts.next().unwrap_or_default(), parts.next_back());
    let Some(rest) = text.strip_prefix(first) else { return false };
    let Some(last) = last else { return rest.is_empty() };
    parts
        .try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
        .is_some_and(|rest| rest.ends_with(last))
}

/// `actual` in the terms of `expected`, so that the two are equal if it fits: an object loses the
/// fields that are not named, and what a pattern matches becomes that pattern.
fn project(expected: &Value, actual: &Value) -> Value {
    match (expected, actual) {
        (Value::Object(named), Value::Object(_)) if !named.is_empty() => named
            .iter()
            .map(|(name, field)| (name.clone(), project(field, &actual[name])))
            .collect(),
        (Value::Array(_), Value::Array(items)) => {
            items.iter().enumerate().map(|(n, item)| project(&expected[n], item)).collect()
        }
        (Value::String(pattern), Value::String(text)) if text_fits(pattern, text) => {
            expected.clone()
        }
        (Value::String(pattern), other) if pattern == "*" && !other.is_null() => expected.clone(),
        (Value::Number(a), Value::Number(b))
            if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() =>
        {
            expected.clone()
        }
        _ => actual.clone(),
    }
}

/// A diff, unless `actual` fits.
pub(super) fn difference(expected: &Value, actual: &Value) -> Option<String> {
    let actual = Some(project(expected, actual)).filter(|actual| actual != expected)?;
    let (expected, actual) = (format!("{expected:#}\n"), format!("{actual:#}\n"));
    Some(
        similar::TextDiff::from_lines(&expected, &actual)
            .unified_diff()
            .header("expected", "actual")
            .to_string(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text) in
            [("a", "a"), ("*", ""), ("a*", "a\nb"), ("*b*d", "abcbd"), ("a*a", "aa")]
        {
            assert!(text_fits(pattern, text), "{pattern}");
        }
        for (pattern, text) in [("a", "ab"), ("a*a", "a"), ("*b*b", "ab"), ("", "a")] {
            assert!(!text_fits(pattern, text), "{pattern}");
        }
    }

    #[test]
    fn only_named_fields_count_and_lists_count_whole() {
        let fits = |expected| {
            difference(&expected, &json!({"id": 1.0, "tags": ["a", "b"], "more": {"x": 1}}))
                .is_none()
        };
        assert!(fits(json!({"id": 1, "tags": ["*", "b"], "more": "*", "gone": null})));
        for other in [
            json!({"id": "1"}),
            json!({"tags": ["a"]}),
            json!({"tags": ["a", "b", "c"]}),
            json!({"gone": "*"}),
            json!({"more": {}}),
        ] {
            assert!(!fits(other.clone()), "{other}");
        }
    }
}
