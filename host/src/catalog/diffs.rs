//! The differences between two versions' text files.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;

use crate::package::Files;
use crate::types::{MIB, text};

/// For all of a review's diffs together.
const MAX_SIZE: usize = 8 * MIB;
/// After that a diff is still whole, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// A file that a version adds, changes or removes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FileDiff {
    /// The file.
    pub path: String,
    /// A unified diff. It is absent for a file that is not text, or is too large to show: read that file itself.
    pub diff: Option<String>,
}

/// No stray bytes or padding make a script binary. Line ends are left as they are, since a lone CR can hide a line.
fn as_text(content: Option<&bytes::Bytes>) -> Option<String> {
    let Some(content) = content else { return Some(String::new()) };
    let lossy = String::from_utf8_lossy(content.get(..MAX_SIZE + 1).unwrap_or(content));
    let odd = lossy.chars().filter(|c| *c == char::REPLACEMENT_CHARACTER).count();
    let readable = lossy.chars().filter(|c| !c.is_control()).count() - odd;
    match content.starts_with(b"\xff\xfe") || content.starts_with(b"\xfe\xff") {
        _ if content.len() > MAX_SIZE => None,
        true => Some(text::decode(content).unwrap_or(lossy.into())),
        false => (content.is_empty() || readable > 4 * odd && !content.starts_with(b"\0asm"))
            .then(|| lossy.into()),
    }
}

pub(super) fn between(before: &Files, after: &Files) -> Vec<FileDiff> {
    let (paths, deadline, mut room) = (
        before.keys().chain(after.keys()).collect::<BTreeSet<_>>(),
        Instant::now() + PATIENCE,
        MAX_SIZE,
    );
    let changed = paths.into_iter().filter(|path| before.get(*path) != after.get(*path));
    let compare = |path: &String| {
        let diff = as_text(after.get(path)).map(|new| {
            let old = as_text(before.get(path)).unwrap_or_default();
            similar::TextDiff::configure()
                .deadline(deadline)
                .diff_lines(&old, &new)
                .unified_diff()
                .to_string()
        });
        let diff = diff.filter(|diff| diff.len() <= room);
        room -= diff.as_ref().map_or(0, String::len);
        FileDiff { path: path.clone(), diff }
    };
    changed.map(compare).collect()
}
