//! One refusal, worded for each of its readers.

use skillhost::KeyRole;
use skillhost::types::{Cause, Field, Remedy};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_library_gives_data_the_command_line_flags_and_http_fields() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let error = refused(
        world.host.call(script(PROBE, ann(), json!([])).tool("keyed")).await,
        InvalidInput,
        "needs an idempotency key",
    );
    assert_eq!(error.remedy(), Some(&Remedy::Give { field: Field::IdempotencyKey }));
    assert!(error.message().ends_with("twice"), "{error}");

    refused(
        world.cli().json(r#"call acme/probe --tool keyed --input {"steps":[]}"#),
        InvalidInput,
        "; pass --idempotency-key",
    );

    let (node, key) = world.serve(KeyRole::App).await;
    let (_, answer) = node
        .send(
            &key,
            "POST /v1/skills/acme/probe/call",
            json!({"tool": "keyed", "input": {"steps": []}}),
        )
        .await;
    assert!(
        answer["error"]["message"]
            .as_str()
            .unwrap()
            .ends_with("twice; set `idempotency_key` in the request"),
        "{answer}"
    );
    assert_eq!(
        answer["error"]["details"]["remedy"],
        json!({"action": "give", "field": "idempotency_key"})
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_route_that_a_refusal_names_lifts_it() {
    let world = World::new().await;
    world.publish(&Skill::probe().needs(&["kv"])).await;
    let caller = caller(json!({"user": "a/b ü", "org": "x:y"}));
    let error =
        refused(world.run(PROBE, caller.clone(), json!([])).await, PermissionRequired, "kv");
    assert!(
        matches!(error.cause(), Some(Cause::MissingPermissions { missing, .. }) if *missing == [parse("kv")])
    );

    let (node, key) = world.serve(KeyRole::App).await;
    let (line, call) = (
        "POST /v1/skills/acme/probe/call",
        json!({"tool": "run", "input": {"steps": []}, "caller": caller}),
    );
    let (_, answer) = node.send(&key, line, call.clone()).await;
    let route = answer["error"]["message"].as_str().unwrap().split("; see ").nth(1).unwrap();
    node.ok(&key, route, json!({"permissions": ["kv"]})).await;
    node.ok(&key, line, call).await;
}
