//! What chat clients put in a message besides the user's words.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Slack's and Discord's mentions of users and channels, Discord's own emoji, Teams' mentions, and OneBot's codes.
const TAG: &str = r"<[@#!][^<>\s]+>|<a?:[0-9A-Za-z_]+:[0-9]+>|<at>[^<>]+</at>|\[(?:CQ|cq):[^\]]+\]";

/// The message without the mentions that it opens with, as a group's messages to a bot do.
pub(super) fn after_mentions(text: &str) -> &str {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        // WeChat ends a name, which may hold spaces, with U+2005. Without that, only a short name can be
        // told from the words after it in a script that has no spaces.
        let name = r"@(?:[^\u{2005}\n/]{1,32}\u{2005}|[0-9A-Za-z_.:-]+,?\s|[^\s/]{1,12}\s)";
        Regex::new(&format!(r"^(?:[\s\p{{Cf}}]*(?:{TAG}|{name})[,:，：]?)+"))
            .expect("the pattern is a constant")
    });
    let opening = text.contains(['@', '<', '[']).then(|| OPENING.find(text)).flatten();
    opening.map_or(text, |found| &text[found.end()..])
}

/// Undoes the escapes in which Slack and Teams deliver text.
pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('&') {
        return text.into();
    }
    text.replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&nbsp;", " ")
        .replace("&amp;", "&")
        .into()
}

/// The part of a message that says what it is about.
pub(super) fn topic(text: &str) -> String {
    static TAGS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(TAG).expect("the pattern is a constant"));
    let rest = after_mentions(text);
    let plain = if rest.contains(['<', '[']) { TAGS.replace_all(rest, " ") } else { rest.into() };
    unescape(plain.trim()).into()
}
