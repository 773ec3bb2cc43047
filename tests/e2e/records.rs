//! What is kept of runs and actions, and for how long.

use std::time::Duration;

use skillhost::catalog::Rollout;
use skillhost::{
    Allowance, AuditFilter, GrantTerms, PublishOptions, RunFilter, RunStatus, Timestamp,
};

use crate::support::*;

const MARKER: &str = "zebra-marker";

#[tokio::test(flavor = "multi_thread")]
async fn a_marker_in_a_calls_input_is_nowhere_in_the_home_folder() {
    let world = World::new().await;
    world.install(&Skill::probe().wants(&["kv"])).await;
    for steps in [
        json!([["log", MARKER], ["echo", MARKER]]),
        json!([["fail", MARKER, MARKER]]),
        json!([["panic", MARKER]]),
        json!([["kv.get", MARKER]]),
        json!(MARKER),
    ] {
        let _ = world.cli().json(&format!(
            "call acme/probe --user ann --tool run --input {}",
            json!({"steps": steps})
        ));
        let _ = world.run(PROBE, ann(), steps).await;
    }
    let _ = world.host.call(script(PROBE, ann(), json!([])).tool(MARKER)).await;
    assert_eq!(world.runs().await.len(), 11);
    assert!(!world.stores(MARKER).await);

    world.step(json!(["kv.set", "a", MARKER])).await.unwrap();
    assert!(
        world.stores(MARKER).await || std::env::var("SKILLHOST_TEST_POSTGRES").is_ok(),
        "the search finds what is there"
    );
}

#[tokio::test]
async fn runs_are_filtered_paged_and_summed_up() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    world.step(json!(["echo"])).await.unwrap();
    world.pass_time(Duration::from_hours(2));
    world.publish(&Skill::probe().version("1.1.0")).await;
    for (user, steps) in [
        ("ann", json!([])),
        ("bob", json!([])),
        ("bob", json!([["spin", 3_000_000]])),
        ("bob", json!([["panic"]])),
        ("bob", json!(7)),
    ] {
        let _ = world.run(PROBE, caller(json!({"user": user, "org": "o"})), steps).await;
    }
    refused(world.run("acme/absent", ann(), json!([])).await, NotFound, "");

    let all = world.runs().await;
    assert_eq!(
        json!([all[0].status, all[0].error_code, all[0].tool, all[0].caller]),
        json!(["skipped", "invalid_input", "run", {"user": "bob", "org": "o"}])
    );
    let since = Timestamp::now() + Duration::from_hours(1);
    let count = async |narrow: &dyn Fn(&mut RunFilter)| {
        let mut filter = RunFilter::default();
        narrow(&mut filter);
        world.operator.runs(&filter).await.unwrap().len()
    };
    assert_eq!(count(&|f| f.skill = Some(parse(PROBE))).await, 6);
    assert_eq!(count(&|f| f.version = Some(parse("1.0.0"))).await, 1);
    assert_eq!(
        count(&|f| (f.user, f.status) = (Some("bob".into()), Some(RunStatus::Completed))).await,
        2
    );
    assert_eq!(count(&|f| f.error_code = Some(Trap)).await, 1);
    assert_eq!(count(&|f| f.since = Some(since)).await, 5);
    assert_eq!(
        (count(&|f| f.before = Some(all[3].id)).await, count(&|f| f.limit = Some(3)).await),
        (2, 3)
    );

    let stats = world.operator.stats(None, Some(since)).await.unwrap();
    let [only] = &stats[..] else { panic!("{stats:?}") };
    assert_eq!(
        (only.runs, only.completed, only.refused, only.users, only.success_rate),
        (4, 3, 1, 2, Some(0.75))
    );
    let mut latencies: Vec<_> = all[1..5].iter().map(|run| run.latency_us).collect();
    latencies.sort();
    assert_eq!((only.p50_us, only.p95_us), (Some(latencies[1]), Some(latencies[3])));
    assert_eq!(world.operator.stats(Some(&parse(PROBE)), None).await.unwrap().len(), 2);
}

#[tokio::test]
async fn no_record_is_lost_and_one_with_an_effect_is_there_before_the_reply() {
    let world = World::new().await;
    world.install(&Skill::prebuilt("acme/plain", wat::running(""))).await;
    world.install(&Skill::probe().needs(&["kv"])).await;
    // This runtime has one thread, so while the binary runs no batch can be written.
    world.step(json!(["kv.set", "a", 1])).await.unwrap();
    assert_eq!(world.cli().ok("runs").as_array().unwrap().len(), 1);
    for _ in 0..1000 {
        world.run("acme/plain", ann(), json!([])).await.unwrap();
    }
    world.host.clone().close().await.unwrap();
    assert_eq!(world.cli().ok("stats --skill acme/plain")[0]["runs"], 1000);
}

#[tokio::test]
async fn records_wait_out_a_failing_database() {
    let world = World::new().await;
    world.install(&Skill::probe().needs(&["kv"])).await;
    world.sql("ALTER TABLE runs RENAME TO hidden").await;
    world.step(json!(["echo"])).await.unwrap();
    world.step(json!(["kv.set", "a", 1])).await.unwrap();
    refused(world.operator.runs(&RunFilter::default()).await, Internal, "database");
    world.sql("ALTER TABLE hidden RENAME TO runs").await;
    assert_eq!(world.runs().await.len(), 2);
}

