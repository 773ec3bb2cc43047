//! Asking the person, through their client, for an approval or a consent.
//!
//! The answer comes by elicitation, which a client shows to its user. A model writes only a tool's
//! arguments, and nothing in those counts as an answer.

use std::time::Duration;

use rmcp::model::{ElicitRequestParams, InputRequiredResult, InputResponses};
use serde_json::json;
use skillhost::types::Cause;
use skillhost::{Digest, Error, ErrorCode, GrantTerms, Permission, Result, SkillId, User};

use super::sign_in::Link;
use super::{Context, Skills, typed};
use crate::output::{escape, list};

pub const PATIENCE: Duration = Duration::from_mins(10);
const MAX_SHOWN: usize = 20_000;

pub enum Asked {
    /// Try again.
    Given,
    /// The client is to ask, and then send the call again with the answer.
    Pending(InputRequiredResult),
}

enum Need {
    Approval(String),
    Consent(SkillId, Vec<Permission>),
}

/// What the person could give to lift `refusal`, and the question for it.
fn need(refusal: &Error, locale: Option<&str>) -> Option<(Need, String)> {
    if let Some(request) = refusal.approval_request() {
        // Nobody is asked to approve what they cannot see whole.
        let shown =
            Some(escape(&request.input)).filter(|input| input.chars().count() <= MAX_SHOWN)?;
        let reason =
            request.reason.map(|reason| format!("\n{}", escape(reason))).unwrap_or_default();
        return Some((
            Need::Approval(request.id),
            format!(
                "Allow one call of {} in the skill {}?{reason}\nIts input: {shown}",
                request.tool, request.skill
            ),
        ));
    }
    let Cause::MissingPermissions { skill, missing, reach, .. } = refusal.cause()?.clone() else {
        return None;
    };
    let reach: String = reach
        .iter()
        .map(|(id, declared)| format!("\n{id} declares {}.", serde_json::json!(declared)))
        .collect();
    let sentences: String =
        missing.iter().map(|it| format!("\n- {}", it.sentence().for_locale(locale))).collect();
    let question =
        format!("Allow the skill {skill} to use {} from now on?{sentences}{reach}", list(&missing));
    (!missing.is_empty() && !missing.iter().any(Permission::needs_admin))
        .then_some((Need::Consent(skill, missing), question))
}

impl Skills {
    pub(super) fn user(&self) -> User {
        self.host.user(self.caller.user.clone().unwrap_or_default()).within(&self.caller)
    }

    /// Fails with `refusal` itself if it is not the person's to lift, or the client cannot ask.
    pub(super) async fn ask(
        &self,
        refusal: Error,
        answers: &mut InputResponses,
        context: &Context,
    ) -> Result<Asked> {
        if let Some(link) = Link::of(&refusal, context) {
            return self.sign_in(link, answers, context).await;
        }
        let can_ask = context
            .client_capabilities()
            .and_then(|capabilities| capabilities.elicitation)
            .is_some_and(|elicitation| elicitation.supports_form());
        let Some((need, question)) =
            need(&refusal, self.caller.locale.as_deref()).filter(|_| can_ask)
        else {
            return Err(refusal);
        };
        let form = json!({"mode": "form", "message": question, "requestedSchema": {"type": "object", "properties": {}}});
        let answer = if context.protocol_version().is_some_and(|version| !version.has_initialize())
        {
            // Named after the question, so that the answer to one cannot serve for another.
            let name = match &need {
                Need::Approval(request) => request.clone(),
                Need::Consent(..) => Digest::of(question.as_bytes()).hex(),
            };
            let Some(answer) = answers.remove(&name) else {
                return Ok(Asked::Pending(InputRequiredResult::from_input_requests(typed(
                    json!({name: {"method": "elicitation/create", "params": form}}),
                ))));
            };
            answer
        } else {
            let asked = context
                .peer
                .create_elicitation_with_timeout(typed::<ElicitRequestParams>(form), Some(PATIENCE))
                .await;
            json!(asked.map_err(|_| refusal)?)
        };

        match (answer["action"] == "accept", need) {
            (true, Need::Approval(request)) => drop(self.user().approve(&request).await?),
            (true, Need::Consent(skill, missing)) => {
                let mut terms = GrantTerms::default();
                terms.in_groups = self.caller.in_group();
                self.user().consent(&skill, &missing, &terms).await?;
            }
            (false, need) => {
                if let Need::Approval(request) = need {
                    self.user().deny(&request).await?;
                }
                return Err(Error::new(ErrorCode::Denied, "the user did not allow this"));
            }
        }
        Ok(Asked::Given)
    }
}
