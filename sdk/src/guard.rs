//! Types for a guard: a skill with `role = "guard"` and a tool named `before_call`.
//!
//! Where it is bound, the host asks it before every call to another skill. It runs with no
//! capabilities, and if it fails the call is denied.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The call that is about to run.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Call {
    /// The id of the called skill.
    pub skill: String,
    /// Its version.
    pub version: String,
    /// The called tool.
    pub tool: String,
    /// The tool's input.
    pub input: Value,
    /// The names of the call's attachments.
    pub attachments: Vec<String>,
}

/// A guard's answer.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(tag = "decision", content = "reason", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// The call may run.
    Allow,
    /// The call may not run, for this reason.
    Deny(String),
    /// The call needs the user's approval, for this reason.
    Ask(String),
}
