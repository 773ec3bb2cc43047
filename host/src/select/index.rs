//! An inverted index of the skills that can be a primary, and ranking against it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use semver::Version;

use super::features::{self, Key};
use super::rules::{self, Matched, Rules};
use crate::catalog::{Release, Skill, is_owned_by};
use crate::package::{MAX_PRIORITY, Manifest};
use crate::types::{Caller, Role, Scope, SkillId, VersionState, words};

/// How much of a message is read.
const MAX_MESSAGE: usize = 4000;
/// The share of lexical similarity in a score that has embeddings too.
const LEXICAL_SHARE: f32 = 0.55;
/// What one point of priority adds to a score, as a share of it: enough to settle a near tie.
const PRIORITY_STEP: f32 = 0.005;

/// A message, prepared for ranking.
pub(super) struct Probe {
    pub text: String,
    pub folded: String,
    pub intent: Option<String>,
    pub event: Option<String>,
    /// Its embedding, if every entry has one too.
    pub vector: Option<Vec<f32>>,
    /// The least score that fits.
    pub threshold: f32,
    /// Added to these skills' scores.
    pub bonuses: Vec<(SkillId, f32)>,
}

impl Probe {
    pub fn new(text: &str, threshold: f32) -> Self {
        let text: String = text.chars().take(MAX_MESSAGE).collect();
        Self {
            folded: words::fold(&text),
            text,
            intent: None,
            event: None,
            vector: None,
            threshold,
            bonuses: Vec::new(),
        }
    }
}

/// The approved versions of one skill that describe themselves alike. Callers get different versions,
/// and each is ranked by the words of theirs.
pub(super) struct IndexedSkill {
    /// The preferred one of them.
    pub release: Arc<Release>,
    pub versions: Vec<Version>,
    /// Whether the version that callers get by default is among them, and is not disabled.
    pub current: bool,
    pub owner: Scope,
    pub vector: OnceLock<Vec<f32>>,
    rules: Rules,
}

impl IndexedSkill {
    pub fn id(&self) -> &SkillId {
        &self.release.manifest.id
    }

    pub fn exists_for(&self, caller: &Caller) -> bool {
        is_owned_by(&self.owner, caller)
    }
}

/// How one entry fits a message.
#[derive(Clone)]
pub(super) struct Hit {
    pub entry: Arc<IndexedSkill>,
    pub score: f32,
    /// The part of the score that is for having been used recently.
    pub bonus: f32,
    pub rule: Option<Matched>,
    pub fits: bool,
}

impl Hit {
    /// Higher is better. Priority never lifts a skill that does not fit over one that does.
    pub fn standing(&self, priority: i32) -> (u8, bool, f32) {
        let weight = 1.0 + PRIORITY_STEP * priority.clamp(-MAX_PRIORITY, MAX_PRIORITY) as f32;
        // With nothing else between two rules' matches, priority still decides.
        (self.rule.as_ref().map_or(0, |rule| rule.rank), self.fits, (self.score + 1e-4) * weight)
    }
}

#[derive(Clone, Default)]
struct Posting {
    /// How many public skills have the key, however many versions of each do.
    skills: usize,
    weights: Vec<(u32, f32)>,
}

/// One skill's places in `entries`, and its keys in `postings`.
#[derive(Clone)]
struct Placed {
    slots: Vec<u32>,
    keys: Arc<[Key]>,
    /// Only these weigh on what is rare, so that a private or disabled skill changes nobody else's scores.
    is_public: bool,
}

#[derive(Clone, Default)]
pub(super) struct Index {
    entries: Vec<Option<Arc<IndexedSkill>>>,
    free: Vec<u32>,
    skills: BTreeMap<SkillId, Placed>,
    /// How many of them are public.
    public: usize,
    postings: HashMap<Key, Posting>,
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

impl Index {
    /// Adds a skill that is not in the index. With `only`, as if that were its one version.
    pub fn insert(&mut self, skill: &Skill, only: Option<&Arc<Release>>) {
        let approved = skill
            .by_preference()
            .filter(|release| only.is_none() && release.state == VersionState::Approved);
        let is_enabled = only.is_some() || skill.disabled.is_none();
        let is_public = is_enabled && skill.owner == Scope::System;
        let current =
            only.or(skill.current()).filter(|_| is_enabled).map(|release| release.version());
        let mut groups: Vec<(&Arc<Release>, Vec<Version>)> = Vec::new();
        for release in approved.chain(only).filter(|release| release.manifest.role == Role::Primary)
        {
            match groups
                .iter_mut()
                .find(|(first, _)| describe_alike(&first.manifest, &release.manifest))
            {
                Some((_, versions)) => versions.push(release.version().clone()),
                None => groups.push((release, vec![release.version().clone()])),
            }
        }

        let (mut slots, mut keys) = (Vec::new(), HashSet::new());
        for (release, versions) in groups {
            let slot = self.free.pop().unwrap_or_else(|| {
                self.entries.push(None);
                self.entries.len() as u32 - 1
            });
            let rules = Rules::of(&release.manifest);
            for (key, weight) in features::of_skill(&release.manifest)
                .into_iter()
                .chain(rules.keys().map(|key| (key, 0.0)))
                // Such a skill can still be named, but nothing finds it.
                .filter(|_| is_enabled && !release.manifest.explicit_only)
            {
                let posting = self.postings.entry(key).or_default();
                posting.skills += usize::from(keys.insert(key) && is_public);
                posting.weights.push((slot, weight));
            }
            let current = current.is_some_and(|version| versions.contains(version));
            let entry = IndexedSkill {
                release: release.clone(),
                versions,
                current,
                owner: skill.owner.clone(),
                vector: OnceLock::new(),
                rules,
            };
            self.entries[slot as usize] = Some(Arc::new(entry));
            slots.push(slot);
        }
        if !slots.is_empty() {
            self.public += usize::from(is_public);
            self.skills.insert(
                skill.id.clone(),
                Placed { slots, keys: keys.into_iter().collect(), is_public },
            );
        }
    }

