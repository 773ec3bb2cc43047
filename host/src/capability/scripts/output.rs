//! What a process writes, and how much of that a caller gets.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::sandbox::{Meter, Sink};
use crate::types::{KIB, MIB};

const MAX_PIPE: usize = 32 * MIB;
/// Of each stream, as a model's context is small.
const START_KEPT: usize = 20 * KIB;
const END_KEPT: usize = 10 * KIB;

/// Holds all of a process's output until it ends, in that process's memory. Past its limit it is a broken pipe.
pub(in crate::capability) struct Pipe {
    meter: Arc<Meter>,
    pub content: Mutex<Vec<u8>>,
}

impl Pipe {
    pub fn new(meter: &Arc<Meter>) -> Arc<Self> {
        Arc::new(Self { meter: meter.clone(), content: Mutex::default() })
    }

    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.content.lock())
    }
}

impl Sink for Pipe {
    fn largest_write(&self) -> usize {
        crate::capability::filesystem::CHUNK
    }

    fn write(&self, bytes: &[u8]) -> bool {
        let mut content = self.content.lock();
        let fits = content.len() + bytes.len() <= MAX_PIPE
            && self.meter.take_memory(bytes.len() as u64).is_ok();
        if fits {
            content.extend_from_slice(bytes);
        }
        fits
    }
}

pub(super) fn shortened(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    if text.len() <= START_KEPT + END_KEPT {
        return text.into();
    }
    let (start, end) =
        (text.floor_char_boundary(START_KEPT), text.ceil_char_boundary(text.len() - END_KEPT));
    format!(
        "{}\n[{} bytes were cut here. To see them, write the output to a file.]\n{}",
        &text[..start],
        end - start,
        &text[end..]
    )
}
