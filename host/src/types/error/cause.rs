//! Why something failed, for the code that decides whether to wait, retry or give up.

use std::collections::BTreeMap;

use semver::Version;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::types::approval::ApprovalRequest;
use crate::types::id::SkillId;
use crate::types::permission::Permission;

/// What lies behind an [`Error`](crate::Error), where its code does not say enough to act on.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Cause {
    /// Permissions that a version declares are not granted.
    #[non_exhaustive]
    MissingPermissions {
        /// The skill that needs them, which may be one that the called skill calls.
        skill: SkillId,
        /// What to ask for.
        missing: Vec<Permission>,
        /// The version that asks, if none could be chosen without them.
        version: Option<Version>,
        /// What each skill that it would call declares.
        reach: BTreeMap<SkillId, Vec<Permission>>,
    },
    /// Secrets have no value.
    #[non_exhaustive]
    MissingSecrets {
        /// The skill that needs them.
        skill: SkillId,
        /// Their names.
        secrets: Vec<String>,
    },
    /// Endpoints have no URL.
    #[non_exhaustive]
    MissingEndpoints {
        /// The skill that needs them.
        skill: SkillId,
        /// Their names.
        endpoints: Vec<String>,
    },
    /// A person must approve this request.
    Approval(Box<ApprovalRequest>),
    /// This guard, or with none the embedder's hook, has denied the call.
    Guard(Option<SkillId>),
    /// This guard, or with none the embedder's hook, could not give an answer.
    GuardFailed(Option<SkillId>),
    /// This skill or its publisher is disabled.
    Disabled(SkillId),
    /// No skill of this id exists for the caller.
    NoSuchSkill(SkillId),
    /// No tool of this name exists for the caller.
    NoSuchTool(String),
    /// A skill or a host tool has failed, with this code of its own.
    Failure(String),
    /// The quota or budget of this name is used up.
    Limit(String),
    /// The items of a list are so large that only this many fit in one page.
    PageTooLarge {
        /// The limit to ask again with.
        fits: u32,
    },
    /// A claim's evidence falls short, for these reasons.
    Unverified(Vec<String>),
    /// A person must decide this task.
    Escalated(String),
    /// An effect was cut off, and a person must decide whether to repeat it.
    UnknownOutcome,
    /// When a job ran again, it made another host call than the one on record.
    ReplayMismatch {
        /// The number of that entry in its journal.
        seq: i64,
    },
    /// A job's worker has died under it too often.
    WorkerDied,
    /// The job was cancelled, or another worker has taken it over.
    LeaseLost,
    /// Another delivery of the request has stored its idempotency key first.
    KeyInUse,
    /// The host is shutting down.
    Closing,
    /// The encrypted row with this id is damaged.
    DamagedRow(String),
    /// A row of the catalog is damaged. Removing it is the cure.
    DamagedCatalog,
}

impl Cause {
    /// How it shows among an error's details, which is also how it is stored.
    pub(super) fn details(&self) -> Map<String, Value> {
        let details = match self {
            Self::MissingPermissions { skill, missing, version, reach } => {
                let mut details = json!({"skill": skill, "missing": missing});
                version.iter().for_each(|version| details["version"] = json!(version));
                if !reach.is_empty() {
                    details["reach"] = json!(reach);
                }
                details
            }
            Self::MissingSecrets { skill, secrets } => json!({"skill": skill, "secrets": secrets}),
            Self::MissingEndpoints { skill, endpoints } => {
                json!({"skill": skill, "endpoints": endpoints})
            }
            Self::Approval(request) => json!({"request": request}),
            Self::Guard(guard) | Self::GuardFailed(guard) => json!({"guard": guard}),
            Self::Disabled(skill) => json!({"disabled": skill}),
            Self::NoSuchSkill(skill) => json!({"unknown_skill": skill}),
            Self::NoSuchTool(tool) => json!({"unknown_tool": tool}),
            Self::Failure(code) => json!({"code": code}),
            Self::Limit(limit) => json!({"limit": limit}),
            Self::PageTooLarge { fits } => json!({"fits": fits}),
            Self::Unverified(reasons) => json!({"reasons": reasons}),
            Self::Escalated(task) => json!({"escalated": task}),
            Self::UnknownOutcome => json!({"journal": "unknown_outcome"}),
            Self::ReplayMismatch { seq } => json!({"journal": "mismatch", "seq": seq}),
            Self::WorkerDied => json!({"cut_off": true}),
            Self::LeaseLost => json!({"lease_lost": true}),
            Self::KeyInUse => json!({"key_in_use": true}),
            Self::Closing => json!({"closing": true}),
            Self::DamagedRow(id) => json!({"damaged": id}),
            Self::DamagedCatalog => json!({"damaged_catalog": true}),
        };
        Map::deserialize(details).unwrap_or_default()
    }

