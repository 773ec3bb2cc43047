//! The sets of words that are both shown and stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a version stands in review.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum VersionState {
    /// Waits for review. Nobody can run it.
    Draft,
    /// May run.
    Approved,
    /// Failed review.
    Rejected,
    /// Taken back for good.
    Withdrawn,
}

/// What a key may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeyRole {
    /// Everything.
    Admin,
    /// Act for users, and record a user's own consent, secrets and bindings.
    App,
    /// Upload drafts under one name.
    Publisher,
    /// Use MCP, and nothing else.
    Mcp,
    /// Read the metrics.
    Monitor,
}

/// How a skill combines with others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Does the work.
    #[default]
    Primary,
    /// Shapes how the work is done.
    Modifier,
    /// Checks other skills' calls, where it is bound.
    Guard,
}

/// Where a job stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobStatus {
    /// A worker takes it once it is due.
    Queued,
    /// A worker holds its lease.
    Running,
    /// Until its skill is enabled, a guard can answer, or a person approves, consents or decides.
    Waiting,
    /// It succeeded.
    Completed,
    /// It failed, and runs again only if a person retries it.
    Dead,
    /// A person ended it.
    Cancelled,
}

/// Who wrote a notification, and about what.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NotificationKind {
    /// A skill, through `notify`.
    Message,
    /// The host: a job has failed, was refused, or waits. `data` has the `job`, if one was made, and the `problem`.
    Job,
    /// The host: a session that went on in the background asks something, or has ended. `data` is the session.
    Session,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// The selector picked the skill. Any call of it is a run of its own.
    Selected,
    /// The skill ran and its output passed.
    Completed,
    /// The skill ran and the call ended in an error.
    Failed,
    /// The call was refused before the skill ran.
    Skipped,
}

/// Why a skill ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    /// A caller or another skill named it.
    Explicit,
    /// A keyword, pattern or intent did, or it is a guard or a verifier that was asked.
    Rule,
    /// It was the most similar to the message.
    Semantic,
    /// An event or a change of stored state did.
    Event,
    /// The clock did, or a user's silence.
    Schedule,
}

display_as_serialized!(
    JobStatus,
    KeyRole,
    NotificationKind,
    Role,
    RunStatus,
    Trigger,
    VersionState
);
