//! A component that is an interpreter, and the memory in which that has loaded a skill.
//!
//! It is an ordinary component, which any runtime can run. But its memory is defined by a core module of its own, which
//! comes first. So a host can compile the rest once, for all skills that hold the same interpreter.

use wasmparser::BinaryReader;

use super::Files;
use super::scripts::{pack, unpack};
use crate::types::Result;

/// The header, the empty custom section `skillhost-snapshot`, and the type of a core module that exports a memory.
const HEAD: &[u8] =
    b"\0asm\x0d\0\x01\0\0\x13\x12skillhost-snapshot\x03\x0e\x01\x50\x01\x03\x06memory\x02\0\0";
/// A section that imports a core module of that type.
const IMPORT: &[u8] = b"\x0a\x16\x01\0\x10skillhost-memory\0\x11\0";
pub(crate) const MEMORY_IMPORT: &str = "skillhost-memory";
const FILES_SECTION: &str = "skillhost-files";
/// An interpreter has about a thousand. A component with more is compiled whole, where limits hold.
const MAX_SECTIONS: usize = 20_000;
const MAX_FILES: usize = 50_000;
const MAX_PATH: usize = 1024;
const CUSTOM: u8 = 0;
const CORE_MODULE: u8 = 1;

/// The parts of such a component. It is for `skillhost-authoring`, of the same version.
#[doc(hidden)]
pub struct Snapshot<'a> {
    /// The interpreter's sections. They know the memory's module as core module 0.
    pub interpreter: Vec<&'a [u8]>,
    /// The core module that defines the memory.
    pub memory: &'a [u8],
    /// A tar archive of the files that the skill can read.
    pub files: &'a [u8],
}

impl<'a> Snapshot<'a> {
    /// None for any other component.
    pub fn of(component: &'a [u8]) -> Option<Self> {
        let sections = component.strip_prefix(HEAD)?;
        let mut reader = BinaryReader::new(sections, 0);
        let (CORE_MODULE, memory) = section(&mut reader)? else { return None };
        let mut snapshot = Self { interpreter: Vec::new(), memory, files: &[] };
        while !reader.eof() {
            (snapshot.interpreter.len() < MAX_SECTIONS).then_some(())?;
            let start = reader.current_position();
            match section(&mut reader)? {
                (CUSTOM, content) => {
                    let mut custom = BinaryReader::new(content, 0);
                    if custom.read_string().ok()? == FILES_SECTION {
                        snapshot.files = &content[custom.current_position()..];
                    }
                }
                _ => snapshot.interpreter.push(&sections[start..reader.current_position()]),
            }
        }
        Some(snapshot)
    }

    /// The component that has this interpreter and this memory, and can read these files.
    pub fn component(
        interpreter: &[&[u8]],
        memory: &[u8],
        files: Vec<(String, Vec<u8>)>,
    ) -> Result<Vec<u8>> {
        let mut component = HEAD.to_vec();
        append(&mut component, CORE_MODULE, &[memory]);
        interpreter.iter().for_each(|section| component.extend_from_slice(section));
        if !files.is_empty() {
            let files = files.into_iter().map(|(path, content)| (path, content.into())).collect();
            let name = [&[FILES_SECTION.len() as u8], FILES_SECTION.as_bytes()].concat();
            append(&mut component, CUSTOM, &[&name, &pack(&files)?]);
        }
        Ok(component)
    }

    /// The interpreter alone, as a component that imports its memory's module.
    pub(crate) fn without_memory(&self) -> Vec<u8> {
        [&[HEAD, IMPORT], &self.interpreter[..]].concat().concat()
    }

    /// None if there are no files, and so no file system.
    pub(crate) fn unpack(files: &[u8]) -> Result<Option<Files>> {
        let unpacked = unpack(&files.to_vec().into());
        let files =
            unpacked.ok_or_else(|| err!(InvalidPackage, "the component's files are damaged"))?;
        ensure!(
            files.len() <= MAX_FILES && files.keys().all(|path| path.len() <= MAX_PATH),
            InvalidPackage,
            "a component may hold {MAX_FILES} files, with paths of {MAX_PATH} bytes, at most"
        );
        Ok(Some(files).filter(|files| !files.is_empty()))
    }
}

fn section<'a>(reader: &mut BinaryReader<'a>) -> Option<(u8, &'a [u8])> {
    let (id, size) = (reader.read_u8().ok()?, reader.read_var_u32().ok()?);
    Some((id, reader.read_bytes(size as usize).ok()?))
}

fn append(component: &mut Vec<u8>, id: u8, parts: &[&[u8]]) {
    let size: usize = parts.iter().map(|part| part.len()).sum();
    component.push(id);
    // LEB128, padded to five bytes.
    component.extend([0, 7, 14, 21].map(|shift| (size >> shift) as u8 | 0x80));
    component.push((size >> 28) as u8);
    parts.iter().for_each(|part| component.extend_from_slice(part));
}
