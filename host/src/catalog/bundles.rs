//! Upgrading the bundles that 0.1.0 imported.

use serde_json::json;

use crate::package::{Files, Limits, Manifest, OPENAI_FILE, SKILL_FILE, is_scanned};
use crate::storage::{self, Database};
use crate::types::Result;

/// What 0.1.0 stored for a manifest with no `[limits]`, which is one mark of a bundle.
const FIRST_DEFAULTS: Limits =
    Limits { fuel: 1_000_000_000, timeout_ms: 5000, memory_mb: 64, tokens: 4000 };

/// A manifest that 0.1.0 stored lacks what its `SKILL.md` says of its name and of being picked, and what its scripts need.
/// This reads that from the stored files. Content, digests and signatures stay as they are.
pub(super) async fn upgrade(database: &Database) -> Result<()> {
    let mut upgraded = Vec::new();
    for text in storage::skills::first_release_bundles(database).await? {
        // A damaged row is reported when it is used, and must not keep the host from opening.
        let Ok(mut manifest) = serde_json::from_str::<Manifest>(&text) else { continue };
        if manifest.instructions.as_deref() == Some(SKILL_FILE) {
            let files = scanned_files(database, &manifest).await?;
            let file = |path: &str| files.get(path).map(|bytes| &bytes[..]);
            if manifest.component.is_none() && manifest.limits == FIRST_DEFAULTS {
                manifest.limits = Limits::default();
            }
            manifest.take_scripts(&files);
            manifest.take_from_bundle(file(SKILL_FILE).unwrap_or_default(), file(OPENAI_FILE));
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

/// All of a version's paths, with the content of those that matter. A damaged file counts as empty.
async fn scanned_files(database: &Database, manifest: &Manifest) -> Result<Files> {
    let mut files = Files::new();
    for file in storage::package_files::list(database, &manifest.id, &manifest.version).await? {
        let content = match is_scanned(&file.path) || file.path == OPENAI_FILE {
            true => match storage::package_files::blob(database, file.digest).await {
                Err(error) if error.is_outage() => return Err(error),
                content => content.unwrap_or_default(),
            },
            false => Vec::new(),
        };
        files.insert(file.path, content.into());
    }
    Ok(files)
}
