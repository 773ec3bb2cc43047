//! From a file's bytes to the text that the checks read.

use std::borrow::Cow;
use std::iter::{once, repeat_n};
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use super::unicode::is_hidden;

/// The shortest stretch of a binary file that counts as text.
const MIN_STRING: usize = 16;

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-i)\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[nt\\])")
});

/// One way to read a file.
pub(super) struct Reading<'a> {
    pub content: Cow<'a, str>,
    pub has_lines: bool,
}

/// Compiles a pattern that ignores case. Its classes are ASCII, which keeps matching fast in any language.
pub(super) fn pattern(source: &str) -> Regex {
    let mut builder = RegexBuilder::new(source);
    builder.unicode(false).case_insensitive(true).build().expect("the scan's patterns are valid")
}

/// Every file is read as UTF-8, and also as UTF-16 if it looks so: a false byte order mark must hide nothing.
pub(super) fn readings<'a>(path: &str, bytes: &'a [u8]) -> Vec<Reading<'a>> {
    let mut readings = vec![utf8(bytes)];
    let zeros =
        |start| bytes.iter().take(4096).skip(start).step_by(2).filter(|byte| **byte == 0).count();
    let (even, odd) = (zeros(0), zeros(1));
    let big_endian = bytes.starts_with(b"\xFE\xFF") || even > 8 * (odd + 1);
    if big_endian || bytes.starts_with(b"\xFF\xFE") || odd > 8 * (even + 1) {
        let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let units = bytes.as_chunks().0.iter().map(|pair| unit(*pair));
        let content: String = char::decode_utf16(units).flatten().collect();
        // Fonts and other tables of 16-bit numbers have the same pattern of zeros, but many control characters.
        let controls = content.chars().filter(|c| c.is_control() && !c.is_whitespace()).count();
        if content.starts_with('\u{FEFF}') || controls <= 16 + bytes.len() / 200 {
            readings.insert(0, Reading { content: content.into(), has_lines: true });
        }
    }
    // Models are given the manifest's strings after parsing, when escapes have become characters.
    if path.ends_with("skill.toml") {
        let parsed = ESCAPE.replace_all(bytes, |escape: &Captures| {
            let code = str::from_utf8(&escape[0][2..])
                .ok()
                .and_then(|hex| u32::from_str_radix(hex, 16).ok());
            code.and_then(char::from_u32).filter(|c| *c != '\n').unwrap_or(' ').to_string()
        });
        readings.push(Reading {
            content: String::from_utf8_lossy(&parsed).into_owned().into(),
            has_lines: true,
        });
    }
    readings
}

/// Skips stray invalid bytes. Of a file that has many, only the longer stretches of text are kept.
fn utf8(bytes: &[u8]) -> Reading<'_> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Reading { content: text.into(), has_lines: true };
    }
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    let valid = bytes.utf8_chunks().map(|chunk| chunk.valid());
    if invalid <= 16 + bytes.len() / 50 {
        return Reading { content: valid.collect::<String>().into(), has_lines: true };
    }
    let strings = valid.filter(|text| text.len() >= MIN_STRING).flat_map(|text| [text, "\n"]);
    Reading { content: strings.collect::<String>().into(), has_lines: false }
}

/// Undoes what would split or disguise a word: hidden characters, full-width and styled letters, carriage
/// returns and line continuations. A removed line break is put back after its command, to keep line numbers.
pub(super) fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let mut joined = 0;
    for line in text.split('\n') {
        let whole = line.trim_end_matches(['\r', '\0']);
        let line = whole.strip_suffix('\\').unwrap_or(whole);
        if line.is_ascii() && !line.contains('\0') {
            folded.push_str(line);
        } else {
            for c in line.chars().filter(|c| *c != '\0' && !is_hidden(*c)) {
                // Only the first character of an expansion is kept, so that the text cannot grow.
                let is_plain = c.is_ascii() || ('\u{4E00}'..='\u{9FFF}').contains(&c);
                folded.extend(if is_plain { Some(c) } else { once(c).nfkc().next() });
            }
        }
        joined += 1;
        if line.len() == whole.len() {
            folded.extend(repeat_n('\n', std::mem::take(&mut joined)));
        }
    }
    folded
}
