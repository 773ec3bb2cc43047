//! Schedules, events, jobs and notifications.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use skillhost::KeyRole::App;
use skillhost::{Caller, JobStatus, NewSchedule, Retry, SkillId, When};

use super::{Object, Whose};
use crate::server::api::{Api, Call, Nothing};
use crate::server::page::{Limit, Page, WorkPaging};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AddSchedule {
    skill: SkillId,
    when: Trigger,
    tool: Option<String>,
    #[serde(default)]
    input: Object,
    #[serde(default)]
    caller: Caller,
    /// Makes a second delivery of this request do nothing more.
    idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "one of `cron`, `at`, `event`, `state` and `inactive`, with a string"
)]
enum Trigger {
    Exact(When),
    Typed {
        /// A date in the caller's time zone, or a length of time such as `90m`.
        at: String,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Event {
    name: String,
    #[serde(default)]
    payload: Object,
    #[serde(default)]
    caller: Caller,
    /// Makes a second delivery of this request do nothing more.
    idempotency_key: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RetryJob {
    unknown_effect: Retry,
    user: Option<String>,
    org: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Take {
    limit: Limit,
    /// If there is none, whether to wait up to 25 seconds for one.
    wait: bool,
}

pub fn add(api: &mut Api) {
    api.route(App, "POST /v1/schedules", "Have a tool run later").json(
        async |c: Call, body: AddSchedule| {
            let (host, caller) = c.principal.acting_for(body.caller)?;
            let when = match body.when {
                Trigger::Exact(when) => when,
                Trigger::Typed { at } => {
                    When::At(crate::arguments::future_in(&at, caller.tz.as_deref())?)
                }
            };
            let mut schedule = NewSchedule::new(body.skill, when, caller);
            (schedule.tool, schedule.input) = (body.tool, body.input.into());
            schedule.idempotency_key = body.idempotency_key;
            host.schedule(schedule).await
        },
    );
    api.route(App, "GET /v1/schedules", "List schedules").json(
        async |c: Call, paging: WorkPaging<()>| {
            paging
                .fetch(
                    &c.principal,
                    |work, filter| async move { work.schedules(&filter).await },
                    |schedule| &schedule.id,
                )
                .await
        },
    );
    api.route(App, "DELETE /v1/schedules/{id}", "Remove a schedule, and cancel its jobs")
        .action(async |c: Call, whose: Whose| whose.work(&c)?.cancel_schedule(c.text("id")).await);
    api.route(App, "POST /v1/events", "Tell those who listen that something has happened").json(
        async |c: Call, body: Event| {
            c.principal
                .emit(body.idempotency_key.as_deref(), &body.name, body.payload.into(), body.caller)
                .await
        },
    );

    api.route(App, "GET /v1/jobs", "List jobs").json(
        async |c: Call, paging: WorkPaging<JobStatus>| {
            paging
                .fetch(
                    &c.principal,
                    |work, filter| async move { work.jobs(&filter).await },
                    |job| &job.id,
                )
                .await
        },
    );
    api.route(App, "POST /v1/jobs/{id}/retry", "Queue a dead job again").json(
        async |c: Call, body: RetryJob| {
            c.principal
                .work_in(body.user.as_deref(), body.org.as_deref())?
                .retry_job(c.text("id"), body.unknown_effect)
                .await
        },
    );
    api.route(App, "POST /v1/jobs/{id}/cancel", "End a job")
        .json(async |c: Call, whose: Whose| whose.work(&c)?.cancel_job(c.text("id")).await);

    api.route(App, "GET /v1/notifications", "List undelivered notifications, without taking any")
        .json(async |c: Call, paging: WorkPaging<()>| {
            paging
                .fetch(
                    &c.principal,
                    |work, filter| async move { work.notifications(&filter).await },
                    |message| &message.id,
                )
                .await
        });
    api.route(
        App,
        "POST /v1/notifications/take",
        "Take notifications to deliver. Each is offered again in a minute unless acknowledged",
    )
    .json(async |c: Call, body: Take| {
        let until = tokio::time::Instant::now() + Duration::from_secs(25);
        loop {
            let taken = c.principal.take_notifications(body.limit.get() as usize).await?;
            let is_over = !body.wait || !taken.is_empty() || tokio::time::Instant::now() >= until;
            let pause = tokio::time::sleep(Duration::from_millis(250));
            if is_over || c.stopping().run_until_cancelled(pause).await.is_none() {
                return Ok(Page::only(taken));
            }
        }
    });
    api.route(App, "POST /v1/notifications/{id}/ack", "Mark a notification as delivered")
        .action(async |c: Call, _: Nothing| c.principal.acknowledge(c.text("id")).await);
}
