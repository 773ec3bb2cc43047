//! An organization is a tenant.

use std::time::Duration;

use skillhost::{Allowance, Filter, KeyRole, KeyTerms, Query, Reply, Session, SessionStatus, When};

use crate::support::*;

/// Ann in one conversation of three tenants.
fn anns() -> [Caller; 3] {
    [json!("a"), json!("b"), Value::Null]
        .map(|org| caller(json!({"user": "ann", "org": org, "conversation": "general"})))
}

async fn world() -> World {
    let world = World::new().await;
    let all = [
        "kv",
        "kv:conversation",
        "kv:shared",
        "files:read",
        "files:write",
        "artifacts",
        "notify",
        "schedule",
    ];
    world.install(&Skill::background().needs(&all)).await;
    world
}

async fn start(world: &World, caller: &Caller) -> Session {
    let input = json!({"steps": [["ask", "?"]]});
    world.host.start_session(&parse(PROBE), input, caller).await.unwrap()
}

#[tokio::test]
async fn only_the_shared_store_spans_organizations() {
    let (world, mut pseudonyms) = (world().await, Vec::new());
    for (n, ann) in anns().into_iter().enumerate() {
        let steps = json!([
            ["kv.increment", "n", 1],
            ["kv.open", "conversation"],
            ["kv.increment", "n", 1],
            ["kv.open", "shared"],
            ["kv.increment", "n", 1],
            ["files.entries"],
            ["files.write", "f", n.to_string()],
            ["notify-once", "key", "hi"],
            ["schedule.names"],
            ["schedule", "daily", "cron", "@daily", []],
            ["context"],
        ]);
        let call = script(PROBE, ann, steps).idempotency_key("one key");
        let output = world.host.call(call).await.unwrap().output;
        assert_eq!(
            json!([0, 2, 4, 5, 7, 8].map(|step| &output[step])),
            json!([1, 1, n + 1, [], true, []])
        );
        pseudonyms.extend(["user", "effect_key"].map(|field| output[10][field].to_string()));
    }
    for (n, ann) in anns().into_iter().enumerate() {
        let read = world.run(PROBE, ann, json!([["files.read", "f"], ["schedule.names"]])).await;
        assert_eq!(read.unwrap(), json!([n.to_string(), ["daily"]]));
    }
    pseudonyms.sort();
    pseudonyms.dedup();
    assert_eq!(pseudonyms.len(), 6);

    world.operator.forget("ann").await.unwrap();
    for ann in anns() {
        let read = world
            .run(PROBE, ann, json!([["kv.get", "n"], ["files.entries"], ["schedule.names"]]))
            .await;
        assert_eq!(read.unwrap(), json!([null, [], []]));
    }
}

#[tokio::test]
async fn a_session_is_answered_only_from_its_own_organization() {
    let (world, [a, b, none]) = (world().await, anns());
    let session = start(&world, &a).await;
    for other in [b, none] {
        assert!(
            world.host.turn(&Query::new("yes", other.clone())).await.unwrap().session.is_none()
        );
        refused(
            world.host.reply(Reply::new(&session.id, json!(1), other)).await,
            NotFound,
            "no session",
        );
    }
    let user = world.host.user("ann");
    refused(
        user.clone().in_org("b").work().cancel_session(&session.id).await,
        NotFound,
        "no session",
    );
    assert_eq!(user.work().session(&session.id).await.unwrap().status, SessionStatus::WaitingUser);
    let answered = world.host.turn(&Query::new("mine", a)).await.unwrap().session.unwrap();
    assert_eq!(answered.output, Some(json!(["mine"])));
}

#[tokio::test]
async fn each_organization_has_its_own_budgets_and_quotas() {
    let world =
        World::with("[quotas]\nsessions = 1\nschedules = 1\n[notifications]\nper_hour = 1", |it| {
            it
        })
        .await;
    world.install(&Skill::background().needs(&["notify"])).await;
    let mut allowance = Allowance::default();
    (allowance.calls, allowance.period_ms) = (Some(2), 3_600_000);
    world.operator.set_allowance(&parse(PROBE), &parse("system"), Some(allowance)).await.unwrap();
    for ann in anns() {
        start(&world, &ann).await;
        world.schedule(When::Cron("@daily".into()), ann.clone(), json!([])).await.unwrap();
        world.run(PROBE, ann.clone(), json!([["notify", "hi"]])).await.unwrap();
        refused(world.run(PROBE, ann, json!([])).await, OverBudget, "calls limit");
    }
}

