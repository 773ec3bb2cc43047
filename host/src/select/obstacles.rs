//! What stands between a skill that fits and its running: something that the user can give, or something else.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Selector;
use super::request::Suggestion;
use crate::catalog::Release;
use crate::types::{
    Caller, Cause, Error, ErrorCode, Permission, Remedy, Result, Sentence, SkillId,
};

const MAX_SHOWN: usize = 3;

/// A skill that fits a message and cannot run for its caller.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Blocked {
    /// The skill.
    pub skill: SkillId,
    /// Why, for programs.
    pub reason: BlockReason,
    /// Why, for the user.
    pub sentence: Sentence,
    /// What a call would fail with. Its details may say when to try again, or what would mend it.
    pub error: Error,
}

/// Why a skill is [`Blocked`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BlockReason {
    /// The caller's budget is used up, or a cooldown is running.
    OverBudget,
    /// The version that the caller is bound to has been withdrawn.
    Withdrawn,
    /// It lacks a grant or a value that only an admin can give.
    NeedsAdmin,
    /// The user can turn it on with their preference.
    TurnedOff,
    /// For any other reason, such as an admin's binding, the scene or a guard.
    Unavailable,
}

display_as_serialized!(BlockReason);

impl Blocked {
    fn new(skill: SkillId, error: Error) -> Self {
        use BlockReason::*;
        let (reason, en, zh) = match (error.code(), error.remedy()) {
            (ErrorCode::OverBudget, _) => (
                OverBudget,
                "has reached its limit for now. Please try again later",
                "已达到使用上限，请稍后再试",
            ),
            _ if error.details().get("state").is_some_and(|state| state == "withdrawn") => {
                (Withdrawn, "has been withdrawn", "已被撤回")
            }
            (
                ErrorCode::PermissionRequired
                | ErrorCode::SecretRequired
                | ErrorCode::EndpointRequired,
                _,
            ) => (NeedsAdmin, "must first be set up by an administrator", "需要管理员先行设置"),
            (
                _,
                Some(Remedy::OptIn { .. } | Remedy::RemovePreference { .. } | Remedy::Bind { .. }),
            ) => (
                TurnedOff,
                "is turned off. You can turn it on in your settings",
                "已关闭，你可以在设置中开启",
            ),
            _ => (Unavailable, "is not available here", "在此不可用"),
        };
        let sentence = Sentence::new(
            format!("The skill {} {en}.", skill.name()),
            format!("技能 {} {zh}。", skill.name()),
        );
        Self { skill, reason, sentence, error }
    }
}

/// A skill that was wanted, in the version that was, and its refusal.
pub(super) type Refused = (Arc<Release>, Error);

impl Selector {
    /// The first few of each kind, with each skill once.
    pub(super) async fn sort_out(
        &self,
        refused: Vec<Refused>,
        caller: &Caller,
    ) -> Result<(Vec<Suggestion>, Vec<Blocked>)> {
        let (mut suggestions, mut blocked, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        for (release, refusal) in refused {
            let id = release.manifest.id.clone();
            if seen.contains(&id)
                || refusal.code() == ErrorCode::NotFound
                || suggestions.len() == MAX_SHOWN
            {
                continue;
            }
            match self.suggestion(&release, &refusal, caller).await? {
                Some(suggestion) => suggestions.push(suggestion),
                None => blocked.push(Blocked::new(id.clone(), refusal)),
            }
            seen.push(id);
        }
        blocked.truncate(MAX_SHOWN);
        Ok((suggestions, blocked))
    }

    /// All that the user must give, if `refusal` is theirs to lift.
    pub(super) async fn suggestion(
        &self,
        release: &Release,
        refusal: &Error,
        caller: &Caller,
    ) -> Result<Option<Suggestion>> {
        let (missing, reach) = match refusal.cause() {
            Some(Cause::MissingPermissions { missing, reach, .. }) => {
                (missing.clone(), reach.clone())
            }
            Some(Cause::MissingSecrets { .. } | Cause::MissingEndpoints { .. }) => {
                Default::default()
            }
            _ => return Ok(None),
        };
        if caller.user.is_none() || missing.iter().any(Permission::needs_admin) {
            return Ok(None);
        }
        let manifest = &release.manifest;
        let (endpoints, mut secrets) =
            self.resolver.cache.access(&manifest.id, caller).await?.unset_values(release);
        if let Some(Cause::MissingSecrets { secrets: named, .. }) = refusal.cause() {
            secrets.clone_from(named);
        }
        let mut fields: Vec<_> = endpoints
            .iter()
            .filter_map(|name| manifest.form_field(&Permission::Endpoint(name.clone())))
            .collect();
        for name in &secrets {
            fields.extend(self.links.field(release, name, caller).await);
        }
        let (skill, description) = (manifest.id.clone(), manifest.description.clone());
        let sentences = missing.iter().map(Permission::sentence).collect();
        Ok(Some(Suggestion {
            skill,
            description,
            missing,
            sentences,
            reach,
            secrets,
            endpoints,
            fields,
        }))
    }
}
