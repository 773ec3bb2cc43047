//! Reading skills from the database, with no more of each manifest than the reader needs.

use std::collections::HashMap;
use std::sync::Arc;

use sqlx::{AnyConnection, AssertSqlSafe};

use super::damage::{self, all_sound, sound};
use super::outline::{Words, outline};
use super::skill::no_such_skill;
use super::{Actor, Catalog, Release, Skill, VersionState};
use crate::error::OrInternal;
use crate::store::{Row, sql};
use crate::{Manifest, Result, SkillId};

/// How much to read. An unapproved version is a stranger's unreviewed upload, and is never read whole.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    /// Every version in outline.
    Listed,
    /// The approved versions whole, and no others.
    Approved,
    /// The approved versions whole, and the others in outline.
    Served,
    /// The same, with the words that the others would be ranked by.
    Described,
}

impl Depth {
    /// The query for `versions`. Its column `text` is null for a large manifest that must be shortened.
    fn versions(self) -> String {
        const SMALL: &str = "CASE WHEN octet_length(manifest) <= 65536 THEN manifest END";
        const APPROVED: &str = "CASE WHEN state = 'approved' THEN manifest END";
        let text = match self {
            Self::Listed => format!("COALESCE(outline, {SMALL})"),
            Self::Approved => "manifest".into(),
            Self::Served => format!("COALESCE({APPROVED}, outline, {SMALL})"),
            Self::Described => format!("COALESCE({APPROVED}, {SMALL})"),
        };
        format!(
            "SELECT skill, version, digest, component, state, held, reason, published_at, {text} AS text FROM versions"
        )
    }
}

/// What is stored for one skill beside its row in `skills`.
#[derive(Default)]
struct Parts {
    releases: Vec<Release>,
    is_damaged: bool,
}

fn stored_manifest(skill: &str, version: &str) -> crate::store::Sql {
    sql("SELECT skill, version, manifest FROM versions WHERE skill = $1 AND version = $2")
        .text(skill)
        .text(version)
}

fn read_release(row: &Row, text: &str, depth: Depth) -> Result<Release> {
    let state: VersionState = row.parse("state")?;
    let is_outline = depth == Depth::Listed || state != VersionState::Approved;
    let words = if depth == Depth::Described { Words::Kept } else { Words::Dropped };
    let short = is_outline.then(|| outline(text, words)).transpose()?;
    let manifest: Manifest = serde_json::from_str(short.as_deref().unwrap_or(text))
        .or_internal("unreadable data in the database")?;
    Release::read(row, manifest, is_outline)
}

impl Skill {
    /// Fails with `unavailable` if the skill's own row is damaged.
    pub(super) async fn load(
        connection: &mut AnyConnection,
        id: &SkillId,
        depth: Depth,
    ) -> Result<Option<Self>> {
        Self::load_all(connection, Some(id), depth)
            .await?
            .pop()
            .map_or(Ok(None), |skill| skill.map(Some).ok_or_else(|| damage::refusal("skills", id)))
    }

