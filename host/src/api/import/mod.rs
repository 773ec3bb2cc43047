//! Publishing the Agent Skills bundles found under a folder, or a plain component.

mod component;
mod examples;
mod ids;
mod versions;

use std::path::Path;

use ids::Placed;
use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;

use super::operator::Operator;
use crate::catalog::{OPERATOR, PublishOptions, RuntimeStatus};
use crate::package::{Bundle, Obstacle, SigningKey, Wheel, find_bundles};
use crate::storage::Home;
use crate::types::{
    Error, ErrorCode, OrInternal, Permission, Result, SkillId, VersionState, check_name,
};

/// What an import did with each bundle.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ImportReport {
    /// The bundles that are in the catalog now, changed or not.
    pub imported: Vec<Imported>,
    /// The others.
    pub refused: Vec<Refused>,
    /// Whether the host has the runtime, without which no script runs.
    pub runtime_installed: bool,
}

/// A bundle that is in the catalog.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Imported {
    /// Its id.
    pub id: SkillId,
    /// Its version.
    #[schemars(with = "String")]
    pub version: Version,
    /// Its folder.
    pub path: String,
    /// What it is for.
    pub description: String,
    /// Where it stands in review.
    pub state: VersionState,
    /// False if this content was there already.
    pub created: bool,
    /// What it asks for. Its instructions work with none of it.
    pub permissions: Vec<Permission>,
    /// Its scripts that need more than this host has.
    pub cannot_run: Vec<Obstacle>,
    /// The example messages that the chat model drafted for it.
    pub examples: Vec<String>,
    /// What was tolerated or skipped.
    pub warnings: Vec<String>,
}

/// A bundle that could not be used.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Refused {
    /// Its folder.
    pub path: String,
    /// The kind of cause.
    pub code: ErrorCode,
    /// The cause.
    pub reason: String,
}

/// One import under way.
struct Import<'a> {
    operator: &'a Operator,
    root: &'a Path,
    publisher: &'a str,
    options: &'a PublishOptions,
    key: SigningKey,
    wheels: Vec<Wheel>,
}

impl Operator {
    /// Publishes each `SKILL.md` bundle under `folder` as a prompt skill, signed with the home's own
    /// key. One bad bundle never stops the others. `progress` is told how many are done, of how many.
    /// If `folder` is a file instead, it must be a WebAssembly component, each of whose functions becomes a tool.
    /// The host's chat model, if it has one, then [drafts examples](Self::draft_examples) for each new version that has none.
    ///
    /// Fails with `not_found` if there are none, and `untrusted` if another key holds `publisher`.
    pub async fn import(
        &self,
        folder: &Path,
        publisher: &str,
        options: &PublishOptions,
        mut progress: impl FnMut(usize, usize) + Send,
    ) -> Result<ImportReport> {
        check_name(publisher)?;
        if folder.is_file() && folder.extension().is_some_and(|it| it.eq_ignore_ascii_case("wasm"))
        {
            let mut report = Box::pin(self.import_component(folder, publisher, options)).await?;
            Box::pin(self.draft_for_imported(&mut report.imported, |_, _| {})).await?;
            return Ok(report);
        }
        ensure!(
            folder.is_dir(),
            NotFound,
            "{} is not a folder or a .wasm file; give the folder that holds SKILL.md, or any above it",
            folder.display()
        );
        let root = folder.to_owned();
        let found = tokio::task::spawn_blocking(move || find_bundles(&root))
            .await
            .or_internal("searching")?;
        let is_empty = found.bundles.is_empty() && found.unreadable.is_empty();
        ensure!(!is_empty, NotFound, "there is no SKILL.md under {}", folder.display());

        let key = self.claim(publisher).await?;
        let RuntimeStatus { installed: runtime_installed, wheels, .. } = self.runtime().await?;
        let import = Import { operator: self, root: folder, publisher, options, key, wheels };
        let (placed, unusable) = import.place(found.bundles).await?;
        let (mut report, mut refusals) =
            (ImportReport { runtime_installed, ..Default::default() }, found.unreadable);
        refusals.extend(unusable);
        let (skipped, total) = (refusals.len(), refusals.len() + placed.len());
        for (done, bundle) in placed.into_iter().enumerate() {
            progress(skipped + done, total);
            let folder = bundle.file.parent().unwrap_or(folder).to_owned();
            match import.one(bundle, &folder).await {
                Ok(imported) => report.imported.push(imported),
                Err(error) => refusals.push((folder, error)),
            }
        }
        refusals.sort_by(|a, b| a.0.cmp(&b.0));
        report.refused.extend(refusals.into_iter().map(|(path, error)| Refused {
            path: path.display().to_string(),
            code: error.code(),
            reason: error.to_string(),
        }));
        let mut steps = total;
        let drafting = |done: usize, drafts: usize| {
            steps = total + drafts;
            progress(total + done, steps);
        };
        Box::pin(self.draft_for_imported(&mut report.imported, drafting)).await?;
        progress(steps, steps);
        Ok(report)
    }

    /// Has the home's own key sign for `publisher`, and returns it.
    async fn claim(&self, publisher: &str) -> Result<SigningKey> {
        let (key, trust) = (self.import_key().await?, &self.host.parts.catalog.trust);
        trust.claim_publisher(&self.actor, publisher, &key.public_key()).await?;
        if self.host.parts.settings.require_countersignature {
            // The key is the operator's own, so its signature is theirs.
            trust.claim_publisher(&self.actor, OPERATOR, &key.public_key()).await?;
        }
        Ok(key)
    }

    pub(super) async fn import_key(&self) -> Result<SigningKey> {
        let home = &self.host.parts.home;
        let (path, _lock) = (home.path(Home::IMPORT_KEY), home.lock().await?);
        if !path.exists() {
            SigningKey::generate().save(&path)?;
        }
        SigningKey::from_file(&path)
    }
}

impl Import<'_> {
    fn id(&self, name: &str) -> Result<SkillId> {
        format!("{}/{name}", self.publisher).parse()
    }

    async fn one(&self, placed: Placed, folder: &Path) -> Result<Imported> {
        let Placed { file, name, warnings } = placed;
        let mut bundle = tokio::task::spawn_blocking(move || Bundle::read(&file)?.with_files())
            .await
            .or_internal("reading")??;
        bundle.warnings.extend(warnings);
        let id = self.id(&name)?;
        let version = self.version(&id, &mut bundle).await?;
        let mut package = bundle.package(&id, &version)?;
        package.sign(&self.key);
        let published = self.operator.publish(package, self.options).await.map_err(|error| {
            match error.code() {
                // The line would be one of the manifest that was generated here.
                ErrorCode::InvalidManifest => Error::new(
                    error.code(),
                    error.message().split_once(": ").map_or(error.message(), |(_, rest)| rest),
                ),
                _ => error,
            }
        })?;
        bundle.warnings.extend(self.not_served(&published).await?);
        let listings = &self.operator.host.parts.catalog.listings;
        let manifest = listings.manifest(&id, &published.version).await?;
        Ok(Imported {
            permissions: manifest.declared().cloned().collect(),
            cannot_run: Obstacle::despite(&manifest.cannot_run, &self.wheels),
            id,
            version: published.version,
            path: folder.display().to_string(),
            description: bundle.description,
            state: published.state,
            created: published.created,
            examples: Vec::new(),
            warnings: [bundle.warnings, published.warnings].concat(),
        })
    }
}
