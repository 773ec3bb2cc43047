//! Every check between a request and the sandbox.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::hooks::PendingCall;
use super::idempotency::Claimed;
use super::spending::Account;
use super::{Call, CallPath, CallResult, Errand, Ledger, Outer, Purpose, Verifier};
use crate::agenda::Journal;
use crate::capability::{Capabilities, Powers};
use crate::catalog::{Release, Resolved, ToolSchemas, Use};
use crate::error::OrInternal;
use crate::sandbox::{Budget, Place, Program};
use crate::settings::KIB;
use crate::{
    Approval, Attachment, Caller, Digest, ErrorCode, Idempotency, Permission, Result, When,
};

/// Admission that took longer than this has waited for something, and the catalog may have changed.
const RECHECK_AFTER: Duration = Duration::from_millis(1);
/// Between looks at a budget that other calls have reserved, which may be on another node.
const MIN_PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSE: Duration = Duration::from_millis(200);

#[allow(
    clippy::large_enum_variant,
    reason = "it is matched at once, and boxing would cost every call"
)]
pub(super) enum Admission {
    Run(Admitted),
    /// The outcome of an earlier call with this idempotency key.
    Repeat(Result<CallResult>),
}

/// A call that may run. Only this module makes one, and the sandbox runs nothing else.
pub(super) struct Admitted {
    pub resolved: Resolved,
    pub request: Checked,
    pub caller: Arc<Caller>,
    pub place: Arc<Place>,
    pub budget: Budget,
    pub powers: Powers,
    pub attachments: Vec<Attachment>,
    pub approvals: Vec<String>,
    pub journal: Option<Journal>,
    pub cause: Option<When>,
    pub verifier: Option<Arc<Verifier>>,
    _checked: (),
}

/// An input that fits its tool, and the code to run it.
pub(super) struct Checked {
    pub name: String,
    pub idempotency: Idempotency,
    approval: Approval,
    /// Absent for a step, whose input the host writes and whose output its session checks.
    pub schemas: Option<Arc<ToolSchemas>>,
    /// The text of the value that was checked, so the guest cannot read it differently.
    pub json: String,
    pub program: Arc<Program<Capabilities>>,
}

