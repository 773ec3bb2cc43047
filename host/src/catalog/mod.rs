//! What is published, who trusts it and who may use it: stored in the database, read from memory.

mod access;
mod allowances;
mod api_keys;
mod audit;
mod bindings;
mod bundles;
mod cache;
mod changes;
mod companions;
mod content;
mod damage;
mod edit;
mod explain;
mod grants;
mod lifecycle;
mod listing;
mod loading;
mod oauth;
mod outline;
mod precedence;
mod preferences;
mod publish;
mod resolve;
mod review;
mod schemas;
mod secrets;
mod sign_ins;
mod skill;
mod trust;
mod version_choice;
mod waiters;

use std::sync::Arc;

pub(crate) use access::Access;
pub use allowances::Allowance;
pub use api_keys::{ApiKey, KeyRole, KeyTerms, NewApiKey};
pub use audit::{AuditEntry, AuditFilter};
pub use bindings::{Binding, BindingChange};
pub(crate) use changes::{Change, Touched};
pub use content::{Content, Encoding};
pub(crate) use edit::{Actor, EDITS, Edit};
pub use explain::{Explanation, PermissionCheck, PreferenceCheck, VersionCheck};
pub use grants::{Grant, GrantTerms};
pub(crate) use lifecycle::{Transition, check_reason};
pub use listing::{Scoped, SkillDetails, SkillStatus, SkillSummary, VersionSummary};
pub use oauth::OAuth;
pub(crate) use oauth::{Renewal, Tokens};
pub use preferences::Preference;
pub use publish::{PublishOptions, Published};
pub use resolve::Upgrade;
pub(crate) use resolve::{Resolved, Use};
pub use review::{Difference, Review, Taken};
pub(crate) use schemas::ToolSchemas;
pub use secrets::SecretInfo;
pub(crate) use secrets::{SecretValue, StoredSecret};
pub use skill::VersionState;
pub(crate) use skill::{Release, Skill, is_owned_by};
pub use trust::{OPERATOR, TrustedKey};
pub use version_choice::VersionChoice;
pub(crate) use waiters::Awaited;

use crate::store::{Store, Vault};
use crate::time::Clock;
use crate::{Result, Settings};

pub(crate) struct Catalog {
    pub store: Store,
    pub vault: Vault,
    pub clock: Clock,
    pub settings: Settings,
    caches: cache::Caches,
    feed: changes::Feed,
}

impl Catalog {
    pub async fn open(
        store: Store,
        vault: Vault,
        clock: Clock,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let feed = changes::Feed::start(&store).await?;
        let catalog = Self { store, vault, clock, settings, caches: cache::Caches::new(), feed };
        catalog.upgrade_bundles().await?;
        Ok(Arc::new(catalog))
    }
}
