//! Splitting a task where one request may end and another begin.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::types::words;

pub(super) const MAX_CLAUSES: usize = 12;

static BREAK: LazyLock<Regex> = LazyLock::new(|| {
    let joins = r"and then|and also|as well as|along with|after that|afterwards|additionally|finally|and|also|then|plus";
    let pattern = format!(
        r"(?i)(?:(?:^|[.;。；]?\s*\n)\s*(?:[0-9]{{1,2}}(?:[.)]\s|、)|[-*•]\s)|[.?!;\n]\s|\n|[。？！；]|,?\s+(?:{joins})\b|，?(?:然后|并且|接着|之后|以及|另外|顺便|同时)|，(?:再|并|还要))(?:[\s,，再]|\b(?:{joins})\b)*"
    );
    Regex::new(&pattern).expect("the pattern is a constant")
});

/// Whether what stands between two clauses says that the second is a step of its own.
pub(super) fn is_sequence(between: &str) -> bool {
    let between = between.to_lowercase();
    ["\n", "then", "after", "finally", "然后", "接着", "之后", "再"]
        .iter()
        .any(|word| between.contains(word))
}

/// The clauses' places in `task`. A piece too slight to be a request stays with its neighbour, as in
/// "salt and pepper".
pub(in crate::select) fn split(task: &str) -> Vec<Range<usize>> {
    let (mut clauses, mut start) = (Vec::<Range<usize>>::new(), 0);
    let ends = BREAK
        .find_iter(task)
        .map(|found| found.range())
        .chain(std::iter::once(task.len()..task.len()));
    for end in ends {
        let piece = start..end.start;
        start = end.end;
        let slight = |range: &Range<usize>| words::substance(&task[range.clone()]) < 2;
        let full = clauses.len() == MAX_CLAUSES;
        match clauses.last_mut() {
            _ if task[piece.clone()].trim().is_empty() => {}
            Some(last) if full || slight(&piece) || slight(last) => last.end = piece.end,
            _ => clauses.push(piece),
        }
    }
    clauses
}

#[cfg(test)]
mod tests {
    #[test]
    fn tasks_split_at_requests_and_not_inside_them() {
        for (task, expected) in [
            (
                "Check the weather in Oslo, and then book a table. Also, mail Ann",
                &["Check the weather in Oslo", "book a table", "mail Ann"][..],
            ),
            ("1. Check the weather.\n2) Book a flight", &["Check the weather", "Book a flight"]),
            ("Buy salt and pepper", &["Buy salt and pepper"]),
            ("Hi. Convert 3.5 miles for Sandy", &["Hi. Convert 3.5 miles for Sandy"]),
            ("查一下北京的天气，然后再订一家酒店。", &["查一下北京的天气", "订一家酒店"]),
            (" ", &[]),
        ] {
            assert_eq!(
                super::split(task).into_iter().map(|range| &task[range]).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
