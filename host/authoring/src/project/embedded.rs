//! The SDKs, `wit/` and the runtime's source travel inside the binary, so a project needs no checkout or registry to find them.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use skillhost::{Error, Result};

use super::Language;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded");

pub type Files = Vec<(PathBuf, Vec<u8>)>;

/// The files at any depth under `from`, as if they were under `to`.
pub fn copy(all: &Dir, from: &str, to: &str) -> Files {
    let (mut files, mut folders) = (Vec::new(), Vec::from_iter(all.get_dir(from)));
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs().filter(|folder| !folder.path().ends_with("__pycache__")));
        files.extend(folder.files().filter_map(|file| {
            Some((Path::new(to).join(file.path().strip_prefix(from).ok()?), file.contents().into()))
        }));
    }
    files
}

/// What the runtime is built from.
pub fn runtime() -> Files {
    [copy(&FILES, "runtime", ""), copy(&FILES, "wit", "wit/deps/skill")].concat()
}

/// What a project in this language imports.
pub fn sdk(language: Language) -> Files {
    let manifest = |from, to: &str| {
        Vec::from_iter(FILES.get_file(from).map(|file| (to.into(), file.contents().into())))
    };
    match language {
        Language::Rust => [
            manifest("sdk.toml", "vendor/skillhost-sdk/Cargo.toml"),
            manifest("macros.toml", "vendor/skillhost-sdk/macros/Cargo.toml"),
            copy(&FILES, "src", "vendor/skillhost-sdk/src"),
            copy(&FILES, "macros", "vendor/skillhost-sdk/macros/src"),
            copy(&FILES, "wit", "vendor/skillhost-sdk/wit"),
        ]
        .concat(),
        Language::Python => copy(&FILES, "python", ""),
        Language::Js | Language::Ts => copy(&FILES, "js", ""),
    }
}

/// Leaves the files that are there as they are.
pub fn write_missing(folder: &Path, files: &Files) -> Result<()> {
    files
        .iter()
        .map(|(path, content)| (folder.join(path), content))
        .filter(|(path, _)| !path.exists())
        .try_for_each(|(path, content)| {
            std::fs::create_dir_all(path.with_file_name(""))
                .and_then(|()| std::fs::write(&path, content))
                .map_err(|error| Error::file(&path, error))
        })
}
