//! Reading the steps out of a model's reply.

use std::sync::LazyLock;

use regex::Regex;

use crate::types::text;

pub(super) const MAX_STEPS: usize = 10;

static ITEM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(\s*)\**(?:(?<number>(?:step\s*)?[(（]?[0-9]{1,3}(?:[)、）．]|[.:](?:\**\s|\**$|(?<glued>[^0-9]))))|[-*+]\s|[•·])\**\s*",
    )
});
static TAG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)[*`]*[\[【]\s*skill\s*[:：]\s*([^\]】]*?)\s*[\]】][*`]*"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant")
}

/// One listed line.
#[derive(Debug, PartialEq)]
pub(super) struct Line {
    pub text: String,
    pub tag: Option<String>,
}

impl Line {
    fn new(written: &str) -> Self {
        let tag = TAG.captures(written).map(|tag| tag[1].to_lowercase());
        let text = TAG.replace_all(written, " ").split_whitespace().collect::<Vec<_>>().join(" ");
        Self { text: text::clip(text.trim_matches([' ', ':', '-', '：']), 1000).into(), tag }
    }
}

/// The numbered or bulleted lines. Bullets indented under a number are details of that step; and if
/// there is no list, a line with a tag is a step.
pub(super) fn steps(reply: &str) -> Vec<Line> {
    // Reasoning models think aloud first, in lists too.
    let reply = crate::llm::conclusion(reply).trim_start_matches('\u{feff}');
    let (mut items, mut numbered_at) = (Vec::<String>::new(), None);
    for line in reply.lines() {
        let Some(item) = ITEM.captures(line) else { continue };
        let (indent, text) = (
            item[1].len(),
            &line[item.name("glued").map_or(item[0].len(), |glued| glued.start())..],
        );
        match items.last_mut() {
            Some(step) if numbered_at.is_some_and(|outer| indent > outer + 1) => {
                *step += &format!("; {text}")
            }
            _ => {
                numbered_at = item.name("number").map(|_| indent);
                items.push(text.into());
            }
        }
    }
    if items.is_empty() {
        items.extend(reply.lines().filter(|line| TAG.is_match(line)).map(String::from));
    }
    items
        .iter()
        .map(|item| Line::new(item))
        .filter(|line| !line.text.is_empty())
        .take(MAX_STEPS)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reply: &str) -> Vec<String> {
        steps(reply)
            .into_iter()
            .map(|line| format!("{}|{}", line.text, line.tag.unwrap_or_default()))
            .collect()
    }

    #[test]
    fn every_kind_of_list_is_read() {
        let reply = "Here is the plan:\r\n1. One [SKILL:a/b]\r\n10) [skill: B ] Two\n\n1、三【SKILL：c】\n- Four\n•Five\n**2.** `[SKILL:d]`: Six\n3.Seven\nStep 4: Eight";
        assert_eq!(
            read(reply),
            ["One|a/b", "Two|b", "三|c", "Four|", "Five|", "Six|d", "Seven|", "Eight|"]
        );
    }

    #[test]
    fn what_only_looks_like_a_step_is_not_one() {
        assert_eq!(
            read(
                "<think>\n1. Hmm\n</think>\n3.5 miles is far\n---\n-5 degrees\n10:30 is late\n1. [SKILL:a]"
            ),
            [""; 0]
        );
        assert_eq!(read("1. Pack\n   - socks [SKILL:a]\n2. Go"), ["Pack; socks|a", "Go|"]);
        assert_eq!(read("Sure.\n[SKILL:a] Do it all"), ["Do it all|a"]);
        assert_eq!(read(&"- x\n".repeat(50)).len(), MAX_STEPS);
    }
}
