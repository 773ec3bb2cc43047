//! What has happened, and erasing it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillhost::KeyRole::Admin;
use skillhost::{AuditFilter, ErrorCode, RunFilter, RunId, RunStatus, SkillId};

use super::{Moment, version};
use crate::server::api::{Api, Call, Nothing};
use crate::server::page::{Limit, Page, Paging};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Runs {
    skill: Option<SkillId>,
    version: Option<String>,
    user: Option<String>,
    status: Option<RunStatus>,
    error: Option<ErrorCode>,
    since: Moment,
    cursor: Option<RunId>,
    limit: Limit,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Stats {
    skill: Option<SkillId>,
    since: Moment,
    cursor: Option<String>,
    limit: Limit,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Timeline {
    skill: Option<SkillId>,
    since: Moment,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Audit {
    /// A skill or a publisher.
    subject: Option<String>,
    since: Moment,
    cursor: Option<u64>,
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    pub deleted: u64,
}

pub fn add(api: &mut Api) {
    api.route(Admin, "GET /v1/runs", "List runs, newest first").json(
        async |c: Call, query: Runs| {
            let mut filter = RunFilter::default();
            (filter.skill, filter.version, filter.user, filter.status) =
                (query.skill, version(query.version.as_deref())?, query.user, query.status);
            (filter.error_code, filter.since, filter.before, filter.limit) =
                (query.error, query.since.past()?, query.cursor, Some(query.limit.get()));
            Ok(Page::of(c.operator()?.runs(&filter).await?, query.limit, |run| run.id.to_string()))
        },
    );
    api.route(Admin, "GET /v1/runs/{id}", "Show a run with the runs below it")
        .json(async |c: Call, _: Nothing| c.operator()?.run(c.parse("id")?).await);
    api.route(Admin, "GET /v1/stats", "Show use, success and latency for each version").json(
        async |c: Call, query: Stats| {
            let page = Paging::new(query.cursor, query.limit).page();
            c.operator()?
                .stats_page(query.skill.as_ref(), query.since.past()?, &page)
                .await
                .map(Page::from)
        },
    );
    api.route(Admin, "GET /v1/timeline", "Show runs and latency over time; by default a day").json(
        async |c: Call, query: Timeline| {
            let since = query.since.past()?.map_or_else(|| crate::arguments::past("1d"), Ok)?;
            Ok(Page::only(c.operator()?.timeline(query.skill.as_ref(), since).await?))
        },
    );
    api.route(Admin, "GET /v1/backlog", "Count what waits for a worker or a person")
        .json(async |c: Call, _: Nothing| c.operator()?.backlog().await);
    api.route(Admin, "GET /v1/audit", "List changes, newest first").json(
        async |c: Call, query: Audit| {
            let mut filter = AuditFilter::default();
            (filter.subject, filter.since, filter.before, filter.limit) =
                (query.subject, query.since.past()?, query.cursor, Some(query.limit.get()));
            Ok(Page::of(c.operator()?.audit(&filter).await?, query.limit, |entry| {
                entry.seq.to_string()
            }))
        },
    );
    api.route(Admin, "DELETE /v1/users/{user}", "Erase all of a user's data").json(
        async |c: Call, _: Nothing| {
            Ok(Deleted { deleted: c.operator()?.forget(c.text("user")).await? })
        },
    );
    api.route(Admin, "POST /v1/prune", "Delete expired records now")
        .json(async |c: Call, _: Nothing| Ok(Deleted { deleted: c.operator()?.prune().await? }));
}
