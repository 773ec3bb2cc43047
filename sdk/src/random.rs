//! Randomness fit for cryptography.

/// Fills `buffer` with random bytes.
pub fn fill(buffer: &mut [u8]) {
    for chunk in buffer.chunks_mut(65_536) {
        chunk.copy_from_slice(&crate::bindings::system::random_bytes(chunk.len() as u32));
    }
}

/// A random number.
pub fn u64() -> u64 {
    let mut bytes = [0; 8];
    fill(&mut bytes);
    u64::from_le_bytes(bytes)
}
