//! Text as people save it, and text that must stay short.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use super::error::{Error, Result};

/// UTF-8 text without a byte order mark, and with Unix line ends.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    let text = str::from_utf8(bytes)
        .map_err(|error| err!(InvalidInput, "not UTF-8 text ({error}); save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Reads all of `source`, failing with `too_large` as soon as it has more than `limit` bytes.
/// `name` is for messages.
pub fn read_limited(source: impl Read, name: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::file(name, error))?;
    check_length(bytes.len() as u64, name, limit).map(|()| bytes)
}

/// [`read_limited`] for the file at `path`.
pub fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let file = std::fs::File::open(path).map_err(|error| Error::file(path, error))?;
    check_length(file.metadata().map_err(|error| Error::file(path, error))?.len(), path, limit)?;
    read_limited(file, path, limit)
}

fn check_length(length: u64, name: &Path, limit: usize) -> Result<()> {
    ensure!(
        length <= limit as u64,
        TooLarge,
        "{} is over the limit of {limit} bytes",
        name.display()
    );
    Ok(())
}

/// At most `limit` characters, the last being an ellipsis if some were cut.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    let mut ends = text.char_indices().skip(limit - 1);
    match (ends.next(), ends.next()) {
        (Some((end, _)), Some(_)) => format!("{}…", &text[..end]).into(),
        _ => text.into(),
    }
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
pub fn shell_word(word: impl ToString) -> String {
    let word = word.to_string();
    if word.bytes().all(|b| b.is_ascii_alphanumeric() || b":/._-@".contains(&b)) {
        return word;
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
