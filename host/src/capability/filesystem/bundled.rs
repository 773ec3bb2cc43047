//! The files that a component brings along, which it can read, and a `/tmp` that ends with the call.

use std::sync::{Arc, OnceLock};

use super::disk::{Clock, Disk};
use super::file::Room;
use crate::capability::Invocation;
use crate::package::Files;
use crate::types::MIB;

const MAX_TEMPORARY: u64 = 64 * MIB as u64;

pub(crate) struct Bundled {
    call: Arc<Invocation>,
    files: Arc<Files>,
    /// Most calls open no file.
    disk: OnceLock<Arc<Disk>>,
}

impl Bundled {
    pub fn new(call: Arc<Invocation>, files: Arc<Files>) -> Arc<Self> {
        Arc::new(Self { call, files, disk: OnceLock::new() })
    }

    pub(super) fn disk(&self) -> &Arc<Disk> {
        self.disk.get_or_init(|| {
            let room = Room::new(MAX_TEMPORARY.min(self.call.meter.budget.memory));
            Disk::read_only(self.files.clone(), room, Clock::of(&self.call)).into()
        })
    }
}