#[tokio::test]
async fn samples_are_opt_in_redacted_and_expire() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let call = async || {
        world.host.call(script(PROBE, ann(), json!([["log", "to ann@example.com"], ["echo", {"password": "hunter2", "city": MARKER}]]))).await.unwrap().run_id
    };
    let sample = async |run| world.operator.run(run).await.unwrap().sample;
    assert!(sample(call().await).await.is_none());

    world
        .operator
        .set_debug(&parse(PROBE), Some(Timestamp::now() + Duration::from_hours(1)))
        .await
        .unwrap();
    let sampled = call().await;
    let taken = sample(sampled).await.unwrap();
    assert_eq!(
        (&taken.output.unwrap()[1], taken.log.as_str()),
        (&json!({"password": "[redacted]", "city": MARKER}), "to [redacted]\n")
    );
    assert_eq!(taken.input["steps"][0][1], "to [redacted]");
    assert!(!world.stores(MARKER).await);

    world.pass_time(Duration::from_hours(2));
    assert!(sample(call().await).await.is_none() && sample(sampled).await.is_some());
    world.pass_time(Duration::from_hours(23));
    assert!(sample(sampled).await.is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn old_runs_are_deleted() {
    let world = World::with("retention.runs_days = 7", |builder| builder).await;
    world.begin_ago(Duration::from_hours(8 * 24));
    world.install(&Skill::probe()).await;
    for _ in 0..2 {
        world.step(json!(["echo"])).await.unwrap();
        world.pass_time(Duration::from_hours(4 * 24));
    }
    let newest = world.runs().await[0].id;
    world.host.clone().close().await.unwrap();
    assert_eq!(
        world.cli().ok("runs").as_array().unwrap().iter().map(|run| &run["id"]).collect::<Vec<_>>(),
        [&json!(newest)]
    );
}

#[tokio::test]
async fn each_action_is_audited_and_a_refused_one_is_not() {
    let (world, id) = (World::new().await, parse(PROBE));
    world.draft(&Skill::prompt(PROBE, "A").wants(&["kv"])).await;
    world
        .operator
        .approve_version(&id, &parse("1.0.0"), Rollout::Everyone, "looks fine")
        .await
        .unwrap();
    world.host.user("ann").consent(&id, &[parse("kv")], &GrantTerms::default()).await.unwrap();
    world.bind(PROBE, "org:o", Binding::off()).await;
    refused(world.operator.revoke(&id, &[parse("kv")], &Scope::System).await, NotFound, "");
    world.operator.disable_publisher("acme", "abuse").await.unwrap();

    let entries = world.operator.audit(&AuditFilter::default()).await.unwrap();
    let lines: Vec<_> = entries
        .iter()
        .rev()
        .map(|entry| {
            format!("{} {} {} {}", entry.actor, entry.action, entry.subject, json!(entry.scope))
        })
        .collect();
    let expected = [
        "admin:root trust.add acme null",
        "admin:root publish acme/probe \"system\"",
        "admin:root review.approve acme/probe null",
        "user:ann grant acme/probe \"user:ann\"",
        "admin:root bind acme/probe \"org:o\"",
        "admin:root disable acme null",
    ];
    assert_eq!(lines, expected);
    assert_eq!(entries[3].detail["reason"], "looks fine");
}

#[tokio::test]
async fn forgetting_erases_one_user_and_no_one_else() {
    let (world, id, server) = (World::new().await, parse(PROBE), Server::echo().await);
    let secret = format!("[secrets.key]\norigin = '{}'\nquery = 'k'", server.origin);
    let personal = ["kv", "files:read", "files:write", "artifacts", "secret:key"];
    world
        .publish(
            &Skill::probe()
                .wants(&[&personal[..], &[&server.permission()]].concat())
                .table(&secret),
        )
        .await;
    world.operator.set_debug(&id, Some(Timestamp::now() + Duration::from_hours(1))).await.unwrap();
    for name in [MARKER, "bob"] {
        let (user, scope, mut allowance) =
            (world.host.user(name), Scope::User(name.into()), Allowance::default());
        user.consent(&id, &personal.map(parse), &GrantTerms::default()).await.unwrap();
        user.bind(&id, &Binding::on()).await.unwrap();
        user.set_secret(&id, None, "key", "value").await.unwrap();
        allowance.calls = Some(100);
        world.operator.set_allowance(&id, &scope, Some(allowance)).await.unwrap();
        let steps =
            json!([["kv.set", "a", name], ["files.write", "a", name], ["artifact", "a", name]]);
        world
            .host
            .call(script(PROBE, Caller::user(name), steps.clone()).idempotency_key("k"))
            .await
            .unwrap();
        refused(
            world.host.call(script(PROBE, Caller::user(name), steps).tool("approved")).await,
            ApprovalRequired,
            "",
        );
        let mut options = PublishOptions::approved();
        options.owner = Some(scope);
        world
            .operator
            .publish(
                Skill::prompt(&format!("acme/own-{}", name.len()), name).signed(&world.key),
                &options,
            )
            .await
            .unwrap();
    }
    assert!(world.stores(MARKER).await);

    assert!(world.operator.forget(MARKER).await.unwrap() > 15);
    assert!(!world.stores(MARKER).await);
    let reads = || json!([["kv.get", "a"], ["files.entries"]]);
    assert_eq!(
        world.run(PROBE, Caller::user("bob"), reads()).await.unwrap(),
        json!(["bob", [["a", 3]]])
    );
    assert_eq!(
        world.host.load(&parse("acme/own-3"), None, &Caller::user("bob")).await.unwrap().content,
        "bob\n"
    );
    refused(world.run(PROBE, Caller::user(MARKER), reads()).await, PermissionRequired, "kv");
    world
        .host
        .user(MARKER)
        .consent(&id, &personal.map(parse), &GrantTerms::default())
        .await
        .unwrap();
    assert_eq!(world.run(PROBE, Caller::user(MARKER), reads()).await.unwrap(), json!([null, []]));
}
