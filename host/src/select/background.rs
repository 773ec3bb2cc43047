//! Messages that are meant for no skill: small talk, stray questions and noise, in several languages.
//!
//! How a skill or an embedding model scores them shows what it scores by chance.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::features::{self, Key, Kind, Term};
use super::vectors::dot;
use crate::types::words;

/// How much each background message that has a feature takes from it.
const WEAR: f32 = 0.75;
/// The mean score by words of a skill whose examples are as everyday as the background.
const EVERYDAY_SCORE: f32 = 0.023;
/// The least that each of ten examples adds to chattiness, in a language of which the background has little.
const PER_EXAMPLE: f32 = 0.08;
/// How many of a background message's nearest others show how tightly a model clusters.
const NEIGHBOURS: usize = 8;
/// The likeness of those neighbours in the model that the threshold's default was set with.
const USUAL_CLUSTERING: f32 = 0.3;
/// How much a model's similarities shrink for each unit that it clusters more tightly.
const CLUSTERING_SLOPE: f32 = 0.47;
/// How far a skill's chance level follows its catalog's likeness to the background, and its own difference from that.
const CATALOG_SHARE: f32 = 0.7;
const OWN_SHARE: f32 = 0.1;

pub(super) fn messages() -> impl Iterator<Item = &'static str> {
    include_str!("background.txt").lines()
}

#[derive(Default)]
struct Presence {
    messages: f32,
    /// In the mean of the messages' unit vectors.
    weight: f32,
}

static FEATURES: LazyLock<HashMap<Key, Presence>> = LazyLock::new(|| {
    let (mut all, count) = (HashMap::<Key, Presence>::new(), messages().count() as f32);
    for message in messages() {
        let features = features::of_text(&words::normalize(message));
        let weigh = |kind: Kind| if kind == Kind::Piece { 0.0 } else { kind.weight() };
        let length = features.iter().map(|(_, kind)| weigh(*kind).powi(2)).sum::<f32>().sqrt();
        for (key, kind) in features {
            let presence = all.entry(key).or_default();
            presence.messages += 1.0;
            presence.weight += weigh(kind) / length / count;
        }
    }
    all
});

/// What is left of a feature's weight, given how often it comes up in talk about nothing.
pub(super) fn freshness(key: Key) -> f32 {
    FEATURES.get(&key).map_or(1.0, |presence| (1.0 + WEAR * presence.messages).sqrt().recip())
}

/// How much a skill's words are those of everyday talk: near 0 for a manual, and 1 for ten chatty examples.
pub(super) fn chattiness(terms: &[Term], examples: usize) -> f32 {
    let shared = |term: &Term| Some(f64::from(term.weight * FEATURES.get(&term.key)?.weight));
    let measured = terms.iter().filter_map(shared).sum::<f64>() as f32 / EVERYDAY_SCORE;
    measured.max(PER_EXAMPLE * examples.min(10) as f32).min(1.0)
}

/// The background as one embedding model sees it.
pub(super) struct Embedded {
    vectors: Vec<Vec<f32>>,
    mean: Vec<f32>,
    baseline: Baseline,
}

/// Puts any model's cosines on one scale. Unrelated texts have 0.1 in some models, and 0.8 in others.
#[derive(Clone, Copy, Default)]
pub(super) struct Baseline {
    /// The mean cosine of two background messages.
    unrelated: f32,
    /// How much more tightly than usual the model clusters them.
    clustering: f32,
    /// The mean [`Embedded::likeness`] of the public skills, if there are any.
    catalog: Option<f32>,
}

/// Where `cosine` lies between `floor` and 1.
fn above(cosine: f32, floor: f32) -> f32 {
    // A model may give all of the background one vector.
    let floor = floor.min(0.98);
    ((cosine - floor) / (1.0 - floor)).max(0.0)
}

fn mean(values: impl Iterator<Item = f32>) -> Option<f32> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), x| (sum + f64::from(x), count + 1.0));
    (count > 0.0).then(|| (sum / count) as f32)
}

impl Embedded {
    /// Takes a unit vector for each of the [`messages`].
    pub fn new(vectors: Vec<Vec<f32>>) -> Self {
        let others = |(place, own): (usize, &Vec<f32>)| {
            let mut cosines: Vec<_> = vectors.iter().map(|other| dot(own, other)).collect();
            cosines.swap_remove(place);
            cosines.sort_by(|a, b| b.total_cmp(a));
            cosines
        };
        let rows: Vec<_> = vectors.iter().enumerate().map(others).collect();
        let nearest = |count: usize| {
            mean(rows.iter().flat_map(|row| row.iter().copied().take(count))).unwrap_or_default()
        };
        let unrelated = nearest(usize::MAX);
        let clustering = above(nearest(NEIGHBOURS), unrelated) - USUAL_CLUSTERING;
        let axis =
            |axis: usize| mean(vectors.iter().filter_map(|vector| vector.get(axis).copied()));
        Self {
            mean: (0..).map_while(axis).collect(),
            baseline: Baseline { unrelated, clustering, catalog: None },
            vectors,
        }
    }

    /// A vector's mean cosine with the background.
    pub fn likeness(&self, vector: &[f32]) -> f32 {
        dot(vector, &self.mean)
    }

    /// How near a message is to the nearest in the background, from 0 to 1.
    pub fn idleness(&self, message: &[f32]) -> f32 {
        let nearest = self.vectors.iter().map(|own| dot(own, message)).fold(0.0, f32::max);
        above(nearest, self.baseline.unrelated)
    }

    /// For a catalog whose public skills have these likenesses.
    pub fn baseline(&self, skills: impl Iterator<Item = f32>) -> Baseline {
        Baseline { catalog: mean(skills), ..self.baseline }
    }
}

impl Baseline {
    /// By how much a message's `cosine` with a skill of this `likeness` exceeds chance, from 0 to about 1.
    pub fn similarity(&self, cosine: f32, likeness: f32) -> f32 {
        let catalog = self.catalog.unwrap_or(likeness);
        let chance = self.unrelated
            + CATALOG_SHARE * (catalog - self.unrelated)
            + OWN_SHARE * (likeness - catalog);
        above(cosine, chance) / (1.0 + CLUSTERING_SLOPE * self.clustering)
    }
}
