//! The YAML front matter of a `SKILL.md`, read as people really write it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::manifest::Manifest;
use crate::types::{KIB, Result, text};

pub(crate) const FILE: &str = "SKILL.md";
/// Where a bundle for Codex says what `disable-model-invocation` says to other agents.
pub(crate) const OPENAI_FILE: &str = "agents/openai.yaml";
const MAX_FRONT_MATTER: usize = 64 * KIB;

#[derive(Default)]
pub(crate) struct FrontMatter {
    pub name: Option<String>,
    pub description: Option<String>,
    pub version: Option<String>,
    pub explicit_only: bool,
    pub warnings: Vec<String>,
}

impl Manifest {
    /// Fills in what a bundle's `SKILL.md` and its file for Codex say, and `skill.toml` has left open.
    pub(crate) fn take_from_bundle(&mut self, skill: &[u8], openai: Option<&[u8]>) {
        #[derive(Deserialize)]
        struct Openai {
            policy: Policy,
        }
        #[derive(Deserialize)]
        struct Policy {
            allow_implicit_invocation: String,
        }

        let front = FrontMatter::of(skill).unwrap_or_default();
        let name = front.name.map(|name| title(&name)).filter(|name| !name.is_empty());
        if let Some(name) = name.filter(|_| self.name == self.id.name()) {
            self.name = name;
        }
        let openai = openai
            .filter(|bytes| bytes.len() <= MAX_FRONT_MATTER)
            .and_then(|bytes| from_yaml::<Openai>(&text::decode(bytes).ok()?));
        self.explicit_only |= front.explicit_only
            || openai.is_some_and(|file| is_no(&file.policy.allow_implicit_invocation));
    }
}

/// A bundle's name as a manifest's: on one line, and within its limit.
pub(super) fn title(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || text::is_deceptive(c));
    text::clip(&words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "), 200).into()
}

fn is_no(word: &str) -> bool {
    ["false", "no", "n", "off", "0"].iter().any(|no| word.trim().eq_ignore_ascii_case(no))
}

/// The text that `load` gives for the instructions file at `path`.
pub(crate) fn instructions(path: &str, bytes: &[u8]) -> Result<String> {
    let text = text::decode(bytes)?;
    let body = split(&text)
        .ok()
        .filter(|_| path.eq_ignore_ascii_case(FILE))
        .map_or(text.as_str(), |(_, body)| body);
    Ok(format!("{}\n", trim_blank_lines(body)))
}

/// A version's instructions as a `SKILL.md` that any agent reads, with its front matter. One that is so already stays as it is.
pub(crate) fn skill_file(
    manifest: &Manifest,
    bytes: &[u8],
) -> Result<(Map<String, Value>, String)> {
    let (path, whole) =
        (manifest.instructions.as_deref().unwrap_or_default(), text::decode(bytes)?);
    let yaml =
        split(&whole).ok().filter(|(yaml, _)| path == FILE && yaml.len() <= MAX_FRONT_MATTER);
    let written: Map<_, _> = yaml.and_then(|(yaml, _)| from_yaml(yaml)).unwrap_or_default();
    let mut fields = written.clone();
    fields.insert("name".into(), manifest.id.name().into());
    if !fields
        .get("description")
        .and_then(Value::as_str)
        .is_some_and(|it| (1..=1024).contains(&it.chars().count()))
    {
        fields.insert("description".into(), text::clip(&manifest.description, 1023).into());
    }
    if manifest.explicit_only {
        fields.insert("disable-model-invocation".into(), true.into());
    }
    if fields == written && whole.starts_with("---\n") {
        return Ok((fields, whole));
    }
    // JSON is YAML too.
    let lines: String = fields
        .iter()
        .map(|(name, value)| format!("{}: {value}\n", Value::from(name.as_str())))
        .collect();
    Ok((fields, format!("---\n{lines}---\n\n{}", instructions(path, bytes)?)))
}

/// Unlike `trim`, keeps the first line's indentation.
pub(super) fn trim_blank_lines(text: &str) -> &str {
    let leading = &text[..text.len() - text.trim_start().len()];
    text[leading.rfind('\n').map_or(0, |end| end + 1)..].trim_end()
}

