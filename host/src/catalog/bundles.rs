//! Upgrading the bundles that 0.1.0 imported.

use serde_json::json;

use crate::package::{Manifest, OPENAI_FILE, SKILL_FILE};
use crate::storage::{self, Database};
use crate::types::Result;

/// A manifest that 0.1.0 stored lacks what its `SKILL.md` says of its name and of being picked.
/// This reads that from the stored files. Content, digests and signatures stay as they are.
pub(super) async fn upgrade(database: &Database) -> Result<()> {
    let mut upgraded = Vec::new();
    for text in storage::skills::first_release_bundles(database).await? {
        // A damaged row is reported when it is used, and must not keep the host from opening.
        let Ok(mut manifest) = serde_json::from_str::<Manifest>(&text) else { continue };
        if manifest.instructions.as_deref() == Some(SKILL_FILE) {
            let file = |path| {
                storage::package_files::read(database, &manifest.id, &manifest.version, path)
            };
            let unless_damaged = |read: Result<_>| {
                read.or_else(|error| if error.is_outage() { Err(error) } else { Ok(None) })
            };
            let (skill, openai) =
                (unless_damaged(file(SKILL_FILE).await)?, unless_damaged(file(OPENAI_FILE).await)?);
            manifest.take_from_bundle(&skill.unwrap_or_default(), openai.as_deref());
        }
        upgraded.push(manifest);
    }
    if upgraded.is_empty() {
        return Ok(());
    }
    let mut tx = database.write_at_length().await?;
    for manifest in &upgraded {
        storage::skills::replace_manifest(
            &mut tx,
            &manifest.id,
            &manifest.version,
            &json!(manifest),
        )
        .await?;
    }
    tx.commit().await
}
