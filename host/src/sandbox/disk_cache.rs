//! Compiled code on disk, within a budget.
//!
//! A file holds the code followed by its SHA-256, so a damaged one is compiled again instead of run.

use std::fs::{DirEntry, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest as _, Sha256};

use crate::storage::{create_private, private_folder};
use crate::types::{Digest, Error};

/// Where compiled code is.
pub(crate) struct CacheFolders {
    pub own: PathBuf,
    /// Another, which has interpreters only.
    pub interpreters: Option<PathBuf>,
}

pub(super) struct DiskCache {
    folder: PathBuf,
    /// Of all that compiled code depends on.
    engine_hash: u64,
    max_bytes: u64,
}

impl DiskCache {
    pub fn new(folder: PathBuf, engine: &wasmtime::Engine, max_bytes: u64) -> Self {
        let mut engine_hash = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut engine_hash);
        Self { folder, engine_hash: engine_hash.finish(), max_bytes }
    }

    /// Whether the folder is this user's, and nobody else can write there.
    pub fn is_private(&self) -> bool {
        let user = rustix::process::geteuid().as_raw();
        self.folder.metadata().is_ok_and(|about| about.uid() == user && about.mode() & 0o022 == 0)
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(format!("{}-{:016x}.cwasm", digest.hex(), self.engine_hash))
    }

    fn files(&self) -> impl Iterator<Item = DirEntry> + use<> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        entries.filter(|entry| entry.path().extension().is_some_and(|ending| ending == "cwasm"))
    }

    /// What `link` makes of the code. A file that it cannot use is deleted.
    pub fn read<T>(&self, digest: Digest, link: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let path = self.path(digest);
        let file = std::fs::read(&path).ok()?;
        let whole =
            file.split_last_chunk().filter(|(code, sum)| Digest::of(code).as_bytes() == *sum);
        let linked = whole.and_then(|(code, _)| link(code));
        let _ = if linked.is_some() {
            self.touch(digest)
        } else {
            tracing::warn!(path = %path.display(), "discarding unusable compiled code");
            std::fs::remove_file(&path)
        };
        linked
    }

    /// Counts as a use.
    pub fn touch(&self, digest: Digest) -> std::io::Result<()> {
        File::open(self.path(digest))?.set_modified(SystemTime::now())
    }

    pub fn write(&self, digest: Digest, parts: &[&[u8]]) {
        let path = self.path(digest);
        let fill = |file: &mut File| {
            let sum = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
            let written = parts.iter().chain([&&sum[..]]).try_for_each(|part| file.write_all(part));
            written.map_err(|error| Error::file(&path, error))
        };
        // Another process may have got there first, and a full disk only costs a later compile.
        if let Err(error) = private_folder(&self.folder).and_then(|()| create_private(&path, fill))
        {
            tracing::debug!(%error, "compiled code was not cached");
        }
        self.trim();
    }

    /// Deletes what was loaded longest ago, until the rest fits.
    fn trim(&self) {
        let describe = |file: DirEntry| {
            let about = file.metadata().ok()?;
            Some((about.modified().ok()?, about.len(), file.path()))
        };
        let mut files: Vec<_> = self.files().filter_map(describe).collect();
        files.sort();
        let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in files {
            if total <= self.max_bytes {
                return;
            }
            let _ = std::fs::remove_file(path);
            total -= size;
        }
    }

    /// For any engine.
    pub fn remove(&self, digest: Digest) {
        let name = digest.hex();
        for file in
            self.files().filter(|file| file.file_name().to_string_lossy().starts_with(&name))
        {
            let _ = std::fs::remove_file(file.path());
        }
    }
}