impl CallPath {
    pub(super) async fn admit(
        self: &Arc<Self>,
        mut call: Call,
        caller: Arc<Caller>,
        outer: Option<&Outer>,
        errand: Option<&Errand>,
        ledger: &mut Ledger,
    ) -> Result<Admission> {
        let (catalog, started) = (self.catalog(), Instant::now());
        let range = outer.and_then(|outer| outer.range.as_ref());
        let (usage, purpose) = (
            errand.map_or(Use::Direct(range), Errand::usage),
            errand.map(|errand| &errand.purpose),
        );
        let resolved = catalog.resolve(&call.skill, &caller, usage).await?;
        let release = &resolved.release;
        ledger.resolved(release);
        resolved.access.require_secrets(release)?;
        if let Some(Purpose::Job { is_own: true, .. }) = purpose {
            let needed = [Permission::Schedule];
            ensure!(
                release.manifest.declares(&needed[0]),
                Denied,
                "{} no longer declares `schedule`",
                release.label()
            );
            if !resolved.access.is_granted(release, &needed[0]) {
                return Err(resolved.access.permission_required(release, &needed));
            }
        }
        let verifier = outer.map_or(errand.and_then(|errand| errand.verifier.clone()), |outer| {
            outer.verifier.clone()
        });
        verifier
            .iter()
            .try_for_each(|verifier| verifier.require_other(&call.skill, release.component))?;
        Attachment::check_all(&call.attachments)?;
        // The parsed input lives until the call is admitted, and from then on only its text.
        let mut _share = outer.map(Outer::take_share);
        if call.from_model {
            let tool = release.manifest.find_tool(call.tool.as_deref())?;
            let meant = async { release.schemas(tool).await?.input.as_meant(call.input).await };
            let (input, share) = Box::pin(meant).await?;
            (call.input, _share) = (input, Some(share));
        }
        let (request, input) = match purpose {
            Some(Purpose::Step) => {
                Box::pin(self.check_step(
                    release,
                    call.tool.unwrap_or_default(),
                    call.input,
                    ledger,
                ))
                .await?
            }
            _ => self.check_input(release, call.tool.as_deref(), call.input, ledger).await?,
        };
        let budget = self.budget(release, outer);
        let mut budget = errand.map_or(budget, |errand| errand.limit(budget));
        let journal = outer
            .map_or(errand.and_then(|errand| errand.journal.as_ref()), |outer| {
                outer.journal.as_ref()
            })
            .cloned();
        journal.iter().for_each(|journal| journal.pin(release.version()));
        let pending = PendingCall {
            skill: &call.skill,
            version: release.version(),
            tool: &request.name,
            input: &input,
            caller: &caller,
            attachments: &call.attachments,
            calling_skill: outer.map(|outer| &outer.invocation.release.manifest.id),
        };
        let fingerprint = || self.fingerprint(&pending, &request.json, call.read_only);

        // First, since a repeat must not need a second approval or spend the budget again.
        // A journal does what a key would.
        let needs_key =
            request.idempotency == Idempotency::Key && journal.is_none() && !call.is_unique;
        if let Some(key) =
            call.idempotency_key.or_else(|| outer.filter(|_| needs_key).map(Outer::idempotency_key))
        {
            match Box::pin(self.claim(
                &pending,
                &key,
                fingerprint(),
                request.idempotency,
                budget.time,
                ledger,
            ))
            .await?
            {
                Claimed::First => {}
                Claimed::Repeat(outcome) => return Ok(Admission::Repeat(*outcome)),
            }
        } else {
            ensure!(
                !needs_key,
                InvalidInput,
                "{} needs an idempotency key, so that a retry cannot do its work twice; pass --idempotency-key",
                request.name
            );
        }
        let account = resolved.access.allowance().map(|allowance| {
            let account = Account::new(&call.skill, &caller, allowance);
            if matches!(purpose, Some(Purpose::Step)) { account.continuing() } else { account }
        });
        if let Some(account) = &account {
            Box::pin(account.check(catalog)).await?;
        }
        let asked = self.ask_hooks(&pending, &caller, outer, ledger.run_id()).await?;
        let approval = match asked.is_some() || request.approval == Approval::Always {
            true => Some(
                Box::pin(self.find_approval(&pending, &fingerprint(), &call.approvals, asked))
                    .await?,
            ),
            false => None,
        };

        let place = self.place(release, &caller, outer).await?;
        if started.elapsed() > RECHECK_AFTER {
            let this_version = format!("={}", release.version()).parse().or_internal("version")?;
            let usage = if matches!(usage, Use::Direct(_)) {
                Use::Direct(Some(&this_version))
            } else {
                usage
            };
            Box::pin(catalog.resolve(&call.skill, &caller, usage)).await?;
        }
        // Last and together, so that a call that is refused has used up neither.
        if approval.is_some() || account.is_some() {
            let (fuel, tokens) = Box::pin(self.spend(approval, account, &budget, ledger)).await?;
            (budget.fuel, budget.tokens) = (budget.fuel.min(fuel), budget.tokens.min(tokens));
        }
        let powers = if call.read_only { Powers::ReadOnly } else { Powers::Full };
        let (attachments, approvals) = (call.attachments, call.approvals);
        Ok(Admission::Run(Admitted {
            resolved,
            request,
            caller,
            place,
            budget,
            powers,
            attachments,
            approvals,
            journal,
            verifier,
            cause: outer
                .map_or(errand.and_then(Errand::cause), |outer| outer.invocation.cause.as_ref())
                .cloned(),
            _checked: (),
        }))
    }

    /// A guard needs no permission, approval or allowance, since it can do nothing but answer.
    pub(super) async fn admit_guard(
        &self,
        resolved: Resolved,
        input: Value,
        caller: Arc<Caller>,
        outer: Option<&Outer>,
        ledger: &mut Ledger,
    ) -> Result<Admitted> {
        ledger.resolved(&resolved.release);
        let (request, _) = self
            .check_input(&resolved.release, Some(crate::package::GUARD_TOOL), input, ledger)
            .await?;
        let (place, budget) = (
            self.place(&resolved.release, &caller, outer).await?,
            self.budget(&resolved.release, outer),
        );
        let (attachments, approvals) = Default::default();
        Ok(Admitted {
            resolved,
            request,
            caller,
            place,
            budget,
            powers: Powers::None,
            attachments,
            approvals,
            journal: None,
            cause: None,
            verifier: None,
            _checked: (),
        })
    }

