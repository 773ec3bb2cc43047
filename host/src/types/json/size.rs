//! Measuring JSON text before it is parsed, without allocating.
//!
//! Parsed, `[0]` takes forty times its text and `{"":0}` a hundred, so a limit on bytes alone bounds little.

use crate::types::error::Result;

const MAX_OBJECTS: usize = 100_000;
const MAX_ARRAYS: usize = 250_000;
/// Of any kind, and keys too.
const MAX_VALUES: usize = 2_000_000;

/// What some text holds. It need not be valid JSON.
#[derive(Default)]
pub(super) struct Size {
    objects: usize,
    arrays: usize,
    strings: usize,
    string_bytes: usize,
    values: usize,
    /// Where the first integer starts that a parser would round.
    rounded_at: Option<usize>,
}

impl Size {
    /// Fails with `too_large` as soon as a count passes its limit.
    pub fn of(json: &[u8]) -> Result<Self> {
        let (mut size, mut at) = (Self::default(), 0);
        while let Some(&byte) = json.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'{' => size.objects += 1,
                b'[' => size.arrays += 1,
                b'"' => {
                    at = end_of_string(json, at);
                    size.strings += 1;
                    size.string_bytes += at - start;
                }
                b'-' | b'0'..=b'9' => {
                    while let Some(b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-') = json.get(at) {
                        at += 1;
                    }
                    if is_rounded(&json[start..at]) {
                        size.rounded_at.get_or_insert(start);
                    }
                }
                b't' | b'f' | b'n' => {}
                _ => continue,
            }
            size.values += 1;
            ensure!(
                size.objects <= MAX_OBJECTS
                    && size.arrays <= MAX_ARRAYS
                    && size.values <= MAX_VALUES,
                TooLarge,
                "JSON may hold {MAX_OBJECTS} objects, {MAX_ARRAYS} arrays and {MAX_VALUES} values and keys at most"
            );
        }
        Ok(size)
    }

    /// About how many bytes it takes as a `Value`: a slot for each value, and the least that a
    /// string, an array and an object allocate.
    fn weight(&self) -> usize {
        40 * self.values
            + 32 * self.strings
            + self.string_bytes
            + 144 * self.arrays
            + 640 * self.objects
    }
}

/// Returns about how many bytes of memory `json` takes once it is parsed.
///
/// Fails with `too_large` if it holds too many values, and with `invalid_input` for an integer beyond 64 bits.
pub fn check_json_size(json: &[u8]) -> Result<usize> {
    let size = Size::of(json)?;
    match size.rounded_at {
        Some(at) => Err(err!(
            InvalidInput,
            "the integer at byte {} does not fit 64 bits, and would be rounded; write it as a string",
            at + 1
        )),
        None => Ok(size.weight()),
    }
}

/// The place just after the closing quote of the string that goes on at `at`.
fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    json.len()
}

/// JavaScript and Go write a float below 1e21 with neither a point nor an exponent. Such a number
/// is its float's shortest form, and passes, as none of its digits changes.
fn is_rounded(number: &[u8]) -> bool {
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    if digits.len() < 19 || !digits.iter().all(u8::is_ascii_digit) {
        return false;
    }
    let is_exact = |text: &str| {
        text.parse::<i64>().is_ok()
            || text.parse::<u64>().is_ok()
            || text.parse::<f64>().is_ok_and(|float| float.to_string() == text)
    };
    digits.len() > 21 || !str::from_utf8(number).is_ok_and(is_exact)
}
