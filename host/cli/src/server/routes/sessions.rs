//! Workflows' sessions.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use skillhost::KeyRole::App;
use skillhost::{Caller, NewSession, Reply, SessionStatus, SkillId};

use super::{Moment, Object, Whose};
use crate::server::api::{Api, Call};
use crate::server::page::WorkPaging;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    skill: SkillId,
    #[serde(default)]
    input: Object,
    /// The handles of files for the first step.
    #[serde(default)]
    files: Vec<String>,
    #[serde(default)]
    caller: Caller,
    /// Makes a second delivery of this request do nothing more.
    idempotency_key: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Answer {
    /// What the user typed, or any JSON value.
    input: Value,
    /// The handles of files, for a question that asks for one.
    files: Vec<String>,
    caller: Caller,
    sent_at: Moment,
    /// Makes a second delivery of this request do nothing more.
    idempotency_key: Option<String>,
}

pub fn add(api: &mut Api) {
    api.route(
        App,
        "POST /v1/sessions",
        "Start a workflow, and run it until it asks, sleeps or ends",
    )
    .with_progress()
    .json(async |c: Call, body: Start| {
        let (host, caller) = c.principal.acting_for(body.caller)?;
        let mut new = NewSession::new(body.skill, body.input.into(), caller);
        (new.files, new.idempotency_key, new.progress) =
            (body.files, body.idempotency_key, c.progress.clone());
        host.start(new).await
    });
    api.route(App, "POST /v1/sessions/{id}/reply", "Answer a session's question")
        .with_progress()
        .json(async |c: Call, body: Answer| {
            let mut reply = Reply::new(c.text("id"), body.input, body.caller);
            (reply.sent_at, reply.idempotency_key) = (body.sent_at.past()?, body.idempotency_key);
            (reply.files, reply.progress) = (body.files, c.progress.clone());
            c.principal.reply(reply).await
        });
    api.route(App, "GET /v1/sessions", "List sessions").json(
        async |c: Call, paging: WorkPaging<SessionStatus>| {
            paging
                .fetch(
                    &c.principal,
                    |work, filter| async move { work.sessions(&filter).await },
                    |session| &session.id,
                )
                .await
        },
    );
    api.route(App, "GET /v1/sessions/{id}", "Show a session")
        .json(async |c: Call, whose: Whose| whose.work(&c)?.session(c.text("id")).await);
    api.route(App, "POST /v1/sessions/{id}/cancel", "End a session")
        .json(async |c: Call, whose: Whose| whose.work(&c)?.cancel_session(c.text("id")).await);
}
