//! Running a call once, however often it is sent.

use std::time::Duration;

use super::hooks::HOOK_TIMEOUT;
use super::{CallPath, CallResult, Ledger, PendingCall};
use crate::caller::check_id;
use crate::store::{Tx, sql};
use crate::{ErrorCode, Idempotency, Result, RunId};

/// A repeat looks for the first call's outcome ever less often.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// The right to run under a key.
pub(super) struct Claim {
    /// Names the skill, the key and whose it is.
    pub id: String,
    run: RunId,
}

pub(super) enum Claimed {
    First,
    Repeat(Box<Result<CallResult>>),
}

impl CallPath {
    /// Claims the key for the ledger's run, or waits for the outcome of the run that has it.
    pub(super) async fn claim(
        &self,
        call: &PendingCall<'_>,
        key: &str,
        fingerprint: String,
        kind: Idempotency,
        time: Duration,
        ledger: &mut Ledger,
    ) -> Result<Claimed> {
        check_id(key).map_err(|error| error.about("the idempotency key"))?;
        let (catalog, run) = (self.catalog(), ledger.run_id());
        let user = call.caller.user.as_deref();
        let owner = call.caller.owner();
        // A skill's own keys are apart from its caller's.
        let id = catalog.vault.hash(
            "key",
            &[call.skill.as_str(), &owner, call.calling_skill.map_or("", |id| id.as_str()), key],
        );
        let id = catalog.vault.within(call.caller.org_id(), id);
        let longest = time
            + Duration::from_millis(catalog.settings.concurrency.queue_timeout_ms.into())
            + 2 * HOOK_TIMEOUT;
        let kept =
            Duration::from_hours(catalog.settings.retention.idempotency_hours.into()).max(longest);
        // Settling touches only a row that has this run's id, so it is safe to note the claim early.
        ledger.claimed(Claim { id: id.clone(), run });
        let (mut pause, mut spot) = (FIRST_PAUSE, None);
        loop {
            let now = catalog.clock.millis();
            let row = sql("SELECT * FROM idempotency WHERE id = $1 AND expires_at > $2")
                .bind(id.as_str())
                .bind(now);
            if let Some(row) = row.optional(&catalog.store.pool).await? {
                ensure!(
                    row.get::<String>("fingerprint")? == fingerprint,
                    Conflict,
                    "this idempotency key was used for a call with another tool, input or caller"
                );
                if let Some(sealed) = row.get::<Option<Vec<u8>>>("sealed")? {
                    return Ok(Claimed::Repeat(catalog.vault.open_sealed(&id, &sealed)?));
                }
                if row.get::<i64>("lease_until")? > now {
                    let join = || Box::pin(self.sandbox.places.join_queue(call.caller, call.skill));
                    if let Ok(busy) =
                        tokio::time::timeout(pause, spot.get_or_insert_with(join)).await
                    {
                        return Err(busy);
                    }
                    pause = (pause * 2).min(LONGEST_PAUSE);
                    continue;
                }
                ensure!(
                    kind == Idempotency::Safe,
                    Conflict,
                    "the first call with this key was cut off, and may have had its effect; check, then use a new key"
                );
            }
            let upsert = "INSERT INTO idempotency (id, skill, user_id, fingerprint, run_id, lease_until, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7)
                ON CONFLICT (id) DO UPDATE SET fingerprint = $4, run_id = $5, sealed = NULL, lease_until = $6, expires_at = $7
                WHERE idempotency.expires_at <= $8 OR (idempotency.sealed IS NULL AND idempotency.lease_until <= $8)";
            let upsert = sql(upsert)
                .bind(id.as_str())
                .text(call.skill)
                .bind(user)
                .bind(fingerprint.as_str())
                .text(run);
            if catalog
                .store
                .execute(
                    upsert
                        .bind(catalog.clock.after(longest))
                        .bind(catalog.clock.after(kept))
                        .bind(now),
                )
                .await?
                == 1
            {
                return Ok(Claimed::First);
            }
        }
    }

    /// Keeps the outcome for repeats. The key is freed instead if the call failed without any effect,
    /// if the skill itself invites a retry, or if a skill that it called waits for approval.
    pub(super) async fn settle_claim(
        &self,
        tx: &mut Tx,
        claim: &Claim,
        outcome: &Result<CallResult>,
        had_effect: bool,
    ) -> Result<()> {
        let invites_retry = |error: &crate::Error| match error.code() {
            ErrorCode::SkillFailed => error.is_retryable(),
            code => code == ErrorCode::ApprovalRequired,
        };
        let may_retry = outcome.as_ref().is_err_and(|error| !had_effect || invites_retry(error));
        let statement = match may_retry {
            true => sql("DELETE FROM idempotency WHERE id = $1 AND run_id = $2")
                .bind(claim.id.as_str())
                .text(claim.run),
            false => {
                let update =
                    sql("UPDATE idempotency SET sealed = $3 WHERE id = $1 AND run_id = $2");
                let too_deep = outcome
                    .as_ref()
                    .ok()
                    .and_then(|result| crate::json::check_depth(&result.output).err())
                    .map(Err);
                update.bind(claim.id.as_str()).text(claim.run).bind(
                    self.catalog().vault.seal(&claim.id, too_deep.as_ref().unwrap_or(outcome))?,
                )
            }
        };
        statement.run(&mut **tx).await.map(drop)
    }
}
