//! The interpreters that run scripts, as one file that can be carried to another machine.
//!
//! It is a tar archive of the parts, with a `SHA256SUMS` that lists them.

use std::path::Path;

use bytes::Bytes;
use walkdir::WalkDir;

use crate::package::Files;
use crate::types::{Digest, Error, MIB, OrInternal, Result, text};

/// Python and the shell.
pub(crate) const PYTHON: &str = "python.wasm";
pub(crate) const JAVASCRIPT: &str = "javascript.wasm";
/// The files under `/usr`.
pub(crate) const LIBRARY: &str = "library.tar";
const SUMS: &str = "SHA256SUMS";
const MAX_SIZE: usize = 1024 * MIB;

/// The interpreters that all skills' scripts share, with their library and any added wheels.
#[derive(Debug, Clone)]
pub struct Runtime {
    pub(crate) parts: Files,
}

impl Runtime {
    /// Collects what a build has left in `folder`: `python.wasm`, `javascript.wasm`, and the folder `library`.
    pub fn from_folder(folder: &Path) -> Result<Self> {
        let read = |path: &Path| text::read_file(path, MAX_SIZE).map(Bytes::from);
        let (root, mut library) = (folder.join("library"), Files::new());
        for entry in WalkDir::new(&root) {
            let entry = entry.or_internal("reading the library")?;
            if let Some(path) =
                entry.path().strip_prefix(&root).ok().filter(|_| entry.file_type().is_file())
            {
                library.insert(path.to_string_lossy().into(), read(entry.path())?);
            }
        }
        let parts = [
            (PYTHON, read(&folder.join(PYTHON))?),
            (JAVASCRIPT, read(&folder.join(JAVASCRIPT))?),
            (LIBRARY, pack(&library)?.into()),
        ];
        Ok(Self {
            parts: parts.into_iter().map(|(name, content)| (name.into(), content)).collect(),
        })
    }

    /// Reads what [`save`](Self::save) wrote. Fails with `invalid_package` if it is anything else, or is damaged.
    pub fn from_file(path: &Path) -> Result<Self> {
        let unusable =
            || err!(InvalidPackage, "{} is not an exported runtime, or is damaged", path.display());
        let mut parts = unpack(&text::read_file(path, MAX_SIZE)?.into()).ok_or_else(unusable)?;
        let sums = parts.remove(SUMS).ok_or_else(unusable)?;
        let runtime = Self { parts };
        let is_whole = sums == runtime.sums()
            && [PYTHON, JAVASCRIPT, LIBRARY].iter().all(|name| runtime.parts.contains_key(*name));
        is_whole.then_some(runtime).ok_or_else(unusable)
    }

    /// Writes a new file, and fails with `conflict` if one is there.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut files = self.parts.clone();
        files.insert(SUMS.into(), self.sums().into());
        let archive = pack(&files)?;
        crate::storage::create_private(path, |file| {
            std::io::Write::write_all(file, &archive).map_err(|error| Error::file(path, error))
        })
    }

    fn sums(&self) -> String {
        self.parts
            .iter()
            .map(|(name, content)| format!("{}  {name}\n", Digest::of(content).hex()))
            .collect()
    }
}

pub(crate) fn pack(files: &Files) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, &content[..]).or_internal("packing files")?;
    }
    archive.into_inner().or_internal("packing files")
}

/// The files share the archive's memory.
pub(crate) fn unpack(bytes: &Bytes) -> Option<Files> {
    let file = |entry: std::io::Result<tar::Entry<&[u8]>>| {
        let entry = entry.ok()?;
        let content =
            bytes.get(entry.raw_file_position() as usize..)?.get(..entry.size() as usize)?;
        Some((entry.path().ok()?.to_str()?.to_owned(), bytes.slice_ref(content)))
    };
    tar::Archive::new(&bytes[..]).entries().ok()?.map(file).collect()
}

pub(crate) fn unpack_library(bytes: &Bytes) -> Result<Files> {
    unpack(bytes).ok_or_else(|| err!(InvalidPackage, "the runtime's library is damaged"))
}
