//! Keys, budgets, reports, exports and erasure for one organization.

use std::time::Duration;

use skillhost::api::PromptText;
use skillhost::{Allowance, Attachment, GrantTerms, KeyRole, KeyTerms};

use crate::support::*;

fn of(user: &str, org: &str) -> Caller {
    caller(json!({"user": user, "org": org, "conversation": "general"}))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_for_an_organization_acts_for_its_users_and_for_nobody_else() {
    let world = World::new().await;
    world.install(&Skill::probe().needs(&["notify"]).wants(&["kv"])).await;
    let key =
        world.cli().ok("apikey create --role app --org a")["key"].as_str().unwrap().to_owned();
    let node = Node::start(&world.cli());
    let call = |caller: Value| json!({"input": {"steps": [["notify", "for a"]]}, "caller": caller});
    let route = "POST /v1/tools/acme__probe__run/call";
    world.run(PROBE, of("ann", "b"), json!([["notify", "for b"]])).await.unwrap();
    let theirs = world.work().notifications(&Default::default()).await.unwrap().remove(0).id;
    node.ok(&key, route, call(json!({"user": "ann"}))).await;
    node.ok(&key, route, call(json!({"user": "bob", "org": "a", "group": "g"}))).await;
    assert_eq!(
        node.refusal(&key, route, call(json!({"user": "ann", "org": "b"}))).await,
        "403 denied"
    );

    let taken = node.ok(&key, "POST /v1/notifications/take", json!({})).await["items"].take();
    assert!(taken.as_array().unwrap().len() == 2 && !taken.to_string().contains("for b"));
    assert_eq!(
        node.refusal(&key, &format!("POST /v1/notifications/{theirs}/ack"), Value::Null).await,
        "404 not_found"
    );
    let session = world
        .host
        .start_session(&parse(PROBE), json!({"steps": [["ask", "?"]]}), &of("ann", "b"))
        .await
        .unwrap();
    assert_eq!(node.get(&key, "/v1/sessions?user=ann").await["items"], json!([]));
    assert_eq!(
        node.refusal(
            &key,
            &format!("POST /v1/sessions/{}/reply", session.id),
            json!({"input": "x", "caller": {"user": "ann"}})
        )
        .await,
        "404 not_found"
    );
    for line in [
        "GET /v1/orgs/b/users/ann/export",
        "GET /v1/sessions?user=ann&org=b",
        "GET /v1/sessions",
        "GET /v1/usage?org=a",
    ] {
        assert_eq!(node.refusal(&key, line, Value::Null).await, "403 denied", "{line}");
    }
    node.ok(&key, "POST /v1/users/ann/skills/acme/probe/consent", json!({"permissions": ["kv"]}))
        .await;
    assert_eq!(
        world.host.user("ann").access().await.unwrap().consents[0].scope,
        parse("user@a:ann")
    );
    refused(
        world.cli().json("apikey create --role app --org a --group g"),
        InvalidInput,
        "needs a user",
    );
}

#[tokio::test]
async fn a_key_and_its_tickets_end_when_it_expires() {
    let (world, mut terms) = (World::new().await, KeyTerms::new(KeyRole::Admin));
    terms.expires_at = Some(world.host.now() + Duration::from_hours(1));
    let key = world.operator.create_api_key(terms.clone()).await.unwrap().key;
    let ticket = world.host.ticket(&key, Duration::from_hours(12)).await.unwrap();
    world.host.authenticate(&ticket).await.unwrap();
    world.pass_time(Duration::from_mins(61));
    refused(world.host.authenticate(&key).await, Unauthenticated, "expired");
    refused(world.host.authenticate(&ticket).await, Unauthenticated, "expired");
    refused(world.operator.create_api_key(terms).await, InvalidInput, "in the past");
}

#[tokio::test]
async fn a_pooled_budget_is_shared_within_each_organization() {
    let (world, mut pool) = (World::new().await, Allowance::default());
    world.install(&Skill::probe()).await;
    (pool.calls, pool.pooled) = (Some(5), true);
    refused(
        world.operator.set_allowance(&parse(PROBE), &parse("user:ann"), Some(pool)).await,
        InvalidInput,
        "pooled",
    );
    world.operator.set_allowance(&parse(PROBE), &Scope::System, Some(pool)).await.unwrap();
    let calls = (0..12).map(|user| world.run(PROBE, of(&user.to_string(), "a"), json!([])));
    assert_eq!(futures_util::future::join_all(calls).await.iter().flatten().count(), 5);
    refused(world.run(PROBE, of("new", "a"), json!([])).await, OverBudget, "this organization");
    world.run(PROBE, of("new", "b"), json!([])).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_stats_and_cost_are_reported_for_one_organization() {
    let world = World::with("[prices]\ncall = 0.5\nbillion_fuel = 1000", |it| it).await;
    world.install(&Skill::probe().id("acme/inner")).await;
    world.install(&Skill::probe().needs(&["skill:acme/inner"])).await;
    let nested = json!([["skill", "acme/inner", "run", [["spin", 1000]]]]);
    for caller in [of("ann", "a"), of("bob", "a"), of("ann", "b"), ann()] {
        world.run(PROBE, caller, nested.clone()).await.unwrap();
    }
    let (runs, cli) = (world.runs().await, world.cli());
    let fuel: u64 = runs
        .iter()
        .filter(|run| run.parent.is_none() && run.caller.org.as_deref() == Some("a"))
        .map(|run| run.fuel)
        .sum();
    let usage = cli.ok("usage --org a --since 1h");
    assert_eq!(
        usage,
        json!([{"org": "a", "skill": PROBE, "calls": 2, "fuel": fuel, "tokens": 0, "cost": 1.0 + fuel as f64 / 1e9 * 1000.0}])
    );
    assert_eq!(
        (cli.ok("usage").as_array().unwrap().len(), cli.ok("usage --until 1h")),
        (3, json!([]))
    );
    assert_eq!(cli.ok("runs --org b").as_array().unwrap().len(), 2);
    let stats = cli.ok("stats --org a --skill acme/probe");
    assert_eq!(json!([stats[0]["runs"], stats[0]["users"], stats[1]]), json!([2, 2, null]));
    let (node, key) = world.serve(KeyRole::Admin).await;
    assert_eq!(node.get(&key, "/v1/usage?org=a").await["items"], usage);
    assert_eq!(node.get(&key, "/v1/stats?org=a&skill=acme/probe").await["items"], stats);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_organization_is_exported_and_erased_and_its_users_keep_what_they_have_elsewhere() {
    let (world, id) = (World::new().await, parse(PROBE));
    world
        .install(&Skill::background().needs(&["kv", "kv:conversation", "files:write", "notify"]))
        .await;
    for org in ["leaving", "staying"] {
        let (caller, user, text) =
            (of("ann", org), world.host.user("ann").in_org(org), |what: &str| {
                format!("{org}-{what}")
            });
        let steps = json!([
            ["kv.set", "k", text("note")],
            ["files.write", "f", text("file")],
            ["notify", text("message")],
            ["kv.open", "conversation"],
            ["kv.set", "k", text("shared")]
        ]);
        world
            .host
            .call(script(PROBE, caller.clone(), steps).idempotency_key("once"))
            .await
            .unwrap();
        world.run(PROBE, caller.clone(), json!([["fail", "no", "No."]])).await.unwrap_err();
        world
            .host
            .start_session(&id, json!({"steps": [["ask", text("question")]]}), &caller)
            .await
            .unwrap();
        world
            .host
            .upload(
                &Attachment::new("u.txt", "text/plain", text("upload").as_bytes()).unwrap(),
                &caller,
            )
            .await
            .unwrap();
        user.save_own_skill("mine", &PromptText::new("Mine.", text("skill"))).await.unwrap();
        user.consent(&id, &[parse("kv")], &GrantTerms::default()).await.unwrap();
        world.bind(PROBE, &format!("group@{org}:g"), Binding::off()).await;
        let mut binding = Binding::on();
        binding.config = Some(json!({"of": text("setting")}));
        world.bind(PROBE, &format!("org:{org}"), binding).await;
        let nobody = crate::support::caller(json!({"org": org}));
        world
            .host
            .upload(
                &Attachment::new("n.txt", "text/plain", text("unowned").as_bytes()).unwrap(),
                &nobody,
            )
            .await
            .unwrap();
        world.cli().ok(&format!("apikey create --role app --org {org}"));
    }
    world.runs().await;
    world.cli().ok("export-data all.tar --org leaving");
    refused(world.cli().json("export-data all.tar --org leaving"), Conflict, "");
    let archive =
        String::from_utf8_lossy(&std::fs::read(world.folder.path().join("all.tar")).unwrap())
            .into_owned();
    for what in
        ["note", "file", "message", "shared", "question", "upload", "skill", "setting", "unowned"]
    {
        assert!(archive.contains(&format!("leaving-{what}")), "{what}");
    }
    assert!(!archive.contains("staying"));

    let (node, key) = world.serve(KeyRole::Admin).await;
    node.ok(&key, "DELETE /v1/orgs/leaving", Value::Null).await;
    assert!(!world.stores("leaving").await);
    for table in ["sessions", "samples", "idempotency", "outbox", "user_scopes"] {
        assert_eq!(world.count(table).await, 1, "{table}");
    }
    assert_eq!(
        world.run(PROBE, of("ann", "staying"), json!([["kv.get", "k"]])).await.unwrap(),
        json!(["staying-note"])
    );
    assert!(world.stores("staying-file").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_period_that_ends_before_it_begins_is_not_taken_for_no_usage() {
    let world = World::new().await;
    refused(
        world.cli().json("usage --since 2027-02-01 --until 2027-01-01"),
        InvalidInput,
        "ends before",
    );
}
