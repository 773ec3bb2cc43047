//! The host's clock. `std::time::SystemTime::now` panics in a skill.

/// Milliseconds since the Unix epoch.
pub fn now_ms() -> i64 {
    crate::bindings::system::now_ms()
}
