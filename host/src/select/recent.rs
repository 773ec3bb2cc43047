//! Keeping a follow-up with the skill that was used last.

use super::markup;
use crate::types::{SkillId, words};

/// A longer message stands on its own.
const FOLLOW_UP_WORDS: usize = 12;
const PRONOUNS: &str = "it that this them those these";
const POINTS_BACK: &str =
    "instead again too another other yes no ok okay sure 它 那 这 改 换 再 呢 吧 好 对 不";
const CONTINUES: [&str; 4] = ["and ", "what about ", "how about ", "actually"];
/// What being recent adds to a score, in thresholds: for any message, for one that may be a
/// follow-up, and for one whose verb acts on something from before.
const NEAR_TIE: f32 = 0.2;
const FOLLOW_UP: f32 = 1.0;
const ACTS_ON_EARLIER: f32 = 2.0;

/// What to add to the scores of the three latest skills. Only the latest gains from a follow-up.
pub(super) fn bonuses(recent: &[SkillId], folded: &str, threshold: f32) -> Vec<(SkillId, f32)> {
    let distinct =
        recent.iter().take(3).enumerate().filter(|(place, id)| !recent[..*place].contains(id));
    distinct
        .map(|(place, id)| {
            (
                id.clone(),
                threshold * if place == 0 { pull(&markup::topic(folded)) } else { NEAR_TIE },
            )
        })
        .collect()
}

fn pull(folded: &str) -> f32 {
    let words: Vec<_> = words::split(folded).map(|(_, word)| word).collect();
    let among = |cues: &str, word: &str| cues.split(' ').any(|cue| cue == word);
    // "move it to 3pm" and "cancel that", but not "is it raining" or "translate this text".
    let is_object = |place: usize| {
        among(PRONOUNS, words[place])
            && !words::is_common(words[place - 1])
            && (["it", "them"].contains(&words[place])
                || words.get(place + 1).is_none_or(|next| words::is_common(next)))
    };
    let only_figures = folded.contains(char::is_numeric)
        && words.iter().all(|word| words::is_common(word) || word.starts_with(char::is_numeric));
    // A message with a subject of its own, such as "is it safe to eat raw eggs", uses pronouns too.
    let is_bare = words::substance(folded) <= 2;
    let points_back =
        words.iter().any(|word| (is_bare && among(PRONOUNS, word)) || among(POINTS_BACK, word));
    if words.len() > FOLLOW_UP_WORDS {
        NEAR_TIE
    } else if (1..words.len()).any(is_object) {
        ACTS_ON_EARLIER
    } else if points_back || only_figures || CONTINUES.iter().any(|start| folded.starts_with(start))
    {
        FOLLOW_UP
    } else {
        NEAR_TIE
    }
}
