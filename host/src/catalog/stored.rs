//! A version's package as it is stored, and where it came from.

use super::skill::Release;
use crate::package::{Files, MANIFEST, Package, Source, content_digest};
use crate::storage::{self, Database, Reader};
use crate::types::{Digest, Result};

impl Release {
    pub async fn source(&self, from: Reader<'_>) -> Result<Option<Source>> {
        let json = storage::versions::source(from, &self.manifest.id, self.version()).await?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    /// As [`Package::content`].
    pub async fn content(&self, database: &Database) -> Result<Digest> {
        let files = self
            .files(database)
            .await?
            .iter()
            .map(|file| (file.path.clone(), file.digest))
            .collect();
        let manifest =
            storage::package_files::read(database, &self.manifest.id, self.version(), MANIFEST)
                .await?;
        Ok(content_digest(files, &manifest.unwrap_or_default()))
    }

    /// With its signatures.
    pub async fn package(&self, database: &Database) -> Result<Package> {
        let mut files = Files::new();
        for file in self.files(database).await? {
            files.insert(
                file.path.clone(),
                storage::package_files::blob(database, file.digest).await?.into(),
            );
        }
        let signatures =
            storage::versions::signatures(database, &self.manifest.id, self.version()).await?;
        Package::from_parts(
            files,
            signatures
                .into_iter()
                .filter_map(|row| Some((row.key_id, row.signature.try_into().ok()?)))
                .collect(),
        )
    }
}
