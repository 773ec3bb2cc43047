//! A pure tool: it needs no permission.

use std::collections::BTreeMap;

use skillhost_sdk::prelude::*;

const WORDS_PER_MINUTE: usize = 240;

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The text to measure.
    text: String,
    /// How many of the most used words to list; 3 by default.
    top: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Stats {
    characters: usize,
    words: usize,
    sentences: usize,
    reading_seconds: usize,
    /// Words with their counts, the most used first.
    top_words: Vec<(String, usize)>,
}

/// Count the words, sentences and characters of a text.
#[tool(idempotency = "safe")]
fn stats(Input { text, top }: Input) -> Stats {
    let mut counts = BTreeMap::<String, usize>::new();
    let (mut words, mut sentences, mut open) = (0, 0, false);
    for token in text.split_whitespace() {
        let word = token.trim_matches(|c: char| !c.is_alphanumeric());
        if !word.is_empty() {
            *counts.entry(word.to_lowercase()).or_default() += 1;
            (words, open) = (words + 1, true);
        }
        if open && token.trim_end_matches(['"', '\'', ')', '”']).ends_with(['.', '!', '?']) {
            (sentences, open) = (sentences + 1, false);
        }
    }
    let mut top_words: Vec<_> = counts.into_iter().collect();
    top_words.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    top_words.truncate(top.unwrap_or(3));
    Stats {
        characters: text.chars().count(),
        words,
        sentences: sentences + usize::from(open),
        reading_seconds: (words * 60).div_ceil(WORDS_PER_MINUTE),
        top_words,
    }
}
