//! What an author does before there is a package: build a component and try it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::OrInternal;
use crate::{
    Binding, Compiler, Error, GrantTerms, Host, Inspection, Package, PublishOptions, Result, Scope,
    SigningKey, package, sandbox,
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
    /// Sets up the skill in `folder`. `secret` is asked for the value of each secret by name.
    ///
    /// Fails as [`Operator::publish`](crate::Operator::publish) does.
    pub async fn start(
        folder: &Path,
        compiler: Compiler,
        config: Option<Value>,
        secret: impl Fn(&str) -> Option<String>,
        user: &str,
    ) -> Result<Self> {
        let mut package = Package::from_folder(folder)?;
        let skill = package.inspect()?;
        let key = SigningKey::generate();
        package.sign(&key);

        let home = tempfile::tempdir().or_internal("making a temporary folder")?;
        let host = Host::builder(home.path()).compiler(compiler).open().await?;
        let (operator, manifest) = (host.operator("author"), &skill.manifest);
        operator.trust(manifest.id.publisher(), &key.public_key()).await?;
        operator.publish(package, &PublishOptions::approved()).await?;
        let bound =
            operator.bind(&manifest.id, &Scope::System, &Binding { config, ..Binding::on() }).await;
        bound.map_err(|error| Error::new(error.code(), format!("{error}; pass --config")))?;
        operator
            .grant(
                &manifest.id,
                &manifest.declared().cloned().collect::<Vec<_>>(),
                &Scope::System,
                &GrantTerms::default(),
            )
            .await?;
        for (name, value) in manifest.secrets.keys().filter_map(|name| Some((name, secret(name)?)))
        {
            host.user(user).set_secret(&manifest.id, None, name, &value).await?;
        }
        Ok(Self { host, skill, _home: home })
    }
}