    pub fn remove(&mut self, id: &SkillId) {
        let Some(Placed { slots, keys, is_public }) = self.skills.remove(id) else { return };
        self.public -= usize::from(is_public);
        for key in keys.iter() {
            let Some(posting) = self.postings.get_mut(key) else { continue };
            posting.skills -= usize::from(is_public);
            posting.weights.retain(|(slot, _)| !slots.contains(slot));
            if posting.weights.is_empty() {
                self.postings.remove(key);
            }
        }
        slots.iter().for_each(|slot| self.entries[*slot as usize] = None);
        self.free.extend(slots);
    }

    /// The fewer the skills, the lower the best score that a message gets by chance, and so the threshold.
    pub fn threshold(&self, setting: f32) -> f32 {
        setting * (0.85 + 0.003 * self.public.min(50) as f32)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<IndexedSkill>> {
        self.entries.iter().flatten()
    }

    /// The best `limit` of the entries that are `wanted`, best first, with no regard to priority.
    /// Those that are `explicit_only` are never among them.
    pub fn rank(
        &self,
        probe: &Probe,
        wanted: impl Fn(&IndexedSkill) -> bool,
        limit: usize,
    ) -> Vec<Hit> {
        let mut scores = self.similarities(probe);
        let mut bonuses = HashMap::new();
        for (id, bonus) in &probe.bonuses {
            for slot in self.skills.get(id).iter().flat_map(|placed| &placed.slots) {
                scores[*slot as usize] += bonus;
                bonuses.insert(*slot, *bonus);
            }
        }
        let is_ranked =
            |entry: &&Arc<IndexedSkill>| !entry.release.manifest.explicit_only && wanted(entry);
        let entry = |slot: u32| self.entries[slot as usize].as_ref().filter(is_ranked);
        let mut rules = HashMap::new();
        let (mut tried, mut tested) = (HashSet::new(), HashSet::new());
        for (slot, _) in rules::keys_of(probe)
            .filter(|key| tried.insert(*key))
            .filter_map(|key| self.postings.get(&key))
            .flat_map(|posting| &posting.weights)
            .filter(|(slot, _)| tested.insert(*slot))
        {
            rules.extend(
                entry(*slot).and_then(|entry| entry.rules.test(probe)).map(|rule| (*slot, rule)),
            );
        }

        // Rules first, then scores. Most entries fall short of the worst kept, and are not looked at.
        rules
            .iter()
            .for_each(|(slot, rule)| scores[*slot as usize] += 100.0 * f32::from(rule.rank));
        let mut best: Vec<(f32, u32, &Arc<IndexedSkill>)> = Vec::with_capacity(limit + 1);
        let mut floor = f32::NEG_INFINITY;
        for (score, slot) in scores.iter().copied().zip(0..) {
            let Some(entry) = (score > floor).then(|| entry(slot)).flatten() else { continue };
            let place = best.partition_point(|(other, _, kept)| {
                *other > score || (*other == score && kept.id() < entry.id())
            });
            best.insert(place, (score, slot, entry));
            best.truncate(limit);
            floor = best.get(limit - 1).map_or(floor, |worst| worst.0);
        }
        let hit = |(ranked, slot, entry): (f32, u32, &Arc<IndexedSkill>)| {
            let rule = rules.remove(&slot);
            let score = ranked - rule.as_ref().map_or(0.0, |rule| 100.0 * f32::from(rule.rank));
            let bonus = bonuses.get(&slot).copied().unwrap_or_default();
            Hit {
                entry: entry.clone(),
                score,
                bonus,
                fits: rule.is_some() || score >= probe.threshold,
                rule,
            }
        };
        best.into_iter().map(hit).collect()
    }

    /// The cosine between the message and each entry. Rarity is weighed on the message's side alone.
    fn similarities(&self, probe: &Probe) -> Vec<f32> {
        let weigh = |(key, weight): (Key, f32)| {
            let posting = self.postings.get(&key);
            (
                weight * features::rarity(posting.map_or(0, |posting| posting.skills), self.public),
                posting,
            )
        };
        let weighed: Vec<_> = features::of_text(&probe.folded).into_iter().map(weigh).collect();
        let length = weighed.iter().map(|(weight, _)| weight * weight).sum::<f32>().sqrt();
        let share = if probe.vector.is_some() { LEXICAL_SHARE } else { 1.0 };

        let mut scores = vec![0.0; self.entries.len()];
        for (weight, posting) in weighed {
            let weight = share * weight / length;
            posting
                .iter()
                .flat_map(|posting| &posting.weights)
                .for_each(|(slot, own)| scores[*slot as usize] += weight * own);
        }
        if let Some(vector) = &probe.vector {
            for (score, entry) in scores.iter_mut().zip(&self.entries) {
                let own = entry.as_ref().and_then(|entry| entry.vector.get());
                *score += (1.0 - share)
                    * own.map_or(0.0, |own| super::vectors::dot(own, vector).max(0.0));
            }
        }
        scores
    }
}
