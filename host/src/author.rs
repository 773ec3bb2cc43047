//! What an author does before there is a package: build a component and try it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::OrInternal;
use crate::{
    Binding, Call, CallResult, Error, GrantTerms, Host, HostBuilder, Inspection, Package,
    PublishOptions, Result, RunId, Scope, SigningKey, package, sandbox,
};

/// Where the skill in `folder` keeps its component, if it has one.
/// Fails with `invalid_manifest`, or `not_found` if there is no manifest.
pub fn component_path(folder: &Path) -> Result<Option<PathBuf>> {
    Ok(package::component_path(folder)?.map(|path| folder.join(path)))
}

/// Turns the core module that cargo built into a component, with the tools that it describes inside.
///
/// This compiles and runs the module in this process, so it is for an author's own code. Fails with
/// `build_failed`.
pub fn componentize(module: &[u8]) -> Result<Vec<u8>> {
    let mut component = package::componentize(module)?;
    if let Some(tools) = sandbox::describe(&component)? {
        package::embed_tools(&mut component, &tools);
    }
    Ok(component)
}

/// An unsigned skill on a throwaway host: signed with a throwaway key, approved, bound on, and
/// granted all that it declares. It runs in the same sandbox as in service.
#[derive(Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The host to call it on.
    pub host: Host,
    /// The skill.
    pub skill: Inspection,
    _home: tempfile::TempDir,
}

impl Trial {
    /// Sets up `package`, with `config` as its binding's. `configure` gives the host its compiler and model.
    ///
    /// Fails as [`Operator::publish`](crate::Operator::publish) does, and with `invalid_input` if the
    /// config does not fit.
    pub async fn start(
        mut package: Package,
        config: Option<Value>,
        configure: impl FnOnce(HostBuilder) -> HostBuilder,
    ) -> Result<Self> {
        let skill = package.inspect()?;
        let key = SigningKey::generate();
        package.sign(&key);

        let home = tempfile::tempdir().or_internal("making a temporary folder")?;
        let host = configure(Host::builder(home.path())).open().await?;
        let (operator, manifest) = (host.operator("author"), &skill.manifest);
        operator.trust(manifest.id.publisher(), &key.public_key()).await?;
        operator.publish(package, &PublishOptions::approved()).await?;
        operator.bind(&manifest.id, &Scope::System, &Binding { config, ..Binding::on() }).await?;
        let declared: Vec<_> = manifest.declared().cloned().collect();
        operator.grant(&manifest.id, &declared, &Scope::System, &GrantTerms::default()).await?;
        Ok(Self { host, skill, _home: home })
    }

    /// Calls the skill, supplying what only a service would: a scene that it runs in, an idempotency
    /// key, and an approval. Fails as [`Host::call`] does.
    pub async fn call(&self, mut call: Call) -> Result<CallResult> {
        let scenes = &self.skill.manifest.scopes;
        if call.caller.scene.is_none() && !scenes.contains(&call.caller.scene()) {
            call.caller.scene = scenes.first().copied();
        }
        call.idempotency_key.get_or_insert_with(|| RunId::new().to_string());
        let outcome = self.host.call(call.clone()).await;
        let Some(request) = outcome.as_ref().err().and_then(Error::approval_request) else {
            return outcome;
        };
        self.host.operator("author").approve(&request.id).await?;
        self.host.call(call.approval(request.id)).await
    }
}
