//! The one error type, with the codes that programs match on.

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::permission::Permission;

/// What every fallible function of this crate returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// No such skill, version, tool, file or record, or none that this caller may know of.
    NotFound,
    /// `skill.toml` or `SKILL.md` has a mistake.
    InvalidManifest,
    /// The archive or its component is malformed, altered or unsupported.
    InvalidPackage,
    /// A signature does not match the package.
    BadSignature,
    /// No key trusted for the publisher signed the package.
    Untrusted,
    /// The version is already published with other content.
    VersionExists,
    /// A draft, disabled, withdrawn, bound off, expired, or not meant for this scene.
    Unavailable,
    /// The signing key has been revoked.
    Revoked,
    /// A declared permission is not granted. See [`Error::missing_permissions`].
    PermissionRequired,
    /// A secret has no value for this caller.
    SecretRequired,
    /// A person must approve this call. See [`Error::approval_request`].
    ApprovalRequired,
    /// The API key is missing, unknown or revoked.
    Unauthenticated,
    /// A rule, hook or guard forbids it.
    Denied,
    /// An argument is malformed or fails its schema.
    InvalidInput,
    /// The skill's output is not JSON or fails its schema.
    InvalidOutput,
    /// The skill used up its fuel.
    OutOfFuel,
    /// The skill passed its deadline.
    Timeout,
    /// The skill asked for more memory than it may have.
    OutOfMemory,
    /// Something is over a limit of size or number.
    TooLarge,
    /// The skill crashed.
    Trap,
    /// The skill reported a failure. `details` has its own `code` and `retryable`.
    SkillFailed,
    /// The host is full, or its database is away, full or locked. Try again later.
    Busy,
    /// The request contradicts an earlier one.
    Conflict,
    /// A quota, budget or cooldown forbids it for now.
    OverBudget,
    /// A claim lacks observed evidence, or its evidence is stale. The task stays as it was.
    Unverified,
    /// The thing is not in a state from which this step is possible.
    IllegalTransition,
    /// The caller gave up before the call ended. Seen in run records.
    Cancelled,
    /// The skill's source code did not compile.
    BuildFailed,
    /// One of the skill's own test cases failed.
    TestFailed,
    /// The host's own database, disk or compiler failed in a way that waiting will not mend, or a registry failed.
    Internal,
}

display_as_serialized!(ErrorCode);

/// A failure: a code, a message that names the cause and the fix, and details to act on.
///
/// The message may quote a skill's own words. Treat it as untrusted text.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Parts>);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Parts {
    code: ErrorCode,
    message: String,
    details: Map<String, Value>,
}

impl Error {
    /// An error with no details.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self(Box::new(Parts { code, message: message.into(), details: Map::new() }))
    }

    /// A failure with a code of the failing party's own, as skills and host tools report.
    pub fn failure(code: &str, message: impl Into<String>, retryable: bool) -> Self {
        Self::new(ErrorCode::SkillFailed, message).with("code", code).with("retryable", retryable)
    }

    /// A failure to read or write the file at `path`.
    #[doc(hidden)]
    pub fn file(path: &Path, error: std::io::Error) -> Self {
        let code = match error.kind() {
            std::io::ErrorKind::NotFound => ErrorCode::NotFound,
            std::io::ErrorKind::AlreadyExists => ErrorCode::Conflict,
            std::io::ErrorKind::IsADirectory | std::io::ErrorKind::NotADirectory => {
                ErrorCode::InvalidInput
            }
            _ => ErrorCode::Internal,
        };
        Self::new(code, format!("{}: {error}", path.display()))
    }

    /// What went wrong.
    pub fn code(&self) -> ErrorCode {
        self.0.code
    }

    /// The cause and, where there is one, the fix.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What a program needs to act. The fields of each code are listed in the error reference.
    pub fn details(&self) -> &Map<String, Value> {
        &self.0.details
    }

    /// The permissions to ask for, after [`ErrorCode::PermissionRequired`].
    pub fn missing_permissions(&self) -> Vec<Permission> {
        self.detail("missing").unwrap_or_default()
    }

    /// Whether the same request may succeed later with nothing changed.
    pub fn is_retryable(&self) -> bool {
        self.detail("retryable").unwrap_or(self.code() == ErrorCode::Busy)
    }

    /// Puts what the error is about, such as a file name, before the message.
    #[must_use]
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    pub(crate) fn and(mut self, more: String) -> Self {
        self.0.message = format!("{}; {more}", self.0.message);
        self
    }

    /// Adds a detail.
    #[must_use]
    pub fn with(mut self, name: &str, detail: impl Serialize) -> Self {
        self.0.details.insert(name.into(), serde_json::json!(detail));
        self
    }

    /// What users, apps and skills may read of it. The host's own failures name its paths and its queries.
    pub(crate) fn without_internals(mut self) -> Self {
        if self.code() == ErrorCode::Internal && !self.0.details.contains_key("cut_off") {
            self.0.message = "the host failed; its log says why".into();
            self.0
                .details
                .retain(|name, _| ["run_id", "may_have_happened"].contains(&name.as_str()));
        }
        self
    }

    /// [`without_internals`](Self::without_internals), which go to the log.
    pub(crate) fn logged(self) -> Self {
        if self.code() == ErrorCode::Internal {
            tracing::error!(error = %self, run = self.detail::<String>("run_id"), "the host failed");
        }
        self.without_internals()
    }

    /// Marks a refusal that is no decision: this guard, or with none the hook, could not give one.
    pub(crate) fn of_failed_guard(self, guard: Option<&crate::SkillId>) -> Self {
        self.with("guard", guard).with("retryable", true)
    }

    pub(crate) fn is_failed_guard(&self) -> bool {
        self.code() == ErrorCode::Denied
            && self.0.details.contains_key("guard")
            && self.is_retryable()
    }

    /// Whether the host is full, closing or without its database, which is no fault of the work in hand.
    pub(crate) fn is_outage(&self) -> bool {
        self.code() == ErrorCode::Busy
            || self.0.details.contains_key("closing")
            || (self.code() == ErrorCode::Unavailable && self.is_retryable())
    }

    /// Marks the failure of a request that the other side may have acted on.
    pub(crate) fn after_sending(self) -> Self {
        self.with("may_have_happened", true)
    }

    pub(crate) fn recode(mut self, code: ErrorCode) -> Self {
        self.0.code = code;
        self
    }

    pub(crate) fn detail<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.0.details.get(name)?).ok()
    }
}

/// Turns failures of the host's own machinery into [`ErrorCode::Internal`], without putting the
/// machinery's error types into the public API as `From` would.
pub(crate) trait OrInternal<T> {
    fn or_internal(self, what: &str) -> Result<T>;
}

impl<T, E: fmt::Display> OrInternal<T> for Result<T, E> {
    fn or_internal(self, what: &str) -> Result<T> {
        self.map_err(|error| err!(Internal, "{what}: {error:#}"))
    }
}
