//! Quotes a stranger's text so that it is safe to print and to store.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::keys::KEY;
use super::text::pattern;
use super::unicode::is_hidden;

const MAX_CHARS: usize = 120;

/// What could be a secret of a format that [`KEY`] does not know: a long token, or a password in a URL.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w+/-]{20,}|:[^\s:/@]+@"));

pub(super) fn excerpt(quote: &[u8]) -> String {
    let cut = |secret: &[u8]| [&secret[..6.min(secret.len() / 4)], "…".as_bytes()].concat();
    let quote =
        KEY.replace_all(&quote[..quote.len().min(8 * MAX_CHARS)], |key: &Captures| cut(&key[0]));
    let quote = TOKEN.replace_all(&quote, |token: &Captures| {
        let random = token[0]
            .iter()
            .filter(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
            .count();
        if random > 4 || token[0].ends_with(b"@") { cut(&token[0]) } else { token[0].to_vec() }
    });
    let mut shown = String::new();
    for c in
        String::from_utf8_lossy(&quote).split_whitespace().collect::<Vec<_>>().join(" ").chars()
    {
        if shown.chars().count() >= MAX_CHARS {
            return shown + "…";
        } else if is_hidden(c) || c.is_control() {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}
