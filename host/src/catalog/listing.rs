//! The catalog as an operator sees it.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::damage::all_sound;
use super::loading::Depth;
use super::skill::{Skill, no_such_skill};
use super::{
    Allowance, Binding, Catalog, Grant, OPERATOR, Preference, Release, SecretInfo, VersionState,
};
use crate::store::{Row, sql};
use crate::{Digest, ErrorCode, Kind, Manifest, Result, Scope, SkillId};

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
    /// Its content.
    pub digest: Digest,
    /// Where it stands in review.
    pub state: VersionState,
    /// Whether only pinned bindings get it.
    pub held: bool,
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

fn scoped<T>(table: &str, rows: &[Row], read: fn(&Row) -> Result<T>) -> Vec<Scoped<T>> {
    all_sound(table, rows, |row| Ok(Scoped { scope: row.parse("scope")?, value: read(row)? }))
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

impl Catalog {
    pub(super) async fn existing_skill(&self, id: &SkillId, depth: Depth) -> Result<Skill> {
        let skill = Skill::load(&mut *self.connection().await?, id, depth).await?;
        skill.ok_or_else(|| no_such_skill(id))
    }

    pub async fn list(&self) -> Result<Vec<SkillSummary>> {
        let mut summaries = Vec::new();
        for skill in self.all_skills(Depth::Listed).await? {
            summaries.extend(unless_damaged(self.summary(&skill).await)?);
        }
        Ok(summaries)
    }

    pub async fn show(&self, id: &SkillId) -> Result<SkillDetails> {
        let skill = self.existing_skill(id, Depth::Served).await?;
        let now = self.clock.now();
        let mut versions = Vec::new();
        for release in &skill.releases {
            versions.push(self.version_summary(release).await?);
        }
        let rows = |query: &'static str| sql(query).text(id).rows(&self.store.pool);
        let bindings = rows("SELECT * FROM bindings WHERE skill = $1 ORDER BY scope").await?;
        let preferences = rows("SELECT * FROM preferences WHERE skill = $1 ORDER BY scope").await?;
        let allowances = rows("SELECT * FROM allowances WHERE skill = $1 ORDER BY scope").await?;
        let grants =
            rows("SELECT * FROM grants WHERE skill = $1 ORDER BY scope, permission").await?;
        let mut grants = all_sound("grants", &grants, Grant::read);
        grants.retain(|grant| !grant.has_expired(now));
        let face = face(&skill)?.whole(&mut *self.connection().await?).await?;
        Ok(SkillDetails {
            summary: self.summary(&skill).await?,
            manifest: face.manifest.clone(),
            versions,
            bindings: scoped("bindings", &bindings, Binding::read),
            preferences: scoped("preferences", &preferences, Preference::read),
            grants,
            secrets: self.secrets(Some(id), None).await?,
            allowances: scoped("allowances", &allowances, Allowance::read),
            debug_until: skill.debug_until.filter(|until| *until > now),
        })
    }

    /// The versions that wait for review, oldest first.
    pub async fn drafts(&self) -> Result<Vec<VersionSummary>> {
        let mut drafts = Vec::new();
        let query =
            sql("SELECT DISTINCT skill FROM versions WHERE state = $1").text(VersionState::Draft);
        let ids =
            all_sound("versions", &query.rows(&self.store.pool).await?, |row| row.parse("skill"));
        for id in ids {
            let skill = unless_damaged(self.existing_skill(&id, Depth::Listed).await)?;
            for release in skill.map(|skill| skill.releases).unwrap_or_default() {
                if release.state == VersionState::Draft {
                    drafts.extend(unless_damaged(self.version_summary(&release).await)?);
                }
            }
        }
        drafts.sort_by_key(|draft| draft.published_at);
        Ok(drafts)
    }

    async fn summary(&self, skill: &Skill) -> Result<SkillSummary> {
        let publisher = self.publisher(skill.id.publisher()).await?;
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
            state: release.state,
            held: release.held,
            reason: release.reason.clone(),
            published_at: release.published_at,
            signatures: release.signers.clone(),
            trusted: self
                .publisher(release.manifest.id.publisher())
                .await?
                .trusts_any(&release.signers),
            countersigned: self.publisher(OPERATOR).await?.trusts_any(&release.signers),
        })
    }
}
