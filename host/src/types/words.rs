//! Splitting text into words, for English and Chinese alike.

use std::collections::HashSet;
use std::sync::LazyLock;

static COMMON: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about all also am an and any are as at be been being but by can could did do does for from had has have he her here \
     him his how i if in into is it its just me my no not of on or our please she should so some than that the their them \
     then there these they this those to us was we were what when where which who why will with would you your m s d ll ve re t"
        .split(' ')
        .collect()
});

/// Whether a character is from a script that is written without spaces.
pub(crate) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3134f}')
}

/// Whether a character continues a word that spaces would end.
pub(crate) fn is_letter(c: char) -> bool {
    c.is_alphanumeric() && !is_unspaced(c)
}

/// Whether a lower-case word says little about a topic.
pub(crate) fn is_common(word: &str) -> bool {
    COMMON.contains(word)
}

/// Lower case, with full-width forms as their ASCII ones and each run of white space as one space.
pub(crate) fn fold(text: &str) -> String {
    let narrow = |c: char| {
        if ('！'..='～').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c }
    };
    text.chars()
        .map(narrow)
        .collect::<String>()
        .to_lowercase()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// The words of a text with their positions. Each character of an unspaced script is one.
pub(crate) fn split(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let (offset, first) = text[from..].char_indices().find(|(_, c)| c.is_alphanumeric())?;
        let rest = &text[from + offset..];
        let length = if is_unspaced(first) {
            first.len_utf8()
        } else {
            rest.find(|c| !is_letter(c)).unwrap_or(rest.len())
        };
        let start = from + offset;
        from = start + length;
        Some((start, &rest[..length]))
    })
}

/// How many words of a text are not common ones. Two Chinese characters count as one.
pub(crate) fn substance(text: &str) -> usize {
    let folded = fold(text);
    split(&folded)
        .filter(|(_, word)| !is_common(word))
        .map(|(_, word)| if word.starts_with(is_unspaced) { 1 } else { 2 })
        .sum::<usize>()
        / 2
}

/// About how many tokens a model would make of a text: a quarter for an ASCII character, and one for any other.
pub(crate) fn tokens(text: &str) -> usize {
    text.chars().map(quarter_tokens).sum::<usize>().div_ceil(4)
}

/// The longest start of `text` within `budget` [`tokens`].
pub(crate) fn within_tokens(text: &str, budget: usize) -> &str {
    let mut spent = 0;
    let over = text.char_indices().find(|(_, c)| {
        spent += quarter_tokens(*c);
        spent > budget * 4
    });
    over.map_or(text, |(end, _)| &text[..end])
}

fn quarter_tokens(c: char) -> usize {
    if c.is_ascii() { 1 } else { 4 }
}
