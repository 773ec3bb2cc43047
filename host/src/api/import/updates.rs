//! Finding what has changed at the skills' sources, and bringing that in.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;

use super::ids::Placed;
use super::{Import, ImportOptions};
use crate::api::Operator;
use crate::package::{Fetched, Package, Source, SourceKind};
use crate::storage::versions::{self, Described};
use crate::types::{Error, Field, Result, SkillId, VersionState};

/// A skill whose source has other content than its highest version, or cannot be read.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Outdated {
    /// The skill.
    pub id: SkillId,
    /// The highest version that has a source.
    #[schemars(with = "String")]
    pub from: Version,
    /// The draft that the new content becomes, unless there is a problem.
    #[schemars(with = "Option<String>")]
    pub to: Option<Version>,
    /// Its source, at the commit that is there now.
    pub source: Source,
    /// Why it cannot be updated.
    pub problem: Option<Error>,
}

impl Operator {
    /// What [`update`](Self::update) would do.
    pub async fn outdated(&self, skills: &[SkillId]) -> Result<Vec<Outdated>> {
        self.check_sources(skills, &ImportOptions { dry_run: true, ..ImportOptions::default() })
            .await
    }

    /// Fetches each skill's source, or those of `skills` alone, and publishes what has changed as drafts. Without `allow_older`,
    /// a source that has moved back to an older commit or a lower version is a problem.
    pub async fn update(&self, skills: &[SkillId], allow_older: bool) -> Result<Vec<Outdated>> {
        self.check_sources(skills, &ImportOptions { allow_older, ..ImportOptions::default() }).await
    }

    /// The skills by where they are fetched from, so that each repository is fetched once.
    async fn by_place(
        &self,
        only: &[SkillId],
    ) -> Result<BTreeMap<Source, Vec<(SkillId, Version, Option<String>)>>> {
        let (mut rows, mut places) =
            (versions::sources(&self.host.parts.storage).await?, BTreeMap::<_, Vec<_>>::new());
        rows.retain(|row| only.is_empty() || only.contains(&row.skill));
        rows.sort_by(|a, b| (&a.skill, &b.version).cmp(&(&b.skill, &a.version)));
        rows.dedup_by(|a, b| a.skill == b.skill);
        for Described { skill, version, json } in rows {
            // A later version came by another way, and the source would undo it.
            let stored = self.host.parts.catalog.listings.stored_skill(&skill).await?;
            if stored
                .iter()
                .flat_map(|stored| &stored.releases)
                .any(|it| it.state == VersionState::Approved && *it.version() > version)
            {
                continue;
            }
            // A folder that is no bundle would have to be built.
            let is_followed = |source: &Source| {
                source.kind != SourceKind::File
                    && (source.kind != SourceKind::Folder || source.bundle.is_some())
            };
            if let Some(mut source) = serde_json::from_value(json).ok().filter(is_followed) {
                let bundle = source.bundle.take();
                places
                    .entry(Source { commit: None, committed_at: None, ..source })
                    .or_default()
                    .push((skill, version, bundle));
            }
        }
        let unknown =
            only.iter().find(|id| !places.values().flatten().any(|(known, ..)| known == *id));
        unknown
            .map_or(Ok(()), |id| {
                Err(err!(NotFound, "there is no skill {id} with a source to update it from"))
            })
            .map(|()| places)
    }

    async fn check_sources(
        &self,
        only: &[SkillId],
        options: &ImportOptions,
    ) -> Result<Vec<Outdated>> {
        let mut all = Vec::new();
        for (place, skills) in self.by_place(only).await? {
            let fetched = if place.kind == SourceKind::Registry {
                Ok(None)
            } else {
                place.fetch().await.map(Some)
            };
            for (id, from, bundle) in skills {
                let (outcome, source) = match &fetched {
                    Ok(fetched) => {
                        let source = Source {
                            bundle,
                            ..fetched.as_ref().map_or(&place, |fetched| &fetched.source).clone()
                        };
                        (
                            Box::pin(self.bring(&id, &from, &source, fetched.as_ref(), options))
                                .await,
                            source,
                        )
                    }
                    Err(error) => (Err(error.clone()), place.clone()),
                };
                if let Some(outcome) = outcome.transpose() {
                    all.push(Outdated {
                        id,
                        from,
                        to: outcome.clone().ok(),
                        source,
                        problem: outcome.err(),
                    });
                }
            }
        }
        all.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(all)
    }

    /// The new version, if there is one.
    async fn bring(
        &self,
        id: &SkillId,
        from: &Version,
        source: &Source,
        fetched: Option<&Fetched>,
        options: &ImportOptions,
    ) -> Result<Option<Version>> {
        let package = match (fetched, &source.bundle) {
            (Some(fetched), Some(bundle)) => {
                let placed = Placed {
                    file: fetched.bundle_file(bundle)?,
                    name: id.name().into(),
                    warnings: Vec::new(),
                };
                let imported =
                    Import::new(self, fetched, id.publisher(), options).await?.one(placed).await?;
                return Ok(imported.created.then_some(imported.version));
            }
            (Some(fetched), None) => {
                let mut package = Package::from_folder(&fetched.root)?;
                self.sign(&mut package).await.map(|()| package)?
            }
            (None, _) => crate::package::pull(&source.location).await?,
        };
        let manifest = package.inspect()?.manifest;
        ensure!(
            manifest.id == *id,
            Conflict,
            "its source now holds another skill, {}",
            manifest.id
        );
        if manifest.version < *from && !options.allow_older {
            return Err(err!(Conflict, "its source has moved back to {}", manifest.version)
                .needs(Field::AllowOlder));
        }
        let (published, _) = self.take(package, source.clone(), options).await?;
        Ok(published.created.then_some(published.version))
    }
}
