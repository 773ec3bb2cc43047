//! Telling the caller how far a long call has come. Needs no permission.

/// Shows the user `message`, if the caller listens. `percent` is at most 100.
pub fn report(message: &str, percent: Option<u8>) {
    crate::bindings::progress::report(message, percent);
}
