//! Writing a stranger's files into a folder, within limits, so that nothing is written or linked outside it.

use std::collections::HashSet;
use std::io::Read;
use std::path::PathBuf;

use crate::types::{Error, MIB, Result, text};

/// With the folders.
const MAX_FILES: usize = 100_000;
pub(super) const MAX_PATH: usize = 1024;
pub(super) const MAX_BYTES: u64 = 1024 * MIB as u64;

/// A relative path with plain slashes, and without `.` or empty parts.
pub(super) fn clean(path: &str) -> Result<String> {
    let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !["", "."].contains(part)).collect();
    let is_plain = !parts.contains(&"..")
        && parts.len() <= 64
        && path.len() <= MAX_PATH
        && !path.contains('\0');
    ensure!(
        is_plain,
        InvalidPackage,
        "the path {:?} leads out of its folder, or is too long",
        text::clip(path, 200)
    );
    Ok(parts.join("/"))
}

pub(super) struct Tree {
    top: PathBuf,
    /// What is not in this folder is left out.
    only: Option<String>,
    files: usize,
    folders: HashSet<String>,
    bytes: u64,
    /// They are made last, so that no file is written through one.
    links: Vec<(PathBuf, String)>,
}

impl Tree {
    pub fn new(top: PathBuf, only: Option<String>) -> Result<Self> {
        std::fs::create_dir_all(&top).map_err(|error| Error::file(&top, error))?;
        Ok(Self {
            top,
            only: only.map(|folder| folder + "/"),
            files: 0,
            folders: HashSet::new(),
            bytes: 0,
            links: Vec::new(),
        })
    }

    /// Counts a file of the `size` that it claims, and returns its clean path unless it is left out.
    pub fn admit(&mut self, path: &str, size: u64) -> Result<Option<String>> {
        let path = clean(path)?;
        if path.is_empty() || self.only.as_ref().is_some_and(|folder| !path.starts_with(folder)) {
            return Ok(None);
        }
        self.folders.extend(path.match_indices('/').map(|(end, _)| path[..end].to_owned()));
        (self.files, self.bytes) = (self.files + 1, self.bytes.saturating_add(size));
        ensure!(
            self.files + self.folders.len() <= MAX_FILES && self.bytes <= MAX_BYTES,
            TooLarge,
            "it unpacks to over {MAX_FILES} files or {MAX_BYTES} bytes; name a folder within it"
        );
        Ok(Some(path))
    }

    /// For a file that has been admitted. It reads `size` bytes of `content`.
    pub fn add(&mut self, path: &str, size: u64, is_link: bool, content: impl Read) -> Result<()> {
        let (file, mut content) = (self.top.join(path), content.take(size));
        let mut write = || {
            std::fs::create_dir_all(file.with_file_name(""))?;
            if !is_link {
                return std::io::copy(&mut content, &mut std::fs::File::create(&file)?);
            }
            let mut target = Vec::new();
            (&mut content).take(4096).read_to_end(&mut target)?;
            self.links.push((file.clone(), String::from_utf8_lossy(&target).into()));
            std::io::copy(&mut content, &mut std::io::sink())
        };
        write().map(drop).map_err(|error| {
            err!(InvalidPackage, "cannot unpack {:?}: {error}", text::clip(path, 200))
        })
    }

    /// Returns the folder. A link that leads nowhere within it is left out.
    pub fn finish(self) -> Result<PathBuf> {
        let real = self.top.canonicalize().map_err(|error| Error::file(&self.top, error))?;
        let made: Vec<_> = self
            .links
            .iter()
            .filter(|(link, target)| std::os::unix::fs::symlink(target, link).is_ok())
            .collect();
        for (link, _) in made {
            if !link.canonicalize().is_ok_and(|target| target.starts_with(&real)) {
                std::fs::remove_file(link).map_err(|error| Error::file(link, error))?;
            }
        }
        Ok(self.top)
    }
}
