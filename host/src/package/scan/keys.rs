//! Private keys and access tokens, recognized by their issuers' formats.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::finding::{FindingKind, Hit, Hits, Severity};
use super::text::pattern;

pub(super) static KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-i)PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+[A-Za-z0-9+/]{40,}",
        r"|\b(?:A[KS]IA[A-Z0-9]{16}\b|gh[oprsu]_\w{36,}|github_pat_\w{50,}|glpat-[\w-]{20,}|(?:hf|npm)_[A-Za-z0-9]{34,}",
        r"|xox[abpr]-\d{8,}-[\w-]{20,}|[rs]k_live_\w{20,}|sk-[\w-]{32,}|AIza[\w-]{35})",
    ))
});

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| pattern("example|your|xxxx|12345|abcde|00000|dummy|sample"));

pub(super) fn find(text: &[u8]) -> Vec<Hit> {
    let mut hits = Hits::new(text, FindingKind::EmbeddedKey);
    for key in KEY.find_iter(text) {
        let sample = &key.as_bytes()[..key.len().min(100)];
        let is_varied = sample.iter().collect::<HashSet<_>>().len() >= 10;
        let is_words = sample.iter().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(byte));
        if is_varied && !is_words && !PLACEHOLDER.is_match(sample) {
            hits.add(
                key.start(),
                Severity::Serious,
                "This has the form of a private key or an access token.",
                sample,
            );
        }
    }
    hits.found
}
