//! The files that the caller handed to this call. Needs no permission.

use crate::bindings::attachments as wit;
use crate::{Error, Result};

/// All attachments, in the caller's order.
pub fn open() -> Vec<Attachment> {
    wit::open().into_iter().map(Attachment).collect()
}

/// One read-only file.
#[derive(Debug)]
pub struct Attachment(wit::Attachment);

impl Attachment {
    /// The file's name, with no folder.
    pub fn name(&self) -> String {
        self.0.name()
    }

    /// The media type as the caller gave it.
    pub fn media_type(&self) -> String {
        self.0.media_type()
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.0.size()
    }

    /// The whole content. Fails once the call's quota for reading is used up.
    pub fn read(&self) -> Result<Vec<u8>> {
        self.read_at(0, u32::MAX)
    }

    /// Up to `count` bytes from `offset`, for files too large to hold in memory.
    pub fn read_at(&self, offset: u64, count: u32) -> Result<Vec<u8>> {
        self.0.read(offset, count).map_err(Error::from_host)
    }
}
