//! Reading a skill's files from an author's folder, and from nowhere outside it.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::archive::{MAX_CONTENT, MAX_FILES, check_path};
use super::discovery::is_clutter;
use super::resolve::REFERENCE_FOLDERS;
use super::source::{MAX_MANIFEST, Source};
use super::{Files, MANIFEST};
use crate::types::{Error, ErrorCode, Remedy, Result, text};

/// The manifest of the skill in `folder`, and its bytes.
pub(super) fn source(folder: &Path) -> Result<(Source, Vec<u8>)> {
    let path = folder.join(MANIFEST);
    ensure!(
        path.is_file(),
        NotFound => Remedy::NewSkill, "{} has no {MANIFEST}",
        folder.display()
    );
    let bytes = text::read_file(&path, MAX_MANIFEST)?;
    Ok((Source::parse(&bytes)?, bytes))
}

/// The manifest, the files it names, and the folders that every package takes along.
pub(super) fn collect(folder: &Path) -> Result<Files> {
    let (source, manifest) = source(folder)?;
    let mut collector = Collector::new(folder)?;
    for file in source.paths() {
        match collector.add(&file.get_ref().0) {
            // The manifest's own checks report a missing file, with the fix.
            Err(error) if error.code() != ErrorCode::NotFound => {
                return Err(source.error(file, error));
            }
            _ => {}
        }
    }
    for name in REFERENCE_FOLDERS
        .into_iter()
        .chain(["evaluations"])
        .filter(|name| folder.join(name).is_dir())
    {
        collector.walk(name).into_iter().try_for_each(|path| collector.add(&path?))?;
    }
    collector.files.insert(MANIFEST.into(), manifest.into());
    Ok(collector.files)
}

/// Gathers files from under one folder, within a package's limits.
pub(super) struct Collector {
    root: PathBuf,
    size: usize,
    pub files: Files,
}

impl Collector {
    pub fn new(folder: &Path) -> Result<Self> {
        let root = folder.canonicalize().map_err(|error| Error::file(folder, error))?;
        Ok(Self { root, size: 0, files: Files::new() })
    }

    /// The paths of all but folders under `start`, hidden files left out. It stops once there are
    /// too many for a package.
    pub fn walk(&self, start: &str) -> Vec<Result<String>> {
        let below = |folder: &Path| {
            WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(|entry| {
                let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                entry.depth() == 0 || !(hidden || is_clutter(entry))
            })
        };
        // A link to another folder of the bundle stands for that folder's files. Links there are not followed.
        let is_inner_folder = |entry: &walkdir::DirEntry| {
            entry.depth() > 0
                && entry.path_is_symlink()
                && entry.path().canonicalize().is_ok_and(|real| {
                    real.is_dir()
                        && real.starts_with(&self.root)
                        && !entry.path().starts_with(&real)
                })
        };
        let entries = below(&self.root.join(start)).flat_map(|entry| {
            let linked = entry.as_ref().ok().filter(|entry| is_inner_folder(entry));
            let linked = linked.map(|link| below(link.path()));
            linked.is_none().then_some(entry).into_iter().chain(linked.into_iter().flatten())
        });
        let paths = entries
            .filter(|entry| {
                !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir() || entry.depth() == 0)
            })
            .map(|entry| {
                let entry = entry.map_err(|error| err!(InvalidPackage, "{error}"))?;
                let path = entry.path().strip_prefix(&self.root).ok().and_then(Path::to_str);
                path.map(String::from).ok_or_else(|| {
                    err!(InvalidPackage, "the name of {} is not UTF-8", entry.path().display())
                })
            });
        paths.take(2 * MAX_FILES).collect()
    }

    /// Reads one file. A link is followed only if it stays inside the folder.
    pub fn add(&mut self, path: &str) -> Result<()> {
        check_path(path)?;
        if self.files.contains_key(path) {
            return Ok(());
        }
        let real = self
            .root
            .join(path)
            .canonicalize()
            .map_err(|error| Error::file(Path::new(path), error))?;
        ensure!(
            real.starts_with(&self.root),
            InvalidPackage,
            "{path} is a link that leads out of the folder"
        );
        ensure!(real.is_file(), InvalidPackage, "{path} is not a regular file");
        ensure!(
            self.files.len() < MAX_FILES,
            TooLarge,
            "a package may hold {MAX_FILES} files at most"
        );
        let bytes = text::read_file(&real, MAX_CONTENT - self.size).map_err(|error| match error
            .code()
        {
            ErrorCode::TooLarge => err!(
                TooLarge,
                "with {path}, the files have more than a package's {MAX_CONTENT} bytes"
            ),
            _ => error,
        })?;
        self.size += bytes.len();
        self.files.insert(path.into(), bytes.into());
        Ok(())
    }
}
