//! The benchmark's workloads as a skill.

mod logic;

use logic::{Counts, Number, Text};
use skillhost_sdk::prelude::*;

/// Count words.
#[tool]
fn count(input: Text) -> Counts {
    logic::count(input)
}

/// Return the text in capitals.
#[tool]
fn shout(input: Text) -> Text {
    logic::shout(input)
}

/// Compute for long.
#[tool]
fn distance(input: Number) -> Number {
    logic::distance(input)
}

/// Use the store ten times.
#[tool]
fn store() -> Result<Number> {
    let store = kv::open()?;
    logic::store(|key, value| store.set_bytes(key, value), |key| store.get_bytes(key))
}
