//! A version's files: instructions and references on request.

mod lookup;

use std::collections::BTreeMap;

use base64::prelude::*;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Catalog, Release, Use};
use crate::store::sql;
use crate::{Caller, Digest, Reference, Result, SkillId, package, text};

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

impl Catalog {
    pub async fn load(&self, id: &SkillId, path: Option<&str>, caller: &Caller) -> Result<Content> {
        let resolved = self.resolve(id, caller, Use::Direct(None)).await?;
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
        if let Some(expiry) = reference.expires.filter(|expiry| *expiry <= self.clock.now()) {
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

    pub(super) async fn file_digests(&self, release: &Release) -> Result<BTreeMap<String, Digest>> {
        let query = sql("SELECT path, digest FROM version_files WHERE skill = $1 AND version = $2")
            .text(&release.manifest.id)
            .text(release.version());
        Ok(query
            .all(&self.store.pool, |row| Ok((row.get("path")?, row.parse("digest")?)))
            .await?
            .into_iter()
            .collect())
    }

    /// The file at `path` of each approved version that has one.
    pub async fn files_named(&self, path: &str) -> Result<BTreeMap<(SkillId, Version), Vec<u8>>> {
        let query = sql("SELECT skill, version, content FROM version_files JOIN blobs USING (digest) JOIN versions USING (skill, version) WHERE path = $1 AND state = 'approved'").bind(path);
        Ok(query
            .all(&self.store.pool, |row| {
                Ok(((row.parse("skill")?, row.parse("version")?), row.get("content")?))
            })
            .await?
            .into_iter()
            .collect())
    }

    async fn file(&self, release: &Release, path: &str) -> Result<Vec<u8>> {
        let query =
            sql("SELECT digest FROM version_files WHERE skill = $1 AND version = $2 AND path = $3");
        let row = query
            .text(&release.manifest.id)
            .text(release.version())
            .bind(path)
            .one(&self.store.pool)
            .await?;
        self.blob(row.parse("digest")?).await
    }

    pub async fn blob(&self, digest: Digest) -> Result<Vec<u8>> {
        let content: Vec<u8> = sql("SELECT content FROM blobs WHERE digest = $1")
            .text(digest)
            .one(&self.store.pool)
            .await?
            .get("content")?;
        ensure!(
            Digest::of(&content) == digest,
            Internal,
            "the database is damaged: a stored file no longer matches {digest}"
        );
        Ok(content)
    }
}
