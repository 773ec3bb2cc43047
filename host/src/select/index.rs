//! An inverted index of the skills that can be a primary, and ranking against it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use semver::Version;

use super::background::{self, Baseline};
use super::features::{self, Key, Kind};
use super::profile::{self, Profile, Variant};
use super::rules::{self, Matched, Rules};
use super::threshold::{BY_WORDS, Census, Curve, WITH_EMBEDDINGS};
use super::vectors::{SkillVector, dot};
use super::{body, markup};
use crate::catalog::{Release, is_owned_by};
use crate::package::MAX_PRIORITY;
use crate::types::{Caller, Scope, SkillId, words};

/// How much of a message is read.
const MAX_MESSAGE: usize = 4000;
/// The share of lexical similarity in a score that has embeddings too.
const LEXICAL_SHARE: f32 = 0.57;
/// What one point of priority adds to a score, as a share of it: enough to settle a near tie.
const PRIORITY_STEP: f32 = 0.005;
/// Added to every message's squared length, so that one of very few words does not fit all that has them.
const LENGTH_FLOOR: f32 = 0.6;
/// What a skill adds to a feature's holders, in fifths: if it states the feature, and if only its body has it.
const STATED: u8 = 5;
const IN_BODY: u8 = 3;

/// A message, prepared for ranking.
pub(super) struct Probe {
    pub text: String,
    /// Its text in the [normal form](words::normalize).
    pub folded: String,
    /// Its text without mentions, which is what similarity compares.
    pub topic: String,
    pub features: Vec<(Key, Kind)>,
    pub intent: Option<String>,
    pub event: Option<String>,
    /// Its embedding, if every entry has one too.
    pub vector: Option<Vec<f32>>,
    /// What that embedding's cosines are measured against.
    pub baseline: Baseline,
    /// The least score that fits.
    pub threshold: f32,
    /// Added to these skills' scores.
    pub bonuses: Vec<(SkillId, f32)>,
}

impl Probe {
    pub fn new(text: &str, threshold: f32) -> Self {
        let text: String = text.chars().take(MAX_MESSAGE).collect();
        let topic = markup::topic(&text);
        Self {
            folded: words::normalize(&markup::unescape(&text)),
            features: features::of_text(&words::normalize(&topic)),
            topic,
            text,
            intent: None,
            event: None,
            vector: None,
            baseline: Baseline::default(),
            threshold,
            bonuses: Vec::new(),
        }
    }

    fn curve(&self) -> &'static Curve {
        if self.vector.is_some() { &WITH_EMBEDDINGS } else { &BY_WORDS }
    }
}

/// A [`Variant`] of a skill, in the index.
pub(super) struct IndexedSkill {
    pub release: Arc<Release>,
    pub versions: Vec<Version>,
    /// Whether the version that callers get by default is among them, and is not disabled.
    pub current: bool,
    pub owner: Scope,
    /// The start of its body, for an embedder.
    pub passages: Vec<String>,
    pub vector: OnceLock<SkillVector>,
    added: Vec<String>,
    rules: Rules,
}

impl IndexedSkill {
    pub fn id(&self) -> &SkillId {
        &self.release.manifest.id
    }

    pub fn exists_for(&self, caller: &Caller) -> bool {
        is_owned_by(&self.owner, caller)
    }

    /// Whether it competes with `owner`'s skills for the callers who get default versions.
    pub fn is_rival_in(&self, owner: &Scope) -> bool {
        self.current && (self.owner == Scope::System || self.owner == *owner)
    }

    pub fn examples(&self) -> impl Iterator<Item = &String> {
        profile::examples(&self.added, &self.release.manifest)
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
    /// How many public skills have the key, in fifths, however many versions of each do.
    holders: u32,
    weights: Vec<(u32, f32)>,
}

/// One skill's places in `entries`, and its keys in `postings`.
#[derive(Clone)]
struct Placed {
    slots: Vec<u32>,
    /// With what it adds to their holders.
    keys: Arc<[(Key, u8)]>,
    /// Only these weigh on what is rare, so that a private or disabled skill changes nobody else's scores.
    is_public: bool,
    owner: Scope,
    census: Census,
}

#[derive(Clone, Default)]
pub(super) struct Index {
    entries: Vec<Option<Arc<IndexedSkill>>>,
    free: Vec<u32>,
    skills: BTreeMap<SkillId, Placed>,
    /// How many of them are public.
    public: usize,
    postings: HashMap<Key, Posting>,
    /// The skills of each owner that has any.
    censuses: HashMap<Scope, Census>,
}

impl Index {
    /// Adds a skill that is not in the index.
    pub fn insert(&mut self, profile: Profile) {
        let Profile { id, owner, is_enabled, variants } = profile;
        let is_public = is_enabled && owner == Scope::System;
        let (mut slots, mut keys, mut census) =
            (Vec::new(), HashMap::<Key, u8>::new(), Census::default());
        for Variant { release, versions, current, added, body } in variants {
            let slot = self.free.pop().unwrap_or_else(|| {
                self.entries.push(None);
                self.entries.len() as u32 - 1
            });
            let (manifest, rules) = (&release.manifest, Rules::of(&release.manifest));
            // Any other skill can still be named, but nothing finds it.
            if is_enabled && !manifest.explicit_only {
                let terms =
                    features::of_skill(manifest, profile::examples(&added, manifest), &body);
                if current {
                    let examples = profile::examples(&added, manifest).count();
                    census = Census::of_one(background::chattiness(&terms, examples));
                }
                let terms = terms.iter().map(|term| {
                    (term.key, term.weight, if term.is_only_in_body { IN_BODY } else { STATED })
                });
                for (key, weight, held) in terms.chain(rules.keys().map(|key| (key, 0.0, 0))) {
                    self.postings.entry(key).or_default().weights.push((slot, weight));
                    let most = keys.entry(key).or_default();
                    *most = (*most).max(held * u8::from(is_public));
                }
            }
            self.entries[slot as usize] = Some(Arc::new(IndexedSkill {
                release,
                versions,
                current,
                owner: owner.clone(),
                passages: body::passages(&body),
                vector: OnceLock::new(),
                added,
                rules,
            }));
            slots.push(slot);
        }
        if slots.is_empty() {
            return;
        }
        for (key, held) in &keys {
            self.postings.entry(*key).or_default().holders += u32::from(*held);
        }
        self.public += usize::from(is_public);
        self.censuses.insert(owner.clone(), self.census(&owner).plus(census));
        let keys = keys.into_iter().collect();
        self.skills.insert(id, Placed { slots, keys, is_public, owner, census });
    }

