//! Runs signed WebAssembly skills for a chat platform, each call in a fresh sandbox that holds only
//! what was granted.
//!
//! ```no_run
//! use skillhost::{Call, Caller, Host};
//!
//! # async fn chat() -> skillhost::Result<()> {
//! let host = Host::builder("/var/lib/skillhost").open().await?;
//! let input = serde_json::json!({"text": "Buy milk"});
//! let call = Call::new("acme/notes".parse()?, input, Caller::user("ann")).tool("remember");
//! println!("{}", host.call(call).await?.output);
//! host.close().await
//! # }
//! ```
//!
//! [`Host`] picks skills and runs calls and sessions, a [`Worker`] does what is due in the background,
//! [`Operator`] and [`User`] change what may run, and [`Package`] is what authors
//! ship. The feature `postgres` adds PostgreSQL beside SQLite, `embeddings` a local embedding model, and `oci` registries.

#[macro_use]
mod macros;

mod agenda;
mod approval;
mod author;
mod background;
mod call;
mod caller;
mod capability;
mod catalog;
mod error;
mod gate;
mod host;
mod id;
mod json;
mod model;
mod package;
mod permission;
mod quiet;
mod sandbox;
mod schema;
mod select;
mod settings;
mod store;
mod text;
mod time;
mod when;
mod words;
mod workflow;

pub use agenda::{
    Filter, Fired, Job, JobStatus, NewSchedule, Notification, NotificationKind, Retry, Schedule,
};
pub use approval::ApprovalRequest;
#[doc(no_inline)]
pub use async_trait::async_trait;
pub use background::Webhook;
pub use call::{
    BeforeCall, Call, CallResult, Decision, Interval, PendingCall, Run, RunEnd, RunFilter,
    RunStatus, Sample, Spent, Stats, Trigger,
};
pub use caller::{Caller, Scene, Scope};
pub use capability::{Artifact, Attachment, HostTool, HostToolCall};
pub use catalog::{
    Allowance, ApiKey, AuditEntry, AuditFilter, Binding, BindingChange, Content, Difference,
    Encoding, Explanation, Grant, GrantTerms, KeyRole, KeyTerms, NewApiKey, OAuth, OPERATOR,
    PermissionCheck, Preference, PreferenceCheck, PublishOptions, Published, Review, Scoped,
    SecretInfo, SkillDetails, SkillStatus, SkillSummary, Taken, TrustedKey, Upgrade, VersionCheck,
    VersionChoice, VersionState, VersionSummary,
};
pub use error::{Error, ErrorCode, Result};
pub use gate::{Evidence, EvidenceKind, Findings, Report, Ruling, Stage, Task};
pub use host::{
    Backlog, Host, HostBuilder, ImportReport, Imported, Installation, Operator, Principal, Refused,
    RunDetails, User, Work, Worked, Worker,
};
pub use id::{Digest, RunId, SkillId};
#[doc(no_inline)]
pub use jiff::Timestamp;
pub use model::{Message, Model};
pub use package::{
    Approval, Contract, Criterion, DeclaredTrigger, Idempotency, Inspection, Kind, Limits,
    Manifest, Package, PublicKey, Reference, Role, SecretUse, SigningKey, TaskBudget, Tool,
    Workflow, check,
};
pub use permission::{AddressRange, Origin, Permission};
pub use quiet::QuietHours;
pub use sandbox::Compiler;
#[cfg(feature = "embeddings")]
pub use select::EmbeddingModel;
pub use select::{
    Candidate, Confusion, Embedder, Evaluation, Offer, Pick, Plan, PlanPrompt, Query, Selection,
    Step, Suggestion, Turn, TurnTool,
};
#[doc(no_inline)]
pub use semver::{Version, VersionReq};
pub use settings::{
    BackgroundSettings, Ceilings, CompilerLimits, Concurrency, NotificationSettings, Quotas,
    Retention, SelectionSettings, ServerSettings, Settings,
};
pub use when::When;
pub use workflow::{Question, Reply, Session, SessionStatus};

/// What the `skillhost` binary of the same version shares with this crate. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::author::{
        TestOutcome, TestResult, TestSuite, Trial, component_path, componentize,
    };
    pub use crate::json::{check_json_size, from_json, parse_json};
    pub use crate::text::{is_deceptive, read_file, read_limited};
    pub use crate::time::{parse_duration, parse_time};
}