    /// One skill or all, in order of id, with none in the place of a damaged one.
    async fn load_all(
        connection: &mut AnyConnection,
        id: Option<&SkillId>,
        depth: Depth,
    ) -> Result<Vec<Option<Self>>> {
        let select = |query: &str, test: &str| match id {
            Some(id) => sql(AssertSqlSafe(format!("{query} WHERE skill = $1 AND {test}"))).text(id),
            None => sql(AssertSqlSafe(format!("{query} WHERE {test} ORDER BY skill"))),
        };
        let wanted = if depth == Depth::Approved { "state = 'approved'" } else { "TRUE" };
        let skills = select("SELECT * FROM skills", "TRUE").rows(&mut *connection).await?;
        let versions = select(&depth.versions(), wanted).rows(&mut *connection).await?;
        let signatures = select("SELECT skill, version, key_id FROM signatures", "TRUE")
            .rows(&mut *connection)
            .await?;

        let place = |row: &Row| Ok((row.get::<String>("skill")?, row.get::<String>("version")?));
        let mut signers = HashMap::<_, Vec<String>>::new();
        for (place, key_id) in
            all_sound("signatures", &signatures, |row| Ok((place(row)?, row.get("key_id")?)))
        {
            signers.entry(place).or_default().push(key_id);
        }
        let mut parts = HashMap::<String, Parts>::new();
        for row in versions {
            let Some(skill) = sound("versions", &row, |row| row.get::<String>("skill")) else {
                continue;
            };
            let text = match (row.get::<Option<String>>("text"), place(&row)) {
                // One at a time, so that only one large manifest is in memory.
                (Ok(None), Ok((skill, version))) => {
                    let stored = stored_manifest(&skill, &version).optional(&mut *connection);
                    let Some(stored) = stored.await? else { continue };
                    stored.get("manifest")
                }
                (text, _) => text.map(Option::unwrap_or_default),
            };
            let release = sound("versions", &row, |row| {
                let mut release = read_release(row, &text?, depth)?;
                release.signers = signers.remove(&place(row)?).unwrap_or_default();
                release.signers.sort();
                Ok(release)
            });
            let parts = parts.entry(skill).or_default();
            // Without a version that has served, callers could get an older one, or escape a guard's hook.
            let never_served =
                || matches!(row.parse("state"), Ok(VersionState::Draft | VersionState::Rejected));
            parts.is_damaged |= release.is_none() && !never_served();
            parts.releases.extend(release);
        }
        let skills = skills.iter().map(|row| {
            sound("skills", row, |row| {
                let Parts { releases, is_damaged } =
                    parts.remove(&row.get::<String>("skill")?).unwrap_or_default();
                Ok(Self { is_damaged, ..Self::read(row, releases)? })
            })
        });
        Ok(skills.collect())
    }

    /// The skill as the database has it, if `actor` may know of it.
    pub(super) async fn require(
        connection: &mut AnyConnection,
        actor: &Actor,
        id: &SkillId,
    ) -> Result<Self> {
        let visible = |skill: &Self| match actor {
            Actor::Admin(_) => true,
            Actor::User(caller, _) => skill.exists_for(caller),
        };
        let skill = Self::load(connection, id, Depth::Served).await?;
        skill.filter(visible).ok_or_else(|| no_such_skill(id))
    }
}

impl Release {
    /// This version with its whole manifest, for an admin who looks at it.
    pub(super) async fn whole(
        self: &Arc<Self>,
        connection: &mut AnyConnection,
    ) -> Result<Arc<Self>> {
        if !self.is_outline {
            return Ok(self.clone());
        }
        let query = stored_manifest(self.manifest.id.as_str(), &self.version().to_string());
        let manifest = sound("versions", &query.one(connection).await?, |row| row.json("manifest"));
        Ok(Arc::new(self.with(manifest.ok_or_else(|| damage::refusal("versions", self.label()))?)))
    }
}

impl Catalog {
    /// From memory, and so up to a second behind other processes.
    pub async fn skill(&self, id: &SkillId) -> Result<Option<Arc<Skill>>> {
        let load = || async { Ok(self.served_skill(id).await?.map(Arc::new)) };
        self.caches.skills.get(id, load).await
    }

    /// As the database has it, with its unapproved versions in outline.
    pub async fn served_skill(&self, id: &SkillId) -> Result<Option<Skill>> {
        Skill::load(&mut *self.connection().await?, id, Depth::Served).await
    }

    /// The same, with the words that its unapproved versions would be ranked by.
    pub async fn stored_skill(&self, id: &SkillId) -> Result<Option<Skill>> {
        Skill::load(&mut *self.connection().await?, id, Depth::Described).await
    }

    /// All skills with their approved versions only, for an index.
    pub async fn stored_skills(&self) -> Result<Vec<Skill>> {
        self.all_skills(Depth::Approved).await
    }

    pub(super) async fn all_skills(&self, depth: Depth) -> Result<Vec<Skill>> {
        let skills = Skill::load_all(&mut *self.connection().await?, None, depth).await?;
        Ok(skills.into_iter().flatten().collect())
    }

    pub async fn skill_ids(&self) -> Result<Vec<SkillId>> {
        let rows = sql("SELECT skill FROM skills").rows(&self.store.pool).await?;
        Ok(all_sound("skills", &rows, |row| row.parse("skill")))
    }
}
