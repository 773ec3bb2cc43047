//! Running this skill's own tools later, for this caller.
//!
//! Needs the permission `schedule`, and `background` among the manifest's `scopes`.

use serde::Serialize;
use serde_json::json;

use crate::bindings::schedule as wit;
use crate::{Error, Result};

/// When a schedule fires.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum When<'a> {
    /// Five cron fields, in the caller's time zone or else UTC.
    Cron(&'a str),
    /// Once, at an RFC 3339 time.
    At(&'a str),
    /// At each event of this name, which the manifest's `events` must list.
    Event(&'a str),
    /// When a `kv` key with this prefix changes.
    State(&'a str),
    /// When the user has been silent for this long, such as `7d`.
    Inactive(&'a str),
}

/// Adds the schedule `name`, or replaces it. Fails if `input` does not fit `tool`.
pub fn set(name: &str, when: When, tool: &str, input: &impl Serialize) -> Result<()> {
    let mut schedule = serde_json::to_value(when)?;
    (schedule["tool"], schedule["input"]) = (json!(tool), serde_json::to_value(input)?);
    wit::open().and_then(|all| all.set(name, &schedule.to_string())).map_err(Error::from_host)
}

/// Removes the schedule `name`, and says whether it was there.
pub fn cancel(name: &str) -> Result<bool> {
    wit::open().and_then(|all| all.cancel(name)).map_err(Error::from_host)
}

/// The names of this caller's schedules.
pub fn names() -> Result<Vec<String>> {
    wit::open().and_then(|all| all.names()).map_err(Error::from_host)
}
