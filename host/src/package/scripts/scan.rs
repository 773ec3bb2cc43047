//! Finding the origins and keys that a bundle names. It reads text and runs nothing, so it can miss one or find too many:
//! all are optional permissions, and an operator can grant another origin.

use std::sync::LazyLock;

use regex::Regex;

use crate::package::{Files, SKILL_FILE};
use crate::types::{MIB, Origin, Permission};

const MAX_ORIGINS: usize = 60;
const MAX_KEYS: usize = 30;
const MAX_SCRIPT: usize = MIB;
/// Hosts that stand in XML namespaces, schemas and licences, and that nothing calls.
const NAMESPACES: [&str; 9] = [
    "schemas.",
    "www.w3.org",
    "purl.org",
    "json-schema.org",
    "www.apache.org",
    "ns.adobe.com",
    "openoffice.org",
    "www.gnu.org",
    "opensource.org",
];

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    Python,
    Shell,
    JavaScript,
    Markdown,
}

pub(super) fn extension(path: &str) -> Option<String> {
    Some(path.rsplit('/').next()?.rsplit_once('.')?.1.to_lowercase())
}

fn by_extension(extension: &str) -> Option<Language> {
    Some(match extension {
        "py" => Language::Python,
        "sh" | "bash" | "zsh" => Language::Shell,
        "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" => Language::JavaScript,
        "md" => Language::Markdown,
        _ => return None,
    })
}

fn by_first_line(text: &str) -> Option<Language> {
    let line = text.lines().next().filter(|line| line.starts_with("#!"))?;
    let known = [
        ("python", Language::Python),
        ("uv ", Language::Python),
        ("node", Language::JavaScript),
        ("bun", Language::JavaScript),
        ("sh", Language::Shell),
    ];
    known.into_iter().find(|(name, _)| line.contains(name)).map(|(_, language)| language)
}

/// Whether the content of a file with this path can matter.
pub(crate) fn is_scanned(path: &str) -> bool {
    extension(path).is_none_or(|extension| by_extension(&extension).is_some())
}

pub(super) struct Script<'a> {
    pub path: &'a str,
    pub language: Language,
    pub text: String,
}

pub(super) fn scripts(files: &Files) -> impl Iterator<Item = Script<'_>> {
    let candidates =
        files.iter().filter(|(path, bytes)| is_scanned(path) && bytes.len() <= MAX_SCRIPT);
    candidates.filter_map(|(path, bytes)| {
        let text = crate::types::text::decode(bytes).ok()?;
        let language =
            extension(path).map_or_else(|| by_first_line(&text), |it| by_extension(&it))?;
        Some(Script { path, language, text })
    })
}

impl Script<'_> {
    /// Without what is only there to be read: comments, a document's links, and all but the code of a reference.
    fn code(&self) -> String {
        static LINK: LazyLock<Regex> =
            LazyLock::new(|| regex(r"\]\([^)\s]*\)|(?m)^(?:homepage|repository|license):.*"));
        match self.language {
            Language::Markdown if self.path == SKILL_FILE => {
                LINK.replace_all(&self.text, "").into()
            }
            Language::Markdown => self.text.split("```").skip(1).step_by(2).collect(),
            _ => {
                let is_comment = |line: &&str| {
                    ["#", "//", "* "].iter().any(|mark| line.trim_start().starts_with(mark))
                };
                self.text.split_inclusive('\n').filter(|line| !is_comment(line)).collect()
            }
        }
    }
}

fn origins(code: &str) -> impl Iterator<Item = Origin> {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(?i-u)\b(https?://([a-z0-9.-]*[a-z0-9])(?::[0-9]+)?)([.:-]?[$<{%])?")
    });
    let named = URL.captures_iter(code).filter(|found| {
        let (host, rest) = (&found[2], found.get(3).map_or("", |rest| rest.as_str()));
        // A template may fill in the rest of the host or its port.
        let is_whole = rest.len() < 2 && (host.contains('.') || host == "localhost");
        is_whole && !NAMESPACES.iter().any(|namespace| host.starts_with(namespace))
    });
    named.filter_map(|found| found[1].parse().ok())
}

fn keys(script: &Script, code: &str) -> Vec<String> {
    const KEY: &str = "(?:[A-Z][A-Z0-9_]*_)?(?:API)?(?:KEY|TOKEN|SECRET|PASSWORD|PASS|PAT|COOKIE)";
    static READ: LazyLock<Regex> = LazyLock::new(|| {
        regex(&format!(
            r#"(?-u)(?:(?:env|environ|getenv)[\w.]*[(\[]\s*["']|env\.|_(?:ENV|VAR)\w* *= *["'])({KEY})\b"#
        ))
    });
    static EXPANDED: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!(r"(?-u)(?:\$\{{?|export )({KEY})\b")));
    static UNPACKED: LazyLock<Regex> = LazyLock::new(|| regex(r"\{[^{}]*\}\s*=\s*process\.env"));
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"(?-u)\b({KEY})\b")));
    static ASSIGNED: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!(r"(?m)^\s*(?:local |readonly )?({KEY})=(.*)")));

    let names = |pattern: &Regex, text: &str| -> Vec<String> {
        pattern.captures_iter(text).map(|found| found[1].into()).collect()
    };
    let mut keys = names(&READ, code);
    keys.extend(UNPACKED.find_iter(code).flat_map(|found| names(&NAME, found.as_str())));
    if matches!(script.language, Language::Shell | Language::Markdown) {
        // A script's own variable is assigned before it is first read.
        let mut own = std::collections::HashMap::new();
        for found in ASSIGNED.captures_iter(code).filter(|_| script.language == Language::Shell) {
            if !found[2].contains(&format!("${{{}", &found[1])) {
                own.entry(found[1].to_owned()).or_insert(found.get_match().start());
            }
        }
        let read = EXPANDED
            .captures_iter(code)
            .filter(|found| own.get(&found[1]).is_none_or(|at| found.get_match().start() < *at));
        keys.extend(read.map(|found| found[1].into()));
    }
    keys
}

/// `scripts`, then the origins and the keys. Those of scripts come before those of documents.
pub(super) fn permissions(files: &Files) -> Vec<Permission> {
    fn add(list: &mut Vec<Permission>, found: impl Iterator<Item = Permission>, limit: usize) {
        for permission in found {
            if list.len() < limit && !list.contains(&permission) {
                list.push(permission);
            }
        }
    }
    let mut all: Vec<_> = scripts(files).collect();
    all.sort_by_key(|script| (script.language == Language::Markdown, script.path != SKILL_FILE));
    let (mut http, mut secrets) = (Vec::new(), Vec::new());
    for script in all {
        let code = script.code();
        add(&mut http, origins(&code).map(Permission::Http), MAX_ORIGINS);
        let names = keys(&script, &code).into_iter();
        add(
            &mut secrets,
            names.filter_map(|name| format!("secret:{}", name.to_lowercase()).parse().ok()),
            MAX_KEYS,
        );
    }
    [vec![Permission::Scripts], http, secrets].concat()
}
