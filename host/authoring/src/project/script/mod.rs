//! Building a Python, JavaScript or TypeScript skill.
//!
//! An interpreter is built and compiled once on a machine. Each build starts it, has it load the skill, and keeps its memory.

mod interpreter;
mod javascript;
mod memory;
mod python;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use python::DATA;
use skillhost::{Error, Package, Result};
use walkdir::WalkDir;

use super::{Language, failed};
use crate::tools::{pip, run};

/// Contents by path.
type Files = Vec<(String, Vec<u8>)>;

pub struct Built {
    pub component: Vec<u8>,
    /// The author's files that went into it, if the bundler says.
    pub inputs: Vec<PathBuf>,
}

pub fn toolchain(language: Language, folder: &Path) -> Result<String> {
    let (name, program, helper) = match language {
        Language::Python => ("", "python3", &mut pip("--version")),
        _ => ("Node.js ", "node", &mut Command::new("npm")),
    };
    let version = run(Command::new(program).arg("--version"), folder).map_err(as_failed)?;
    run(helper.arg("--version"), folder).map_err(as_failed)?;
    Ok(format!("{name}{version}"))
}

pub fn build<P>(
    language: Language,
    folder: &Path,
    progress: impl Fn(&'static str) -> P,
) -> Result<Built> {
    let folder = &folder.canonicalize().map_err(|error| Error::file(folder, error))?;
    let built = match language {
        Language::Python => python::build(folder, progress),
        _ => javascript::build(folder, language.files().0, progress),
    };
    built.map_err(as_failed)
}

fn as_failed(error: Error) -> Error {
    failed(error.message())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    skillhost::input::read_file(path, Package::MAX_SIZE)
}

/// The files under `folder`, if that exists, as if they were under `prefix`.
fn files_under(folder: &Path, prefix: &str) -> Result<Files> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let paths = entries.map(walkdir::DirEntry::into_path).filter(|path| path.is_file());
    paths.map(|path| file(&path, folder, prefix)).collect()
}

fn file(path: &Path, folder: &Path, prefix: &str) -> Result<(String, Vec<u8>)> {
    let inner = Path::new(prefix).join(path.strip_prefix(folder).unwrap_or(path));
    Ok((inner.to_string_lossy().into(), read(path)?))
}
