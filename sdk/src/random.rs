//! Randomness fit for cryptography. The crate `getrandom`, and so `rand` and `uuid`, draw from it too.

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

/// The functions that `getrandom` looks for on a target that it does not know.
#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code, reason = "it finds them by name, and passes raw memory")]
mod for_getrandom {
    /// For its version 0.2, with the feature `custom`. Zero is success.
    #[unsafe(no_mangle)]
    unsafe fn __getrandom_custom(start: *mut u8, length: usize) -> u32 {
        // SAFETY: the caller passes a buffer that it owns. Zeroing initializes it.
        super::fill(unsafe {
            start.write_bytes(0, length);
            std::slice::from_raw_parts_mut(start, length)
        });
        0
    }

    /// For later versions, under the flag that `skillhost build` passes. Their `Error` wraps such a number.
    #[unsafe(no_mangle)]
    unsafe fn __getrandom_v03_custom(
        start: *mut u8,
        length: usize,
    ) -> Result<(), std::num::NonZeroI32> {
        // SAFETY: as above.
        unsafe { __getrandom_custom(start, length) };
        Ok(())
    }
}
