//! A request that is delivered twice, or whose sender goes away, has its effect once and in full.

use std::time::Duration;

use skillhost::{Filter, KeyRole, Query, Reply, When};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_is_delivered_twice_has_one_effect() {
    let world = World::new().await;
    world.install(&Skill::background()).await;
    world.install(&Skill::verifier()).await;
    let (node, key) = world.serve(KeyRole::App).await;
    // One message's id serves for all that it causes.
    let keyed = |id: &str, mut body: Value| {
        (body["caller"], body["idempotency_key"]) = (json!({"user": "ann"}), id.into());
        body
    };
    let thrice = async |line: &str, body: Value| {
        let send = || node.ok(&key, line, body.clone());
        let (first, second) = tokio::join!(send(), send());
        assert_eq!((&first, &second), (&send().await, &first), "{line}");
        first
    };

    let when =
        json!({"skill": PROBE, "tool": "run", "input": {"steps": []}, "when": {"event": "ping"}});
    thrice("POST /v1/schedules", keyed("m1", when)).await;
    thrice("POST /v1/events", keyed("m1", json!({"name": "ping"}))).await;
    assert_eq!(world.jobs().await.len(), 1);
    let contract =
        json!({"goal": "G", "criteria": [{"id": "c", "text": "C"}], "verifier": "acme/check"});
    thrice("POST /v1/tasks", keyed("m1", json!({"contract": contract}))).await;

    let message = keyed("m1", json!({"text": "hello"}));
    thrice("POST /v1/turn", message.clone()).await;
    let start =
        json!({"skill": PROBE, "input": {"steps": [["ask", "1?"], ["ask", "2?"], ["ask", "3?"]]}});
    let session = thrice("POST /v1/sessions", keyed("m1", start)).await;
    assert_eq!(node.ok(&key, "POST /v1/turn", message).await["session"], Value::Null);
    let turn = thrice("POST /v1/turn", keyed("m2", json!({"text": "yes"}))).await;
    assert_eq!(turn["session"]["ask"]["text"], "2?");
    let reply = format!("POST /v1/sessions/{}/reply", session["id"].as_str().unwrap());
    assert_eq!(thrice(&reply, keyed("m3", json!({"input": "no"}))).await["ask"]["text"], "3?");
    assert_eq!(
        node.refusal(&key, &reply, keyed("m3", json!({"input": "other"}))).await,
        "409 conflict"
    );
    assert_eq!(
        node.refusal(&key, &reply, keyed("", json!({"input": "other"}))).await,
        "400 invalid_input"
    );
    assert_eq!(
        thrice(&reply, keyed("m4", json!({"input": "end"}))).await["output"],
        json!(["yes", "no", "end"])
    );
    assert_eq!(world.work().sessions(&Filter::default()).await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_repeat_of_an_answer_that_did_not_fit_answers_no_later_question() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let session = world.start(json!([["ask-number", "?"], ["ask", "Sure?"]])).await;
    let (mut query, mut reply) =
        (Query::new("yes", ann()), Reply::new(&session.id, json!("yes"), ann()));
    (query.idempotency_key, reply.idempotency_key) = (Some("m1".into()), Some("m2".into()));
    for answer in [json!(3), json!("last")] {
        let problem = world.host.turn(&query).await.unwrap().session.unwrap().problem.unwrap();
        assert_eq!(problem.code(), InvalidInput);
        refused(world.host.reply(reply.clone()).await, InvalidInput, "Please answer");
        world.reply(&session, answer).await.unwrap();
    }
    assert_eq!(world.session(&session).await.output, Some(json!([3, "last"])));
}

async fn with_listeners() -> (World, usize) {
    let (world, listeners) = (World::new().await, if full() { 2000 } else { 450 });
    world.install(&Skill::background()).await;
    for n in 0..listeners {
        world
            .schedule(When::Event("news".into()), Caller::user(format!("u{n}")), json!([]))
            .await
            .unwrap();
    }
    (world, listeners)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_reaches_all_its_listeners_though_its_sender_goes_away_or_its_process_fails() {
    let ((world, listeners), nobody) = (with_listeners().await, Caller::default());
    let emit = |key| world.host.emit_once(Some(key), "news", json!({}), &nobody);
    tokio::select! {
        _ = emit("dropped") => {}
        () = eventually("some get it", async || !world.work().jobs(&Filter::default()).await.unwrap().is_empty()) => {}
    }
    let fired = emit("dropped").await.unwrap();
    assert_eq!(
        (fired.jobs.len(), fired.partial, world.jobs().await.len()),
        (listeners, false, listeners)
    );

    // The database refuses the job of the last listener, as if the process had died before it.
    world.sql("DELETE FROM jobs").await;
    let last = format!("u{}", listeners - 1);
    world.sql(&format!("INSERT INTO jobs (id, skill, user_id, status, failures) VALUES ('job_x', 'a/b', '{last}', 'completed', 0)")).await;
    world.sql("CREATE UNIQUE INDEX obstacle ON jobs (user_id)").await;
    assert!(emit("cut off").await.unwrap().partial);
    world.sql("DROP INDEX obstacle").await;
    world.sql("DELETE FROM jobs WHERE id = 'job_x'").await;
    world.schedule(When::Event("news".into()), Caller::user("late"), json!([])).await.unwrap();
    world.pass_time(Duration::from_secs(31));
    assert_eq!(world.drain().await.completed, listeners as u64);
}
