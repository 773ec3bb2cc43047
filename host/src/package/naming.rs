//! From a bundle's name, which may be any text, to the name in a skill's id.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::types::{Digest, MAX_NAME};

/// What two spellings of one name share: letter case, character width and the choice among spaces,
/// `-` and `_` make no difference.
pub(crate) fn name_key(title: &str) -> String {
    let lower = title.nfkc().collect::<String>().to_lowercase();
    let words = lower.split(|c: char| c.is_whitespace() || "-_".contains(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// The ASCII letters and digits of `text` in lower case, with a hyphen for each run of other characters.
pub(super) fn slug(text: &str, limit: usize) -> String {
    let lower = text.to_lowercase();
    let mut slug = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    slug.truncate(limit);
    slug.trim_end_matches('-').into()
}

/// `name` with a suffix that `cause` decides, the same way each time.
pub(crate) fn suffixed(name: &str, cause: &str) -> String {
    format!("{}-{:.6}", slug(name, MAX_NAME - 7), Digest::of(cause.as_bytes()).hex())
}

/// The id's name for `title`, unless nothing of it can be written there. Where letters or digits are
/// lost, a suffix stands for them.
pub(super) fn id_name(title: &str) -> Option<String> {
    let unaccented: String = title.nfkd().filter(|c| !is_combining_mark(*c)).collect();
    let name = Some(slug(&unaccented, usize::MAX)).filter(|name| !name.is_empty())?;
    let loses_letters = unaccented.contains(|c: char| c.is_alphanumeric() && !c.is_ascii());
    Some(if loses_letters || name.len() > MAX_NAME {
        suffixed(&name, &name_key(title))
    } else {
        name
    })
}
