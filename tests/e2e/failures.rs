//! What is on record of a call that failed.

use std::time::Duration;

use skillhost::KeyRole;

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

#[tokio::test]
async fn the_skills_code_stays_and_its_message_is_redacted_encrypted_and_expires() {
    let world = World::new().await;
    world.install(&Skill::probe().needs(&["kv"])).await;
    let fail = json!(["fail", "no_mailbox", "Nobody lives at ann@example.com"]);
    // Records take a different way to the database in each case.
    for call in
        [json!([fail]), json!([["kv.set", "k", 1], fail])].map(|steps| script(PROBE, ann(), steps))
    {
        for call in [call.clone(), call.idempotency_key(fastrand::u64(..).to_string())] {
            world.host.call(call).await.unwrap_err();
            let details = world.operator.run(world.runs().await[0].id).await.unwrap();
            assert_eq!(
                (details.run.own_code.as_deref(), details.error_message.as_deref()),
                (Some("no_mailbox"), Some("Nobody lives at [redacted]"))
            );
            assert!(details.sample.is_none());
        }
    }
    assert!(!world.stores("Nobody lives").await);
    world.pass_time(Duration::from_hours(25));
    let details = world.operator.run(world.runs().await[0].id).await.unwrap();
    assert!(details.run.own_code.is_some() && details.error_message.is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_traceparent_reaches_the_record_and_the_log_with_the_runs_id() {
    let world = World::new().await;
    world.install(&Skill::probe().id("acme/inner")).await;
    world.install(&Skill::probe().needs(&["skill:acme/inner"])).await;
    let (node, key) = world.serve(KeyRole::Admin).await;
    let input = json!({"steps": [["skill", "acme/inner", "run", [["fail", "no_mailbox", "A private word."]]]]});
    for (route, body, header) in [
        (
            "POST /v1/tools/acme__probe__run/call",
            json!({"input": input}),
            format!("00-{TRACE}-00f067aa0ba902b7-01"),
        ),
        (
            "POST /v1/sessions",
            json!({"skill": PROBE, "input": input, "caller": {"user": "ann"}}),
            format!("00-{TRACE}-00f067aa0ba902b7-01"),
        ),
        ("POST /v1/tools/acme__probe__run/call", json!({"input": input}), "nonsense".into()),
    ] {
        node.request(&key, route)
            .header("traceparent", &header)
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        for run in node.get(&key, "/v1/runs?limit=2").await["items"].as_array().unwrap() {
            assert_eq!(run["trace_id"], json!(header.contains(TRACE).then_some(TRACE)), "{route}");
            let log = node.log();
            let line = log
                .lines()
                .map(parse::<Value>)
                .find(|line| line["span"]["id"] == run["id"])
                .expect(&log);
            assert_eq!(line["span"]["trace_id"], run["trace_id"]);
        }
    }
    assert!(node.log().contains("no_mailbox") && !node.log().contains("private word"));
}
