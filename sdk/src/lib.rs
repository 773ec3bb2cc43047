//! Write a skillhost skill in Rust: a typed function plus one attribute is a tool.
//!
//! ```
//! use skillhost_sdk::prelude::*;
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Note {
//!     text: String,
//! }
//!
//! /// Remember a note for this user.
//! #[tool]
//! fn remember(note: Note) -> Result<i64> {
//!     let notes = kv::open()?;
//!     let count = notes.increment("count", 1)?;
//!     notes.set(&format!("note/{count}"), &note.text)?;
//!     Ok(count)
//! }
//! ```
//!
//! Each call runs in a fresh instance, so statics do not outlive it. The standard library has no
//! clock, randomness or output on `wasm32-unknown-unknown`: use [`time`], [`random`] and [`log!`].
//! Anywhere else the capabilities are those of the `mock` host, so `cargo test` can call a tool.

pub mod artifacts;
pub mod attachments;
pub mod context;
pub mod files;
pub mod host_tools;
pub mod http;
pub mod kv;
#[cfg(not(target_arch = "wasm32"))]
pub mod mock;
pub mod model;
pub mod notify;
pub mod progress;
pub mod random;
pub mod schedule;
pub mod skills;
pub mod time;
pub mod verifier;
pub mod workflow;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod error;
#[cfg(target_arch = "wasm32")]
mod export;
pub mod guard;
#[cfg(target_arch = "wasm32")]
mod heap;

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code, missing_docs, reason = "generated glue for the component ABI")]
mod bindings {
    wit_bindgen::generate!({ path: "wit", world: "skill" });
    pub use skillhost::skill::*;
}

pub use error::{Error, Result};
#[cfg(not(target_arch = "wasm32"))]
use mock::bindings;
pub use serde_json;
pub use skillhost_sdk_macros::{tool, workflow};

/// What nearly every skill needs.
pub mod prelude {
    pub use crate::workflow::{
        Evidence, Next, ask, ask_for_file, choose, claim, done, goto, sleep,
    };
    pub use crate::{Error, Result, log, tool, workflow};
    pub use crate::{artifacts, attachments, context, files, guard, host_tools, http, kv};
    pub use crate::{model, notify, progress, random, schedule, skills, time, verifier};
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};
}

/// Adds a line to the call's log, formatted as by [`format!`]. `skillhost run` prints the log.
#[macro_export]
macro_rules! log {
    ($($arguments:tt)*) => { $crate::__private::log(&::std::format!($($arguments)*)) };
}
