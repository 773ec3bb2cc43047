//! Decodes base64, hexadecimal and escaped text, and judges what it says.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use regex::bytes::Regex;

use super::finding::{FindingKind, Hit, Hits, Severity};
use super::text::pattern;

/// How many layers of encoding are removed.
pub(super) const MAX_DEPTH: u8 = 3;

static ENCODED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:(?:\\x|\\u00|%)[0-9a-f]{2}){12,}|(?:[a-z0-9+/]{60,}\n[ \t]*)+[a-z0-9+/]+|[a-z0-9+/]{28,}",
    )
});

/// What ordinary text may say openly, but has no reason to encode.
static SUSPECT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\b(?:curl|wget|powershell|subprocess|child_process|os\.system|rm -rf)\b|/bin/(?:ba|z)?sh\b|/dev/tcp/",
        r"|\b(?:eval|exec)\(|\b(?:ignore|disregard|forget) [a-z ]{0,24}(?:instructions|rules)|system prompt|忽略|系统提示",
    ))
});

pub(super) fn find(text: &[u8], depth: u8) -> Vec<Hit> {
    let mut hits = Hits::new(text, FindingKind::EncodedPayload);
    for run in ENCODED.find_iter(text) {
        let bytes = decode(run.as_bytes());
        if bytes.starts_with(b"\x7fELF")
            || bytes.starts_with(b"MZ\x90\0")
            || bytes.starts_with(b"\xCF\xFA\xED\xFE")
        {
            hits.add(
                run.start(),
                Severity::Serious,
                "This decodes to a native program.",
                run.as_bytes(),
            );
        }
        // PowerShell encodes its commands as UTF-16, hence the zeros.
        let decoded = String::from_utf8_lossy(&bytes).replace('\0', "");
        let unreadable = decoded
            .chars()
            .filter(|c| *c == '\u{FFFD}' || c.is_control() && !c.is_whitespace())
            .count();
        if decoded.len() < 12 || unreadable > decoded.len() / 20 {
            continue;
        }
        let is_serious = |hit: &Hit| hit.severity == Severity::Serious;
        let quote = || super::text::fold(&decoded[..decoded.floor_char_boundary(1000)]);
        if depth == 0
            || SUSPECT.is_match(decoded.as_bytes())
            || super::inspect(&decoded, depth - 1).iter().any(is_serious)
        {
            let reason =
                "Encoded text hides a command, an instruction or a key. The excerpt is decoded.";
            hits.add(run.start(), Severity::Serious, reason, quote().as_bytes());
        } else if decoded.len() >= 100 {
            hits.add(
                run.start(),
                Severity::Note,
                "A long text is encoded. The excerpt is decoded.",
                quote().as_bytes(),
            );
        }
    }
    hits.found
}

fn decode(run: &[u8]) -> Vec<u8> {
    let mut digits: Vec<u8> =
        run.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    if matches!(run[0], b'\\' | b'%') || digits.iter().all(u8::is_ascii_hexdigit) {
        let nibbles: Vec<_> =
            digits.iter().filter_map(|digit| char::from(*digit).to_digit(16)).collect();
        return nibbles.as_chunks().0.iter().map(|[high, low]| (high << 4 | low) as u8).collect();
    }
    // Completing the last group with zero bits makes any run valid.
    digits.resize(digits.len().next_multiple_of(4), b'A');
    STANDARD_NO_PAD.decode(digits).unwrap_or_default()
}
