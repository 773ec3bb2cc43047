//! What must stay right when there is much of something. The benchmark `growth` shows that it also stays quick.

use std::time::Duration;

use skillhost::catalog::Rollout;
use skillhost::types::Cause;
use skillhost::{Filter, JobStatus, KeyRole, RunStatus, Timestamp, When};

use crate::support::*;

#[track_caller]
fn assert_near(found: u64, expected: u64, percent: u64) {
    assert!(found.abs_diff(expected) * 100 <= expected * percent, "{found} is not near {expected}");
}

#[tokio::test(flavor = "multi_thread")]
async fn statistics_of_many_runs_come_from_totals_that_agree_with_the_runs() {
    let (world, now) = (World::new().await, Timestamp::now());
    world.install(&Skill::probe()).await;
    world.install(&Skill::probe().id("acme/rare")).await;
    world.add_old_runs(10_000, now.as_millisecond() - 20 * 3_600_000, 7000).await;
    world.step(json!(["echo", 1])).await.unwrap();
    world.run("acme/rare", ann(), json!([])).await.unwrap();

    let stats = world.operator.stats(None, None).await.unwrap();
    let counts: Vec<_> =
        stats.iter().map(|it| (it.skill.name(), it.runs, it.completed, it.tokens)).collect();
    assert_eq!(counts, [("probe", 10_001, 9001, 20_000), ("rare", 1, 1, 0)]);
    assert_near(stats[0].p50_us.unwrap(), 500, 4);
    assert_near(stats[0].p95_us.unwrap(), 950, 4);
    assert_near(stats[0].users, 501, 8);
    let recent = world
        .operator
        .stats(Some(&parse(PROBE)), Some(now - Duration::from_hours(10)))
        .await
        .unwrap();
    assert_near(recent[0].runs, 10_000 - 10 * 3600 / 7, 1);

    let timeline = world.operator.timeline(None, now - Duration::from_hours(24)).await.unwrap();
    assert_eq!(timeline.iter().map(|it| it.completed + it.failed).sum::<u64>(), 10_002);
    assert_eq!(timeline[6].completed, 0);
    timeline[9..45].iter().for_each(|it| assert_near(it.completed + it.failed, 1800 / 7, 2));

    let (node, key) = world.serve(KeyRole::Admin).await;
    assert_eq!(all_pages(&node, &key, "/v1/stats", "skill").await, [PROBE, "acme/rare"]);
    world.operator.forget("u1").await.unwrap();
    assert_eq!(world.count("runs").await, 10_002 - 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn totals_are_kept_as_long_as_the_runs_are_whatever_that_was_when_they_were_written() {
    let (world, now) =
        (World::with("retention.runs_days = 30", |builder| builder).await, Timestamp::now());
    world.install(&Skill::probe()).await;
    let day = 86_400_000;
    world.add_old_runs(10_000, now.as_millisecond() - 100 * day, day / 100).await;
    for (days, runs) in [(365, 10_000), (50, 5000)] {
        write(world.home().join("config.toml"), format!("retention.runs_days = {days}"));
        let operator = world.second_host().open().await.unwrap().operator("root");
        operator.prune().await.unwrap();
        assert_near(world.count("runs").await as u64, runs, 1);
        assert_near(
            operator.stats(None, Some(now - Duration::from_hours(200 * 24))).await.unwrap()[0].runs,
            runs,
            3,
        );
    }
}

/// One field of each item of a list, read one item to a page.
async fn all_pages(node: &Node, key: &str, path: &str, field: &str) -> Vec<String> {
    let (mut found, mut cursor) = (Vec::new(), None);
    loop {
        let request =
            node.request(key, &format!("GET {path}?limit=1")).query(&[("cursor", cursor)]);
        let page: Value = request.send().await.unwrap().json().await.unwrap();
        let items = page["items"].as_array().unwrap_or_else(|| panic!("{path}: {page}"));
        assert!(items.len() <= 1 && found.len() < 20, "{path}");
        found.extend(items.iter().map(|item| item[field].as_str().unwrap().to_owned()));
        let Some(next) = page["next"].as_str() else { return found };
        cursor = Some(next.to_owned());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_list_is_whole_when_it_is_read_page_by_page() {
    let world = World::new().await;
    let secret = "[secrets.key]\norigin = 'https://example.com'\nheader = 'x-key'";
    let ids = ["acme/a", "acme/a-b", "acme/b"];
    for id in ids {
        let skill =
            Skill::probe().id(id).wants(&["http:https://example.com", "secret:key"]).table(secret);
        world.install(&skill).await;
        world.draft(&skill.version("2.0.0")).await;
        for scope in ["user:a b", "user:c"] {
            world
                .operator
                .set_secret(&parse(id), None, "key", &parse(scope), "a value")
                .await
                .unwrap();
        }
        refused(
            world.host.call(script(id, ann(), json!([])).tool("approved")).await,
            ApprovalRequired,
            "",
        );
        world.operator.trust(&id[5..], &world.key.public_key()).await.unwrap();
    }
    let (node, key) = world.serve(KeyRole::Admin).await;
    world.api_key(KeyRole::App).await;
    for (path, field) in [
        ("skills", "id"),
        ("reviews", "id"),
        ("approvals", "skill"),
        ("users/ann/approvals", "skill"),
        ("stats", "skill"),
    ] {
        world.runs().await;
        assert_eq!(all_pages(&node, &key, &format!("/v1/{path}"), field).await, ids, "{path}");
    }
    assert_eq!(
        all_pages(&node, &key, "/v1/secrets", "scope").await,
        ["user:a b", "user:c"].repeat(3)
    );
    assert_eq!(
        all_pages(&node, &key, "/v1/publishers", "publisher").await,
        ["a", "a-b", "acme", "b"]
    );
    assert_eq!(all_pages(&node, &key, "/v1/api-keys", "id").await.len(), 2);
    for path in ["reviews", "approvals", "stats"] {
        assert_eq!(
            node.refusal(&key, &format!("GET /v1/{path}?cursor=nonsense"), Value::Null).await,
            "400 invalid_input"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_of_very_large_items_ends_early() {
    let world = World::new().await;
    world.install(&Skill::background()).await;
    // Short as text, and large once it is parsed.
    let steps = json!([["echo", vec![json!({"a": 0}); 7000]]]);
    for _ in 0..60 {
        world.schedule(When::At(Timestamp::MAX), ann(), steps.clone()).await.unwrap();
    }
    let error =
        refused(world.work().schedules(&Filter::default()).await, TooLarge, "fit in one page");
    let Some(&Cause::PageTooLarge { fits }) = error.cause() else { panic!("{error:?}") };
    let (node, key) = world.serve(KeyRole::Admin).await;
    let page = node.get(&key, "/v1/schedules").await;
    assert_eq!(page["items"].as_array().unwrap().len(), fits as usize);
    assert_eq!(page["next"], page["items"][fits as usize - 1]["id"]);
}

#[tokio::test]
async fn only_an_approved_version_has_triggers() {
    let (world, id) = (World::new().await, parse(PROBE));
    let skill = Skill::background()
        .needs(&["schedule"])
        .table("[[triggers]]\nevent = 'ping'\ntool = 'run'\ninput = { steps = [] }");
    for version in ["1.0.0", "1.0.1"] {
        world.draft(&skill.clone().version(version)).await;
    }
    world.operator.reject_version(&id, &parse("1.0.0"), "").await.unwrap();
    assert_eq!(world.count("triggers").await, 0);
    world.operator.approve_version(&id, &parse("1.0.1"), Rollout::Everyone, "").await.unwrap();
    world.grant(PROBE, "schedule", "system").await;
    assert_eq!(world.host.emit("ping", json!({}), &ann()).await.unwrap().jobs.len(), 1);
    world.drain().await;
    assert_eq!(world.last_job().await.status, JobStatus::Completed);
    world.operator.withdraw(&id, &parse("1.0.1"), "").await.unwrap();
    assert_eq!(world.count("triggers").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_whose_callers_hang_up_are_all_recorded() {
    let (world, gate) = Gate::world("").await;
    world.install(&Skill::probe().needs(&["tool:gate"])).await;
    for round in 1..=10 {
        let calls = (0..20).map(|_| world.step(json!(["tool", "gate"])));
        tokio::select! {
            _ = futures_util::future::join_all(calls) => unreachable!(),
            () = gate.reached_by(20 * round) => {}
        }
    }
    let runs = world.runs().await;
    assert_eq!(runs.len(), 200);
    assert!(
        runs.iter().all(|run| (run.status, run.error_code) == (RunStatus::Failed, Some(Cancelled)))
    );
}
