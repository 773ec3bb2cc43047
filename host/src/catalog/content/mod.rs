//! A version's files: instructions and references on request.

mod agent_skill;
mod lookup;

use std::collections::BTreeMap;

pub use agent_skill::{AgentFile, AgentSkill};
use base64::prelude::*;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::resolve::{Resolver, Use};
use super::skill::Release;
use crate::package::{self, FrontMatter, Reference, SKILL_FILE};
use crate::storage::{self, Storage};
use crate::types::{Caller, Digest, Result, SkillId, text};

/// A skill's instructions, or one of its references.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Content {
    /// The version that it is from.
    #[schemars(with = "String")]
    pub version: Version,
    /// The file.
    pub path: String,
    /// The author's text, or base64 for a file that is not text.
    pub content: String,
    /// Which of the two.
    pub encoding: Encoding,
    /// With the instructions, all references; with a reference, that one.
    pub references: Vec<Reference>,
    /// A deprecation or an upgrade that the caller should know of.
    pub warnings: Vec<String>,
}

/// How [`Content::content`] holds a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Encoding {
    /// As text, with Unix line ends and no byte order mark.
    Text,
    /// As base64.
    Base64,
}

impl Content {
    /// The content with any base64 undone.
    pub fn bytes(&self) -> Vec<u8> {
        match self.encoding {
            Encoding::Text => self.content.clone().into(),
            Encoding::Base64 => BASE64_STANDARD.decode(&self.content).unwrap_or_default(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Contents {
    pub(super) storage: Storage,
    pub(super) resolver: Resolver,
}

impl Contents {
    pub async fn load(&self, id: &SkillId, path: Option<&str>, caller: &Caller) -> Result<Content> {
        let resolved = self.resolver.resolve(id, caller, Use::Direct(None)).await?;
        let (release, manifest) = (&resolved.release, &resolved.release.manifest);
        let path = match path {
            Some(typed) => lookup::find(manifest, typed)?,
            None => manifest
                .instructions
                .as_deref()
                .ok_or_else(|| err!(NotFound, "{id} has no instructions"))?,
        };
        let content = |content, encoding, references| Content {
            version: manifest.version.clone(),
            path: path.into(),
            content,
            encoding,
            references,
            warnings: resolved.warnings(),
        };
        let reference = manifest.references.iter().find(|reference| reference.path == path);
        let Some(reference) = reference.filter(|_| manifest.instructions.as_deref() != Some(path))
        else {
            return Ok(content(
                self.instructions(release).await?,
                Encoding::Text,
                manifest.references.clone(),
            ));
        };
        if let Some(expiry) = reference.expires.filter(|expiry| *expiry <= self.storage.clock.now())
        {
            let owner = reference
                .owner
                .as_ref()
                .map(|owner| format!("; its owner is {owner}"))
                .unwrap_or_default();
            return Err(err!(
                Unavailable,
                "{path} expired on {} and is withheld{owner}",
                expiry.strftime("%Y-%m-%d")
            )
            .with("reference", reference));
        }
        let bytes = self.file(release, path).await?;
        Ok(match text::decode(&bytes) {
            Ok(text) => content(text, Encoding::Text, vec![reference.clone()]),
            Err(_) => {
                content(BASE64_STANDARD.encode(bytes), Encoding::Base64, vec![reference.clone()])
            }
        })
    }

    /// Empty for a version that has none.
    pub async fn instructions(&self, release: &Release) -> Result<String> {
        let Some(path) = &release.manifest.instructions else { return Ok(String::new()) };
        package::instructions(path, &self.file(release, path).await?)
    }

    /// The front matter of a version's `SKILL.md`. It is empty for a version that has none.
    pub async fn front_matter(&self, release: &Release) -> Result<FrontMatter> {
        let file = self.optional_file(release, SKILL_FILE).await?;
        Ok(file.and_then(|bytes| FrontMatter::of(&bytes)).unwrap_or_default())
    }

    pub(super) async fn file_digests(&self, release: &Release) -> Result<BTreeMap<String, Digest>> {
        let files =
            storage::package_files::list(&self.storage, &release.manifest.id, release.version())
                .await?;
        Ok(files.into_iter().map(|file| (file.path, file.digest)).collect())
    }

    /// The file at `path` of each approved version that has one.
    pub async fn files_named(&self, path: &str) -> Result<BTreeMap<(SkillId, Version), Vec<u8>>> {
        let files = storage::package_files::all_named(&self.storage, path).await?;
        Ok(files.into_iter().map(|file| ((file.skill, file.version), file.content)).collect())
    }

    async fn optional_file(&self, release: &Release, path: &str) -> Result<Option<Vec<u8>>> {
        storage::package_files::read(&self.storage, &release.manifest.id, release.version(), path)
            .await
    }

    async fn file(&self, release: &Release, path: &str) -> Result<Vec<u8>> {
        let file = self.optional_file(release, path).await?;
        file.ok_or_else(|| {
            err!(Internal, "the database is damaged: {} lacks {path}", release.label())
        })
    }
}
