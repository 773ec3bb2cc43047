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
//!
//! The names that most programs need are here. Each module holds all those of its topic.

#[macro_use]
pub mod types;

pub mod api;
pub mod capability;
pub mod catalog;
pub mod config;
pub mod executor;
pub mod input;
pub mod jobs;
pub mod llm;
pub mod package;
pub mod sandbox;
mod schema;
pub mod select;
pub mod sessions;
mod storage;
pub mod tasks;
pub mod worker;

pub use api::{Host, HostBuilder, Operator, Principal, User, Work, Worker};
#[doc(no_inline)]
pub use async_trait::async_trait;
pub use capability::{Attachment, HostTool, HostToolCall, ProgressListener};
pub use catalog::{
    Allowance, AuditFilter, Binding, BindingChange, GrantTerms, KeyTerms, OAuth, OPERATOR,
    PublishOptions,
};
pub use config::Settings;
pub use executor::{BeforeCall, Call, CallResult, Decision, PendingCall, Run, RunEnd, RunFilter};
#[doc(no_inline)]
pub use jiff::Timestamp;
pub use jobs::{Filter, NewSchedule, Retry};
#[cfg(feature = "embeddings")]
pub use llm::EmbeddingModel;
pub use llm::{Embedder, Model};
pub use package::{
    Contract, Criterion, Idempotency, Package, PublicKey, SigningKey, TaskBudget, check,
};
pub use sandbox::Compiler;
pub use select::{Query, Step, Turn};
#[doc(no_inline)]
pub use semver::{Version, VersionReq};
pub use sessions::{NewSession, Reply, Session, SessionStatus};
pub use tasks::{Evidence, EvidenceKind, Ruling, Stage};
pub use types::{
    BaseUrl, Caller, Digest, Error, ErrorCode, JobStatus, KeyRole, NotificationKind, Origin,
    Permission, QuietHours, Result, RunId, RunStatus, Scene, Scope, SkillId, When,
};
pub use worker::Webhook;

#[cfg(test)]
mod tests {
    /// As `docs/architecture.md` lists them.
    const LAYERS: &str = "api select sessions tasks worker executor capability jobs catalog sandbox package schema llm storage config types";

    #[test]
    fn imports_point_down_the_layers() {
        let (layers, path): (Vec<_>, _) =
            (LAYERS.split(' ').collect(), regex::Regex::new(r"crate::(\w+)").unwrap());
        for (position, layer) in layers.iter().enumerate() {
            let files =
                walkdir::WalkDir::new(format!("{}/src/{layer}", env!("CARGO_MANIFEST_DIR")));
            for file in
                files.into_iter().map(Result::unwrap).filter(|file| file.file_type().is_file())
            {
                let source = std::fs::read_to_string(file.path()).unwrap();
                for found in source
                    .lines()
                    .filter(|line| !line.contains("//"))
                    .flat_map(|line| path.captures_iter(line))
                {
                    assert!(
                        !layers[..position].contains(&&found[1]),
                        "{} uses {}",
                        file.path().display(),
                        &found[0]
                    );
                }
            }
        }
    }
}
