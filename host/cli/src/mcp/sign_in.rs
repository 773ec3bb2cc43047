//! Having the client open a sign-in link, by URL elicitation. The model then never sees the link.

use rmcp::model::{ElicitRequestParams, InputRequiredResult, InputResponses};
use serde_json::json;
use skillhost::types::Cause;
use skillhost::{Digest, Error, ErrorCode, Result, SkillId, Timestamp};

use super::asking::{Asked, PATIENCE};
use super::{Context, Skills, typed};

/// A secret that the user can give by a link.
pub struct Link {
    skill: SkillId,
    secret: String,
    url: String,
}

impl Link {
    pub fn of(refusal: &Error, context: &Context) -> Option<Self> {
        context.client_capabilities()?.elicitation?.supports_url().then_some(())?;
        let Cause::MissingSecrets { skill, .. } = refusal.cause()? else { return None };
        refusal.details().get("fields")?.as_array()?.iter().find_map(|field| {
            let (secret, url) =
                (field["name"].as_str()?.into(), field["sign_in_url"].as_str()?.into());
            Some(Self { skill: skill.clone(), secret, url })
        })
    }
}

impl Skills {
    /// `Given` means that the account is connected.
    pub(super) async fn sign_in(
        &self,
        link: Link,
        answers: &mut InputResponses,
        context: &Context,
    ) -> Result<Asked> {
        let before = self.connected_at(&link).await?;
        let message = format!("The skill {} needs you to connect an account.", link.skill);
        let id = Digest::of(link.url.as_bytes()).hex();
        let request =
            json!({"mode": "url", "message": message, "url": link.url, "elicitationId": id});
        let not_done = || Error::new(ErrorCode::Denied, "the user did not connect the account");
        let answer = if context.protocol_version().is_some_and(|version| !version.has_initialize())
        {
            let name = format!("sign-in {} {}", link.skill, link.secret);
            let Some(answer) = answers.remove(&name) else {
                let requests = json!({name: {"method": "elicitation/create", "params": request}});
                return Ok(Asked::Pending(InputRequiredResult::from_input_requests(typed(
                    requests,
                ))));
            };
            answer
        } else {
            let asked = context.peer.create_elicitation_with_timeout(
                typed::<ElicitRequestParams>(request),
                Some(PATIENCE),
            );
            json!(asked.await.map_err(|_| not_done())?)
        };
        // That says only that the user has agreed to open the link.
        (answer["action"] == "accept").then_some(()).ok_or_else(not_done)?;
        let connected = async {
            let mut seen = None;
            loop {
                seen = Some(self.host.revision_after(seen).await);
                if self.connected_at(&link).await? > before {
                    return Ok(Asked::Given);
                }
            }
        };
        tokio::time::timeout(PATIENCE, connected).await.map_err(|_| not_done())?
    }

    async fn connected_at(&self, link: &Link) -> Result<Option<Timestamp>> {
        let accounts = self.user().access().await?.accounts.into_iter();
        Ok(accounts
            .filter(|it| it.skill == link.skill && it.name == link.secret)
            .map(|it| it.updated_at)
            .max())
    }
}