/// The front matter and the body.
fn split(text: &str) -> Result<(&str, &str)> {
    // Some files open with a licence in a comment.
    let text = text
        .trim_start()
        .strip_prefix("<!--")
        .and_then(|rest| rest.split_once("-->"))
        .map_or(text, |(_, rest)| rest);
    let (first, rest) = text.trim_start().split_once('\n').unwrap_or_default();
    ensure!(
        first.trim_end() == "---",
        InvalidManifest,
        "no front matter: the file must start with a `---` line, then `name:` and `description:`"
    );
    let mut start = 0;
    for line in rest.split_inclusive('\n') {
        if matches!(line.trim_end(), "---" | "...") {
            return Ok((&rest[..start], &rest[start + line.len()..]));
        }
        start += line.len();
    }
    Err(err!(InvalidManifest, "the front matter has no closing `---` line"))
}

impl FrontMatter {
    /// The front matter of a `SKILL.md` with these bytes, if it has any that can be read.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        Self::parse(&text::decode(bytes).ok()?).ok()
    }

    pub fn parse(text: &str) -> Result<Self> {
        let (yaml, body) = split(text)?;
        ensure!(
            yaml.len() <= MAX_FRONT_MATTER,
            TooLarge,
            "the front matter may have {MAX_FRONT_MATTER} bytes at most"
        );
        let mut front = Self::default();
        if body.trim().is_empty() {
            front.warnings.push("there are no instructions below the front matter".into());
        }
        let entries = match entries(yaml) {
            Ok(entries) => entries,
            // Not one key a line, yet it may be YAML: indented as a whole, or in braces.
            Err(error) => return from_yaml(yaml).map(Self::from_whole).ok_or(error),
        };
        let (mut seen, mut ignored) = (Vec::new(), Vec::new());
        for entry in &entries {
            let key = entry.key.to_lowercase();
            if seen.contains(&key) {
                front.warnings.push(format!("`{key}` appears twice; the first is used"));
                continue;
            }
            match key.as_str() {
                "name" => front.name = front.text_of(entry),
                "description" => front.description = front.text_of(entry),
                "version" => front.version = front.text_of(entry),
                // Whatever is not a clear no counts as a yes, so that a slip leaves the skill guarded.
                key if key.replace(['-', '_'], "") == "disablemodelinvocation" => {
                    let value = front.text_of(entry);
                    front.explicit_only |= value.is_some_and(|value| !is_no(&value));
                }
                _ if entry.value::<IgnoredAny>().is_none() => {
                    front.warnings.push(format!("`{key}` is not valid YAML, and is ignored"))
                }
                "metadata" => {
                    let inner = entry.value().map(Self::from_whole).unwrap_or_default();
                    front.version = front.version.take().or(inner.version);
                    front.explicit_only |= inner.explicit_only;
                }
                "allowed-tools" => front.warnings.push(
                    "`allowed-tools` grants nothing here: an imported skill has no permissions"
                        .into(),
                ),
                "license" | "compatibility" => {}
                _ => ignored.push(key.clone()),
            }
            seen.push(key);
        }
        if !ignored.is_empty() {
            front.warnings.push(format!(
                "these fields are ignored: {}",
                text::clip(&text::list(ignored), 300)
            ));
        }
        Ok(front)
    }

    fn from_whole(Known { name, description, version, explicit_only }: Known) -> Self {
        let explicit_only = explicit_only.is_some_and(|value| !is_no(&value));
        Self { name, description, version, explicit_only, warnings: Vec::new() }
    }

    /// A field's text: as YAML reads it if it can, and otherwise as it stands.
    fn text_of(&mut self, entry: &Field) -> Option<String> {
        let written = entry.rest.trim();
        // To YAML, "the #1 choice" ends at the `#`.
        let loses_text = !written.starts_with(['"', '\'', '|', '>'])
            && written.split(" #").skip(1).any(|rest| !rest.starts_with([' ', '\n']));
        let text = entry.value::<Option<String>>().filter(|_| !loses_text).unwrap_or_else(|| {
            self.warnings.push(format!(
                "`{}` is not plain YAML text (it may need quotes), and is taken as written",
                entry.key
            ));
            let is_block_marker = |word: &&str| word.starts_with(['>', '|']) && word.len() <= 2;
            let folded = written
                .split_whitespace()
                .skip_while(is_block_marker)
                .collect::<Vec<_>>()
                .join(" ");
            let unquoted = ['"', '\'']
                .iter()
                .find_map(|quote| folded.strip_prefix(*quote)?.strip_suffix(*quote));
            Some(unquoted.unwrap_or(&folded).to_owned())
        });
        text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

#[derive(Deserialize)]
struct Known {
    name: Option<String>,
    description: Option<String>,
    version: Option<String>,
    #[serde(rename = "disable-model-invocation", alias = "disable_model_invocation")]
    explicit_only: Option<String>,
}

/// One top-level key with all its lines. Each is parsed alone, so that a slip in a field that does
/// not matter here cannot spoil the others.
struct Field {
    key: String,
    rest: String,
}

impl Field {
    fn value<T: DeserializeOwned>(&self) -> Option<T> {
        from_yaml::<BTreeMap<String, T>>(&format!("key: {}", self.rest))?.into_values().next()
    }
}

fn entries(yaml: &str) -> Result<Vec<Field>> {
    let mut entries: Vec<Field> = Vec::new();
    for line in yaml.split_inclusive('\n').filter(|line| !line.starts_with('#')) {
        let key = line
            .split_once(':')
            .map(|(key, rest)| (key.trim_end().trim_matches(['"', '\'']), rest))
            .filter(|(key, rest)| {
                key.starts_with(|c: char| c.is_alphabetic() || c == '_')
                    && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
                    && !rest.starts_with("//")
            });
        let conflict =
            ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker));
        match (key, entries.last_mut()) {
            (Some((key, rest)), _) => entries.push(Field { key: key.into(), rest: rest.into() }),
            (None, Some(entry)) if !conflict => entry.rest.push_str(line),
            (None, None) if line.trim().is_empty() => {}
            _ => {
                return Err(err!(
                    InvalidManifest,
                    "the front matter is not valid YAML at the line {:?}",
                    text::clip(line.trim_end(), 60)
                ));
            }
        }
    }
    Ok(entries)
}

