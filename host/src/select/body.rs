//! What a skill's tools and instructions say about it, without code and markup.

use crate::package::Manifest;

/// How many bytes count, and how many of them the tools may take.
const MAX_BODY: usize = 8000;
const MAX_TOOLS: usize = MAX_BODY / 2;
/// How many passages are embedded, and the bytes of each. More did not rank better.
const PASSAGES: usize = 4;
pub(super) const PASSAGE: usize = 400;
/// A shorter body, such as "Be helpful.", has no subject for a model to find.
const MIN_EMBEDDED: usize = 80;

/// A line for each tool that a model is shown, and then the lines of the instructions' prose.
pub(super) fn lines(manifest: &Manifest, instructions: &str) -> Vec<String> {
    // The tool that runs scripts is the host's, and the same for every skill.
    let tools =
        manifest.tools.iter().filter(|tool| !tool.hidden && !manifest.runs_scripts(&tool.name));
    let tools = tools.map(|tool| {
        plain(&format!(
            "{}: {}",
            tool.name.replace(['_', '-'], " "),
            start(&tool.description, PASSAGE)
        ))
    });
    let mut is_code = false;
    let prose = instructions.lines().map(str::trim).filter(|line| {
        let is_fence = line.starts_with("```") || line.starts_with("~~~");
        is_code ^= is_fence;
        !is_fence && !is_code && line.contains(char::is_alphanumeric)
    });
    let prose = prose.map(|line| plain(start(line, MAX_BODY)));
    within(within(tools, MAX_TOOLS).chain(prose), MAX_BODY).collect()
}

/// The start of a body, in pieces that an embedding model reads whole.
pub(super) fn passages(lines: &[String]) -> Vec<String> {
    let mut passages = Vec::<String>::new();
    for line in lines {
        let is_full = passages.len() == PASSAGES;
        match passages.last_mut() {
            Some(last) if last.len() + line.len() < PASSAGE => *last += &format!(" {line}"),
            _ if is_full => break,
            _ => passages.push(start(line, PASSAGE).into()),
        }
    }
    if passages.iter().map(String::len).sum::<usize>() < MIN_EMBEDDED {
        passages.clear();
    }
    passages
}

fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Without the signs of Markdown's headings, lists, tables and emphasis.
fn plain(line: &str) -> String {
    let words = line.split(|c: char| c.is_whitespace() || "*`#|>".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join(" ").trim_start_matches(['-', '+', ' ']).into()
}

fn within(lines: impl Iterator<Item = String>, mut bytes: usize) -> impl Iterator<Item = String> {
    lines.map_while(move |mut line| {
        line.truncate(line.floor_char_boundary(bytes));
        let had_room = bytes > 0;
        bytes = bytes.saturating_sub(line.len() + 1);
        had_room.then_some(line)
    })
}
