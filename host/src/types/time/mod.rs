//! The host's clock, and times as people type them.

mod retry_after;
mod written;

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};
pub(crate) use retry_after::retry_after;
pub(crate) use written::parse_date;
pub use written::parse_time;

use super::error::Result;
use super::{text, words};

/// Everything that expires asks this clock, so tests can move it instead of sleeping.
#[derive(Clone)]
pub(crate) struct Clock(pub Arc<dyn Fn() -> Timestamp + Send + Sync>);

impl Clock {
    pub fn now(&self) -> Timestamp {
        (self.0)()
    }

    /// Now, as the database stores times.
    pub fn millis(&self) -> i64 {
        self.now().as_millisecond()
    }

    /// The time `span` from now, as the database stores times.
    pub fn after(&self, span: Duration) -> i64 {
        self.millis().saturating_add(millis(span))
    }
}

pub(crate) fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

pub(crate) fn days(count: u32) -> Duration {
    Duration::from_hours(24 * u64::from(count))
}

/// The time zone of this name, or with none UTC.
pub(crate) fn zone(name: Option<&str>) -> Result<TimeZone> {
    let unknown = |name| {
        err!(
            InvalidInput,
            "{:?} is not a time zone: use an IANA name such as Europe/Oslo",
            text::clip(name, 60)
        )
    };
    name.map_or(Ok(TimeZone::UTC), |name| TimeZone::get(name).map_err(|_| unknown(name)))
}

/// A time that the database stored.
pub(crate) fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
}

/// Reads a length of time such as `2s`, `90m`, `1h 30m` or `7d`. Fails with `invalid_input`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    const CHINESE_UNITS: [(&str, &str); 5] =
        [("周", "w"), ("天", "d"), ("小时", "h"), ("分钟", "m"), ("秒", "s")];
    let span = CHINESE_UNITS
        .iter()
        .fold(words::fold(text), |text, (word, unit)| text.replace(word, unit))
        .parse::<Span>()
        .ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| duration.try_into().ok())
        .ok_or_else(|| {
            err!(
                InvalidInput,
                "{text:?} is not a length of time: write it like 30s, 15m, 1h, 7d or 2w"
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_units_and_no_sign() {
        assert_eq!(parse_duration("1H 30m").unwrap(), Duration::from_secs(5400));
        assert_eq!(parse_duration("7d").unwrap(), Duration::from_secs(7 * 86_400));
        assert_eq!(parse_duration("１小时30分钟").unwrap(), Duration::from_secs(5400));
        for text in ["5", "-1h", "1 month"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
