//! A claim, from its evidence to the verdict.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::case::Verdict;
use super::{Evidence, EvidenceKind, Gate, Task, VERIFY_TOOL, work};
use crate::call::{Errand, Purpose};
use crate::catalog::{Actor, Use};
use crate::{Attachment, Call, CallResult, Result, text};

/// Beyond the verifier's own deadline: for compiling it, and for waiting for a place.
const GRACE: Duration = Duration::from_mins(4);

impl Gate {
    /// An outside agent's claim. Its verdict is stored even if the caller gives up.
    pub async fn claim(&self, actor: &Actor, id: &str, evidence: Vec<Evidence>) -> Result<Task> {
        let (gate, actor, id) = (self.clone(), actor.clone(), id.to_owned());
        self.path.to_its_end(async move { gate.verify(Some(&actor), &id, evidence).await }).await
    }

    /// With no actor it is the task's own session that claims.
    pub async fn verify(
        &self,
        actor: Option<&Actor>,
        id: &str,
        evidence: Vec<Evidence>,
    ) -> Result<Task> {
        let (catalog, case) = (self.catalog(), self.find(actor, id).await?);
        if actor.is_some() {
            case.require_outside_worker()?;
            case.check_claim(&evidence)?;
        }
        // A verifier that may not run is no fault of the claim's, and moves nothing.
        let usage = Use::Verifier(Some(&case.terms.verifier_version));
        let verifier = catalog
            .resolve(&case.terms.contract.verifier, &case.caller, usage)
            .await
            .map_err(|error| error.about("the verifier"))?;
        let longest = verifier
            .release
            .manifest
            .limits
            .timeout_ms
            .min(catalog.settings.ceilings.timeout_ms.into());

        let mut tx = catalog.store.write().await?;
        let mut case = self.lock(&mut tx, actor, id).await?;
        // A session's lease shows that no other process is still verifying for it.
        let verification = case.claim(
            evidence,
            catalog.clock.after(Duration::from_millis(longest) + GRACE),
            actor.is_none(),
        )?;
        let observed: Vec<_> =
            case.evidence.iter().filter(|item| item.kind == EvidenceKind::Observed).collect();
        let input = json!({"contract": case.terms.contract, "evidence": observed, "artifacts": case.artifacts.values().collect::<Vec<_>>()});
        let mut call = Call::new(case.terms.contract.verifier.clone(), input, case.caller.clone())
            .tool(VERIFY_TOOL);
        call.read_only = true;
        for artifact in case.artifacts.values() {
            call.attachments.push(Attachment::new(
                &artifact.name,
                &artifact.media_type,
                work::content(&mut tx, id, &artifact.name).await?,
            )?);
        }
        let errand = Errand {
            purpose: Purpose::Verification,
            version: Some(case.terms.verifier_version.clone()),
            reason: Some(id.into()),
            cap: Some(case.cap(catalog.clock.millis())?),
            ..Errand::default()
        };
        self.save(&mut tx, &mut case).await?;
        tx.commit().await?;

        let outcome = self.path.run_errand(call, &errand).await;
        let postponed = outcome
            .as_ref()
            .err()
            .filter(|error| error.is_outage() || error.is_failed_guard())
            .cloned();
        let mut tx = catalog.store.write().await?;
        let mut case = self.lock(&mut tx, None, id).await?;
        case.spend(*errand.spent.lock());
        // A verdict that came within the budget counts, and the want of one is first put down to the budget.
        if outcome.is_err() {
            case.settle(catalog.clock.millis())?;
        }
        case.judge(
            &verification,
            if postponed.is_some() { Verdict::Postponed } else { verdict(outcome) },
        )?;
        let task = self.save(&mut tx, &mut case).await?;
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
