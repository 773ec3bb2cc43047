//! What lexical similarity compares: stems, pairs of neighbouring words, and Chinese characters.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

use crate::package::{EXAMPLES_USED, Manifest};
use crate::types::words;

/// How much each kind of feature counts in a message, where a word counts 1.
const COMMON_WORD: f32 = 0.4;
const WORD_PAIR: f32 = 0.3;
const CHARACTER: f32 = 0.5;
/// How many trigger examples a skill's name and its description count as.
const NAME: f32 = 3.0;
const DESCRIPTION: f32 = 2.0;
/// How soon repeating a feature stops adding to it.
const SATURATION: f32 = 4.0;
/// Added to every skill's squared length, so that one of very few words does not fit all that has them.
const LENGTH_FLOOR: f32 = 30.0;

/// The hash of a feature, or of a rule's text.
pub(super) type Key = u64;

pub(super) fn key(parts: impl Hash) -> Key {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(parts)
}

/// The distinct features of a folded text with their weights, in the order in which they appear.
pub(super) fn of_text(text: &str) -> Vec<(Key, f32)> {
    let stemmer = Stemmer::create(Algorithm::English);
    let (mut features, mut seen) = (Vec::new(), HashSet::new());
    let mut add =
        |key: Key, weight: f32| features.extend(seen.insert(key).then_some((key, weight)));
    let mut previous = None;
    for (start, word) in words::split(text) {
        let unspaced = word.starts_with(words::is_unspaced);
        let own = if unspaced { key(word) } else { key(&*stemmer.stem(word)) };
        add(
            own,
            if unspaced {
                CHARACTER
            } else if words::is_common(word) {
                COMMON_WORD
            } else {
                1.0
            },
        );
        match previous {
            // Two characters in a row are most of what makes a Chinese word.
            Some((before, true, end)) if unspaced && end == start => add(key((before, own)), 1.0),
            Some((before, false, _)) if !unspaced => add(key((before, own)), WORD_PAIR),
            _ => {}
        }
        previous = Some((own, unspaced, start + word.len()));
    }
    features
}

/// A skill's name as words.
pub(super) fn name(manifest: &Manifest) -> String {
    let from_id = manifest.id.name().replace('-', " ");
    match words::fold(&manifest.name).replace('-', " ") == from_id {
        true => from_id,
        false => format!("{from_id}, {}", manifest.name),
    }
}

pub(super) fn examples(manifest: &Manifest) -> &[String] {
    &manifest.trigger_examples[..manifest.trigger_examples.len().min(EXAMPLES_USED)]
}

/// A skill's features as a vector of length 1 at most. So the more topics a skill claims, the less
/// it fits each; and as it owes nothing to other skills, publishing one changes no other's.
pub(super) fn of_skill(manifest: &Manifest) -> Vec<(Key, f32)> {
    let keys = |text: &str| {
        of_text(&words::fold(text)).into_iter().map(|(key, _)| key).collect::<HashSet<_>>()
    };
    let examples: Vec<_> = examples(manifest).iter().map(|text| keys(text)).collect();
    let titles = [(keys(&name(manifest)), NAME), (keys(&manifest.description), DESCRIPTION)];
    // Examples that are much the same share one vote, so repeating one gains nothing.
    let votes = examples.iter().map(|own| {
        let alike = |other: &&HashSet<Key>| {
            3 * own.intersection(other).count() >= 2 * own.len().max(other.len())
        };
        (own, 1.0 / examples.iter().filter(alike).count() as f32)
    });
    let mut counts = HashMap::<Key, f32>::new();
    for (keys, weight) in titles.iter().map(|(keys, weight)| (keys, *weight)).chain(votes) {
        keys.iter().for_each(|key| *counts.entry(*key).or_default() += weight);
    }
    let saturated = |count: f32| count * (SATURATION + 1.0) / (count + SATURATION);
    let length = counts.values().map(|count| f64::from(saturated(*count)).powi(2)).sum::<f64>()
        as f32
        + LENGTH_FLOOR;
    counts.into_iter().map(|(key, count)| (key, saturated(count) / length.sqrt())).collect()
}

/// What a feature that `holders` of all `skills` have says of a message, from near 0 up to 1.
pub(super) fn rarity(holders: usize, skills: usize) -> f32 {
    let information = |holders: usize| (1.0 + (skills + 2) as f32 / (holders as f32 + 0.5)).ln();
    (information(holders.max(1)) / information(1)).powf(1.25)
}
