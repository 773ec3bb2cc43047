//! A bound on what a manifest grows to in memory.
//!
//! Parsed JSON takes up to a hundred times its text, and each tool holds its own copy of a schema. So
//! JSON is measured before it is parsed, and once more for each further use.

use crate::types::{MIB, Result};

const MAX_BYTES: usize = 4 * MIB;
const MAX_VALUES: usize = 100_000;
const MAX_OBJECTS: usize = 20_000;

/// The size of all the JSON that has gone into one manifest.
#[derive(Default)]
pub(super) struct ExpandedSize {
    bytes: usize,
    values: usize,
    objects: usize,
}

impl ExpandedSize {
    /// Counts one use of this JSON text, apart from its indentation. Fails once the total is too large.
    pub fn add(&mut self, json: &[u8]) -> Result<()> {
        let (mut in_string, mut escaped) = (false, false);
        for &byte in json {
            if in_string {
                self.bytes += 1;
            } else if !byte.is_ascii_whitespace() {
                self.bytes += 1;
                self.values += usize::from(matches!(byte, b',' | b'[' | b'{'));
                self.objects += usize::from(byte == b'{');
            }
            in_string ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            if self.bytes > MAX_BYTES {
                break;
            }
        }
        ensure!(
            self.bytes <= MAX_BYTES && self.values <= MAX_VALUES && self.objects <= MAX_OBJECTS,
            InvalidManifest,
            "a skill's schemas and other JSON may have {MAX_BYTES} bytes, {MAX_VALUES} values and {MAX_OBJECTS} objects together, and a schema counts once for each tool that names it"
        );
        Ok(())
    }
}