#[tokio::test]
async fn silence_events_and_quiet_hours_keep_to_their_organization() {
    let (world, [a, b, none]) = (world().await, anns());
    for ann in anns() {
        for when in
            [When::Inactive("1d".into()), When::Event("ping".into()), When::State("".into())]
        {
            let text = format!("{when} in {:?}", ann.org);
            world.schedule(when, ann.clone(), json!([["notify", text]])).await.unwrap();
        }
    }
    let heard = async || {
        world.drain().await;
        let messages = world.host.take_notifications(100).await.unwrap();
        let mut orgs = Vec::new();
        for message in messages {
            world.host.acknowledge(&message.id).await.unwrap();
            orgs.push(message.caller.org.unwrap_or_default());
        }
        orgs.sort();
        orgs
    };
    world.host.emit("ping", json!({}), &a).await.unwrap();
    assert_eq!(heard().await, ["a"]);
    world.pass_time(Duration::from_hours(20));
    for (ann, org) in [(&none, ""), (&b, "b")] {
        world.run(PROBE, ann.clone(), json!([["kv.set", "k", 1]])).await.unwrap();
        assert_eq!(heard().await, [org]);
    }
    world.runs().await;
    world.pass_time(Duration::from_hours(5));
    assert_eq!(heard().await, ["a"]);

    world.set_time("2040-01-01T23:00:00Z");
    heard().await;
    world.host.user("ann").in_org("a").set_quiet_hours(Some(&parse("22:00-07:00"))).await.unwrap();
    world.host.emit("ping", json!({}), &ann()).await.unwrap();
    assert_eq!(heard().await, ["", "b"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_confined_key_reaches_only_the_work_of_its_own_place() {
    let world = world().await;
    world.install(&Skill::verifier()).await;
    let (node, app) = world.serve(KeyRole::App).await;
    let places = [
        json!({"user": "ann"}),
        json!({"user": "ann", "org": "a", "group": "g"}),
        json!({"user": "ann", "org": "a", "conversation": "c"}),
        json!({"user": "ann", "org": "b", "group": "g", "conversation": "c"}),
    ];
    let mut in_groups = skillhost::GrantTerms::default();
    in_groups.in_groups = true;
    let declared: Vec<_> =
        world.operator.show(&parse(PROBE)).await.unwrap().manifest.declared().cloned().collect();
    world.operator.grant(&parse(PROBE), &declared, &parse("system"), &in_groups).await.unwrap();
    let (mut made, call) = (Vec::new(), "POST /v1/skills/acme/probe/call");
    for (n, place) in places.iter().enumerate() {
        let steps = json!([["artifact", "f", n.to_string()], ["notify", "hi"]]);
        let output = world.run(PROBE, caller(place.clone()), steps).await.unwrap();
        world.schedule(When::Event("ping".into()), caller(place.clone()), json!([])).await.unwrap();
        let asked =
            world.host.call(script(PROBE, caller(place.clone()), json!([])).tool("approved")).await;
        let contract =
            json!({"goal": "G", "criteria": [{"id": "c", "text": "C"}], "verifier": "acme/check"});
        let task =
            node.ok(&app, "POST /v1/tasks", json!({"contract": contract, "caller": place})).await;
        made.push([
            start(&world, &caller(place.clone())).await.id,
            task["id"].as_str().unwrap().into(),
            asked.unwrap_err().approval_request().unwrap().id,
            output[0].as_str().unwrap().into(),
        ]);
    }
    let lists = [
        "sessions?user=ann",
        "tasks?user=ann",
        "schedules?user=ann",
        "notifications?user=ann",
        "users/ann/approvals",
    ];
    let counts = async |key: &str, lists: &[&str]| {
        let mut counts = Vec::new();
        for list in lists {
            counts.push(
                node.get(key, &format!("/v1/{list}")).await["items"].as_array().unwrap().len(),
            );
        }
        counts
    };
    assert_eq!(counts(&app, &lists).await, [4; 5]);
    assert_eq!(
        counts(&app, &["sessions?user=ann&org=a", "orgs/a/users/ann/approvals"]).await,
        [2; 2]
    );

    for (confined_to, own) in [
        (json!({}), &[0][..]),
        (json!({"org": "a"}), &[1, 2]),
        (json!({"org": "a", "group": "g"}), &[1]),
        (json!({"org": "a", "conversation": "c"}), &[2]),
    ] {
        let mut terms = KeyTerms::new(KeyRole::App);
        terms.caller = caller(confined_to);
        terms.caller.user = Some("ann".into());
        let key = world.operator.create_api_key(terms).await.unwrap().key;
        assert_eq!(counts(&key, &lists).await, [own.len(); 5]);
        for (n, [session, task, approval, artifact]) in made.iter().enumerate() {
            for read in [
                format!("sessions/{session}"),
                format!("tasks/{task}"),
                format!("artifacts/{artifact}"),
            ] {
                let status = node.send(&key, &format!("GET /v1/{read}"), Value::Null).await.0;
                assert_eq!(
                    status,
                    if own.contains(&n) { 200 } else { 404 },
                    "{read} of {n} by {own:?}"
                );
            }
            if own.contains(&n) {
                continue;
            }
            for (line, body) in [
                (format!("POST /v1/sessions/{session}/reply"), json!({"input": 1})),
                (format!("POST /v1/sessions/{session}/cancel"), json!({})),
                (format!("POST /v1/tasks/{task}/decide"), json!({"ruling": "stop"})),
                (format!("POST /v1/users/ann/approvals/{approval}/approve"), json!({})),
                (call.into(), json!({"tool": "run", "input": {"steps": []}, "task": task})),
            ] {
                assert_eq!(
                    node.refusal(&key, &line, body).await,
                    "404 not_found",
                    "{line} of {n} by {own:?}"
                );
            }
        }
        if own == [0] {
            let fired = node.ok(&key, "POST /v1/events", json!({"name": "ping"})).await;
            assert_eq!(fired["jobs"].as_array().unwrap().len(), 1);
        }
    }
    let mut filter = Filter::default();
    filter.org = Some("b".into());
    assert_eq!(world.work().tasks(&filter).await.unwrap()[0].id, made[3][1]);
    let line = format!("GET /v1/sessions/{}?org=b", made[0][0]);
    assert_eq!(
        node.refusal(&world.api_key(KeyRole::Admin).await, &line, Value::Null).await,
        "400 invalid_input"
    );
}

#[tokio::test]
async fn an_event_that_names_only_a_user_fires_a_manifests_trigger_in_each_of_their_organizations()
{
    let (world, [a, b, _]) = (World::new().await, anns());
    let trigger = "[[triggers]]\nevent = 'ping'\ntool = 'run'\ninput = { steps = [] }";
    world.publish(&Skill::background().wants(&["schedule"]).table(trigger)).await;
    world.grant(PROBE, "schedule", "user@b:ann").await;
    for ann in [a, b] {
        world.run(PROBE, ann, json!([])).await.unwrap();
    }
    assert_eq!(world.host.emit("ping", json!({}), &ann()).await.unwrap().jobs.len(), 1);
    assert_eq!(world.last_job().await.org.as_deref(), Some("b"));
}

#[tokio::test]
async fn a_user_who_names_no_organization_takes_a_consent_back_in_all() {
    let (world, [a, ..]) = (World::new().await, anns());
    world.publish(&Skill::probe().needs(&["kv"])).await;
    let (ann, id, kv) = (world.host.user("ann"), parse(PROBE), [parse("kv")]);
    ann.clone().in_org("a").consent(&id, &kv, &Default::default()).await.unwrap();
    world.run(PROBE, a.clone(), json!([])).await.unwrap();
    ann.revoke(&id, &kv).await.unwrap();
    refused(world.run(PROBE, a, json!([])).await, PermissionRequired, "kv");
}
