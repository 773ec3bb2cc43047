//! The catalog as an operator sees it.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::allowances::Allowance;
use super::bindings::{Binding, Preference};
use super::cached::CatalogCache;
use super::endpoints::EndpointUrl;
use super::grants::Grant;
use super::publisher::OPERATOR;
use super::rollouts::Canary;
use super::secrets::SecretInfo;
use super::skill::{Release, Skill, no_such_skill};
use crate::package::{Kind, Manifest, Source};
use crate::storage::skills::{Depth, DraftRow, Range};
use crate::storage::{self, Storage};
use crate::types::{Digest, ErrorCode, Page, Paged, Result, Scope, SkillId, VersionState};

/// Where a skill stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkillStatus {
    /// No version is approved.
    Draft,
    /// In service.
    Published,
    /// Runs with a warning, and takes no new bindings.
    Deprecated,
    /// Stopped, by itself or with its publisher.
    Disabled,
}

display_as_serialized!(SkillStatus);

/// A skill in a listing.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SkillSummary {
    /// `publisher/name`.
    pub id: SkillId,
    /// The version that callers get by default.
    #[schemars(with = "Option<String>")]
    pub version: Option<Version>,
    /// What selecting it starts.
    pub kind: Kind,
    /// Where it stands.
    pub status: SkillStatus,
    /// Why it is disabled, deprecated or cannot run.
    pub reason: Option<String>,
    /// For whom it exists.
    pub owner: Scope,
    /// What it is for.
    pub description: String,
}

/// A version in a listing.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct VersionSummary {
    /// The skill.
    pub id: SkillId,
    /// The version.
    #[schemars(with = "String")]
    pub version: Version,
    /// Its package.
    pub digest: Digest,
    /// Its content, whichever version a host has given that. A binding can be pinned by this.
    pub content: Digest,
    /// Where it came from, unless it was uploaded.
    pub source: Option<Source>,
    /// Where it stands in review.
    pub state: VersionState,
    /// Whether only pinned bindings get it, and the users whom a rollout has reached.
    pub held: bool,
    /// Its rollout, if one is under way.
    pub rollout: Option<Canary>,
    /// The reason given for its state.
    pub reason: Option<String>,
    /// When it was published.
    #[schemars(with = "String")]
    pub published_at: Timestamp,
    /// The ids of the keys that signed it.
    pub signatures: Vec<String>,
    /// Whether one of those is still trusted for the publisher.
    pub trusted: bool,
    /// Whether one of those is trusted for the operator.
    pub countersigned: bool,
}

/// Something that is set for one scope.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
#[schemars(rename = "Scoped{T}")]
pub struct Scoped<T> {
    /// For whom.
    pub scope: Scope,
    /// What.
    #[serde(flatten)]
    pub value: T,
}

/// All that is known of a skill.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SkillDetails {
    /// Its line in a listing.
    #[serde(flatten)]
    pub summary: SkillSummary,
    /// The current version's manifest, or else the highest version's.
    pub manifest: Manifest,
    /// Highest first.
    pub versions: Vec<VersionSummary>,
    /// All bindings.
    pub bindings: Vec<Scoped<Binding>>,
    /// What users have chosen for themselves.
    pub preferences: Vec<Scoped<Preference>>,
    /// The grants that have not expired.
    pub grants: Vec<Grant>,
    /// The secrets that have a value.
    pub secrets: Vec<SecretInfo>,
    /// The URLs that are set for its endpoints.
    pub endpoints: Vec<EndpointUrl>,
    /// Cooldowns and budgets.
    pub allowances: Vec<Scoped<Allowance>>,
    /// Until when debug samples are taken.
    #[schemars(with = "Option<String>")]
    pub debug_until: Option<Timestamp>,
}

/// The version that stands for a skill in listings.
fn face(skill: &Skill) -> Result<&Arc<Release>> {
    skill.current().or(skill.releases.first()).ok_or_else(|| no_such_skill(&skill.id))
}

/// None for an item of a list that damage, which is logged already, has left unreadable or empty.
fn unless_damaged<T>(item: Result<T>) -> Result<Option<T>> {
    match item {
        Err(error)
            if matches!(error.code(), ErrorCode::Unavailable | ErrorCode::NotFound)
                && !error.is_retryable() =>
        {
            Ok(None)
        }
        item => item.map(Some),
    }
}

#[derive(Clone)]
pub(crate) struct Listings {
    pub(super) storage: Storage,
    pub(super) cache: Arc<CatalogCache>,
}

impl Listings {
    pub(super) async fn existing_skill(&self, id: &SkillId, depth: Depth) -> Result<Skill> {
        Skill::load(self.storage.reader(), id, depth).await?.ok_or_else(|| no_such_skill(id))
    }

    /// As the database has it, with the words that its unapproved versions would be ranked by.
    pub async fn stored_skill(&self, id: &SkillId) -> Result<Option<Skill>> {
        Skill::load(self.storage.reader(), id, Depth::Described).await
    }

    /// All skills with their approved versions only, for an index.
    pub async fn stored_skills(&self) -> Result<Vec<Skill>> {
        let skills =
            Skill::load_range(self.storage.reader(), &Range::all(), Depth::Approved).await?;
        Ok(skills.into_iter().flatten().collect())
    }

