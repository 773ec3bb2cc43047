//! Publishing the Agent Skills bundles found under a folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;

use super::Operator;
use crate::error::OrInternal;
use crate::id::check_name;
use crate::package::Bundle;
use crate::store::Home;
use crate::{
    Error, ErrorCode, OPERATOR, PublishOptions, Result, SigningKey, SkillId, VersionState,
};

/// What an import did with each bundle.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ImportReport {
    /// The bundles that are in the catalog now, changed or not.
    pub imported: Vec<Imported>,
    /// The others.
    pub refused: Vec<Refused>,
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
    /// The new names of the bundles that share theirs with another, by `SKILL.md`.
    renamed: HashMap<PathBuf, String>,
}

impl Operator {
    /// Publishes each `SKILL.md` bundle under `folder` as a prompt skill, signed with the home's own
    /// key. One bad bundle never stops the others. `progress` is told how many are done, of how many.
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
        ensure!(folder.is_dir(), NotFound, "{} is not a folder", folder.display());
        let root = folder.to_owned();
        let found = tokio::task::spawn_blocking(move || Bundle::find(&root))
            .await
            .or_internal("searching")?;
        ensure!(!found.is_empty(), NotFound, "there is no SKILL.md under {}", folder.display());

        let key = self.import_key().await?;
        self.catalog().claim_publisher(&self.actor, publisher, &key.public_key()).await?;
        if self.catalog().settings.require_countersignature {
            // The key is the operator's own, so its signature is theirs.
            self.catalog().claim_publisher(&self.actor, OPERATOR, &key.public_key()).await?;
        }
        let mut import = Import {
            operator: self,
            root: folder,
            publisher,
            options,
            key,
            renamed: HashMap::new(),
        };
        import.settle_names(found.iter().flatten().cloned().collect()).await?;
        let (mut report, total) = (ImportReport::default(), found.len());
        for (done, file) in found.into_iter().enumerate() {
            progress(done, total);
            let outcome = match file {
                Ok(file) => {
                    let folder = file.parent().unwrap_or(folder).to_owned();
                    import.one(file, &folder).await.map_err(|error| (folder, error))
                }
                Err(unreadable) => Err(unreadable),
            };
            match outcome {
                Ok(imported) => report.imported.push(imported),
                Err((path, error)) => report.refused.push(Refused {
                    path: path.display().to_string(),
                    code: error.code(),
                    reason: error.to_string(),
                }),
            }
        }
        progress(total, total);
        Ok(report)
    }

    pub(super) async fn import_key(&self) -> Result<SigningKey> {
        let home = &self.host.path.services.home;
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

    /// Where bundles share a name, all but one are renamed. An id that is in use stays with the bundle
    /// that has it, or with none if that cannot be told.
    async fn settle_names(&mut self, files: Vec<PathBuf>) -> Result<()> {
        let root = self.root.to_owned();
        let read = move || {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            for (file, bundle) in files
                .into_iter()
                .filter_map(|file| Bundle::read(&file).ok().map(|bundle| (file, bundle)))
            {
                let other_name = bundle.distinct_name(
                    &file.strip_prefix(&root).unwrap_or(&file).with_file_name("").to_string_lossy(),
                );
                by_name.entry(bundle.name).or_default().push((
                    file,
                    other_name,
                    bundle.description,
                ));
            }
            by_name
        };
        let (by_name, catalog) = (
            tokio::task::spawn_blocking(read).await.or_internal("reading")?,
            self.operator.catalog(),
        );
        for (name, rivals) in by_name {
            let mut unsettled = Vec::new();
            for (file, other_name, description) in &rivals {
                if catalog.stored_skill(&self.id(other_name)?).await?.is_none() {
                    unsettled.push((file.clone(), description.clone()));
                }
            }
            let stored = catalog.stored_skill(&self.id(&name)?).await?;
            let fits = |description: &String| {
                stored
                    .iter()
                    .flat_map(|skill| &skill.releases)
                    .any(|release| release.manifest.description == *description)
            };
            let keeper = unsettled.iter().find(|(_, description)| {
                stored.is_none() || unsettled.len() == 1 || fits(description)
            });
            let others =
                rivals.into_iter().filter(|(file, ..)| keeper.is_none_or(|(kept, _)| kept != file));
            self.renamed.extend(others.map(|(file, other_name, _)| (file, other_name)));
        }
        Ok(())
    }

    async fn one(&mut self, file: PathBuf, folder: &Path) -> Result<Imported> {
        let other_name = self.renamed.remove(&file);
        let mut bundle = tokio::task::spawn_blocking(move || Bundle::read(&file)?.with_files())
            .await
            .or_internal("reading")??;
        if let Some(name) = other_name {
            bundle.warnings.push(format!(
                "the name {} is another bundle's too, so this one is called {name}",
                bundle.name
            ));
            bundle.name = name;
        }
        let id = self.id(&bundle.name)?;
        let mut package = bundle.package(&id, &self.version(&id, &bundle).await?)?;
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
        Ok(Imported {
            id,
            version: published.version,
            path: folder.display().to_string(),
            description: bundle.description,
            state: published.state,
            created: published.created,
            warnings: [bundle.warnings, published.warnings].concat(),
        })
    }

    /// The bundle's own version. With none: the highest so far if nothing changed, or else the next.
    async fn version(&self, id: &SkillId, bundle: &Bundle) -> Result<Version> {
        if let Some(version) = &bundle.version {
            return Ok(version.clone());
        }
        let skill = self.operator.catalog().stored_skill(id).await?;
        let Some(highest) = skill.as_ref().and_then(|skill| skill.releases.first()) else {
            return Ok(Bundle::FIRST_VERSION);
        };
        let version = highest.version();
        if bundle.package(id, version)?.digest() == highest.digest {
            return Ok(version.clone());
        }
        Ok(Version::new(version.major, version.minor, version.patch.saturating_add(1)))
    }
}
