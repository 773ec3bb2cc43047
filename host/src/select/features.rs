//! What lexical similarity compares: stems, their pieces and pairs, and the characters of unspaced scripts.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

use crate::package::Manifest;
use crate::types::words;

/// How many trigger examples a skill's name and its description count as.
const NAME: f32 = 3.0;
const DESCRIPTION: f32 = 2.0;
/// The most that a word counts as for being in many lines of the body.
const BODY: f32 = 6.0;
/// How many times that it counts if the name, the description or an example has it too.
const CONFIRMED: f32 = 2.5;
/// How many words count that only the body has: those in the most lines.
const BODY_WORDS: usize = 200;
/// How soon repeating a feature stops adding to it.
const SATURATION: f32 = 3.5;
/// Added to every skill's squared length, so that one of very few words does not fit all that has them.
const LENGTH_FLOOR: f32 = 90.0;
/// From how many skills on their counts tell which words are common.
const ENOUGH_SKILLS: f32 = 150.0;
/// How many letters of a word's start are a piece.
const PREFIX: usize = 5;

/// The hash of a feature, or of a rule's text.
pub(super) type Key = u64;

pub(super) fn key(parts: impl Hash) -> Key {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(parts)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A stem, or as many characters of an unspaced script as make most words.
    Word,
    /// Fewer such characters.
    Syllable,
    CommonEnglish,
    CommonElsewhere,
    WordPair,
    /// A part of a word, which its other forms share where no stemmer finds them.
    Piece,
}

impl Kind {
    /// How much it counts in a message.
    pub fn weight(self) -> f32 {
        match self {
            Self::Word => 1.0,
            // The background lowers these further, and has too little of other languages to do so for theirs.
            Self::CommonEnglish => 0.8,
            Self::Syllable => 0.5,
            Self::WordPair => 0.3,
            Self::CommonElsewhere | Self::Piece => 0.25,
        }
    }

    /// The same in a catalog of this many skills. Among a few, "it" is as rare as "rain", so rarity cannot lower it.
    pub fn weight_among(self, skills: usize) -> f32 {
        let trust = || (skills.max(1) as f32 / ENOUGH_SKILLS).min(1.0).powf(0.3);
        self.weight() * if self == Self::CommonEnglish { trust() } else { 1.0 }
    }

    pub fn is_topical(self) -> bool {
        matches!(self, Self::Word | Self::Syllable)
    }
}

/// The distinct features of a normalized text, in the order in which they appear.
pub(super) fn of_text(text: &str) -> Vec<(Key, Kind)> {
    let (mut features, mut seen) = (Vec::new(), HashSet::new());
    let mut add = |key: Key, kind: Kind| features.extend(seen.insert(key).then_some((key, kind)));
    // The word before this one; or the two characters before it, the nearest first, and where they end.
    let (mut previous, mut run, mut run_end) = (None, [None::<&str>; 2], 0);
    for (start, word) in words::split(text) {
        if word.starts_with(words::is_unspaced) {
            if start != run_end {
                run = [None; 2];
            }
            of_character(word, run, &mut add);
            (previous, run, run_end) = (None, [Some(word), run[0]], start + word.len());
            continue;
        }
        let bare = unaccented(word);
        let own = key(&*stem(&bare));
        if words::is_common_english(word) {
            add(own, Kind::CommonEnglish);
        } else if words::is_common(word) {
            add(own, Kind::CommonElsewhere);
        } else {
            add(own, Kind::Word);
            pieces(&bare, |piece| add(key(("piece", piece)), Kind::Piece));
        }
        if let Some(before) = previous.replace(own) {
            add(key((before, own)), Kind::WordPair);
        }
    }
    features
}

/// Two characters in a row are most of a Chinese or Korean word. Kana and Thai take about three.
fn of_character(own: &str, before: [Option<&str>; 2], add: &mut impl FnMut(Key, Kind)) {
    let is_dense = |character: &str| character.starts_with(words::is_dense);
    if is_dense(own) {
        add(key(own), Kind::Syllable);
    }
    let [Some(last), earlier] = before else { return };
    add(
        key((last, own)),
        if is_dense(last) && is_dense(own) { Kind::Word } else { Kind::Syllable },
    );
    if let Some(earlier) =
        earlier.filter(|earlier| ![*earlier, last, own].into_iter().any(is_dense))
    {
        add(key((earlier, last, own)), Kind::Word);
    }
}

fn is_cyrillic(c: char) -> bool {
    ('\u{400}'..='\u{52f}').contains(&c)
}

/// People leave accents out when they type. Cyrillic's `й` is a letter of its own.
fn unaccented(word: &str) -> Cow<'_, str> {
    if word.is_ascii() || word.starts_with(is_cyrillic) {
        return word.into();
    }
    let letter = |c: char| match c {
        '\u{300}'..='\u{36f}' => None,
        'đ' => Some('d'),
        'ł' => Some('l'),
        'ø' => Some('o'),
        other => Some(other),
    };
    word.nfd().filter_map(letter).collect()
}

