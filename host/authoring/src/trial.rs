//! A throwaway host for an unsigned skill.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use serde_json::Value;
use skillhost::Binding;
use skillhost::Call;
use skillhost::CallResult;
use skillhost::Caller;
use skillhost::Error;
use skillhost::GrantTerms;
use skillhost::Host;
use skillhost::HostBuilder;
use skillhost::Package;
use skillhost::Permission;
use skillhost::PublishOptions;
use skillhost::Reply;
use skillhost::Result;
use skillhost::Scope;
use skillhost::Session;
use skillhost::SessionStatus;
use skillhost::SigningKey;
use skillhost::api::TestOptions;
use skillhost::capability::StandIn;
use skillhost::package::{Inspection, Manifest};

/// An unsigned skill on a throwaway host: signed with a throwaway key, approved, bound on, and
/// granted all that it declares. It runs in the same sandbox as in service, and a trap has the detail `backtrace`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The host to call it on.
    pub host: Host,
    /// The skill.
    pub skill: Inspection,
    /// How many milliseconds the clock is ahead.
    pub(super) ahead: Arc<AtomicI64>,
    _home: tempfile::TempDir,
}

#[derive(Default)]
pub(super) struct Staging {
    pub config: Option<Value>,
    pub now: Option<Timestamp>,
    pub denied: Vec<Permission>,
    pub network: Option<StandIn>,
    /// Published and never called, so that it needs no config.
    pub is_idle: bool,
}

impl Trial {
    /// Sets up `package`, with `config` as its binding's. `configure` gives the host its compiler and model.
    ///
    /// Fails as [`Operator::publish`](skillhost::Operator::publish) does, and with `invalid_input` if the
    /// config does not fit.
    pub async fn start(
        package: Package,
        config: Option<Value>,
        configure: impl FnOnce(HostBuilder) -> HostBuilder,
    ) -> Result<Self> {
        Self::stage(package, Staging { config, ..Staging::default() }, configure).await
    }

    pub(super) async fn stage(
        package: Package,
        staging: Staging,
        configure: impl FnOnce(HostBuilder) -> HostBuilder,
    ) -> Result<Self> {
        let home =
            tempfile::tempdir().map_err(|error| Error::file(&std::env::temp_dir(), error))?;
        let ahead = Arc::new(AtomicI64::new(
            staging.now.map_or(0, |now| now.as_millisecond() - Timestamp::now().as_millisecond()),
        ));
        let offset = ahead.clone();
        let clock = move || {
            Timestamp::from_millisecond(
                Timestamp::now().as_millisecond().saturating_add(offset.load(Relaxed)),
            )
            .unwrap_or(Timestamp::MAX)
        };
        let mut options = TestOptions::default();
        (options.cache, options.network) = (crate::cache::trials(), staging.network);
        let builder = crate::interpreter_cache()
            .into_iter()
            .fold(Host::builder(home.path()), HostBuilder::interpreter_cache);
        let host = configure(builder).clock(clock).for_tests(options).open().await?;
        let skill = publish(&host, package).await?;
        if !staging.is_idle {
            enable(&host, &skill.manifest, staging.config, &staging.denied).await?;
        }
        Ok(Self { host, skill, ahead, _home: home })
    }

    /// Sets up another skill in the same way: one that the first calls, or its verifier.
    pub async fn add(&self, package: Package) -> Result<()> {
        enable(&self.host, &publish(&self.host, package).await?.manifest, None, &[]).await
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

    pub(super) async fn hurry(&self, mut session: Session) -> Result<Session> {
        let operator = self.host.operator("author");
        loop {
            match (session.problem.as_ref().and_then(Error::approval_request), session.wakes_at) {
                (Some(request), _) => drop(operator.approve(&request.id).await?),
                (None, Some(time)) if session.status == SessionStatus::Active => {
                    self.ahead.fetch_max(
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

    pub(super) fn in_scene(&self, mut caller: Caller) -> Caller {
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
        call.idempotency_key.get_or_insert_with(|| uuid::Uuid::now_v7().to_string());
        let outcome = self.host.call(call.clone()).await;
        let Some(request) = outcome.as_ref().err().and_then(Error::approval_request) else {
            return outcome;
        };
        self.host.operator("author").approve(&request.id).await?;
        self.host.call(call.approval(request.id)).await
    }
}

async fn publish(host: &Host, mut package: Package) -> Result<Inspection> {
    let (skill, key, operator) =
        (package.inspect()?, SigningKey::generate(), host.operator("author"));
    package.sign(&key);
    operator.trust(skill.manifest.id.publisher(), &key.public_key()).await?;
    let mut options = PublishOptions::approved();
    options.accept_findings = true;
    operator.publish(package, &options).await.map(|_| skill)
}

async fn enable(
    host: &Host,
    manifest: &Manifest,
    config: Option<Value>,
    denied: &[Permission],
) -> Result<()> {
    let operator = host.operator("author");
    let mut binding = Binding::on();
    binding.config = config;
    operator.bind(&manifest.id, &Scope::System, &binding).await?;
    let declared: Vec<_> = manifest
        .declared()
        .filter(|permission| !denied.contains(&permission.grantable()))
        .cloned()
        .collect();
    operator.grant(&manifest.id, &declared, &Scope::System, &GrantTerms::default()).await
}
