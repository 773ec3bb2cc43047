//! The benchmark's workloads, the same in every host and natively.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Text {
    pub text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Number {
    pub n: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Counts {
    words: usize,
    characters: usize,
    longest: String,
}

pub fn count(Text { text }: Text) -> Counts {
    let words = || text.split_whitespace();
    let longest = words().max_by_key(|word| word.len()).unwrap_or_default().into();
    Counts { words: words().count(), characters: text.chars().count(), longest }
}

pub fn shout(Text { mut text }: Text) -> Text {
    text.make_ascii_uppercase();
    Text { text }
}

/// The edit distance between two made-up strings of this length.
pub fn distance(Number { n }: Number) -> Number {
    let string = |seed: u64| {
        (0..n).map(move |i| ((i ^ seed).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 61) as u8)
    };
    let (across, mut row): (Vec<u8>, Vec<u32>) = (string(1).collect(), (1..=n as u32).collect());
    for (letter, line) in string(77).zip(0..) {
        let (mut diagonal, mut left) = (line, line + 1);
        for (cell, other) in row.iter_mut().zip(&across) {
            left = (left + 1).min(*cell + 1).min(diagonal + u32::from(letter != *other));
            diagonal = std::mem::replace(cell, left);
        }
    }
    Number { n: row.pop().unwrap_or_default().into() }
}

/// Reads five values, and changes each.
pub fn store<E>(
    set: impl Fn(&str, &[u8]) -> Result<(), E>,
    get: impl Fn(&str) -> Result<Option<Vec<u8>>, E>,
) -> Result<Number, E> {
    let mut n = 0;
    for key in ["a", "b", "c", "d", "e"] {
        let old = get(key)?.and_then(|bytes| bytes.first().copied()).unwrap_or_default();
        set(key, &[old.wrapping_add(1); 16])?;
        n += 2;
    }
    Ok(Number { n })
}
