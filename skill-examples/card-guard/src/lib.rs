//! A guard: where it is bound, the host asks it before every call to another skill.

use skillhost_sdk::guard::{Call, Decision};
use skillhost_sdk::prelude::*;

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    ask_before: Vec<String>,
}

/// Decide whether a call to another skill may run.
#[tool]
fn before_call(call: Call) -> Result<Decision> {
    let Config { ask_before } = context::config()?;
    Ok(if holds_card(&call.input) {
        Decision::Deny("the input holds what looks like a payment card number".into())
    } else if ask_before.contains(&call.skill)
        || ask_before.contains(&format!("{}:{}", call.skill, call.tool))
    {
        Decision::Ask("the operator wants this call confirmed".into())
    } else {
        Decision::Allow
    })
}

fn holds_card(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            text.split(|c: char| !c.is_ascii_digit() && c != ' ' && c != '-').any(run_holds_card)
        }
        Value::Number(number) => run_holds_card(&number.to_string()),
        Value::Array(items) => items.iter().any(holds_card),
        Value::Object(fields) => fields.values().any(holds_card),
        _ => false,
    }
}

/// Whether any neighbouring groups of digits make a card number, as in "4111 1111 1111 1111 12".
fn run_holds_card(run: &str) -> bool {
    let groups: Vec<_> = run.split([' ', '-']).filter(|group| !group.is_empty()).collect();
    let spans = (1..=5).flat_map(|count| groups.windows(count));
    spans
        .filter(|span| span.iter().all(|group| group.len() >= 3))
        .any(|span| is_card(&span.concat()))
}

/// A card's length, a card network's first digit, and the Luhn checksum.
fn is_card(digits: &str) -> bool {
    let weighted = digits
        .bytes()
        .rev()
        .enumerate()
        .map(|(place, digit)| u32::from(digit & 0xf) << (place % 2));
    (14..=19).contains(&digits.len())
        && digits.starts_with(['2', '3', '4', '5', '6'])
        && weighted.map(|n| n / 10 + n % 10).sum::<u32>() % 10 == 0
}
