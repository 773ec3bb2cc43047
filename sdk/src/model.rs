//! The host's chat model. Needs the permission `model`.

use crate::bindings::model as wit;
use crate::{Error, Result};

/// The model's answer.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Completion {
    /// Its text.
    pub text: String,
    /// Of the prompt and the answer together.
    pub tokens: u64,
}

/// Sends messages, each a role (`system`, `user` or `assistant`) and a text.
///
/// Fails with `over_budget` once the call's tokens are spent, and `unavailable` if the host has no model.
pub fn complete(messages: &[(&str, &str)], max_tokens: u32) -> Result<Completion> {
    let messages: Vec<_> =
        messages.iter().map(|(role, text)| (role.to_string(), text.to_string())).collect();
    let completion = wit::open().and_then(|chat| chat.complete(&messages, max_tokens));
    completion
        .map(|wit::Completion { text, tokens }| Completion { text, tokens })
        .map_err(Error::from_host)
}
