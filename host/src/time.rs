//! The host's clock, and times as people type them.

use std::sync::Arc;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp, civil, tz::TimeZone};

use crate::Result;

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
            crate::text::clip(name, 60)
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
    let span = text.trim().to_lowercase().parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| duration.try_into().ok())
        .ok_or_else(|| {
            err!(
                InvalidInput,
                "{text:?} is not a length of time: write it like 30s, 15m, 1h, 7d or 2w"
            )
        })
}

/// Reads a date or a time, year first: `2027-01-31`, `2027/1/31`, `2027-01-31 18:00` or
/// `2027-01-31T18:00:00+01:00`. It is in the zone `tz`, or else UTC, unless it has an offset.
/// A date means its first instant.
///
/// Fails with `invalid_input`, also for day-first and month-first dates, which are ambiguous.
pub fn parse_time(text: &str, tz: Option<&str>) -> Result<Timestamp> {
    let (text, zone) = (text.trim(), zone(tz)?);
    let civil = || {
        let date =
            || civil::Date::strptime("%Y-%m-%d", text.replace(['/', '.'], "-")).map(Into::into);
        let time = text.parse::<civil::DateTime>().or_else(|_| date()).ok()?;
        zone.to_timestamp(time).ok().filter(|_| time.year() >= 1970)
    };
    text.parse().ok().or_else(civil).ok_or_else(|| {
        err!(InvalidInput, "{text:?} is not an unambiguous date: write the year first, as in 2027-01-31 or 2027-01-31T18:00:00Z")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_date_agree() {
        for text in [
            "2027-01-31",
            " 2027/1/31 ",
            "2027.01.31",
            "2027-01-31 00:00",
            "2027-01-31T01:00:00+01:00",
        ] {
            assert_eq!(
                parse_time(text, None).unwrap().to_string(),
                "2027-01-31T00:00:00Z",
                "{text}"
            );
        }
    }

    #[test]
    fn ambiguous_dates_are_refused() {
        for text in ["01/02/2027", "01-02-27", "soon", "2027-02-30", ""] {
            assert!(parse_time(text, None).unwrap_err().message().contains("year first"), "{text}");
        }
    }

    #[test]
    fn durations_have_units_and_no_sign() {
        assert_eq!(parse_duration("1H 30m").unwrap(), Duration::from_secs(5400));
        assert_eq!(parse_duration("7d").unwrap(), Duration::from_secs(7 * 86_400));
        for text in ["5", "-1h", "1 month"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
