//! Files that a call makes for its caller.

use crate::bindings::artifacts as wit;
use crate::{Error, Result};

/// Adds an artifact to this call's result and returns its digest. Needs the permission `artifacts`.
///
/// `name` is a file name with no folder. The artifact is kept only if the call succeeds.
pub fn put(name: &str, media_type: &str, content: impl AsRef<[u8]>) -> Result<String> {
    wit::open()
        .and_then(|writer| writer.put(name, media_type, content.as_ref()))
        .map_err(Error::from_host)
}
