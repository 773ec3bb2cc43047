//! What a skill may know about its call. Needs no permission.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Result, bindings};

/// The circumstances of this call.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Context {
    /// `single_chat`, `group_chat` or `background`.
    pub scene: String,
    /// The caller's language tag, such as `nb-NO`.
    pub locale: Option<String>,
    /// The caller's IANA time zone, such as `Europe/Oslo`.
    pub time_zone: Option<String>,
    /// The binding's config, or an empty object.
    pub config: Value,
    /// Until the call's deadline.
    pub time_left_ms: u64,
    /// A pseudonym for the user: stable for this skill, different for every other.
    pub user: Option<String>,
    /// The skill that made this call, if one did.
    pub calling_skill: Option<String>,
    /// The same across retries of one step, job or idempotency key, and otherwise unique.
    pub effect_key: String,
    /// Whether writes are forbidden.
    pub read_only: bool,
    /// In a background job, what fired it, as in `{"event": "signup"}`.
    pub trigger: Option<Value>,
    /// The URL of each endpoint that is granted and set for the caller.
    #[serde(default)]
    pub endpoints: BTreeMap<String, String>,
}

/// The context as it is now.
pub fn get() -> Context {
    serde_json::from_str(&bindings::context::get()).expect("the host sends a valid context")
}

/// The binding's config as your own type. Fails if it has another shape.
pub fn config<T: DeserializeOwned>() -> Result<T> {
    Ok(serde_json::from_value(get().config)?)
}
