//! A skill's source: starting it, and building it with its language's tools.

mod cargo;
mod embedded;
mod scaffold;
mod script;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use scaffold::create;
use skillhost::{Error, ErrorCode, Package, Result};

use crate::progress::Progress;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

impl Language {
    pub const ALL: [Self; 3] = [Self::Rust, Self::Python, Self::Js];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
        }
    }

    /// The file that marks a project, and the endings of those that go into its component.
    fn files(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Rust => ("Cargo.toml", &[".rs", ".txt", ".json", "Cargo.toml", "Cargo.lock"]),
            Self::Python => ("skill.py", &[".py", ".txt", ".json"]),
            Self::Js => ("skill.js", &[".js", ".mjs", ".ts", ".json"]),
        }
    }

    /// The version of its compiler, or how to get one.
    pub fn toolchain(self, folder: &Path) -> Result<String> {
        match self {
            Self::Rust => cargo::toolchain(folder),
            script => script::toolchain(script, folder),
        }
    }
}

fn failed(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::BuildFailed, message)
}

/// The language of the skill in `folder` and where its component goes, unless it has none or a prebuilt one.
fn source(folder: &Path) -> Result<Option<(Language, PathBuf)>> {
    let language =
        Language::ALL.into_iter().find(|language| folder.join(language.files().0).exists());
    Ok(language.zip(skillhost::internal::component_path(folder)?))
}

/// Writes the skill's component, if it has source for one.
pub fn build(folder: &Path) -> Result<()> {
    let Some((language, path)) = source(folder)? else { return Ok(()) };
    language.toolchain(folder)?;
    let component = if language == Language::Rust {
        skillhost::internal::componentize(&cargo::compile(folder)?)
            .map_err(|error| error.about("is skillhost_sdk used in src/lib.rs?"))?
    } else {
        let built = script::compile(language, folder)?;
        let _progress = Progress::start("Reading the tools");
        skillhost::internal::componentize(&built)?
    };
    crate::commands::replace_file(&path, &component)
}

/// The author's files that have one of these endings, with when each was saved.
pub fn saved(folder: &Path, endings: &[&str]) -> Vec<(SystemTime, PathBuf)> {
    let is_own = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.') || ["target", "node_modules", "venv"].contains(&&*name))
    };
    let entries = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_own)
        .flatten();
    let files = entries.filter(|entry| {
        endings.iter().any(|ending| entry.file_name().to_string_lossy().ends_with(ending))
    });
    files
        .filter_map(|file| Some((file.path().metadata().ok()?.modified().ok()?, file.into_path())))
        .collect()
}

/// Whether the component is missing, or older than its source.
pub fn is_stale(folder: &Path) -> Result<bool> {
    let Some((language, path)) = source(folder)? else { return Ok(false) };
    let newest = saved(folder, language.files().1)
        .into_iter()
        .filter(|(_, path)| !path.starts_with(folder.join("evaluations")))
        .map(|(time, _)| time)
        .max();
    Ok(path.metadata().and_then(|about| about.modified()).ok() < newest)
}

/// The skill in `folder`, built first if its source has changed.
pub fn package(folder: &Path) -> Result<Package> {
    if is_stale(folder)? {
        tokio::task::block_in_place(|| build(folder))?;
    }
    Package::from_folder(folder)
}
