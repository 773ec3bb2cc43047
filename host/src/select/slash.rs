//! Choosing a skill by `/name` at the start of a message.

use std::collections::BTreeSet;

use super::index::Index;
use super::markup;
use super::request::Query;
use crate::package::name_key;
use crate::types::{SkillId, words};

/// How many bytes the command and the mentions before it may take.
const MAX_OPENING: usize = 4000;

/// The skills that `/name` or `/publisher/name` at the start of the message can mean. With none, it is plain text.
pub(super) fn named_by_slash(index: &Index, query: &Query) -> Vec<SkillId> {
    let Some(written) = command(&query.text) else { return Vec::new() };
    // A skill's name for people counts only where the user has written what no id could hold.
    let (word, is_like_id) = (name_key(&written), written.is_ascii() && !written.contains('_'));
    let (mut exact, mut opening) = (BTreeSet::new(), BTreeSet::new());
    for entry in index.entries().filter(|entry| entry.exists_for(&query.caller)) {
        let title =
            (!is_like_id).then(|| name_key(&words::normalize(&entry.release.manifest.name)));
        for name in [entry.id().name(), entry.id().as_str()].into_iter().chain(title.as_deref()) {
            match word.strip_prefix(name).filter(|_| !name.is_empty()) {
                Some("") => exact.insert(entry.id()),
                Some(rest) if needs_no_space(name, rest) => opening.insert(entry.id()),
                _ => continue,
            };
        }
    }
    // So `/PDF合并` is not taken for `/pdf`. Of several that only open the word, none is preferred.
    if exact.is_empty() { opening } else { exact }.into_iter().cloned().collect()
}

/// Whether `rest` can be the message's text right after `name`, as in `/天气北京`.
fn needs_no_space(name: &str, rest: &str) -> bool {
    (name.ends_with(words::is_unspaced) || rest.starts_with(words::is_unspaced))
        && (name.is_ascii() || name.chars().nth(1).is_some())
}

/// The word after the slash, normalized. It ends before Telegram's `@bot`, as before any punctuation.
fn command(text: &str) -> Option<String> {
    let opening = &text[..text.floor_char_boundary(MAX_OPENING)];
    if !opening.contains(['/', '／']) {
        return None;
    }
    let opening = words::normalize(markup::after_mentions(opening));
    // Discord writes a command that the user picked from its list as `</name:123>`.
    let picked = opening.strip_prefix('<').filter(|rest| {
        let id = rest.split_once('>').and_then(|(tag, _)| tag.rsplit_once(':'));
        id.is_some_and(|(_, id)| id.parse::<u64>().is_ok())
    });
    let rest = picked.unwrap_or(opening.trim_start_matches('`')).strip_prefix('/')?;
    let is_in_name = |c: &char| words::is_in_word(*c) || "-/_".contains(*c);
    Some(rest.chars().take_while(is_in_name).collect())
}
