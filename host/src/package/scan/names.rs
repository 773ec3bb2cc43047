//! Ids that could be mistaken for those of the host's other skills.

use super::finding::{Finding, FindingKind, Severity};

/// Compares `id` with `others`, all written `publisher/name`. A publisher close to another is serious. The
/// same or a close name under a clearly different publisher is a note.
pub(crate) fn lookalike(id: &str, others: &[&str]) -> Option<Finding> {
    let (publisher, name) = id.split_once('/')?;
    let others = || {
        others.iter().filter_map(|other| other.split_once('/')).filter(|other| other.0 != publisher)
    };
    let (severity, reason) = if let Some((other, _)) =
        others().find(|other| is_close(publisher, other.0))
    {
        (Severity::Serious, format!("The publisher `{publisher}` could be mistaken for `{other}`."))
    } else {
        let (owner, other) = others().find(|other| is_close(name, other.1))?;
        (
            Severity::Note,
            format!("The name `{name}` could be mistaken for that of `{owner}/{other}`."),
        )
    };
    let (kind, file) = (FindingKind::LookalikeName, "skill.toml".into());
    Some(Finding { kind, severity, file, line: None, reason, excerpt: id.into() })
}

fn is_close(a: &str, b: &str) -> bool {
    let edits = match a.len().min(b.len()) {
        0..4 => 0,
        4..10 => 1,
        _ => 2,
    };
    within(a.as_bytes(), b.as_bytes(), edits)
        || within(shape(a).as_bytes(), shape(b).as_bytes(), edits / 2)
}

/// How a name looks at a glance, without the words that an impostor adds to seem genuine.
fn shape(name: &str) -> String {
    let is_added =
        |word: &str| ["official", "verified", "real", "inc", "hq", "team"].contains(&word);
    let bare: String = name.split(['-', '_', '.']).filter(|word| !is_added(word)).collect();
    let alike =
        [("rn", "m"), ("vv", "w"), ("0", "o"), ("1", "l"), ("i", "l"), ("3", "e"), ("5", "s")];
    alike.iter().fold(if bare.is_empty() { name.into() } else { bare }, |name, (from, to)| {
        name.replace(from, to)
    })
}

/// Whether `edits` insertions, deletions, replacements or swaps of neighbours can turn `a` into `b`.
fn within(a: &[u8], b: &[u8], edits: usize) -> bool {
    let shared = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    match (&a[shared..], &b[shared..]) {
        ([], rest) | (rest, []) => rest.len() <= edits,
        _ if edits == 0 => false,
        ([a0, a1, a @ ..], [b0, b1, b @ ..]) if (a0, a1) == (b1, b0) && within(a, b, edits - 1) => {
            true
        }
        (a, b) => {
            [(1, 1), (1, 0), (0, 1)].iter().any(|&(i, j)| within(&a[i..], &b[j..], edits - 1))
        }
    }
}
