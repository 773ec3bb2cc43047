//! Finds signs of a malicious package in its instructions and scripts.
//!
//! The scan is an aid to review. An author who knows its rules can avoid them, so the sandbox remains the defence.

mod encoded;
mod excerpt;
mod finding;
mod keys;
mod names;
mod rules;
#[cfg(test)]
mod tests;
mod text;
mod unicode;

use std::collections::HashSet;

use finding::Hit;
pub use finding::{Finding, FindingKind, Severity};
pub(crate) use names::lookalike;

const MAX_FINDINGS: usize = 200;

/// Scans each file, given as its path and content. Serious findings come first. Of more than 200, those
/// returned include a serious one of every kind that has one.
pub(crate) fn scan<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, bytes) in files {
        findings.extend(unicode::find(path).into_iter().map(|hit| hit.in_file(path, None)));
        let mut seen = HashSet::new();
        for text in text::readings(path, bytes) {
            let mut hits = inspect(&text.content, encoded::MAX_DEPTH);
            hits.sort_by_key(|hit| (hit.line, hit.severity == Severity::Note));
            for hit in
                hits.into_iter().filter(|hit| seen.insert((hit.kind, hit.severity, hit.line)))
            {
                let line = text.has_lines.then_some(hit.line);
                findings.push(hit.in_file(path, line));
            }
        }
        shorten(&mut findings);
    }
    findings
}

/// Applies every check to `text`, and to what is encoded in it up to `depth` layers down.
fn inspect(text: &str, depth: u8) -> Vec<Hit> {
    let folded = text::fold(text);
    let folded = folded.as_bytes();
    let mut hits = unicode::find(text);
    hits.extend(rules::find(folded));
    hits.extend(keys::find(folded));
    hits.extend(encoded::find(folded, depth));
    hits
}

fn shorten(findings: &mut Vec<Finding>) {
    findings.sort_by_key(|finding| finding.severity == Severity::Note);
    let serious = findings.iter().filter(|finding| finding.severity == Severity::Serious);
    let mut unreported: HashSet<_> = serious.map(|finding| finding.kind).collect();
    let mut spare = 0..MAX_FINDINGS - unreported.len();
    findings.retain(|finding| unreported.remove(&finding.kind) || spare.next().is_some());
}
