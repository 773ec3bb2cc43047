//! A claim, from its evidence to the verdict.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::evidence::{Evidence, EvidenceKind};
use super::report::Task;
use super::state::Verdict;
use super::{Tasks, VERIFY_TOOL};
use crate::capability::Attachment;
use crate::catalog::{Actor, Use};
use crate::executor::{Call, CallResult, JobContext, Purpose};
use crate::storage;
use crate::types::{Result, text};

/// Beyond the verifier's own deadline: for compiling it, and for waiting for its turn.
const GRACE: Duration = Duration::from_mins(4);

impl Tasks {
    /// An outside agent's claim. Its verdict is stored even if the caller gives up.
    pub async fn claim(
        self: &Arc<Self>,
        actor: &Actor,
        id: &str,
        evidence: Vec<Evidence>,
    ) -> Result<Task> {
        let (tasks, actor, id) = (self.clone(), actor.clone(), id.to_owned());
        self.executor
            .shutdown
            .start(async move { tasks.verify(Some(&actor), &id, evidence).await })
            .await
    }

    /// With no actor it is the task's own session that claims.
    pub async fn verify(
        &self,
        actor: Option<&Actor>,
        id: &str,
        evidence: Vec<Evidence>,
    ) -> Result<Task> {
        let task = self.find(actor, id).await?;
        if actor.is_some() {
            task.require_outside_worker()?;
            task.check_claim(&evidence)?;
        }
        // A verifier that may not run is no fault of the claim's, and moves nothing.
        let usage = Use::Verifier(Some(&task.terms.verifier_version));
        let verifier = self
            .resolver
            .resolve(&task.terms.contract.verifier, &task.caller, usage)
            .await
            .map_err(|error| error.about("the verifier"))?;
        let longest = verifier
            .release
            .manifest
            .limits
            .timeout_ms
            .min(self.settings.ceilings.timeout_ms.into());

        let mut tx = self.storage.write().await?;
        let mut task = self.lock(&mut tx, actor, id).await?;
        // A session's lease shows that no other process is still verifying for it.
        if actor.is_none() {
            task.abandon_verification()?;
        }
        let verification =
            task.claim(evidence, self.storage.clock.after(Duration::from_millis(longest) + GRACE))?;
        let observed: Vec<_> =
            task.evidence.iter().filter(|item| item.kind == EvidenceKind::Observed).collect();
        let input = json!({"contract": task.terms.contract, "evidence": observed, "artifacts": task.artifacts.values().collect::<Vec<_>>()});
        let mut call = Call::new(task.terms.contract.verifier.clone(), input, task.caller.clone())
            .tool(VERIFY_TOOL);
        call.read_only = true;
        for artifact in task.artifacts.values() {
            call.attachments.push(Attachment::new(
                &artifact.name,
                &artifact.media_type,
                storage::tasks::artifact(&mut tx, id, &artifact.name).await?,
            )?);
        }
        let context = JobContext {
            purpose: Purpose::Verification,
            version: Some(task.terms.verifier_version.clone()),
            reason: Some(id.into()),
            limits: Some(task.limits(self.storage.clock.millis())?),
            ..JobContext::default()
        };
        self.save(&mut tx, &mut task)?;
        tx.commit().await?;

        let outcome = self.executor.run_with(call, &context).await;
        let postponed = outcome
            .as_ref()
            .err()
            .filter(|error| error.is_outage() || error.is_failed_guard())
            .cloned();
        let mut tx = self.storage.write().await?;
        let mut task = self.lock(&mut tx, None, id).await?;
        task.spend(*context.spent.lock());
        // A verdict that came within the budget counts, and the want of one is first put down to the budget.
        if outcome.is_err() {
            task.settle(self.storage.clock.millis())?;
        }
        task.judge(
            &verification,
            if postponed.is_some() { Verdict::Postponed } else { verdict(outcome) },
        )?;
        let task = self.save(&mut tx, &mut task)?;
        tx.commit().await?;
        postponed.map_or(Ok(task), Err)
    }
}

fn verdict(outcome: Result<CallResult>) -> Verdict {
    let output = match outcome {
        Ok(result) => result.output,
        Err(error) => {
            let error = error.logged();
            return Verdict::Fault(format!(
                "the verifier failed with {}: {}",
                error.code(),
                text::clip(error.message(), 300)
            ));
        }
    };
    let reasons = Option::<Vec<String>>::deserialize(&output["reasons"]).map(|reasons| {
        reasons.iter().flatten().take(50).map(|reason| text::clip(reason, 1000).into()).collect()
    });
    match (output["verdict"].as_str(), reasons) {
        (Some("pass"), Ok(reasons)) => Verdict::Pass(reasons),
        (Some("fail"), Ok(reasons)) => Verdict::Fail(reasons),
        _ => Verdict::Fault(
            r#"the verifier's answer is not like {"verdict": "pass" or "fail", "reasons": ["…"]}"#
                .into(),
        ),
    }
}