fn from_yaml<T: DeserializeOwned>(yaml: &str) -> Option<T> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: 10_000, max_depth: 32, max_aliases: 100, max_total_scalar_bytes: 4 * MAX_FRONT_MATTER },
    };
    serde_saphyr::from_str_with_options(yaml, options).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(yaml: &str) -> FrontMatter {
        FrontMatter::parse(&format!("---\n{yaml}\n---\nBody")).unwrap()
    }

    #[test]
    fn descriptions_survive_the_usual_slips() {
        for (yaml, description) in [
            ("description: The #1 choice", "The #1 choice"),
            ("description: Plain # a comment", "Plain"),
            ("description: \"Say \"hi\" first\"", "Say \"hi\" first"),
            ("description: [beta] Sorts: socks", "[beta] Sorts: socks"),
            ("description: Runs on\nto a second line", "Runs on to a second line"),
            ("Description:No space", "No space"),
            ("argument-hint: [a] [b]\ndescription: Fine", "Fine"),
            ("description: First\ndescription: Second", "First"),
            ("  name: x\n  description: Indented", "Indented"),
            ("{\"description\": \"In braces\"}", "In braces"),
            ("description: 42", "42"),
            ("description: >\n\tIndented\n\twith tabs", "Indented with tabs"),
        ] {
            assert_eq!(parse(yaml).description.as_deref(), Some(description), "{yaml}");
        }
    }

    #[test]
    fn a_leading_comment_is_passed_over_and_an_empty_body_is_noted() {
        let front = FrontMatter::parse("<!-- MIT\n-->\n---\ndescription: A\n---\n").unwrap();
        assert!(front.description.is_some() && front.warnings[0].contains("no instructions"));
    }

    #[test]
    fn a_version_keeps_its_digits() {
        assert_eq!(parse("version: 1.10").version.as_deref(), Some("1.10"));
        assert_eq!(parse("metadata:\n  version: \"2.0\"").version.as_deref(), Some("2.0"));
    }
}
