//! Calls that wait for a person's yes.
//!
//! A request is bound to one version, caller and input. Its id is no secret: it opens nothing until
//! that user or an admin approves it, and then it serves one call.

use std::time::Duration;

use serde_json::{Value, json};

use super::{CallPath, PendingCall};
use crate::agenda::{owned, reachable, sound};
use crate::catalog::{Actor, Awaited};
use crate::store::{Row, Tx, random, sql};
use crate::time::timestamp;
use crate::{ApprovalRequest, Call, Result, Scope, text};

const SUMMARY: usize = 120;
/// For one user and skill. A model that asks in a loop must not fill the database.
const MAX_PENDING: u64 = 100;

impl CallPath {
    /// The id of the approval among `offered` that covers this call. Otherwise fails with the request to approve.
    pub(super) async fn find_approval(
        &self,
        call: &PendingCall<'_>,
        fingerprint: &str,
        offered: &[String],
        reason: Option<String>,
    ) -> Result<String> {
        let catalog = self.catalog();
        let (fingerprint, now) =
            (format!("{fingerprint}@{}", call.version), catalog.clock.millis());
        let query = sql("SELECT * FROM approvals WHERE fingerprint = $1 AND expires_at > $2")
            .bind(fingerprint.as_str())
            .bind(now);
        let (mut waiting, takes_any) = (None, offered.iter().any(|id| id == Call::ANY_APPROVAL));
        for row in query.rows(&catalog.store.pool).await? {
            let id: String = row.get("id")?;
            match (row.get::<String>("state")?.as_str(), offered.contains(&id)) {
                ("approved", is_offered) if is_offered || takes_any => return Ok(id),
                ("denied", true) => return Err(err!(Denied, "the request {id} was denied")),
                ("pending", _) => waiting = waiting.or(self.read_request(&row).ok()),
                _ => {}
            }
        }
        let request = match waiting {
            Some(request) => request,
            None => self.open_request(call, &fingerprint, reason).await?,
        };
        let (id, why) = (
            &request.id,
            request.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default(),
        );
        let stale = if offered.is_empty() || takes_any || offered.contains(id) {
            ""
        } else {
            "the approval given is used, expired or for another call, so "
        };
        let error = err!(
            ApprovalRequired,
            "{stale}this needs approval{why}: {}; run `skillhost approve {id}`, then repeat the call with `--approval {id}`",
            request.summary
        );
        let error = if request.reason.is_some() { error.with("guard", Value::Null) } else { error };
        Err(error.with("request", request))
    }

    async fn open_request(
        &self,
        call: &PendingCall<'_>,
        fingerprint: &str,
        reason: Option<String>,
    ) -> Result<ApprovalRequest> {
        let catalog = self.catalog();
        crate::json::check_depth(call.input)?;
        let user = call.caller.user.as_deref();
        let count = sql(
            "SELECT COUNT(*) AS n FROM approvals WHERE skill = $1 AND COALESCE(user_id, '') = $2 AND state = 'pending' AND expires_at > $3 AND org = $4",
        );
        let count = count
            .text(call.skill)
            .bind(user.unwrap_or_default())
            .bind(catalog.clock.millis())
            .bind(call.caller.org_id())
            .one(&catalog.store.pool)
            .await?;
        ensure!(
            count.number("n")? < MAX_PENDING,
            OverBudget,
            "{MAX_PENDING} calls of {} already wait for this user's approval",
            call.skill
        );

        let expires_at = catalog
            .clock
            .after(Duration::from_mins(catalog.settings.retention.approval_minutes.into()));
        let request = ApprovalRequest {
            id: format!("apr_{}", hex::encode(random::<12>())),
            summary: summary(call),
            reason,
            skill: call.skill.clone(),
            version: call.version.clone(),
            tool: call.tool.into(),
            input: call.input.clone(),
            attachments: call.attachments.iter().map(|file| file.name().into()).collect(),
            user: user.map(String::from),
            org: call.caller.org.clone(),
            expires_at: timestamp(expires_at),
        };
        let insert =
            "INSERT INTO approvals ({owner}, id, skill, fingerprint, state, sealed, expires_at)
            VALUES (NULLIF($1, ''), $2, $3, $4, $5, $6, $7, 'pending', $8, $9)";
        let insert =
            owned(insert, call.caller).bind(request.id.as_str()).text(call.skill).bind(fingerprint);
        catalog
            .store
            .execute(insert.bind(catalog.vault.seal(&request.id, &request)?).bind(expires_at))
            .await?;
        Ok(request)
    }

