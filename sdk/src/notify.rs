//! Messages to the caller, outside any reply. Needs the permission `notify`.

use crate::bindings::notify as wit;
use crate::{Error, Result};

/// Sends `text`, after the user's quiet hours. Fails over the hourly limit.
pub fn send(text: &str) -> Result<()> {
    wit::open().and_then(|outbox| outbox.send(text, None)).map(drop).map_err(Error::from_host)
}

/// Sends `text` unless a message with this `key` went to the user lately, and says whether it did.
pub fn send_once(key: &str, text: &str) -> Result<bool> {
    wit::open().and_then(|outbox| outbox.send(text, Some(key))).map_err(Error::from_host)
}
