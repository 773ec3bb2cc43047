//! The catalog as an operator sees it.

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::skill::{Skill, no_such_skill};
use super::{Allowance, Binding, Catalog, Grant, OPERATOR, Release, SecretInfo, VersionState};
use crate::store::sql;
use crate::{Digest, Kind, Manifest, Result, Scope, SkillId};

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
fn face(skill: &Skill) -> Result<&Manifest> {
    Ok(&skill
        .current()
        .or(skill.releases.first())
        .ok_or_else(|| no_such_skill(&skill.id))?
        .manifest)
}

impl Catalog {
    pub(super) async fn existing_skill(&self, id: &SkillId) -> Result<Skill> {
        self.stored_skill(id).await?.ok_or_else(|| no_such_skill(id))
    }

    pub async fn list(&self) -> Result<Vec<SkillSummary>> {
        let mut summaries = Vec::new();
        for skill in self.stored_skills().await? {
            summaries.push(self.summary(&skill).await?);
        }
        Ok(summaries)
    }

    pub async fn show(&self, id: &SkillId) -> Result<SkillDetails> {
        let skill = self.existing_skill(id).await?;
        let (pool, now) = (&self.store.pool, self.clock.now());
        let mut versions = Vec::new();
        for release in &skill.releases {
            versions.push(self.version_summary(release).await?);
        }
        let bindings = sql("SELECT * FROM bindings WHERE skill = $1 ORDER BY scope").text(id);
        let allowances = sql("SELECT * FROM allowances WHERE skill = $1 ORDER BY scope").text(id);
        let grants = sql("SELECT * FROM grants WHERE skill = $1 ORDER BY scope, permission")
            .text(id)
            .all(pool, Grant::read)
            .await?;
        Ok(SkillDetails {
            summary: self.summary(&skill).await?,
            manifest: face(&skill)?.clone(),
            versions,
            bindings: bindings
                .all(pool, |row| {
                    Ok(Scoped { scope: row.parse("scope")?, value: Binding::read(row)? })
                })
                .await?,
            grants: grants.into_iter().filter(|grant| !grant.has_expired(now)).collect(),
            secrets: self.secrets(Some(id), None).await?,
            allowances: allowances
                .all(pool, |row| {
                    Ok(Scoped { scope: row.parse("scope")?, value: Allowance::read(row)? })
                })
                .await?,
            debug_until: skill.debug_until.filter(|until| *until > now),
        })
    }

    /// The versions that wait for review, oldest first.
    pub async fn drafts(&self) -> Result<Vec<VersionSummary>> {
        let mut drafts = Vec::new();
        let query =
            sql("SELECT DISTINCT skill FROM versions WHERE state = $1").text(VersionState::Draft);
        for id in query.all(&self.store.pool, |row| row.parse("skill")).await? {
            for release in self
                .existing_skill(&id)
                .await?
                .releases
                .iter()
                .filter(|release| release.state == VersionState::Draft)
            {
                drafts.push(self.version_summary(release).await?);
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
        let manifest = face(skill)?;
        Ok(SkillSummary {
            id: skill.id.clone(),
            version: current.map(|release| release.version().clone()),
            kind: manifest.kind,
            status,
            reason: disabled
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
