//! Finding the bundles under a folder, each of them once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::front_matter::FILE;
use crate::types::Error;

/// What a search found.
#[derive(Default)]
pub(crate) struct Found {
    /// For each bundle in path order, the paths that lead to its `SKILL.md`, the most direct first.
    pub bundles: Vec<Vec<PathBuf>>,
    pub unreadable: Vec<(PathBuf, Error)>,
}

/// The `SKILL.md` of `folder`, in any letter case.
pub(super) fn entry_file(folder: &Path) -> Option<PathBuf> {
    let names = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name());
    // Capitals sort first, so the proper spelling wins where there are two.
    names.filter(|name| name.eq_ignore_ascii_case(FILE)).min().map(|name| folder.join(name))
}

pub(crate) fn find_bundles(root: &Path) -> Found {
    let (mut found, mut files) = (Found::default(), Vec::new());
    let walk = WalkDir::new(root).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_clutter(entry)) {
        match entry {
            Ok(entry) if entry.depth() == 0 || entry.file_type().is_dir() => {
                files.extend(entry_file(entry.path()))
            }
            Ok(entry) if entry.path_is_symlink() && !inside_bundle(root, entry.path()) => {
                files.extend(behind_link(entry.path()))
            }
            Ok(_) => {}
            Err(error) => found
                .unreadable
                .push((error.path().unwrap_or(root).into(), err!(InvalidInput, "{error}"))),
        }
    }

    let mut by_real_file = HashMap::new();
    for file in files {
        let real = file.canonicalize().unwrap_or_else(|_| file.clone());
        let index = *by_real_file.entry(real).or_insert(found.bundles.len());
        match found.bundles.get_mut(index) {
            Some(paths) => paths.push(file),
            None => found.bundles.push(vec![file]),
        }
    }
    for paths in &mut found.bundles {
        paths.sort_by_cached_key(|file| {
            let mut folders = file.ancestors().take_while(|folder| *folder != root);
            (file.is_symlink(), folders.any(Path::is_symlink))
        });
    }
    found
}

/// The bundle that a link leads to, or those directly in the folder that it leads to. A folder named `skills`, there or
/// directly in it, may have them in categories. Nothing else is searched, as a stranger's link may lead anywhere.
fn behind_link(link: &Path) -> Vec<PathBuf> {
    if let Some(file) = entry_file(link) {
        return vec![file];
    }
    let is_searched = |entry: &walkdir::DirEntry| {
        let within_skills =
            entry.path().ancestors().skip(1).take(2).any(|folder| folder.ends_with("skills"));
        !is_clutter(entry) && (entry.depth() == 1 || within_skills)
    };
    let walk = WalkDir::new(link).min_depth(1).max_depth(3).sort_by_file_name().into_iter();
    walk.filter_entry(is_searched).flatten().filter_map(|entry| entry_file(entry.path())).collect()
}

fn inside_bundle(root: &Path, path: &Path) -> bool {
    path.ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(root))
        .any(|folder| entry_file(folder).is_some())
}

/// Whether a file or folder is tooling's, not the skill's.
pub(super) fn is_clutter(entry: &DirEntry) -> bool {
    const NAMES: &str = ".git .hg .svn .jj .DS_Store __MACOSX Thumbs.db desktop.ini .Trash .trash \
        node_modules bower_components .pnpm-store .yarn \
        __pycache__ __pypackages__ site-packages dist-packages .venv .tox .nox .pixi";
    /// What marks a Python or Conda environment of any name, and a cache such as Cargo's `target`.
    const MARKERS: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];
    let (name, path) = (entry.file_name(), entry.path());
    let is_environment = || {
        // A skill may be about virtual environments, and be called so.
        (name == "venv" && entry_file(path).is_none())
            || MARKERS.iter().any(|marker| path.join(marker).exists())
    };
    NAMES.split(' ').any(|clutter| name == clutter)
        || (!entry.file_type().is_file() && is_environment())
}
