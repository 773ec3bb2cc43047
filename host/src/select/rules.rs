//! A manifest's rules, which choose a skill outright.

use regex::RegexSet;

use super::features::{Key, key};
use super::index::Probe;
use crate::package::{Manifest, compile_patterns, is_telling_keyword};
use crate::types::{Trigger, words};

/// A rule that matched. Its reason quotes the manifest, and never the message.
#[derive(Clone)]
pub(super) struct Matched {
    /// What the caller says of a message outranks what is found in it.
    pub rank: u8,
    pub trigger: Trigger,
    pub reason: String,
}

pub(super) struct Rules {
    keywords: Vec<String>,
    patterns: Option<RegexSet>,
    intents: Vec<String>,
    events: Vec<String>,
}

fn rule_key(text: &str) -> Key {
    key(("rule", text))
}

/// The key of every skill that has patterns, all of which must be tried.
const ANY_MESSAGE: &str = "";
/// The articles and particles that Arabic and Hebrew write as the start of the next word.
const JOINED_ON: [&str; 11] = ["ال", "وال", "بال", "فال", "كال", "لل", "ה", "ו", "ב", "ל", "וה"];

impl Rules {
    pub fn of(manifest: &Manifest) -> Self {
        let folded = |texts: &[String]| texts.iter().map(|text| words::fold(text)).collect();
        let keywords = manifest.keywords.iter().map(|keyword| words::normalize(keyword));
        Self {
            // A version that is stored may have one that would be refused today.
            keywords: keywords.filter(|keyword| is_telling_keyword(keyword)).collect(),
            patterns: Some(&manifest.patterns)
                .filter(|patterns| !patterns.is_empty())
                .and_then(|patterns| compile_patterns(patterns).ok()),
            intents: folded(&manifest.intents),
            events: folded(&manifest.events),
        }
    }

    /// A rule can match only a message that has one of these among its [`keys_of`].
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let keywords = self.keywords.iter().filter_map(|keyword| {
            words::split(keyword).map(|(_, word)| word).find(|word| !words::is_common(word))
        });
        let names = self.intents.iter().chain(&self.events).map(String::as_str);
        keywords.chain(names).chain(self.patterns.as_ref().map(|_| ANY_MESSAGE)).map(rule_key)
    }

    pub fn test(&self, probe: &Probe) -> Option<Matched> {
        let matched = |rank, trigger, kind: &str, rule: &str| Matched {
            rank,
            trigger,
            reason: format!("the {kind} {rule:?}"),
        };
        let event = probe
            .event
            .as_ref()
            .filter(|event| self.events.contains(event))
            .map(|event| matched(2, Trigger::Event, "event", event));
        let intent = || {
            probe
                .intent
                .as_ref()
                .filter(|intent| self.intents.contains(intent))
                .map(|intent| matched(2, Trigger::Rule, "intent", intent))
        };
        let keyword = || {
            self.keywords
                .iter()
                .find(|keyword| has_whole(&probe.folded, keyword))
                .map(|keyword| matched(1, Trigger::Rule, "keyword", keyword))
        };
        let pattern = || {
            let patterns = self.patterns.as_ref()?;
            // The normal form is for what a client has changed, such as full-width digits and escapes.
            let is_changed = !probe.text.is_ascii() || probe.text.contains('&');
            let mut forms = [&probe.text].into_iter().chain(is_changed.then_some(&probe.folded));
            let text = forms.find(|text| patterns.is_match(text))?;
            Some(matched(
                1,
                Trigger::Rule,
                "pattern",
                &patterns.patterns()[patterns.matches(text).iter().next()?],
            ))
        };
        event.or_else(intent).or_else(keyword).or_else(pattern)
    }
}

pub(super) fn keys_of(probe: &Probe) -> impl Iterator<Item = Key> {
    let names = probe.intent.iter().chain(&probe.event).map(String::as_str);
    words::split(&probe.folded)
        .flat_map(|(_, word)| {
            [word].into_iter().chain(JOINED_ON.iter().filter_map(|start| word.strip_prefix(start)))
        })
        .chain(names)
        .chain([ANY_MESSAGE])
        .map(rule_key)
}

/// Whether `keyword` is in `text` as whole words. An unspaced script has no word ends, so there any place will do.
fn has_whole(text: &str, keyword: &str) -> bool {
    text.match_indices(keyword).any(|(start, _)| {
        let (before, after) = (&text[..start], &text[start + keyword.len()..]);
        // With a shorter keyword, the whole is too often another word.
        let follows_particle = || {
            let mut rests = JOINED_ON.iter().filter_map(|particle| before.strip_suffix(particle));
            keyword.chars().nth(2).is_some() && rests.any(|rest| !rest.ends_with(words::is_letter))
        };
        let joined_before = keyword.starts_with(words::is_letter)
            && before.ends_with(words::is_letter)
            && !follows_particle();
        let joined_after = after.starts_with(words::is_mark)
            || (keyword.ends_with(words::is_letter) && after.starts_with(words::is_letter));
        !joined_before && !joined_after
    })
}
