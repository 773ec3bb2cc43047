//! The hours in which a user gets no notifications.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Time;

use super::error::{Error, Result};
use super::text;
use super::time::zone;

/// A part of each day, written `22:00-07:00` or `22:00-07:00 Europe/Oslo`. With no zone it is in the
/// caller's. `off`, or the same time twice, means none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QuietHours {
    start: Time,
    end: Time,
    tz: Option<String>,
}

impl QuietHours {
    /// When they are over, if `now` is within them.
    pub(crate) fn end_after(&self, now: Timestamp, callers_tz: Option<&str>) -> Option<Timestamp> {
        let zone = zone(self.tz.as_deref().or(callers_tz)).ok()?;
        let local = zone.to_datetime(now);
        let (begun, not_over) = (local.time() >= self.start, local.time() < self.end);
        let quiet = if self.start <= self.end { begun && not_over } else { begun || not_over };
        let day = if not_over { local.date() } else { local.date().tomorrow().ok()? };
        // The later of two, for an end in the hour that the clocks repeat.
        quiet.then(|| zone.to_ambiguous_timestamp(day.to_datetime(self.end)).later().ok())?
    }
}

impl FromStr for QuietHours {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let bad = || {
            err!(
                InvalidInput,
                "{:?} is not a span of hours: write it like 22:00-07:00",
                text::clip(written, 60)
            )
        };
        let span = if written.trim().eq_ignore_ascii_case("off") { "0:00-0:00" } else { written };
        let (start, rest) = span.split_once(['-', '–']).ok_or_else(bad)?;
        let (end, tz) =
            rest.trim().split_once(' ').map_or((rest, None), |(end, tz)| (end, Some(tz.trim())));
        zone(tz)?;
        let time = |text: &str| {
            Time::strptime("%H:%M", text.trim().replace("24:00", "0:00")).map_err(|_| bad())
        };
        Ok(Self { start: time(start)?, end: time(end)?, tz: tz.map(String::from) })
    }
}

impl fmt::Display for QuietHours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.start.strftime("%H:%M"), self.end.strftime("%H:%M"))?;
        self.tz.iter().try_for_each(|tz| write!(f, " {tz}"))
    }
}

serialize_as_text!(QuietHours);

#[cfg(test)]
mod tests {
    use super::*;

    fn end(hours: &str, now: &str, tz: Option<&str>) -> Option<String> {
        hours
            .parse::<QuietHours>()
            .unwrap()
            .end_after(now.parse().unwrap(), tz)
            .map(|end| end.to_string())
    }

    #[test]
    fn hours_may_span_midnight_and_a_change_of_clocks() {
        let oslo = Some("Europe/Oslo");
        assert_eq!(
            end("22:00-07:00", "2027-03-27T21:00:00Z", oslo).unwrap(),
            "2027-03-28T05:00:00Z"
        );
        assert_eq!(
            end("22:00 – 7:00", "2027-01-01T05:59:00Z", oslo).unwrap(),
            "2027-01-01T06:00:00Z"
        );
        assert_eq!(
            end("22:00-02:30", "2027-10-31T01:15:00Z", oslo).unwrap(),
            "2027-10-31T01:30:00Z"
        );
        assert_eq!(end("22:00-07:00", "2027-01-01T06:00:00Z", oslo), None);
        assert_eq!(
            end("12:00-13:00 Asia/Tokyo", "2027-01-01T03:30:00Z", oslo).unwrap(),
            "2027-01-01T04:00:00Z"
        );
        assert_eq!(end("00:00-00:00", "2027-01-01T00:00:00Z", None), None);
        assert_eq!(end("Off", "2027-01-01T00:00:00Z", None), None);
        assert_eq!(
            end("22:00-24:00", "2027-01-01T23:00:00Z", None).unwrap(),
            "2027-01-02T00:00:00Z"
        );
    }

    #[test]
    fn malformed_hours_are_refused() {
        for text in ["", "22-7", "25:00-07:00", "22:00", "22:00-07:00 Mars/Base"] {
            assert!(text.parse::<QuietHours>().is_err(), "{text}");
        }
    }
}