fn stem(word: &str) -> Cow<'_, str> {
    if !word.is_ascii() {
        return match word.chars().all(is_cyrillic) {
            true => Stemmer::create(Algorithm::Russian).stem(word),
            false => word.into(),
        };
    }
    // The stemmer leaves the plural of an abbreviation, such as "pdfs".
    match word.strip_suffix('s') {
        Some(one) if one.len() > 2 && !one.contains(['a', 'e', 'i', 'o', 'u', 'y']) => one.into(),
        _ => Stemmer::create(Algorithm::English).stem(word),
    }
}

/// The start of a Latin or Cyrillic word. In other scripts, whose words change at both ends, each three letters.
fn pieces(word: &str, mut add: impl FnMut(&str)) {
    let starts = || word.char_indices().map(|(start, _)| start).chain([word.len()]);
    if word.is_ascii() || word.starts_with(is_cyrillic) {
        starts().nth(PREFIX).into_iter().for_each(|end| add(&word[..end]));
    } else {
        starts().zip(starts().skip(3)).for_each(|(start, end)| add(&word[start..end]));
    }
}

/// A skill's name as words.
pub(super) fn name(manifest: &Manifest) -> String {
    let from_id = manifest.id.name().replace('-', " ");
    match words::fold(&manifest.name).replace('-', " ") == from_id {
        true => from_id,
        false => format!("{from_id}, {}", manifest.name),
    }
}

/// One axis of a skill's vector.
pub(super) struct Term {
    pub key: Key,
    pub weight: f32,
    pub is_only_in_body: bool,
}

/// A skill's features as a vector of length 1 at most, not counting the pieces of its words. So the more
/// topics a skill claims, in its body too, the less it fits each; and as it owes nothing to other skills,
/// publishing one changes no other's.
pub(super) fn of_skill<'a>(
    manifest: &Manifest,
    examples: impl Iterator<Item = &'a String>,
    body: &[String],
) -> Vec<Term> {
    let of = |text: &str| of_text(&words::normalize(text));
    let examples: Vec<_> = examples.map(|text| of(text)).collect();
    let wholes = |features: &Vec<(Key, Kind)>| -> HashSet<Key> {
        features.iter().filter(|(_, kind)| *kind != Kind::Piece).map(|(key, _)| *key).collect()
    };
    let sets: Vec<_> = examples.iter().map(wholes).collect();
    // Examples that are much the same share one vote, so repeating one gains nothing.
    let votes = sets.iter().map(|own| {
        let alike = |other: &&HashSet<Key>| {
            3 * own.intersection(other).count() >= 2 * own.len().max(other.len())
        };
        1.0 / sets.iter().filter(alike).count() as f32
    });
    let titles = [(of(&name(manifest)), NAME), (of(&manifest.description), DESCRIPTION)];
    let mut counts = HashMap::<Key, (f32, Kind)>::new();
    for (features, vote) in titles.into_iter().chain(examples.into_iter().zip(votes)) {
        for (key, kind) in features {
            counts.entry(key).or_insert((0.0, kind)).0 += vote;
        }
    }

    let mut lines = HashMap::<Key, f32>::new();
    for (key, _) in body.iter().flat_map(|line| of(line)).filter(|(_, kind)| kind.is_topical()) {
        *lines.entry(key).or_default() += 1.0;
    }
    let mut only_in_body = Vec::new();
    for (key, lines) in lines {
        let count = BODY * lines / (BODY + lines);
        match counts.get_mut(&key) {
            Some((own, _)) => *own += CONFIRMED * count,
            None => only_in_body.push((key, count)),
        }
    }
    only_in_body.sort_by(|a, b| b.1.total_cmp(&a.1));
    // Those that tie with the first one left out go too, as keys have no stable order.
    let least = only_in_body.get(BODY_WORDS).map_or(0.0, |(_, count)| *count);
    only_in_body.retain(|(_, count)| *count > least);

    let saturated = |count: f32| count * (SATURATION + 1.0) / (count + SATURATION);
    let measured = counts.values().filter(|(_, kind)| *kind != Kind::Piece).map(|(count, _)| count);
    let measured = measured.chain(only_in_body.iter().map(|(_, count)| count));
    let squares: f64 = measured.map(|count| f64::from(saturated(*count)).powi(2)).sum();
    let length = (squares as f32 + LENGTH_FLOOR).sqrt();
    let term = |key, count, is_only_in_body| Term {
        key,
        weight: saturated(count) / length,
        is_only_in_body,
    };
    let stated = counts.into_iter().map(|(key, (count, _))| term(key, count, false));
    stated.chain(only_in_body.into_iter().map(|(key, count)| term(key, count, true))).collect()
}

/// What a feature that `holders` of all `skills` have says of a message, from near 0 up to 1.
pub(super) fn rarity(holders: f32, skills: usize) -> f32 {
    let information = |holders: f32| (1.0 + (skills + 2) as f32 / (holders + 0.5)).ln();
    (information(holders.max(1.0)) / information(1.0)).powf(1.3)
}