    pub fn remove(&mut self, id: &SkillId) {
        let Some(Placed { slots, keys, is_public, owner, census }) = self.skills.remove(id) else {
            return;
        };
        self.public -= usize::from(is_public);
        match self.census(&owner).minus(census) {
            rest if rest == Census::default() => self.censuses.remove(&owner),
            rest => self.censuses.insert(owner, rest),
        };
        for (key, held) in keys.iter() {
            let Some(posting) = self.postings.get_mut(key) else { continue };
            posting.holders -= u32::from(*held);
            posting.weights.retain(|(slot, _)| !slots.contains(slot));
            if posting.weights.is_empty() {
                self.postings.remove(key);
            }
        }
        slots.iter().for_each(|slot| self.entries[*slot as usize] = None);
        self.free.extend(slots);
    }

    fn census(&self, owner: &Scope) -> Census {
        self.censuses.get(owner).copied().unwrap_or_default()
    }

    /// The least score by words that fits among the public skills.
    pub fn threshold(&self, setting: f32) -> f32 {
        setting * BY_WORDS.factor(self.census(&Scope::System))
    }

    /// The same for a score with embeddings.
    pub fn embeddings_threshold(&self, setting: f32) -> f32 {
        setting * WITH_EMBEDDINGS.factor(self.census(&Scope::System))
    }

    /// Has a probe's threshold count the caller's private skills too.
    pub fn adapt(&self, probe: &mut Probe, caller: &Caller) {
        let owners: Vec<_> = caller.catalog_scopes().filter(Scope::speaks_for_user).collect();
        self.adapt_to_owners(probe, &owners);
    }

    pub fn adapt_to_owners<'a>(
        &self,
        probe: &mut Probe,
        owners: impl IntoIterator<Item = &'a Scope>,
    ) {
        let (public, curve) = (self.census(&Scope::System), probe.curve());
        let private = owners.into_iter().filter(|owner| **owner != Scope::System);
        let all = private.fold(public, |all, owner| all.plus(self.census(owner)));
        probe.threshold *= curve.factor(all) / curve.factor(public);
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

    /// How much of an entry's name the message has, from 0 to 1. Rare words count more.
    pub fn name_share(&self, entry: &IndexedSkill, probe: &Probe) -> f32 {
        let name = features::of_text(&words::normalize(&features::name(&entry.release.manifest)));
        let (mut shared, mut all) = (0.0, f32::MIN_POSITIVE);
        for (key, kind) in name.into_iter().filter(|(_, kind)| kind.is_topical()) {
            let (weight, _) = self.weigh(key, kind);
            all += weight;
            if probe.features.iter().any(|(own, _)| *own == key) {
                shared += weight;
            }
        }
        shared / all
    }

    /// What a feature counts in a message, and the entries that have it.
    fn weigh(&self, key: Key, kind: Kind) -> (f32, Option<&Posting>) {
        let posting = self.postings.get(&key);
        let holders = posting.map_or(0, |posting| posting.holders) as f32 / f32::from(STATED);
        let rarity = features::rarity(holders, self.public) * background::freshness(key);
        (kind.weight_among(self.public) * rarity, posting)
    }

    /// The cosine between the message and each entry. Rarity is weighed on the message's side alone.
    fn similarities(&self, probe: &Probe) -> Vec<f32> {
        let weighed: Vec<_> =
            probe.features.iter().map(|(key, kind)| self.weigh(*key, *kind)).collect();
        let squares: f32 = weighed.iter().map(|(weight, _)| weight * weight).sum();
        let length = (squares + LENGTH_FLOOR).sqrt();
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
                let Some(own) = entry.as_ref().and_then(|entry| entry.vector.get()) else {
                    continue;
                };
                let cosine = dot(&own.direction, vector);
                *score += (1.0 - share) * probe.baseline.similarity(cosine, own.likeness);
            }
        }
        scores
    }
}
