//! A manifest's rules, which choose a skill outright.

use regex::RegexSet;

use super::features::{Key, key};
use super::index::Probe;
use crate::package::{Manifest, compile_patterns};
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

impl Rules {
    pub fn of(manifest: &Manifest) -> Self {
        let folded = |texts: &[String]| texts.iter().map(|text| words::fold(text)).collect();
        Self {
            keywords: folded(&manifest.keywords),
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
            let patterns =
                self.patterns.as_ref().filter(|patterns| patterns.is_match(&probe.text))?;
            Some(matched(
                1,
                Trigger::Rule,
                "pattern",
                &patterns.patterns()[patterns.matches(&probe.text).iter().next()?],
            ))
        };
        event.or_else(intent).or_else(keyword).or_else(pattern)
    }
}

pub(super) fn keys_of(probe: &Probe) -> impl Iterator<Item = Key> {
    let names = probe.intent.iter().chain(&probe.event).map(String::as_str);
    words::split(&probe.folded)
        .map(|(_, word)| word)
        .chain(names)
        .chain([ANY_MESSAGE])
        .map(rule_key)
}

/// Whether `keyword` is in `text` as whole words. Chinese has no word ends, so there any place will do.
fn has_whole(text: &str, keyword: &str) -> bool {
    text.match_indices(keyword).any(|(start, _)| {
        let joined_before =
            keyword.starts_with(words::is_letter) && text[..start].ends_with(words::is_letter);
        let joined_after = keyword.ends_with(words::is_letter)
            && text[start + keyword.len()..].starts_with(words::is_letter);
        !joined_before && !joined_after
    })
}
