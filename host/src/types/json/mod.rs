//! Reading JSON within limits.

mod room;
mod size;

use std::collections::HashSet;

use room::Room;
pub(crate) use room::{ARGUMENTS, OUTPUTS, Share, TEXTS};
use serde::de::{
    Deserialize, DeserializeOwned, Deserializer, Error as _, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;
pub use size::check_json_size;

use super::error::{Error, ErrorCode, OrInternal, Result};
use super::text::{clip, decode};
use crate::types::MIB;

/// Reads JSON from a file's bytes, as the host does: a byte order mark is ignored.
///
/// Fails with `invalid_input`, naming the line and column, also for a key that an object has twice; and
/// with `too_large`. An integer beyond 64 bits becomes a float, which suits a schema's bounds; pass data
/// through [`check_json_size`] first.
pub fn parse_json(bytes: &[u8]) -> Result<Value> {
    check_json_counts(bytes)?;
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
/// What a guest hands over needs no room up to this weight, as only so many guests run at once.
const LIGHT: usize = MIB;

/// Fails with `too_large` for JSON text that holds too many values to parse.
pub(crate) fn check_json_counts(json: &[u8]) -> Result<()> {
    size::Size::of(json).map(drop)
}

/// Parses JSON that a guest wrote, within a bound on memory. Malformed text fails with `code`.
pub(crate) async fn parse_guest_json(text: String, code: ErrorCode) -> Result<Value> {
    parse_in(&OUTPUTS, text, code).await.map(|(value, _)| value)
}

/// The same, with the value's share of `room`, which it waits for.
pub(crate) async fn parse_in(
    room: &'static Room,
    text: String,
    code: ErrorCode,
) -> Result<(Value, Share)> {
    let weigh = move |text: &str| {
        check_json_size(text.as_bytes()).map_err(|error| match error.code() {
            ErrorCode::InvalidInput => error.recode(code),
            _ => error,
        })
    };
    let parse = move |text: &str, share| match serde_json::from_str(text) {
        Ok(value) => Ok((value, share)),
        Err(error) => Err(Error::new(code, format!("not JSON: {error}"))),
    };
    if text.len() <= SMALL_JSON && weigh(&text)? <= LIGHT {
        return parse(&text, Share::default());
    }
    let in_turn = async move {
        let weighed = tokio::task::spawn_blocking(move || (weigh(&text), text));
        let (weight, text) = weighed.await.or_internal("measuring JSON")?;
        let share = match weight? {
            ..=LIGHT => Share::default(),
            weight => room.take(weight).await?,
        };
        tokio::task::spawn_blocking(move || parse(&text, share))
            .await
            .or_internal("parsing JSON")?
    };
    Box::pin(in_turn).await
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
pub fn read_as<T: DeserializeOwned>(value: Value, shape: &str) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause = error.to_string();
        let hint = if cause.ends_with('?') { String::new() } else { format!("; write {shape}") };
        err!(InvalidInput, "{}{hint}", clip(&cause, 300))
    })
}
