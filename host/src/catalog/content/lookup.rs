//! Which of a skill's files a name means, as people and models type it.

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use crate::package::Manifest;
use crate::types::{Result, text};

/// The path of the instructions or the reference that `typed` names. Fails unless exactly one fits.
pub(super) fn find<'a>(manifest: &'a Manifest, typed: &str) -> Result<&'a str> {
    let references = manifest.references.iter().map(|reference| reference.path.as_str());
    let paths = || manifest.instructions.as_deref().into_iter().chain(references.clone());
    if let Some(exact) = paths().find(|path| *path == typed.strip_prefix("./").unwrap_or(typed)) {
        return Ok(exact);
    }
    let (id, shown) = (&manifest.id, text::clip(typed, 100));
    let written = fold(
        text::clip(typed, 2000).trim_matches(|c: char| c.is_whitespace() || "`'\"<>".contains(c)),
    );
    // As in a Markdown link.
    let linked = fold(
        &percent_decode_str(written.split('#').next().unwrap_or_default()).decode_utf8_lossy(),
    );
    let names = [&written, &linked].map(|name| within_skill(name, manifest));
    let folded: Vec<_> = paths().map(|path| (fold(path), path)).collect();

    let whole: fn(&str, &str) -> bool = |path, name| path == name;
    // A link in one reference names another without the folder that both are in.
    let ending: fn(&str, &str) -> bool =
        |path, name| path.strip_suffix(name).is_some_and(|folder| folder.ends_with('/'));
    for fits in [whole, ending] {
        let fitting = folded.iter().filter(|(path, _)| names.iter().any(|name| fits(path, name)));
        let mut fitting: Vec<_> = fitting.map(|(_, path)| *path).collect();
        fitting.sort_unstable();
        fitting.dedup();
        match fitting[..] {
            [] => {}
            [only] => return Ok(only),
            _ => {
                let all = text::list(fitting);
                return Err(err!(
                    NotFound,
                    "{id} has several files that {shown:?} may mean; name one of {}",
                    text::clip(&all, 600)
                ));
            }
        }
    }
    let meant = text::closest(typed, references).map(|meant| format!("; did you mean {meant:?}?"));
    Err(err!(NotFound, "{id} has no reference {shown:?}{}", meant.unwrap_or_default()))
}

/// Letter case, the composition of accents and the direction of slashes make no difference.
fn fold(path: &str) -> String {
    path.nfkc().collect::<String>().to_lowercase().replace('\\', "/")
}

/// Drops what stands for the skill's own folder: `./`, `/`, `{baseDir}/`, `${SKILL_DIR}/` or `…/skills/NAME/`.
fn within_skill<'a>(path: &'a str, manifest: &Manifest) -> &'a str {
    let own_folder = [manifest.id.name(), manifest.name.as_str()]
        .iter()
        .find_map(|name| path.split_once(&format!("skills/{}/", fold(name))));
    let variable = path.split_once('/').filter(|(first, _)| first.starts_with(['{', '$']));
    let rest = own_folder.or(variable).map_or(path, |(_, rest)| rest);
    rest.trim_start_matches("./").trim_start_matches('/')
}