    async fn check_input(
        &self,
        release: &Release,
        tool: Option<&str>,
        input: Value,
        ledger: &mut Ledger,
    ) -> Result<(Checked, Value)> {
        let tool = release.manifest.find_tool(tool)?;
        ledger.tool(tool);
        let schemas = release.schemas(tool).await?;
        let json = serde_json::to_string(&input).or_internal("encoding the input")?;
        let (size, limit) = (json.len(), self.catalog().settings.ceilings.input_kb as usize * KIB);
        ensure!(size <= limit, TooLarge, "the input has {size} bytes, and the limit is {limit}");
        let input = schemas.input.check(input, size, ErrorCode::InvalidInput).await;
        let input = input.map_err(|error| {
            error.about(format!("the input does not fit {}", release.manifest.tools[tool].name))
        })?;

        let crate::Tool { name, idempotency, approval, .. } = &release.manifest.tools[tool];
        let (name, program) = (name.clone(), self.program(release, ledger.caller()).await?);
        Ok((
            Checked {
                name,
                idempotency: *idempotency,
                approval: *approval,
                schemas: Some(schemas),
                json,
                program,
            },
            input,
        ))
    }

    async fn check_step(
        &self,
        release: &Release,
        name: String,
        turn: Value,
        ledger: &mut Ledger,
    ) -> Result<(Checked, Value)> {
        ledger.step(&name);
        let (json, program) = (turn.to_string(), self.program(release, ledger.caller()).await?);
        Ok((
            Checked {
                name,
                idempotency: Idempotency::None,
                approval: Approval::Never,
                schemas: None,
                json,
                program,
            },
            turn,
        ))
    }

    fn budget(&self, release: &Release, outer: Option<&Outer>) -> Budget {
        let own = Budget::new(&release.manifest.limits, &self.catalog().settings.ceilings);
        outer.map_or(own, |outer| own.within(&outer.invocation.meter))
    }

    /// Uses up the approval and counts the call. Returns the fuel and the tokens that the allowance has left.
    /// It waits while the user's other calls have reserved those.
    async fn spend(
        &self,
        approval: Option<String>,
        mut account: Option<Account>,
        budget: &Budget,
        ledger: &mut Ledger,
    ) -> Result<(u64, u64)> {
        let (catalog, started) = (self.catalog(), Instant::now());
        let patience = Duration::from_millis(catalog.settings.concurrency.queue_timeout_ms.into());
        loop {
            let mut tx = catalog.store.write().await?;
            if let Some(id) = &approval {
                self.use_approval(&mut tx, id).await?;
            }
            let mut left = (u64::MAX, u64::MAX);
            if let Some(account) = &mut account {
                left = account.count_call(catalog, &mut tx).await?;
                if !account.reserve(catalog, &mut tx, budget, left).await? {
                    drop(tx);
                    let waited = started.elapsed();
                    if waited >= patience {
                        return Err(account.crowded());
                    }
                    tokio::time::sleep(waited.clamp(MIN_PAUSE, MAX_PAUSE)).await;
                    continue;
                }
            }
            tx.commit().await?;
            ledger.charge_to(account, left.0);
            return Ok(left);
        }
    }

    /// Names all that makes two calls the same call, except the version.
    fn fingerprint(&self, call: &PendingCall, input: &str, read_only: bool) -> String {
        let scopes: Vec<_> = call.caller.scopes().collect();
        let files: Vec<_> = call
            .attachments
            .iter()
            .map(|file| (file.name(), file.media_type(), Digest::of(file.content())))
            .collect();
        let rest = serde_json::json!([
            call.skill,
            call.tool,
            scopes,
            call.caller.scene(),
            files,
            call.calling_skill,
            read_only
        ]);
        self.catalog().vault.hash("call", &[&rest.to_string(), input])
    }
}
