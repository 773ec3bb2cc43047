//! What an author does before there is a package: build a component and try it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use jiff::Timestamp;
use serde_json::Value;

use crate::error::OrInternal;
use crate::{
    Binding, Call, CallResult, Caller, Error, GrantTerms, Host, HostBuilder, Inspection, Package,
    PublishOptions, Reply, Result, RunId, Scope, Session, SessionStatus, SigningKey, package,
    sandbox,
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
    if let Some(description) = sandbox::describe(&component)? {
        package::embed_description(&mut component, &description);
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
    /// How many milliseconds of sleep have been skipped.
    skipped: Arc<AtomicI64>,
    _home: tempfile::TempDir,
}

impl Trial {
    /// Sets up `package`, with `config` as its binding's. `configure` gives the host its compiler and model.
    ///
    /// Fails as [`Operator::publish`](crate::Operator::publish) does, and with `invalid_input` if the
    /// config does not fit.
    pub async fn start(
        package: Package,
        config: Option<Value>,
        configure: impl FnOnce(HostBuilder) -> HostBuilder,
    ) -> Result<Self> {
        let home = tempfile::tempdir().or_internal("making a temporary folder")?;
        let skipped = Arc::new(AtomicI64::new(0));
        let ahead = skipped.clone();
        let clock = move || {
            crate::time::timestamp(
                Timestamp::now().as_millisecond().saturating_add(ahead.load(Relaxed)),
            )
        };
        let host = configure(Host::builder(home.path())).clock(clock).open().await?;
        let skill = install(&host, package, config).await?;
        Ok(Self { host, skill, skipped, _home: home })
    }

    /// Sets up another skill in the same way: one that the first calls, or its verifier.
    pub async fn add(&self, package: Package) -> Result<()> {
        install(&self.host, package, None).await.map(drop)
    }

    /// Starts the workflow. Like [`reply`](Self::reply), it skips sleeps and approves what asks for it, and
    /// so returns once the session has a question or has ended, or needs what no trial can give.
    pub async fn start_session(&self, input: Value, caller: Caller) -> Result<Session> {
        self.hurry(
            self.host.start_session(&self.skill.manifest.id, input, &self.in_scene(caller)).await?,
        )
        .await
    }

    /// Answers the session's question. Fails as [`Host::reply`] does.
    pub async fn reply(&self, session: &Session, input: Value) -> Result<Session> {
        self.hurry(self.host.reply(Reply::new(&session.id, input, session.caller.clone())).await?)
            .await
    }

    async fn hurry(&self, mut session: Session) -> Result<Session> {
        let operator = self.host.operator("author");
        loop {
            match (session.problem.as_ref().and_then(Error::approval_request), session.wakes_at) {
                (Some(request), _) => drop(operator.approve(&request.id).await?),
                (None, Some(time)) if session.status == SessionStatus::Active => {
                    self.skipped.fetch_max(
                        time.as_millisecond() - Timestamp::now().as_millisecond(),
                        Relaxed,
                    );
                }
                _ => return Ok(session),
            }
            self.host.worker().drain().await?;
            session = operator.work().session(&session.id).await?;
        }
    }

    fn in_scene(&self, mut caller: Caller) -> Caller {
        let scenes = &self.skill.manifest.scopes;
        if caller.scene.is_none() && !scenes.contains(&caller.scene()) {
            caller.scene = scenes.first().copied();
        }
        caller
    }

    /// Calls the skill, supplying what only a service would: a scene that it runs in, an idempotency
    /// key, and an approval. Fails as [`Host::call`] does.
    pub async fn call(&self, mut call: Call) -> Result<CallResult> {
        call.caller = self.in_scene(call.caller);
        call.idempotency_key.get_or_insert_with(|| RunId::new().to_string());
        let outcome = self.host.call(call.clone()).await;
        let Some(request) = outcome.as_ref().err().and_then(Error::approval_request) else {
            return outcome;
        };
        self.host.operator("author").approve(&request.id).await?;
        self.host.call(call.approval(request.id)).await
    }
}

async fn install(host: &Host, mut package: Package, config: Option<Value>) -> Result<Inspection> {
    let (skill, key) = (package.inspect()?, SigningKey::generate());
    package.sign(&key);
    let (operator, manifest) = (host.operator("author"), &skill.manifest);
    operator.trust(manifest.id.publisher(), &key.public_key()).await?;
    operator.publish(package, &PublishOptions::approved()).await?;
    operator.bind(&manifest.id, &Scope::System, &Binding { config, ..Binding::on() }).await?;
    let declared: Vec<_> = manifest.declared().cloned().collect();
    operator.grant(&manifest.id, &declared, &Scope::System, &GrantTerms::default()).await?;
    Ok(skill)
}
