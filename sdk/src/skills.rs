//! Calls to other skills.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::skills as wit;
use crate::{Error, Result};

/// Needs the permission `skill:ID`.
pub fn open(id: &str) -> Result<Skill> {
    wit::open(id).map(Skill).map_err(Error::from_host)
}

/// Another skill. It runs under its own grants, on this call's fuel, time and memory.
#[derive(Debug)]
pub struct Skill(wit::Skill);

impl Skill {
    /// Calls one of its tools. Fails with that tool's own error, or as a direct call would.
    pub fn call<O: DeserializeOwned>(&self, tool: &str, input: &impl Serialize) -> Result<O> {
        let output = self.0.call(tool, &serde_json::to_string(input)?).map_err(Error::from_host)?;
        Ok(serde_json::from_str(&output)?)
    }
}
