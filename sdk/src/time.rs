//! The host's clock. `std::time::SystemTime::now` panics in a skill.

use std::time::{Duration, SystemTime};

/// The current time. chrono takes it as `DateTime::<Utc>::from(time::now())`, and jiff as `Timestamp::try_from(time::now())?`.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(now_ms().max(0).unsigned_abs())
}

/// Milliseconds since the Unix epoch.
pub fn now_ms() -> i64 {
    crate::bindings::system::now_ms()
}
