//! Text as people save it, and text that must stay short.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::error::OrInternal;
use crate::{Error, ErrorCode, Result};

/// UTF-8 text without a byte order mark, and with Unix line ends.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    let text = str::from_utf8(bytes)
        .map_err(|error| err!(InvalidInput, "not UTF-8 text ({error}); save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Reads JSON from a file's bytes, as the host does: a byte order mark is ignored.
///
/// Fails with `invalid_input`, naming the line and column.
pub fn parse_json(bytes: &[u8]) -> Result<Value> {
    serde_json::from_str(&decode(bytes)?)
        .map_err(|error| err!(InvalidInput, "not valid JSON: {error}"))
}

/// JSON text of up to this many bytes is quick to handle on an async thread.
pub(crate) const SMALL_JSON: usize = 32 * 1024;
/// Parsed, an object takes over 600 bytes however short its text is.
const MAX_OBJECTS: usize = 100_000;

/// Fails with `too_large` for JSON text that would take far more memory to parse than its length suggests.
pub fn check_json_size(json: &[u8]) -> Result<()> {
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

/// Reads all of `source`, failing with `too_large` as soon as it has more than `limit` bytes.
/// `name` is for messages.
pub fn read_limited(source: impl Read, name: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::file(name, error))?;
    ensure!(
        bytes.len() <= limit,
        TooLarge,
        "{} is over the limit of {limit} bytes",
        name.display()
    );
    Ok(bytes)
}

/// [`read_limited`] for the file at `path`.
pub fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    read_limited(std::fs::File::open(path).map_err(|error| Error::file(path, error))?, path, limit)
}

/// At most `limit` characters, the last being an ellipsis if some were cut.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    let mut ends = text.char_indices().skip(limit - 1);
    match (ends.next(), ends.next()) {
        (Some((end, _)), Some(_)) => format!("{}…", &text[..end]).into(),
        _ => text.into(),
    }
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
pub(crate) fn read_as<T: serde::de::DeserializeOwned>(value: Value, shape: &str) -> Result<T> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| err!(InvalidInput, "{}; write {shape}", clip(&error.to_string(), 300)))
}

/// Whether a character can move the cursor, or reorder or hide the text around it.
pub fn is_deceptive(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

/// The items with commas between them.
pub(crate) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The choice that `word` is most likely a misspelling of.
pub(crate) fn closest<'a>(
    word: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = clip(word, 80).to_lowercase();
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(&word, choice), choice));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}

/// One word of a suggested command, safe to paste into a shell.
pub(crate) fn shell_word(word: impl ToString) -> String {
    let word = word.to_string();
    if word.bytes().all(|b| b.is_ascii_alphanumeric() || b":/._-@".contains(&b)) {
        return word;
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
