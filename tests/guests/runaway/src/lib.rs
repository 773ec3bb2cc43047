//! The skill that the demo stops.

use skillhost_sdk::prelude::*;

/// Count forever.
#[tool]
fn spin() -> u64 {
    let mut count = 0u64;
    loop {
        count = std::hint::black_box(count.wrapping_add(1));
    }
}
