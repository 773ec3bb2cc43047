//! What a person is asked before a call may run.

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::SkillId;

/// A call that waits for approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// Approve this, then repeat the call with it.
    pub id: String,
    /// One line for a button, written by the host from the input. It may leave things out.
    pub summary: String,
    /// Why a hook or a guard asked; absent if the tool always does.
    pub reason: Option<String>,
    /// The skill.
    pub skill: SkillId,
    /// The version.
    #[schemars(with = "String")]
    pub version: Version,
    /// The tool.
    pub tool: String,
    /// The whole input.
    pub input: Value,
    /// The names of the call's attachments.
    pub attachments: Vec<String>,
    /// Who may approve it, beside admins.
    pub user: Option<String>,
    /// The organization that the call was made in.
    pub org: Option<String>,
    /// By when it must be approved and used.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}
