//! What builds and trials keep in the user's cache folder. All of it can be deleted.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use skillhost::{Error, Result};

fn location(name: &str) -> Option<PathBuf> {
    let caches =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(
        caches.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("skillhost").join(name),
    )
}

/// The folder of this name, which is created for its owner alone.
pub(crate) fn folder(name: &str) -> Result<PathBuf> {
    let folder = location(name)
        .ok_or_else(|| err!(BuildFailed, "there is no cache folder; set HOME or XDG_CACHE_HOME"))?;
    let created = DirBuilder::new().mode(0o700).recursive(true).create(&folder);
    created.map_err(|error| Error::file(&folder, error)).map(|()| folder)
}

pub(crate) const COMPILED: &str = "compiled-interpreters";

/// Where builds leave compiled interpreters, for [`HostBuilder::interpreter_cache`](skillhost::HostBuilder::interpreter_cache).
pub fn interpreter_cache() -> Option<PathBuf> {
    location(COMPILED)
}

/// The folder `name` among those of `kind`. If it is missing, `fill` makes it, while other builds wait. It appears whole or not at all.
pub(crate) fn entry(
    kind: &str,
    name: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let all = folder(kind)?;
    let path = all.join(name);
    let failed = |error| Error::file(&path, error);
    let lock = File::create(path.with_extension("lock")).map_err(failed)?;
    lock.lock().map_err(failed)?;
    if !path.exists() {
        let draft = tempfile::tempdir_in(&all).map_err(failed)?;
        fill(draft.path())?;
        std::fs::rename(draft.path(), &path).map_err(failed)?;
    }
    Ok(path)
}

/// A folder with the last few components that trials have compiled.
pub(crate) fn trials() -> Option<PathBuf> {
    const KEPT: usize = 24;
    let folder = folder("trials").ok()?;
    let mut files: Vec<_> = folder.read_dir().ok()?.flatten().collect();
    files.sort_by_cached_key(|file| {
        std::cmp::Reverse(file.metadata().and_then(|about| about.modified()).ok())
    });
    files.iter().skip(KEPT).for_each(|file| drop(std::fs::remove_file(file.path())));
    Some(folder)
}
