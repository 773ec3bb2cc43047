//! Finding the scripts that cannot run in the sandbox, from their imports and the programs that they start.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Wheel;
use super::scan::{Language, Script, extension, regex, scripts};
use crate::package::Files;
use crate::types::text;

const PYTHON_MODULES: &str = include_str!("../../../runtime/python/modules.txt");
const NODE_MODULES: &str = include_str!("../../../runtime/js/modules.txt");
/// Programs that scripts often start. Without a parser, only a known name can be told from any other word.
const PROGRAMS: &str = "adb apt-get aws az brew cargo chromium claude codex convert crontab docker exiftool ffmpeg ffprobe \
    gcc gcloud gh git go gpg java kubectl launchctl libreoffice magick make mysql nc openclaw openssl osascript pandoc \
    pdftoppm pdftotext perl php playwright pnpm psql qpdf rsync ruby scp soffice sqlite3 ssh sudo swift systemctl \
    terraform tesseract tmux xcrun yarn yq yt-dlp";
const OTHER_LANGUAGES: [(&str, &str); 7] = [
    ("rb", "ruby"),
    ("pl", "perl"),
    ("php", "php"),
    ("ps1", "pwsh"),
    ("swift", "swift"),
    ("go", "go"),
    ("applescript", "osascript"),
];
/// Folders whose code is there to be copied or read.
const NOT_RUN: [&str; 7] =
    ["assets", "examples", "references", "template", "templates", "test", "tests"];
const MAX_SCRIPTS: usize = 100;
const MAX_NEEDS: usize = 10;

/// A script that cannot run, or not all of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Obstacle {
    /// Its path.
    pub script: String,
    /// What the sandbox lacks for it.
    pub needs: Vec<Need>,
}

/// Something that a script uses.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Need {
    /// An operator can add it if it is pure Python.
    PythonModule(String),
    /// A package, or one of Node's own modules.
    NodeModule(String),
    /// A native program.
    Program(String),
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PythonModule(name) => write!(f, "the Python module {name}"),
            Self::NodeModule(name) => write!(f, "the Node module {name}"),
            Self::Program(name) => write!(f, "the program {name}"),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} needs {}", self.script, text::list(&self.needs))
    }
}

impl Obstacle {
    /// Those that are left on a host with these wheels.
    pub(crate) fn despite(obstacles: &[Self], wheels: &[Wheel]) -> Vec<Self> {
        let is_met = |need: &Need| matches!(need, Need::PythonModule(name) if wheels.iter().any(|wheel| wheel.modules.contains(name)));
        let mut left = obstacles.to_vec();
        left.iter_mut().for_each(|obstacle| obstacle.needs.retain(|need| !is_met(need)));
        left.retain(|obstacle| !obstacle.needs.is_empty());
        left
    }
}

pub(super) fn has_python_module(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| PYTHON_MODULES.split_whitespace().collect());
    NAMES.contains(name)
}

/// The dotted names that a file imports as it starts, but for those that it can do without.
fn python_imports(source: &str) -> Vec<String> {
    static ATTEMPT: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?m)^try:\n((?:[ \t].*\n|\n)+)except.*\n((?:[ \t].*\n|\n)*)"));
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?m-u)^(?:from ([\w.]+) import |import ([\w.]+(?: as \w+)?(?:, *[\w.]+(?: as \w+)?)*) *(?:#|$))",
        )
    });
    let insisted = ATTEMPT
        .captures_iter(source)
        .filter(|found| found[2].contains("exit") || found[2].contains("raise"));
    let insisted: String = insisted
        .map(|found| {
            found[1].lines().flat_map(|line| [line.trim_start(), "\n"]).collect::<String>()
        })
        .collect();
    let lists = IMPORT
        .captures_iter(source)
        .chain(IMPORT.captures_iter(&insisted))
        .filter_map(|found| found.get(1).or(found.get(2)));
    lists
        .flat_map(|list| list.as_str().split(',').filter_map(|name| name.split_whitespace().next()))
        .map(String::from)
        .collect()
}

