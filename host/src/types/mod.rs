//! The values that every layer uses: errors, ids, callers, permissions and times.

#[macro_use]
pub(crate) mod macros;

mod approval;
mod caller;
mod error;
mod id;
pub(crate) mod json;
mod kinds;
mod page;
mod permission;
mod quiet_hours;
mod sentence;
mod shutdown;
pub(crate) mod signature;
pub(crate) mod text;
pub(crate) mod time;
mod timing;
pub(crate) mod trace;
mod version_choice;
pub(crate) mod words;

pub use approval::ApprovalRequest;
pub use caller::{Caller, Scene, Scope};
pub(crate) use caller::{Tenants, check_id};
pub(crate) use error::OrInternal;
pub use error::{Cause, Error, ErrorCode, Field, Remedy, Result};
pub use id::{Digest, RunId, SkillId};
pub(crate) use id::{MAX_NAME, RunIds, check_identifier, check_name, new_id, random};
pub use kinds::{JobStatus, KeyRole, NotificationKind, Role, RunStatus, Trigger, VersionState};
pub use page::{Page, Paged};
pub use permission::{AddressRange, BaseUrl, Origin, Permission};
pub(crate) use permission::{is_private, permission_for};
pub use quiet_hours::QuietHours;
pub use sentence::Sentence;
pub(crate) use shutdown::Shutdown;
pub use timing::When;
pub(crate) use timing::{INACTIVE_TOPIC, STATE_TOPIC, event_topic};
pub(crate) use version_choice::MAX_VERSION;
pub use version_choice::VersionChoice;

pub(crate) const KIB: usize = 1024;
pub(crate) const MIB: usize = 1024 * KIB;
pub use trace::TraceId;
