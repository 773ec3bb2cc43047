//! Running an admitted call, and checking what comes back.

use std::sync::Arc;

use serde_json::Value;

use super::admit::Admitted;
use super::nested::Nested;
use super::{CallPath, CallResult, Ledger, Outer};
use crate::capability::{Capabilities, Invocation};
use crate::catalog::ToolSchemas;
use crate::json::parse_guest_json;
use crate::sandbox::{Job, Meter};
use crate::{ErrorCode, Idempotency, Result};

impl CallPath {
    pub(super) async fn execute(
        self: &Arc<Self>,
        admitted: Admitted,
        outer: Option<&Outer>,
        ledger: &mut Ledger,
    ) -> Result<CallResult> {
        let Admitted {
            resolved,
            request,
            caller,
            place,
            budget,
            powers,
            attachments,
            approvals,
            journal,
            cause,
            verifier,
            ..
        } = admitted;
        let (release, catalog) = (&resolved.release, self.catalog());
        let meter =
            Arc::new(Meter::start(budget, outer.map(|outer| outer.invocation.meter.clone())));
        let invocation = Arc::new(Invocation {
            services: self.services.clone(),
            release: release.clone(),
            caller,
            meter: meter.clone(),
            powers,
            run_id: ledger.run_id(),
            key_id: ledger.key_id(),
            config: resolved.config().cloned(),
            outer: outer.map(|outer| outer.invocation.clone()),
            attachments,
            skills: Nested::for_call(self, release, &place, outer, approvals, verifier),
            journal,
            cause,
            is_safe: request.idempotency == Idempotency::Safe,
            trace: Default::default(),
        });
        let sampled = resolved.skill.debug_until.is_some_and(|until| until > catalog.clock.now());
        ledger.running(&invocation, sampled.then(|| request.json.clone()));

        let job =
            Job {
                program: request.program,
                place: place.clone(),
                meter,
                host: Capabilities::new(invocation.clone()),
                is_step: request.schemas.is_none(),
                name: request.name,
                tape: invocation.journal.clone().map(|journal| Arc::new(journal) as _).or_else(
                    || self.services.is_trial.then(|| Arc::new(catalog.clock.clone()) as _),
                ),
                input: request.json,
            };
        let disabled = async { Box::pin(catalog.until_disabled(&resolved.skill.id)).await };
        let text = self
            .sandbox
            .run(job, disabled)
            .await
            .and_then(|own| own.map_err(|failure| invocation.failed(&failure)))
            .map_err(|error| invocation.explain(error))?;

        // The place is still held, which bounds how many large outputs are being checked at once.
        let output = check_output(text, request.schemas.as_deref()).await?;
        drop(place);
        Ok(CallResult {
            run_id: invocation.run_id,
            version: release.version().clone(),
            output,
            artifacts: self.store_artifacts(&invocation).await?,
            warnings: resolved.warnings(),
            upgrade: resolved.upgrade,
            log: None,
            replayed: false,
        })
    }
}

async fn check_output(text: String, schemas: Option<&ToolSchemas>) -> Result<Value> {
    let size = text.len();
    let output = parse_guest_json(text, ErrorCode::InvalidOutput)
        .await
        .map_err(|error| error.about("the skill's output"))?;
    let Some(schema) = schemas.and_then(|schemas| schemas.output.as_ref()) else {
        return Ok(output);
    };
    let checked = schema.check(output, size, ErrorCode::InvalidOutput).await;
    checked.map_err(|error| error.about("the output does not fit its schema"))
}
