//! The code that runs a tool: the skill's component, or the host's interpreters.

use std::sync::Arc;

use super::Executor;
use crate::capability::{Capabilities, Interpreters};
use crate::catalog::{Release, Resolved};
use crate::package::{JAVASCRIPT, PYTHON};
use crate::sandbox::Program;
use crate::storage;
use crate::types::{Caller, Permission, Result};

pub(super) enum Code {
    Component(Arc<Program<Capabilities>>),
    Scripts(Box<Interpreters>),
}

impl Executor {
    pub(super) async fn component(&self, release: &Release, caller: &Caller) -> Result<Code> {
        let component = release
            .component
            .ok_or_else(|| err!(Internal, "{} has no component", release.label()))?;
        let source = || {
            let storage = self.storage.clone();
            async move { storage::package_files::blob(&storage, component).await }
        };
        self.sandbox
            .programs
            .get(component, caller, &release.manifest.id, source)
            .await
            .map(Code::Component)
    }

    /// Fails unless `scripts` is granted, even where it is optional: the tool can do nothing without it.
    pub(super) async fn interpreters(
        &self,
        Resolved { release, access, .. }: &Resolved,
        caller: &Caller,
    ) -> Result<Code> {
        if !access.is_granted(release, &Permission::Scripts) {
            return Err(access.permission_required(release, &[Permission::Scripts], None));
        }
        let (runtime, skill) = (self.runtimes.current().await?, &release.manifest.id);
        let program = |part: &'static str| {
            let runtime = runtime.clone();
            async move {
                let digest = runtime.digest(part)?;
                self.sandbox
                    .programs
                    .get(digest, caller, skill, || async move { runtime.content(part).await })
                    .await
            }
        };
        let (python, javascript, library) =
            tokio::try_join!(program(PYTHON), program(JAVASCRIPT), runtime.library())?;
        let behavior = self
            .script_behaviors
            .get_or_insert_with(skill, || Ok::<_, crate::Error>(Arc::default()))?;
        Ok(Code::Scripts(Box::new(Interpreters { python, javascript, library, behavior })))
    }
}
