//! The id of the outside trace that a piece of work belongs to.

use std::fmt;

use tracing::Instrument;

tokio::task_local! {
    static CURRENT: Option<TraceId>;
}

/// The trace id of W3C Trace Context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TraceId(u128);

impl TraceId {
    /// Reads a `traceparent` header. One that is malformed counts as none, as the standard has it.
    pub fn from_traceparent(header: &str) -> Option<Self> {
        let parts: Vec<_> = header.trim().splitn(5, '-').collect();
        let is_hex = |(part, length): (&&str, usize)| {
            part.len() == length && part.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
        };
        let is_sound = parts.len() >= 4
            && parts.iter().zip([2, 32, 16, 2]).all(is_hex)
            && parts[0] != "ff"
            && (parts[0] != "00" || parts.len() == 4);
        let number = |place: usize| {
            u128::from_str_radix(parts.get(place)?, 16).ok().filter(|number| *number != 0)
        };
        number(2).and(number(1)).filter(|_| is_sound).map(Self)
    }

    /// Does `work` so that the runs that it makes, and their log lines, have this id.
    pub fn scope<W: Future>(id: Option<Self>, work: W) -> impl Future<Output = W::Output> {
        CURRENT.scope(id, work)
    }

    pub(crate) fn current() -> Option<Self> {
        CURRENT.try_with(|id| *id).ok().flatten()
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// `work` with this task's trace and log span, for another task to do.
pub(crate) fn carried<W: Future>(work: W) -> impl Future<Output = W::Output> {
    TraceId::scope(TraceId::current(), work.in_current_span())
}

#[cfg(test)]
mod tests {
    use super::TraceId;

    #[test]
    fn only_a_well_formed_header_counts() {
        let (id, parent) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
        let read = |header: String| TraceId::from_traceparent(&header).map(|id| id.to_string());
        assert_eq!(read(format!("00-{id}-{parent}-01")).as_deref(), Some(id));
        assert_eq!(read(format!("cc-{id}-{parent}-01-more")).as_deref(), Some(id));
        for bad in [
            format!("ff-{id}-{parent}-01"),
            format!("00-{id}-{parent}-01-more"),
            format!("00-{id}-{parent}"),
            format!("00-{:032}-{parent}-01", 0),
            format!("00-{id}-{:016}-01", 0),
            String::new(),
        ] {
            assert_eq!(read(bad.clone()), None, "{bad}");
        }
    }
}