    /// The reverse of [`details`](Self::details), for an error that was stored or sent.
    pub(super) fn read(details: &Map<String, Value>) -> Option<Self> {
        let mark = |name: &str, cause: Self| details.contains_key(name).then_some(cause);
        let permissions = || {
            Some(Self::MissingPermissions {
                skill: field(details, "skill")?,
                missing: field(details, "missing")?,
                version: field(details, "version"),
                reach: field(details, "reach").unwrap_or_default(),
            })
        };
        let secrets = || {
            Some(Self::MissingSecrets {
                skill: field(details, "skill")?,
                secrets: field(details, "secrets")?,
            })
        };
        let endpoints = || {
            Some(Self::MissingEndpoints {
                skill: field(details, "skill")?,
                endpoints: field(details, "endpoints")?,
            })
        };
        let guard =
            if field(details, "retryable") == Some(true) { Self::GuardFailed } else { Self::Guard };
        permissions()
            .or_else(secrets)
            .or_else(endpoints)
            .or_else(|| field(details, "request").map(Self::Approval))
            .or_else(|| field(details, "guard").map(guard))
            .or_else(|| field(details, "disabled").map(Self::Disabled))
            .or_else(|| field(details, "unknown_skill").map(Self::NoSuchSkill))
            .or_else(|| field(details, "unknown_tool").map(Self::NoSuchTool))
            .or_else(|| field(details, "code").map(Self::Failure))
            .or_else(|| field(details, "limit").map(Self::Limit))
            .or_else(|| field(details, "fits").map(|fits| Self::PageTooLarge { fits }))
            .or_else(|| field(details, "escalated").map(Self::Escalated))
            .or_else(|| field(details, "reasons").map(Self::Unverified))
            .or_else(|| field(details, "seq").map(|seq| Self::ReplayMismatch { seq }))
            .or_else(|| field(details, "damaged").map(Self::DamagedRow))
            .or_else(|| mark("journal", Self::UnknownOutcome))
            .or_else(|| mark("cut_off", Self::WorkerDied))
            .or_else(|| mark("lease_lost", Self::LeaseLost))
            .or_else(|| mark("key_in_use", Self::KeyInUse))
            .or_else(|| mark("closing", Self::Closing))
            .or_else(|| mark("damaged_catalog", Self::DamagedCatalog))
    }
}

pub(super) fn field<'a, T: Deserialize<'a>>(
    details: &'a Map<String, Value>,
    name: &str,
) -> Option<T> {
    T::deserialize(details.get(name)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn a_cause_outlasts_being_stored() {
        let skill: SkillId = "acme/notes".parse().unwrap();
        let (missing, version) = (vec![Permission::Kv], Some(Version::new(1, 2, 3)));
        let reach = BTreeMap::from([(skill.clone(), missing.clone())]);
        let errors = [
            Cause::MissingPermissions { skill: skill.clone(), missing, version, reach },
            Cause::MissingSecrets { skill: skill.clone(), secrets: vec!["key".into()] },
            Cause::MissingEndpoints { skill: skill.clone(), endpoints: vec!["jira".into()] },
            Cause::Guard(None),
            Cause::GuardFailed(Some(skill.clone())),
            Cause::NoSuchSkill(skill.clone()),
            Cause::Disabled(skill),
            Cause::NoSuchTool("x".into()),
            Cause::Failure("x".into()),
            Cause::Limit("jobs".into()),
            Cause::PageTooLarge { fits: 3 },
            Cause::Unverified(vec!["x".into()]),
            Cause::Escalated("task_1".into()),
            Cause::UnknownOutcome,
            Cause::ReplayMismatch { seq: 4 },
            Cause::WorkerDied,
            Cause::LeaseLost,
            Cause::KeyInUse,
            Cause::Closing,
            Cause::DamagedRow("job_1".into()),
            Cause::DamagedCatalog,
        ];
        for cause in errors {
            let stored = json!(err!(Denied, "no").because(cause.clone()));
            assert_eq!(Error::deserialize(stored).unwrap().cause(), Some(&cause));
        }
    }
}
