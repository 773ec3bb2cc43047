//! The one error type, with the codes that programs match on.

mod cause;
mod remedy;

use std::fmt;
use std::path::Path;
use std::time::Duration;

pub use cause::Cause;
use cause::field;
pub use remedy::{Field, Remedy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::approval::ApprovalRequest;
use super::permission::Permission;
use super::time;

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
    /// An endpoint has no URL for this caller.
    EndpointRequired,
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

/// A failure: a code, a message for people, and a [`Cause`] and a [`Remedy`] to act on.
///
/// The message may quote a skill's own words. Treat it as untrusted text.
#[derive(Debug, Clone, Serialize, JsonSchema, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Parts>);

/// The details show all that the typed fields hold, so only they are sent and stored.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Parts {
    code: ErrorCode,
    message: String,
    details: Map<String, Value>,
    #[serde(skip)]
    cause: Option<Cause>,
    #[serde(skip)]
    remedy: Option<Remedy>,
    #[serde(skip)]
    retryable: Option<bool>,
    #[serde(skip)]
    retry_after: Option<Duration>,
    #[serde(skip)]
    may_have_happened: bool,
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut parts = Box::<Parts>::deserialize(deserializer)?;
        (parts.cause, parts.remedy) =
            (Cause::read(&parts.details), field(&parts.details, "remedy"));
        parts.retryable = field(&parts.details, "retryable");
        parts.retry_after = field(&parts.details, "retry_after_ms").map(Duration::from_millis);
        parts.may_have_happened = parts.details.contains_key("may_have_happened");
        Ok(Self(parts))
    }
}

impl Error {
    /// An error with no details.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let (details, cause, remedy, retryable, retry_after, may_have_happened) =
            Default::default();
        let message = message.into();
        Self(Box::new(Parts {
            code,
            message,
            details,
            cause,
            remedy,
            retryable,
            retry_after,
            may_have_happened,
        }))
    }

    /// A failure with a code of the failing party's own, as skills and host tools report.
    pub fn failure(code: &str, message: impl Into<String>, retryable: bool) -> Self {
        Self::new(ErrorCode::SkillFailed, message)
            .because(Cause::Failure(code.into()))
            .retryable_if(retryable)
    }

    /// A failure to read or write the file at `path`.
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

    /// What went wrong, in words. It names no command or route: word the [`remedy`](Self::remedy) for your own reader.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What lies behind it, where the code does not say enough to act on.
    pub fn cause(&self) -> Option<&Cause> {
        self.0.cause.as_ref()
    }

    /// What would mend it, if the host knows.
    pub fn remedy(&self) -> Option<&Remedy> {
        self.0.remedy.as_ref()
    }

    /// All that is known of it, as JSON. The fields of each code are listed in the error reference.
    pub fn details(&self) -> &Map<String, Value> {
        &self.0.details
    }

    /// The permissions to ask for, after [`ErrorCode::PermissionRequired`].
    pub fn missing_permissions(&self) -> Vec<Permission> {
        match self.cause() {
            Some(Cause::MissingPermissions { missing, .. }) => missing.clone(),
            _ => Vec::new(),
        }
    }

    /// The version that could not be chosen without those.
    pub(crate) fn asking_version(&self) -> Option<&semver::Version> {
        let Cause::MissingPermissions { version, .. } = self.cause()? else { return None };
        version.as_ref()
    }

    /// The request to show the user, after `approval_required`.
    pub fn approval_request(&self) -> Option<ApprovalRequest> {
        let Cause::Approval(request) = self.cause()? else { return None };
        Some((**request).clone())
    }

    /// The code that a skill or a host tool has failed with, or else the host's.
    pub fn own_code(&self) -> String {
        match self.cause() {
            Some(Cause::Failure(code)) => code.clone(),
            _ => self.code().to_string(),
        }
    }

    /// Whether the same request may succeed later with nothing changed.
    pub fn is_retryable(&self) -> bool {
        self.0.retryable.unwrap_or(self.code() == ErrorCode::Busy)
    }

    /// How long to wait before trying again, if the host knows.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Whether the host is full, closing or without its database, which is no fault of the request.
    pub fn is_outage(&self) -> bool {
        self.code() == ErrorCode::Busy || self.cause() == Some(&Cause::Closing)
    }

    /// Puts what the error is about, such as a file name, before the message.
    #[must_use]
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    /// Puts more after the message.
    #[must_use]
    pub fn and(mut self, more: impl fmt::Display) -> Self {
        self.0.message = format!("{}; {more}", self.0.message);
        self
    }

    /// Adds a detail for the reader. The host acts on none.
    #[must_use]
    pub fn with(mut self, name: &str, detail: impl Serialize) -> Self {
        self.0.details.insert(name.into(), serde_json::json!(detail));
        self
    }

    /// Says what lies behind it.
    #[must_use]
    pub fn because(mut self, cause: Cause) -> Self {
        self.0.details.extend(cause.details());
        let passes = matches!(cause, Cause::GuardFailed(_));
        self.0.cause = Some(cause);
        if passes { self.retryable() } else { self }
    }

    /// Says what would mend it.
    #[must_use]
    pub fn remedied_by(mut self, remedy: Remedy) -> Self {
        self = self.with("remedy", &remedy);
        self.0.remedy = Some(remedy);
        self
    }

    /// For a request that lacks a value.
    pub(crate) fn needs(self, field: Field) -> Self {
        self.remedied_by(Remedy::Give { field })
    }

    pub(crate) fn retryable(self) -> Self {
        self.retryable_if(true)
    }

    pub(crate) fn retryable_if(mut self, retryable: bool) -> Self {
        self.0.retryable = Some(retryable);
        self.with("retryable", retryable)
    }

    /// Says that the same request may succeed after this long.
    #[must_use]
    pub fn retry_in(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self.with("retry_after_ms", time::millis(wait)).retryable()
    }

    /// What users, apps and skills may read of it. The host's own failures name its paths and its queries.
    #[must_use]
    pub fn without_internals(self) -> Self {
        if self.code() != ErrorCode::Internal || self.cause() == Some(&Cause::WorkerDied) {
            return self;
        }
        let mut plain = Self::new(ErrorCode::Internal, "the host failed; its log says why");
        plain.0.details.extend(
            self.0.details.get_key_value("run_id").map(|(name, id)| (name.clone(), id.clone())),
        );
        if self.may_have_happened() { plain.after_sending() } else { plain }
    }

    /// [`without_internals`](Self::without_internals), which go to the log.
    pub(crate) fn logged(self) -> Self {
        if self.code() == ErrorCode::Internal {
            tracing::error!(error = %self, run = field::<&str>(&self.0.details, "run_id"), "the host failed");
        }
        self.without_internals()
    }

    /// Whether the refusal is no decision: a guard or the hook could not give one.
    pub(crate) fn is_failed_guard(&self) -> bool {
        matches!(self.cause(), Some(Cause::GuardFailed(_)))
    }

    /// Marks the failure of a request that the other side may have acted on.
    pub(crate) fn after_sending(mut self) -> Self {
        self.0.may_have_happened = true;
        self.with("may_have_happened", true)
    }

    pub(crate) fn may_have_happened(&self) -> bool {
        self.0.may_have_happened
    }

    pub(crate) fn recode(mut self, code: ErrorCode) -> Self {
        self.0.code = code;
        self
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
