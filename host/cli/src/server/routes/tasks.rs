//! Tasks and the gate.

use schemars::JsonSchema;
use serde::Deserialize;
use skillhost::KeyRole::App;
use skillhost::{Attachment, Caller, Contract, Evidence, Ruling, Stage};

use super::Whose;
use crate::arguments::named_attachment;
use crate::server::api::{Api, Call};
use crate::server::page::WorkPaging;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Open {
    contract: Contract,
    #[serde(default)]
    caller: Caller,
    /// Makes a second delivery of this request do nothing more.
    idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Claim {
    evidence: Vec<Evidence>,
    user: Option<String>,
    org: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Amend {
    contract: Contract,
    user: Option<String>,
    org: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Decide {
    ruling: Ruling,
    #[serde(default)]
    reason: String,
    user: Option<String>,
    org: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Spend {
    tokens: u64,
    user: Option<String>,
    org: Option<String>,
}

pub fn add(api: &mut Api) {
    api.route(App, "POST /v1/tasks", "Open a task under a contract").json(
        async |c: Call, body: Open| {
            let (host, caller) = c.principal.acting_for(body.caller)?;
            host.open_task_once(body.idempotency_key.as_deref(), body.contract, &caller).await
        },
    );
    api.route(App, "GET /v1/tasks", "List tasks").json(
        async |c: Call, paging: WorkPaging<Stage>| {
            paging
                .fetch(
                    &c.principal,
                    |work, filter| async move { work.tasks(&filter).await },
                    |task| &task.id,
                )
                .await
        },
    );
    api.route(App, "GET /v1/tasks/{id}", "Show a task and its report")
        .json(async |c: Call, whose: Whose| whose.work(&c)?.task(c.text("id")).await);
    api.route(App, "PUT /v1/tasks/{id}/artifacts/{file}", "Attach a file to a task")
        .upload(Attachment::MAX_TOTAL)
        .json(async |c: Call, whose: Whose| {
            whose
                .work(&c)?
                .attach(c.text("id"), &named_attachment(c.text("file"), None, c.upload.to_vec())?)
                .await
        });
    api.route(App, "GET /v1/tasks/{id}/artifacts/{file}", "Download a task's artifact").download(
        async |c: Call, whose: Whose| {
            whose.work(&c)?.task_artifact(c.text("id"), c.text("file")).await
        },
    );
    api.route(App, "POST /v1/tasks/{id}/claim", "Claim that a task is done, and run its verifier")
        .json(async |c: Call, body: Claim| {
            c.principal
                .work_in(body.user.as_deref(), body.org.as_deref())?
                .claim(c.text("id"), body.evidence)
                .await
        });
    api.route(
        App,
        "POST /v1/tasks/{id}/spend",
        "Count an agent's own tokens against a task's budget",
    )
    .json(async |c: Call, body: Spend| {
        c.principal
            .work_in(body.user.as_deref(), body.org.as_deref())?
            .spend(c.text("id"), body.tokens)
            .await
    });
    api.route(App, "POST /v1/tasks/{id}/amend", "Replace a task's contract, at its opener's word")
        .json(async |c: Call, body: Amend| {
            c.principal
                .work_in(body.user.as_deref(), body.org.as_deref())?
                .amend(c.text("id"), body.contract)
                .await
        });
    api.route(App, "POST /v1/tasks/{id}/decide", "Record a person's decision on a task").json(
        async |c: Call, body: Decide| {
            c.principal
                .work_in(body.user.as_deref(), body.org.as_deref())?
                .decide(c.text("id"), body.ruling, &body.reason)
                .await
        },
    );
}
