//! Gathering the texts that a skill is ranked by: its manifest, its added examples and its body.

use std::sync::Arc;

use futures_util::future::try_join_all;
use semver::Version;

use super::index::Index;
use super::{Selector, body};
use crate::catalog::{Example, Release, Skill};
use crate::package::{EXAMPLES_USED, Manifest};
use crate::types::{OrInternal, Result, Role, Scope, SkillId, VersionState};

/// How many skills' bodies are in memory at once while the whole index is built, and how many are read at once.
const BATCH: usize = 256;
const READERS: usize = 4;

/// One skill, ready for the index.
pub(super) struct Profile {
    pub id: SkillId,
    pub owner: Scope,
    pub is_enabled: bool,
    pub variants: Vec<Variant>,
}

/// The approved versions of one skill that describe themselves alike. Callers get different versions,
/// and each is ranked by the words of theirs.
pub(super) struct Variant {
    /// The one that callers get by default if it is among them, or else the preferred one. Its body stands for all.
    pub release: Arc<Release>,
    pub versions: Vec<Version>,
    /// Whether it is the default one, and is not disabled.
    pub current: bool,
    /// The operator's examples, and then those that a model drafted.
    pub added: Vec<String>,
    /// Lines about its tools, and then the prose of its instructions.
    pub body: Vec<String>,
}

/// The examples that count.
pub(super) fn examples<'a>(
    added: &'a [String],
    manifest: &'a Manifest,
) -> impl Iterator<Item = &'a String> {
    added.iter().chain(&manifest.trigger_examples).take(EXAMPLES_USED)
}

fn describe_alike(a: &Manifest, b: &Manifest) -> bool {
    fn words(m: &Manifest) -> impl PartialEq {
        (
            &m.name,
            &m.description,
            &m.trigger_examples,
            &m.keywords,
            &m.patterns,
            &m.intents,
            &m.events,
            m.explicit_only,
        )
    }
    words(a) == words(b)
}

/// A model's drafts come from one version's text, so they count only where that version does.
fn added_to(versions: &[Version], examples: &[Example]) -> Vec<String> {
    let of = |version: Option<&Version>| -> Vec<String> {
        let own = examples.iter().filter(|example| example.drafted_for.as_ref() == version);
        own.map(|example| example.text.clone()).collect()
    };
    let drafted = versions.iter().map(|version| of(Some(version))).find(|all| !all.is_empty());
    [of(None), drafted.unwrap_or_default()].concat()
}

impl Selector {
    pub(super) async fn build_index(&self) -> Result<Index> {
        let (skills, examples) = (self.listings.stored_skills().await?, self.examples.all().await?);
        let mut index = Index::default();
        for batch in skills.chunks(BATCH) {
            let mut profiles = Vec::new();
            for skills in batch.chunks(READERS) {
                let mut reads = Vec::new();
                for skill in skills {
                    let examples = examples.get(&skill.id).map_or(&[][..], Vec::as_slice);
                    reads.push(self.gather(skill, None, examples));
                }
                profiles.extend(try_join_all(reads).await?);
            }
            let insert = move || {
                profiles.into_iter().for_each(|profile| index.insert(profile));
                index
            };
            index = tokio::task::spawn_blocking(insert).await.or_internal("indexing")?;
        }
        Ok(index)
    }

    /// Nothing if there is no such skill. With `only`, as if that were its one version, and were on.
    pub(super) async fn profile(
        &self,
        id: &SkillId,
        only: Option<&Version>,
    ) -> Result<Option<Profile>> {
        let Some(skill) = self.listings.stored_skill(id).await? else { return Ok(None) };
        let only = only.map(|version| skill.release(version)).transpose()?;
        self.gather(&skill, only, &self.examples.of_skill(id).await?).await.map(Some)
    }

    async fn gather(
        &self,
        skill: &Skill,
        only: Option<&Arc<Release>>,
        examples: &[Example],
    ) -> Result<Profile> {
        let is_enabled = only.is_some() || skill.disabled.is_none();
        let default = only.or(skill.current()).filter(|_| is_enabled).map(|it| it.version());
        let mut variants = Vec::new();
        for releases in alike(skill, only) {
            let current = releases.iter().find(|release| Some(release.version()) == default);
            let release = current.unwrap_or(&releases[0]).clone();
            let versions: Vec<_> = releases.iter().map(|it| it.version().clone()).collect();
            let is_found = is_enabled && !release.manifest.explicit_only;
            variants.push(Variant {
                body: if is_found { self.body(&release).await? } else { Vec::new() },
                added: added_to(&versions, examples),
                current: current.is_some(),
                release,
                versions,
            });
        }
        Ok(Profile { id: skill.id.clone(), owner: skill.owner.clone(), is_enabled, variants })
    }

    pub(super) async fn body(&self, release: &Release) -> Result<Vec<String>> {
        let instructions = match self.contents.instructions(release).await {
            Err(error) if error.is_outage() => return Err(error),
            // One damaged skill must not end all selection.
            Err(error) => {
                tracing::error!(skill = release.label(), %error, "ranking without its instructions");
                String::new()
            }
            Ok(text) => text,
        };
        if release.state == VersionState::Approved {
            return Ok(body::lines(&release.manifest, &instructions));
        }
        // Any other version is in memory without its tools.
        let whole = self.listings.manifest(&release.manifest.id, release.version()).await?;
        Ok(body::lines(&whole, &instructions))
    }
}

/// The versions that can be a primary, in groups, the preferred first.
fn alike(skill: &Skill, only: Option<&Arc<Release>>) -> Vec<Vec<Arc<Release>>> {
    let approved = skill
        .by_preference()
        .filter(|release| only.is_none() && release.state == VersionState::Approved);
    let mut groups: Vec<Vec<Arc<Release>>> = Vec::new();
    for release in approved.chain(only).filter(|release| release.manifest.role == Role::Primary) {
        match groups.iter_mut().find(|all| describe_alike(&all[0].manifest, &release.manifest)) {
            Some(group) => group.push(release.clone()),
            None => groups.push(vec![release.clone()]),
        }
    }
    groups
}
