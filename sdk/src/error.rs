use std::fmt;

use crate::bindings::types::Failure;

/// What tools and capabilities return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a tool or a capability failed. `?` turns any standard error into one with the code `error`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// A short word for programs, such as `unknown_city`.
    pub code: String,
    /// A sentence for people.
    pub message: String,
    /// Whether the same request may succeed later.
    pub retryable: bool,
}

impl Error {
    /// A failure that a retry will not mend.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), retryable: false }
    }

    /// Tells the caller that a retry may succeed.
    #[must_use]
    pub fn retryable(self) -> Self {
        Self { retryable: true, ..self }
    }

    pub(crate) fn from_host(Failure { code, message, retryable }: Failure) -> Self {
        Self { code, message, retryable }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new("error", error.to_string())
    }
}
