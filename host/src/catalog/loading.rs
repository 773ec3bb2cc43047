//! Reading skills from the database, with no more of each manifest than the reader needs.

use std::collections::HashMap;
use std::sync::Arc;

use super::actor::Actor;
use super::outline::{Words, outline};
use super::skill::{Release, Skill, no_such_skill};
use crate::package::Manifest;
use crate::storage::skills::{Depth, Range, SignatureRow, SkillRow, SkillRows, VersionRow};
use crate::storage::{self, Reader, Tx, damaged_catalog};
use crate::types::{OrInternal, Result, SkillId, VersionState};

/// Nothing for a manifest that cannot be read, which is logged.
fn read_manifest(row: &VersionRow, text: &str, depth: Depth) -> Option<Manifest> {
    let read = || {
        let words = if depth == Depth::Described { Words::Kept } else { Words::Dropped };
        let is_outline = depth == Depth::Listed || row.state != VersionState::Approved;
        let short = is_outline.then(|| outline(text, words)).transpose()?;
        serde_json::from_str(short.as_deref().unwrap_or(text))
            .or_internal("unreadable data in the database")
    };
    let row = format!("{}, {}", row.skill, row.version);
    read()
        .inspect_err(|error| tracing::error!(?row, %error, "a row of the database is damaged"))
        .ok()
}

impl Skill {
    /// Fails with `unavailable` if the skill's own row is damaged.
    pub async fn load(from: Reader<'_>, id: &SkillId, depth: Depth) -> Result<Option<Self>> {
        let skill = Self::load_range(from, &Range::one(id), depth).await?.pop();
        skill.map(|skill| skill.ok_or_else(|| damaged_catalog("skills", id))).transpose()
    }

    /// In order of id, with none in the key of a damaged one.
    pub async fn load_range(
        mut from: Reader<'_>,
        range: &Range,
        depth: Depth,
    ) -> Result<Vec<Option<Self>>> {
        let SkillRows { skills, versions, mut damaged, signatures } =
            storage::skills::load((&mut from).into(), range, depth).await?;
        let mut signers = HashMap::<_, Vec<String>>::new();
        for SignatureRow { skill, version, key_id } in signatures {
            signers.entry((skill, version)).or_default().push(key_id);
        }
        let mut releases = HashMap::<SkillId, Vec<Release>>::new();
        for mut row in versions {
            let text = match row.text.take() {
                // One at a time, so that only one large manifest is in memory.
                None => {
                    storage::skills::manifest((&mut from).into(), &row.skill, &row.version).await?
                }
                text => text,
            };
            let Some(text) = text else { continue };
            let (skill, key) = (row.skill.clone(), (row.skill.to_string(), row.version.clone()));
            match read_manifest(&row, &text, depth) {
                Some(manifest) => {
                    let mut release = Release::new(row, manifest, depth);
                    release.signers = signers.remove(&key).unwrap_or_default();
                    release.signers.sort();
                    releases.entry(skill).or_default().push(release);
                }
                None if matches!(row.state, VersionState::Draft | VersionState::Rejected) => {}
                // Without a version that has served, callers could get an older one, or escape a guard's hook.
                None => damaged.push(key.0),
            }
        }
        let mut assemble = |row: SkillRow| {
            let (is_damaged, releases) =
                (damaged.iter().any(|id| id == row.skill.as_str()), releases.remove(&row.skill));
            Self { is_damaged, ..Self::new(row, releases.unwrap_or_default()) }
        };
        Ok(skills.into_iter().map(|row| row.map(&mut assemble)).collect())
    }

    /// The skill as the database has it, if `actor` may know of it.
    pub(super) async fn require(tx: &mut Tx, actor: &Actor, id: &SkillId) -> Result<Self> {
        let visible = |skill: &Self| match actor {
            Actor::Admin(_) => true,
            Actor::User(caller, _) => skill.exists_for(caller),
        };
        Self::load(tx.reader(), id, Depth::Served)
            .await?
            .filter(visible)
            .ok_or_else(|| no_such_skill(id))
    }
}

impl Release {
    /// This version with its whole manifest, for an admin who looks at it.
    pub(super) async fn whole(self: &Arc<Self>, from: Reader<'_>) -> Result<Arc<Self>> {
        if !self.is_outline {
            return Ok(self.clone());
        }
        let text =
            storage::skills::manifest(from, &self.manifest.id, &self.version().to_string()).await?;
        let manifest = serde_json::from_str(&text.unwrap_or_default()).map_err(|error| {
            tracing::error!(row = self.label(), %error, "a row of the database is damaged");
            damaged_catalog("versions", self.label())
        });
        Ok(Arc::new(self.with(manifest?)))
    }
}
