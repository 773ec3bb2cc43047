//! Functions that the embedding server registered.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::host_tools as wit;
use crate::{Error, Result};

/// Needs the permission `tool:NAME`. Fails with `not_found` if this host has no such function.
pub fn open(name: &str) -> Result<Function> {
    wit::open(name).map(Function).map_err(Error::from_host)
}

/// One of the server's functions.
#[derive(Debug)]
pub struct Function(wit::Function);

impl Function {
    /// Calls it. Fails with the function's own error.
    pub fn call<O: DeserializeOwned>(&self, input: &impl Serialize) -> Result<O> {
        let output = self.0.call(&serde_json::to_string(input)?).map_err(Error::from_host)?;
        Ok(serde_json::from_str(&output)?)
    }
}
