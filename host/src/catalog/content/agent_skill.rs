//! A skill as the folder that the Agent Skills format describes.

use serde_json::{Map, Value};

use super::Contents;
use crate::catalog::resolve::Use;
use crate::package::{self, SKILL_FILE};
use crate::types::{Caller, Digest, Result, SkillId};

/// A skill's instructions and references, for an agent that loads them itself.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AgentSkill {
    /// That of its `SKILL.md`. The name is the one in its id.
    pub front_matter: Map<String, Value>,
    /// Its `SKILL.md`, and then the references that have not expired.
    pub files: Vec<AgentFile>,
}

/// One file of an [`AgentSkill`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AgentFile {
    /// Within the skill's folder.
    pub path: String,
    /// Of its bytes.
    pub digest: Digest,
    /// In bytes.
    pub size: u64,
}

impl Contents {
    /// With its `SKILL.md`.
    pub async fn agent_skill(&self, id: &SkillId, caller: &Caller) -> Result<(AgentSkill, String)> {
        let release = self.resolver.resolve(id, caller, Use::Direct(None)).await?.release;
        let (manifest, now) = (&release.manifest, self.storage.clock.now());
        let path = manifest
            .instructions
            .as_ref()
            .ok_or_else(|| err!(NotFound, "{id} has no instructions"))?;
        let (front_matter, text) =
            package::skill_file(manifest, &self.file(&release, path).await?)?;
        let references = manifest.references.iter().filter(|it| {
            it.expires.is_none_or(|end| end > now) && it.path != *path && it.path != SKILL_FILE
        });
        let paths: std::collections::HashSet<_> =
            references.map(|reference| &reference.path).collect();
        let mut files = vec![AgentFile {
            path: SKILL_FILE.into(),
            digest: Digest::of(text.as_bytes()),
            size: text.len() as u64,
        }];
        let stored =
            release.files(&self.storage).await?.iter().filter(|file| paths.contains(&file.path));
        files.extend(stored.map(|file| AgentFile {
            path: file.path.clone(),
            digest: file.digest,
            size: file.size,
        }));
        files[1..].sort_by(|a, b| a.path.cmp(&b.path));
        Ok((AgentSkill { front_matter, files }, text))
    }

    /// Nothing unless `path` is exactly that of one of its files.
    pub async fn agent_file(
        &self,
        id: &SkillId,
        path: &str,
        caller: &Caller,
    ) -> Result<Option<Vec<u8>>> {
        let (skill, text) = self.agent_skill(id, caller).await?;
        match skill.files.iter().position(|file| file.path == path) {
            Some(0) => Ok(Some(text.into())),
            Some(place) => {
                crate::storage::package_files::blob(&self.storage, skill.files[place].digest)
                    .await
                    .map(Some)
            }
            None => Ok(None),
        }
    }
}
