//! One file of a disk, and the room that files share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;
pub(crate) use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode as Errno;

use crate::types::{Digest, KIB};

/// What a file or a folder counts besides its content, so that one quota bounds their number too.
pub(crate) const OVERHEAD: u64 = 16 * KIB as u64;

pub(crate) struct Room {
    limit: u64,
    used: AtomicU64,
}

impl Room {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0) })
    }

    pub fn is_overfull(&self) -> bool {
        self.used.load(Relaxed) > self.limit
    }
}

/// A part of the room, which is given back when it is dropped. So a file that is deleted while open still counts.
pub(crate) struct Charge {
    room: Arc<Room>,
    bytes: u64,
}

impl Charge {
    /// For what is there already, even if that is over the limit.
    pub fn existing(room: &Arc<Room>, bytes: u64) -> Self {
        room.used.fetch_add(bytes, Relaxed);
        Self { room: room.clone(), bytes }
    }

    pub fn new(room: &Arc<Room>, bytes: u64) -> Result<Self, Errno> {
        let mut charge = Self::existing(room, 0);
        charge.set(bytes).map(|()| charge)
    }

    fn set(&mut self, bytes: u64) -> Result<(), Errno> {
        let changed = |used: u64| {
            (used - self.bytes)
                .checked_add(bytes)
                .filter(|total| bytes <= self.bytes || *total <= self.room.limit)
        };
        self.room
            .used
            .fetch_update(Relaxed, Relaxed, changed)
            .map_err(|_| Errno::InsufficientSpace)?;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.room.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// Where the content is, of a file that no process has opened yet.
#[derive(Clone)]
pub(crate) enum Source {
    Package(Digest),
    /// In the workspace, or in the user's folder.
    Path(String),
}

pub(crate) enum Content {
    Stored { source: Source, size: u64 },
    Loaded(Bytes),
    Written(Vec<u8>),
}

struct State {
    content: Content,
    modified: i64,
    charge: Charge,
}

pub(crate) struct File {
    pub id: u64,
    state: Mutex<State>,
}

impl File {
    pub fn new(id: u64, content: Content, modified: i64, charge: Charge) -> Arc<Self> {
        Arc::new(Self { id, state: Mutex::new(State { content, modified, charge }) })
    }

    pub fn source(&self) -> Option<Source> {
        match &self.state.lock().content {
            Content::Stored { source, .. } => Some(source.clone()),
            Content::Loaded(_) | Content::Written(_) => None,
        }
    }

    pub fn fill(&self, bytes: Bytes) {
        self.state.lock().content = Content::Loaded(bytes);
    }

    pub fn set_charge(&self, charge: Charge) {
        self.state.lock().charge = charge;
    }

    pub fn is_written(&self) -> bool {
        matches!(self.state.lock().content, Content::Written(_))
    }

    pub fn size(&self) -> u64 {
        match &self.state.lock().content {
            Content::Stored { size, .. } => *size,
            Content::Loaded(bytes) => bytes.len() as u64,
            Content::Written(bytes) => bytes.len() as u64,
        }
    }

    pub fn modified(&self) -> i64 {
        self.state.lock().modified
    }

    pub fn set_modified(&self, time: i64) {
        self.state.lock().modified = time;
    }

    /// It must have been loaded.
    pub fn read(&self, offset: u64, count: u64) -> Vec<u8> {
        let state = self.state.lock();
        let all: &[u8] = match &state.content {
            Content::Stored { .. } => &[],
            Content::Loaded(bytes) => bytes,
            Content::Written(bytes) => bytes,
        };
        let rest = all.get(offset as usize..).unwrap_or_default();
        rest[..rest.len().min(count as usize)].into()
    }

    /// Makes it `size` long, and writes `bytes` at its `offset`. Only to empty it need it not have been loaded.
    fn change(&self, size: u64, offset: u64, bytes: &[u8], now: i64) -> Result<(), Errno> {
        let state = &mut *self.state.lock();
        state.charge.set(size.saturating_add(OVERHEAD))?;
        let mut content = match std::mem::replace(&mut state.content, Content::Written(Vec::new()))
        {
            Content::Written(own) => own,
            Content::Loaded(shared) => shared[..shared.len().min(size as usize)].into(),
            Content::Stored { .. } => Vec::new(),
        };
        content.resize(size as usize, 0);
        // Or a file that was made large and then empty would hold memory that nothing counts.
        content.shrink_to(2 * size as usize);
        content[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        (state.content, state.modified) = (Content::Written(content), now);
        Ok(())
    }

    pub fn resize(&self, size: u64, now: i64) -> Result<(), Errno> {
        self.change(size, 0, &[], now)
    }

    /// With no offset it appends.
    pub fn write(&self, offset: Option<u64>, bytes: &[u8], now: i64) -> Result<(), Errno> {
        let (size, offset) = (self.size(), offset.unwrap_or(self.size()));
        match bytes {
            [] => Ok(()),
            _ => {
                self.change(size.max(offset.saturating_add(bytes.len() as u64)), offset, bytes, now)
            }
        }
    }
}
