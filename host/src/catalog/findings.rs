//! What the scan finds in a version, and which of that holds it for the operator.

use serde_json::json;

use super::listing::Listings;
use crate::package::{Files, Finding, Manifest, Severity, lookalike, scan};
use crate::storage;
use crate::storage::skills::Depth;
use crate::types::{Digest, Field, OrInternal, Page, Result, VersionState};

/// A component is machine code for the sandbox. Its tools' descriptions, which reach a model, stand in for it.
async fn of_files(manifest: &Manifest, mut files: Files) -> Result<Vec<Finding>> {
    if let Some(component) = manifest.component.as_ref().and_then(|path| files.get_mut(path)) {
        *component = format!("{:#}", json!([manifest.tools, manifest.workflow])).into();
    }
    let scan = move || scan(files.iter().map(|(path, content)| (path.as_str(), &content[..])));
    tokio::task::spawn_blocking(scan).await.or_internal("scanning")
}

/// Fails if there are any.
pub(crate) fn require_none(manifest: &Manifest, serious: &[Finding]) -> Result<()> {
    let Some(Finding { file, reason, .. }) = serious.first() else { return Ok(()) };
    let error = err!(
        Denied,
        "{}@{} has {} serious finding(s) to review and accept; the first is in {file:?}: {}",
        manifest.id,
        manifest.version,
        serious.len(),
        reason.trim_end_matches('.')
    );
    Err(error.with("findings", serious).needs(Field::AcceptFindings))
}

impl Listings {
    /// All, for a review.
    pub async fn findings(&self, manifest: &Manifest, files: Files) -> Result<Vec<Finding>> {
        let ids = self.skill_ids().await?;
        let is_other = |id: &&crate::types::SkillId| {
            id.publisher() != manifest.id.publisher() && !id.publisher().starts_with("user-")
        };
        let others: Vec<_> = ids.iter().filter(is_other).map(|id| id.as_str()).collect();
        let namesake = lookalike(manifest.id.as_str(), &others)
            .filter(|finding| finding.severity == Severity::Note);
        Ok(self
            .close_publisher(manifest)
            .await?
            .into_iter()
            .chain(of_files(manifest, files).await?)
            .chain(namesake)
            .collect())
    }

    /// A publisher's name is a finding until one of its versions has been approved.
    async fn close_publisher(&self, manifest: &Manifest) -> Result<Option<Finding>> {
        let own = manifest.id.publisher();
        if storage::versions::has_served(&self.storage, own).await? {
            return Ok(None);
        }
        let keys = storage::publishers::key_page(&self.storage, &Page::ALL).await?.items;
        let others: Vec<_> = keys
            .iter()
            .filter(|key| key.publisher != own)
            .map(|key| format!("{}/", key.publisher))
            .collect();
        let others: Vec<_> = others.iter().map(String::as_str).collect();
        Ok(lookalike(manifest.id.as_str(), &others)
            .filter(|finding| finding.severity == Severity::Serious))
    }

    /// The serious ones that the operator must accept. Those in a file that the current version has too were accepted with that.
    pub async fn holding(&self, manifest: &Manifest, mut files: Files) -> Result<Vec<Finding>> {
        if let Some(skill) =
            super::Skill::load(self.storage.reader(), &manifest.id, Depth::Listed).await?
        {
            if skill
                .release(&manifest.version)
                .is_ok_and(|release| release.state == VersionState::Approved)
            {
                return Ok(Vec::new());
            }
            if let Some(current) = skill.current() {
                for old in current.files(&self.storage).await? {
                    if files.get(&old.path).is_some_and(|content| Digest::of(content) == old.digest)
                    {
                        files.remove(&old.path);
                    }
                }
            }
        }
        self.serious(manifest, files).await
    }

    pub async fn serious(&self, manifest: &Manifest, files: Files) -> Result<Vec<Finding>> {
        let found = of_files(manifest, files)
            .await?
            .into_iter()
            .filter(|finding| finding.severity == Severity::Serious);
        Ok(self.close_publisher(manifest).await?.into_iter().chain(found).collect())
    }
}