fn node_needs(source: &str) -> impl Iterator<Item = Need> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"(?m-u)(?:^(import type )?[\w {},*$]*\bfrom|^import|^(?:(?:const|let|var) [\w {},:$]*= *)?require\() *["'](?:node:)?((?:@[\w.-]+/)?\w[\w.:-]*)"#,
        )
    });
    let names = IMPORT
        .captures_iter(source)
        .filter(|found| found.get(1).is_none())
        .map(|found| found[2].to_owned());
    names
        .filter(|name| !NODE_MODULES.split_whitespace().any(|known| known == name))
        .map(Need::NodeModule)
}

fn programs(script: &Script) -> Vec<Need> {
    static STARTED: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let names = PROGRAMS.split_whitespace().collect::<Vec<_>>().join("|");
        [
            regex(&format!(r"(?m)(?:^[ \t]*(?:exec |if |if ! )?|\$\(|\| |&& )({names}) ")),
            regex(&format!(
                r#"(?:(?:[(=]|return)\s*\[\s*|(?:system|[eE]xec|spawn)[A-Za-z]*\(\s*)["'`]({names})["'` ]"#
            )),
        ]
    });
    let pattern = &STARTED[usize::from(script.language != Language::Shell)];
    pattern.captures_iter(&script.text).map(|found| Need::Program(found[1].into())).collect()
}

pub(super) fn find(files: &Files) -> Vec<Obstacle> {
    let is_run = |path: &str| !path.split('/').any(|part| NOT_RUN.contains(&part));
    let own: HashSet<_> =
        files.keys().flat_map(|path| path.trim_end_matches(".py").split('/')).collect();
    let (mut needs, mut imported) = (BTreeMap::<&str, BTreeSet<Need>>::new(), Vec::new());
    // By module name, what importing one of the bundle's own Python files needs.
    let mut at_import = BTreeMap::<&str, BTreeSet<Need>>::new();
    for script in
        scripts(files).filter(|script| is_run(script.path) && script.language != Language::Markdown)
    {
        let found = needs.entry(script.path).or_default();
        if script.language == Language::Python {
            let names = python_imports(&script.text);
            let tops = names.iter().filter_map(|name| name.split('.').next());
            let lacking =
                tops.filter(|top| !(top.is_empty() || has_python_module(top) || own.contains(top)));
            found.extend(
                lacking.take(MAX_NEEDS).map(|name| Need::PythonModule(text::clip(name, 80).into())),
            );
            let module = script
                .path
                .trim_end_matches("/__init__.py")
                .trim_end_matches(".py")
                .rsplit('/')
                .next();
            at_import.entry(module.unwrap_or_default()).or_default().extend(found.iter().cloned());
            imported.push((script.path, names));
        } else if script.language == Language::JavaScript {
            found.extend(node_needs(&script.text).take(MAX_NEEDS));
        }
        found.extend(programs(&script));
    }
    for (path, names) in imported {
        let modules = names
            .iter()
            .filter(|name| !has_python_module(name.split('.').next().unwrap_or_default()));
        let inherited = modules
            .flat_map(|name| name.split('.'))
            .filter_map(|part| at_import.get(part))
            .flatten();
        needs.entry(path).or_default().extend(inherited.take(10 * MAX_NEEDS).cloned());
    }
    for path in files.keys().filter(|path| path.starts_with("scripts/")) {
        let program =
            OTHER_LANGUAGES.iter().find(|(known, _)| extension(path).as_deref() == Some(known));
        needs
            .entry(path)
            .or_default()
            .extend(program.map(|(_, name)| Need::Program((*name).into())));
    }
    let stopped = needs.into_iter().filter(|(_, needs)| !needs.is_empty()).take(MAX_SCRIPTS);
    stopped
        .map(|(script, needs)| Obstacle {
            script: script.into(),
            needs: needs.into_iter().take(MAX_NEEDS).collect(),
        })
        .collect()
}