    fn read_request(&self, row: &Row) -> Result<ApprovalRequest> {
        Ok(ApprovalRequest { org: row.org()?, ..self.catalog().vault.open_column(row, "sealed")? })
    }

    pub(super) async fn use_approval(&self, tx: &mut Tx, id: &str) -> Result<()> {
        let delete =
            sql("DELETE FROM approvals WHERE id = $1 AND state = 'approved' AND expires_at > $2");
        let used = delete.bind(id).bind(self.catalog().clock.millis()).run(&mut **tx).await?;
        ensure!(
            used == 1,
            Conflict,
            "the approval {id} was used by another call, denied, or expired while this one waited"
        );
        Ok(())
    }

    /// Approves or denies a request. An approval can still be denied until it is used.
    pub async fn decide(&self, actor: &Actor, id: &str, approve: bool) -> Result<ApprovalRequest> {
        let catalog = self.catalog();
        let mut edit = catalog.edit(actor).await?;
        let update = "UPDATE approvals SET state = $7 WHERE id = $5 AND expires_at > $6
            AND (state <> 'denied' OR $7 = 'denied') AND {reach} RETURNING *";
        let update = reachable(update, Some(actor))?.bind(id).bind(catalog.clock.millis());
        let row = update
            .bind(if approve { "approved" } else { "denied" })
            .optional(&mut *edit.tx)
            .await?;
        let row = row.ok_or_else(|| {
            err!(
                NotFound,
                "no request {:?} is open to {actor}: it may be used, denied or expired",
                text::clip(id, 60)
            )
        })?;
        let request = self.read_request(&row)?;
        Awaited::Decision(id.into()).wake(&mut edit.tx, catalog.clock.millis()).await?;
        let detail = json!({"request": id, "version": request.version, "tool": request.tool});
        let scope = request.user.clone().map(Scope::User);
        edit.commit(
            if approve { "approve" } else { "deny" },
            &request.skill,
            scope.as_ref(),
            detail,
        )
        .await?;
        Ok(request)
    }

    /// The requests that wait for `actor`, oldest first.
    pub async fn pending_approvals(&self, actor: &Actor) -> Result<Vec<ApprovalRequest>> {
        let query = "SELECT * FROM approvals WHERE state = 'pending' AND expires_at > $5 AND {reach} ORDER BY expires_at";
        let catalog = self.catalog();
        let rows = reachable(query, Some(actor))?
            .bind(catalog.clock.millis())
            .rows(&catalog.store.pool)
            .await?;
        sound(catalog, &rows, |row| self.read_request(row)).await
    }
}

/// `add_event (acme/calendar): start: 9:00, title: Dentist`. Each field gets its share of the line,
/// so that a long one cannot push the others out.
fn summary(call: &PendingCall) -> String {
    let fields = call.input.as_object().into_iter().flatten();
    let share = (SUMMARY * 2 / 3 / fields.clone().count().max(1)).max(28);
    let fields = text::list(fields.take(8).map(|(name, value)| {
        let value = value
            .as_str()
            .map_or_else(|| value.to_string(), |text| text::clip(text, SUMMARY).into());
        text::clip(&format!("{name}: {value}"), share).into_owned()
    }));
    let line = format!(
        "{} ({}){}{fields}",
        text::clip(call.tool, 24),
        text::clip(call.skill.as_str(), 28),
        if fields.is_empty() { "" } else { ": " }
    );
    text::clip(&line.replace(text::is_deceptive, " "), SUMMARY).into()
}
