//! What an author does before there is a package: start a skill, build its component, try it, and test it.
//!
//! These are the library calls behind `skillhost new`, `build`, `run` and `test`.

/// A [`skillhost::Error`] with a code and a formatted message.
macro_rules! err {
    ($code:ident, $($message:tt)+) => { skillhost::Error::new(skillhost::ErrorCode::$code, format!($($message)+)) };
}

/// Returns an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        $condition.then_some(()).ok_or_else(|| err!($($error)+))?
    };
}

mod cache;
mod cases;
mod component;
mod fixtures;
mod instance;
mod matching;
pub mod project;
pub mod runtime;
mod steps;
mod suite;
mod tools;
mod trial;

pub use cache::interpreter_cache;
pub use suite::{TestOutcome, TestResult, TestSuite};
pub use trial::Trial;
