//! Reading JSON within limits.

use std::collections::HashSet;

use serde::de::{
    Deserialize, DeserializeOwned, Deserializer, Error as _, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;

use crate::error::OrInternal;
use crate::text::{clip, decode};
use crate::{Error, ErrorCode, Result};

/// Reads JSON from a file's bytes, as the host does: a byte order mark is ignored.
///
/// Fails with `invalid_input`, naming the line and column, also for a key that an object has twice.
pub fn parse_json(bytes: &[u8]) -> Result<Value> {
    let text = decode(bytes)?;
    from_json(text.as_bytes()).map_err(|error| err!(InvalidInput, "not valid JSON: {error}"))
}

/// As `serde_json::from_slice`, but it refuses a key that an object has twice.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).and_then(|DistinctKeys| serde_json::from_slice(json))
}

/// Any JSON in which no object repeats a key. A [`Value`] would keep the last and say nothing.
struct DistinctKeys;

impl<'de> Deserialize<'de> for DistinctKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty)?)),+) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("JSON")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self) = items.next_element()? {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some(key) = fields.next_key::<String>()? {
            if let Some(key) = keys.replace(key) {
                return Err(A::Error::custom(format!(
                    "the key {:?} is given twice",
                    clip(&key, 60)
                )));
            }
            fields.next_value::<Self>()?;
        }
        Ok(self)
    }
}

/// JSON text of up to this many bytes is quick to handle on an async thread.
pub(crate) const SMALL_JSON: usize = 32 * 1024;
/// Parsed, an object takes over 600 bytes however short its text is.
const MAX_OBJECTS: usize = 100_000;

/// Fails with `too_large` for JSON text that would take far more memory to parse than its length suggests.
pub fn check_json_size(json: &[u8]) -> Result<()> {
    if memchr::memchr_iter(b'{', json).count() <= MAX_OBJECTS {
        return Ok(());
    }
    let (mut objects, mut in_string, mut escaped) = (0, false, false);
    for &byte in json {
        objects += usize::from(byte == b'{' && !in_string);
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
    }
    ensure!(objects <= MAX_OBJECTS, TooLarge, "JSON may hold {MAX_OBJECTS} objects at most");
    Ok(())
}

/// Parses JSON that a guest wrote, within a bound on memory. Malformed text fails with `code`.
pub(crate) async fn parse_guest_json(text: String, code: ErrorCode) -> Result<Value> {
    let parse = move |text: &str| {
        serde_json::from_str(text).map_err(|error| Error::new(code, format!("not JSON: {error}")))
    };
    if text.len() <= SMALL_JSON {
        return parse(&text);
    }
    let count_and_parse = move || check_json_size(text.as_bytes()).and_then(|()| parse(&text));
    tokio::task::spawn_blocking(count_and_parse).await.or_internal("parsing JSON")?
}

/// Fails for a value that could not be read back once it is stored inside others, as JSON readers
/// stop at 128 levels.
pub(crate) fn check_depth(value: &Value) -> Result<()> {
    const MAX_DEPTH: usize = 100;
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(fields) => room > 0 && fields.values().all(|field| fits(field, room - 1)),
            _ => true,
        }
    }
    ensure!(
        fits(value, MAX_DEPTH),
        TooLarge,
        "JSON that is stored may be nested {MAX_DEPTH} levels deep at most"
    );
    Ok(())
}

/// `value` as a `T`. Fails with `invalid_input`, naming the cause and the `shape` to write.
pub(crate) fn read_as<T: DeserializeOwned>(value: Value, shape: &str) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause = error.to_string();
        let hint = if cause.ends_with('?') { String::new() } else { format!("; write {shape}") };
        err!(InvalidInput, "{}{hint}", clip(&cause, 300))
    })
}
