//! A folder private to this skill and the calling user.

use crate::bindings::files as wit;
use crate::{Error, Result};

/// Needs the permission `files:read` or `files:write`, and a user.
pub fn open() -> Result<Folder> {
    wit::open().map(Folder).map_err(Error::from_host)
}

/// The folder. Paths are relative, use `/`, and cannot leave it.
#[derive(Debug)]
pub struct Folder(wit::Folder);

/// A file in a listing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Entry {
    /// Relative to the folder's root.
    pub path: String,
    /// In bytes.
    pub size: u64,
}

impl Folder {
    /// A file's content, or the error `not_found`. Needs `files:read`.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.0.read(path).map_err(Error::from_host)
    }

    /// All files at any depth, sorted by path. Needs `files:read`.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let entries = self.0.entries().map_err(Error::from_host)?;
        Ok(entries.into_iter().map(|wit::Entry { path, size }| Entry { path, size }).collect())
    }

    /// Creates or replaces a file in one step, making its parent folders. Needs `files:write`.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        self.0.write(path, content.as_ref()).map_err(Error::from_host)
    }

    /// Removes a file, and says whether it was there. Needs `files:write`.
    pub fn remove(&self, path: &str) -> Result<bool> {
        self.0.remove(path).map_err(Error::from_host)
    }
}
