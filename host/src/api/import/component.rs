//! Publishing a component that knows nothing of skillhost.

use std::path::Path;

use semver::Version;

use super::{ImportOptions, ImportReport, Imported};
use crate::api::operator::Operator;
use crate::package::{Bundle, Package, PlainComponent, Source};
use crate::types::{OrInternal, Result, SkillId};

impl Operator {
    pub(super) async fn import_component(
        &self,
        source: &Source,
        publisher: &str,
        options: &ImportOptions,
    ) -> Result<ImportReport> {
        let file = Path::new(&source.location);
        let path = file.to_owned();
        let read = tokio::task::spawn_blocking(move || PlainComponent::read(&path));
        let component =
            read.await.or_internal("reading")?.map_err(|error| error.about(file.display()))?;
        let id: SkillId = format!("{publisher}/{}", component.name).parse()?;
        let mut package = self.next_package(&id, &component).await?;
        package.sign(&self.claim(publisher, options).await?);
        let (published, manifest) = self.take(package, source.clone(), options).await?;
        let mut warnings = published.warnings;
        if manifest.imports.keys().any(|name| name.starts_with("wasi:http/outgoing-handler")) {
            warnings.push(
                "it can send requests, to the origins that an admin grants it as http:ORIGIN"
                    .into(),
            );
        }
        let imported = Imported {
            examples: Vec::new(),
            id,
            version: published.version,
            path: file.display().to_string(),
            description: component.description,
            state: published.state,
            created: published.created,
            permissions: manifest.declared().cloned().collect(),
            cannot_run: Vec::new(),
            findings: published.findings,
            warnings,
        };
        let runtime_installed = self.runtime().await?.installed;
        Ok(ImportReport { imported: vec![imported], refused: Vec::new(), runtime_installed })
    }

    /// With the highest version so far if nothing has changed, and otherwise the next.
    async fn next_package(&self, id: &SkillId, component: &PlainComponent) -> Result<Package> {
        let skill = self.host.parts.catalog.listings.stored_skill(id).await?;
        let Some(highest) = skill.as_ref().and_then(|skill| skill.releases.first()) else {
            return component.package(id, &Bundle::FIRST_VERSION);
        };
        ensure!(
            highest.manifest.is_plain_component(),
            Conflict,
            "{id} is another kind of skill; rename the file, or import it under another publisher"
        );
        let (top, same) = (highest.version(), component.package(id, highest.version())?);
        match same.digest() == highest.digest {
            true => Ok(same),
            false => component
                .package(id, &Version::new(top.major, top.minor, top.patch.saturating_add(1))),
        }
    }
}