    pub async fn skill_ids(&self) -> Result<Vec<SkillId>> {
        Ok(storage::skills::ids(&self.storage, &Page::ALL).await?.items)
    }

    /// By id.
    pub async fn page(&self, page: &Page) -> Result<Paged<SkillSummary>> {
        let (Paged { items: ids, next }, mut items) =
            (storage::skills::ids(&self.storage, page).await?, Vec::new());
        if let Some(range) = storage::skills::range_of(&ids) {
            for skill in Skill::load_range(self.storage.reader(), &range, Depth::Listed)
                .await?
                .iter()
                .flatten()
            {
                items.extend(unless_damaged(self.summary(skill).await)?);
            }
        }
        Ok(Paged { items, next })
    }

    pub async fn show(&self, id: &SkillId) -> Result<SkillDetails> {
        let (skill, database) = (self.existing_skill(id, Depth::Served).await?, &self.storage);
        let (now, mut versions) = (database.clock.now(), Vec::new());
        for release in &skill.releases {
            versions.push(self.version_summary(release).await?);
        }
        let bindings = storage::bindings::of_skill(database.reader(), id).await?;
        let preferences = storage::bindings::preferences(database, id).await?;
        let allowances = storage::allowances::of_skill(database, id).await?;
        let grants = storage::grants::of_skill(database, id).await?;
        let secrets = storage::secrets::page(database, Some(id), None, &Page::ALL).await?;
        let endpoints = storage::endpoints::of_skill(database, id).await?;
        Ok(SkillDetails {
            summary: self.summary(&skill).await?,
            manifest: face(&skill)?.whole(database.reader()).await?.manifest.clone(),
            versions,
            bindings: bindings
                .iter()
                .map(|row| Scoped { scope: row.scope.clone(), value: row.into() })
                .collect(),
            preferences: preferences
                .iter()
                .map(|row| Scoped { scope: row.scope.clone(), value: row.into() })
                .collect(),
            grants: grants
                .iter()
                .map(Grant::from)
                .filter(|grant| !grant.has_expired(now))
                .collect(),
            secrets: secrets.map(SecretInfo::from).items,
            endpoints: endpoints.into_iter().map(EndpointUrl::from).collect(),
            allowances: allowances
                .iter()
                .map(|row| Scoped { scope: row.scope.clone(), value: row.into() })
                .collect(),
            debug_until: skill.debug_until.filter(|until| *until > now),
        })
    }

    /// The versions that wait for review, oldest first.
    pub async fn drafts(&self, page: &Page) -> Result<Paged<VersionSummary>> {
        let Paged { items: drafts, next } = storage::skills::drafts(&self.storage, page).await?;
        let (mut skills, mut items) = (HashMap::new(), Vec::new());
        for DraftRow { skill: id, version } in drafts {
            if !skills.contains_key(&id) {
                skills.insert(
                    id.clone(),
                    unless_damaged(self.existing_skill(&id, Depth::Listed).await)?,
                );
            }
            if let Some(release) =
                skills[&id].as_ref().and_then(|skill| skill.release(&version).ok())
            {
                items.extend(unless_damaged(self.version_summary(release).await)?);
            }
        }
        Ok(Paged { items, next })
    }

    async fn summary(&self, skill: &Skill) -> Result<SkillSummary> {
        let publisher = self.cache.publisher(skill.id.publisher()).await?;
        let disabled = publisher.disabled.clone().or(skill.disabled.clone());
        let current = skill.current().filter(|release| publisher.trusts_any(&release.signers));
        let revoked = (current.is_none() && skill.current().is_some())
            .then(|| "its signing key is revoked".into());
        let status = match (&disabled, &skill.deprecated) {
            (Some(_), _) => SkillStatus::Disabled,
            (_, Some(_)) => SkillStatus::Deprecated,
            _ if skill.releases.iter().any(|release| release.state == VersionState::Approved) => {
                SkillStatus::Published
            }
            _ => SkillStatus::Draft,
        };
        let manifest = &face(skill)?.manifest;
        Ok(SkillSummary {
            id: skill.id.clone(),
            version: current.map(|release| release.version().clone()),
            kind: manifest.kind,
            status,
            reason: disabled
                .or(skill.is_damaged.then(|| "a stored version is damaged".into()))
                .or(revoked)
                .or(skill.deprecated.clone())
                .filter(|reason| !reason.is_empty()),
            owner: skill.owner.clone(),
            description: manifest.description.clone(),
        })
    }

    pub(super) async fn version_summary(&self, release: &Release) -> Result<VersionSummary> {
        Ok(VersionSummary {
            id: release.manifest.id.clone(),
            version: release.version().clone(),
            digest: release.digest,
            content: release.content(&self.storage).await?,
            source: release.source(self.storage.reader()).await?,
            rollout: release.rollout,
            state: release.state,
            held: release.held,
            reason: release.reason.clone(),
            published_at: release.published_at,
            signatures: release.signers.clone(),
            trusted: self
                .cache
                .publisher(release.manifest.id.publisher())
                .await?
                .trusts_any(&release.signers),
            countersigned: self.cache.publisher(OPERATOR).await?.trusts_any(&release.signers),
        })
    }
}
