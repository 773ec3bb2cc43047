//! One page of a list, and how to ask for it.

/// Which page of a list to read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The [`next`](Paged::next) of the page before. With none, it is the first.
    pub cursor: Option<String>,
    /// At most this many items.
    pub limit: u32,
}

impl Page {
    /// The whole list as one page.
    pub const ALL: Self = Self::first(u32::MAX);

    /// The first `limit` items.
    pub const fn first(limit: u32) -> Self {
        Self { cursor: None, limit }
    }
}

/// One page of a list. It may be short without being the last.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Paged<T> {
    /// Its items.
    pub items: Vec<T>,
    /// The cursor for the next page, if there may be one.
    pub next: Option<String>,
}

impl<T> Paged<T> {
    pub(crate) fn map<U>(self, convert: impl FnMut(T) -> U) -> Paged<U> {
        Paged { items: self.items.into_iter().map(convert).collect(), next: self.next }
    }
}
