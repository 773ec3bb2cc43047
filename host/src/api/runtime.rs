//! Installing the interpreters that run scripts, and packages for them.

use super::operator::Operator;
use crate::catalog::RuntimeStatus;
use crate::package::{JAVASCRIPT, PYTHON, Runtime, Wheel};
use crate::types::{Digest, Result};

impl Operator {
    /// What this host has for running scripts.
    pub async fn runtime(&self) -> Result<RuntimeStatus> {
        Ok(self.host.parts.catalog.runtimes.current().await?.status.clone())
    }

    /// Compiles the interpreters, and stores them for all nodes in place of any earlier ones. Added wheels stay.
    /// Fails with `invalid_package` if they do not fit this host.
    pub async fn install_runtime(&self, runtime: &Runtime) -> Result<()> {
        let (parts, name) = (&self.host.parts, "skillhost/runtime".parse()?);
        for interpreter in [JAVASCRIPT, PYTHON] {
            parts.executor.prepare(&name, runtime.parts[interpreter].clone()).await?;
        }
        parts.catalog.runtimes.install(&self.actor, runtime).await
    }

    /// The runtime with its added wheels, to install elsewhere. Fails with `unavailable` if there is none.
    pub async fn export_runtime(&self) -> Result<Runtime> {
        self.host.parts.catalog.runtimes.current().await?.export().await
    }

    /// Lets every skill's scripts import a package, in place of another version that was added.
    ///
    /// Fails with `invalid_package` if `content` does not have `digest` or is not a pure Python wheel, and with `conflict`
    /// if the package is built in.
    pub async fn add_wheel(&self, content: Vec<u8>, digest: Digest) -> Result<Wheel> {
        self.host.parts.catalog.runtimes.add_wheel(&self.actor, content.into(), digest).await
    }

    /// Fails with `not_found` if no wheel of that name was added.
    pub async fn remove_wheel(&self, name: &str) -> Result<()> {
        self.host.parts.catalog.runtimes.remove_wheel(&self.actor, name).await
    }
}
