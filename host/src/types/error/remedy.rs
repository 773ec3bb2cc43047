//! What would mend a failure, as data. Each front end words it for its own reader.

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::types::caller::Scope;
use crate::types::id::SkillId;
use crate::types::permission::{Origin, Permission};

/// The action that lifts a refusal, or the place to look. It is an error's detail `remedy`, with its kind as `action`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a field is the argument of that name to the action")]
pub enum Remedy {
    /// Give the request this value.
    Give { field: Field },
    /// Grant permissions.
    Grant { skill: SkillId, permissions: Vec<Permission>, scope: Scope, in_groups: bool },
    /// Set a secret's value. It has an `origin` if that is an endpoint's, and not in the manifest.
    SetSecret {
        skill: SkillId,
        version: Version,
        name: String,
        scope: Scope,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        origin: Option<Origin>,
    },
    /// Set an endpoint's URL.
    SetEndpoint { skill: SkillId, name: String, scope: Scope },
    /// Approve a request, and repeat the call with it.
    Approve { request: String },
    /// Bind a skill on.
    Bind { skill: SkillId },
    /// Bind a skill with a config.
    Configure { skill: SkillId },
    /// Remove an admin's binding.
    Unbind { skill: SkillId, scope: Scope },
    /// Remove a user's preference.
    RemovePreference { skill: SkillId, scope: Scope },
    /// Enable a skill or a publisher.
    Enable { target: String },
    /// Have this user turn on a skill that is opt-in.
    OptIn { skill: SkillId, scope: Scope },
    /// End a skill's deprecation.
    Undeprecate { skill: SkillId },
    /// Disable a skill.
    Disable { skill: SkillId },
    /// Approve a draft.
    ApproveVersion { skill: SkillId, version: Version },
    /// Release a held version.
    Promote { skill: SkillId, version: Version },
    /// Withdraw a version.
    Withdraw { skill: SkillId, version: Version },
    /// Have an admin delete drafts.
    DeleteDrafts { publisher: String },
    /// Trust a publisher's key.
    Trust { publisher: String },
    /// Sign a package with the operator's key, and publish it again.
    Countersign,
    /// Look at a skill.
    Show { skill: SkillId },
    /// Ask what decides for this caller.
    Explain { skill: SkillId },
    /// Look at the trusted keys.
    ListTrustedKeys,
    /// Look at the API keys.
    ListApiKeys,
    /// Make an API key.
    CreateApiKey,
    /// Start a skill's workflow instead.
    StartSession { skill: SkillId },
    /// Read a skill's instructions instead.
    Load { skill: SkillId },
    /// Cancel a session.
    CancelSession { session: String },
    /// Retry a job.
    RetryJob { job: String },
    /// Retry a job, and have it repeat or skip an effect.
    RepeatOrSkip { job: String },
    /// Decide a task. With none, stop some of the user's.
    DecideTask { task: Option<String> },
    /// Give the host a chat model.
    ConfigureModel,
    /// Install the interpreters that run scripts.
    InstallRuntime,
    /// Start a skill's folder.
    NewSkill,
    /// Build a skill's component.
    Build,
    /// Make a package of a folder.
    Pack,
    /// Make a signing key.
    GenerateKey,
}

/// A value that a request can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Field {
    /// The tool to call.
    Tool,
    /// An idempotency key.
    IdempotencyKey,
    /// The caller's user.
    User,
    /// The caller's group.
    Group,
    /// The caller's conversation.
    Conversation,
    /// The key that must have signed a package.
    Key,
    /// The origin that may receive a secret.
    Origin,
    /// The database's URL.
    Database,
    /// Another home folder.
    Home,
    /// The word that a version's serious findings are accepted.
    AcceptFindings,
    /// The word that an older commit or version is wanted.
    AllowOlder,
}
