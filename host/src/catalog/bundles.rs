//! Imported bundles as they are stored.

use serde_json::json;

use super::{Catalog, Release};
use crate::package::{FrontMatter, OPENAI_FILE, SKILL_FILE};
use crate::store::sql;
use crate::{Manifest, Result};

impl Catalog {
    /// The front matter of a version's `SKILL.md`. It is empty for a version that has none.
    pub async fn front_matter(&self, release: &Release) -> Result<FrontMatter> {
        let file = self.optional_file(&release.manifest, SKILL_FILE).await?;
        Ok(file.and_then(|bytes| FrontMatter::of(&bytes)).unwrap_or_default())
    }

    /// A manifest that 0.1.0 stored lacks what its `SKILL.md` says of its name and of being picked.
    /// This reads that from the stored files. Content, digests and signatures stay as they are.
    pub(super) async fn upgrade_bundles(&self) -> Result<()> {
        const FIELD: &str = r#"%"explicit_only":%"#;
        // All are upgraded together, before any other is published, so one stands for all.
        let probe = "SELECT skill FROM (SELECT skill, manifest FROM versions WHERE component IS NULL LIMIT 1) AS one WHERE manifest NOT LIKE $1";
        if sql(probe).bind(FIELD).optional(&self.store.pool).await?.is_none() {
            return Ok(());
        }
        let all = "SELECT manifest FROM versions WHERE component IS NULL AND manifest NOT LIKE $1";
        let mut upgraded = Vec::new();
        for row in sql(all).bind(FIELD).rows(&self.store.pool).await? {
            // A damaged row is reported when it is used, and must not keep the host from opening.
            let Ok(mut manifest) = row.json::<Manifest>("manifest") else { continue };
            if manifest.instructions.as_deref() == Some(SKILL_FILE) {
                let skill = self.optional_file(&manifest, SKILL_FILE).await?;
                let openai = self.optional_file(&manifest, OPENAI_FILE).await?;
                manifest.take_from_bundle(&skill.unwrap_or_default(), openai.as_deref());
            }
            upgraded.push(manifest);
        }
        let mut tx = self.store.write().await?;
        for manifest in &upgraded {
            let update = sql("UPDATE versions SET manifest = $3 WHERE skill = $1 AND version = $2");
            update
                .text(&manifest.id)
                .text(&manifest.version)
                .text(json!(manifest))
                .run(&mut *tx)
                .await?;
        }
        tx.commit().await
    }

    async fn optional_file(&self, manifest: &Manifest, path: &str) -> Result<Option<Vec<u8>>> {
        let query = sql(
            "SELECT content FROM version_files JOIN blobs USING (digest) WHERE skill = $1 AND version = $2 AND path = $3",
        );
        let query = query.text(&manifest.id).text(&manifest.version).bind(path);
        query.optional(&self.store.pool).await?.map(|row| row.get("content")).transpose()
    }
}
