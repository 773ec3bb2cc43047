//! What a skill reports while it runs.

use std::sync::{Arc, Mutex};

use skillhost::{KeyRole, NewSession, ProgressListener};

use crate::support::*;

fn listener() -> (Option<ProgressListener>, Arc<Mutex<Vec<Value>>>) {
    let heard = Arc::<Mutex<Vec<_>>>::default();
    let notes = heard.clone();
    (Some(ProgressListener::new(move |report| notes.lock().unwrap().push(json!(report)))), heard)
}

#[tokio::test]
async fn reports_reach_the_listener_as_bounded_lines_under_their_skills_name() {
    let world = World::new().await;
    world.install(&Skill::probe().id("acme/inner")).await;
    world.install(&Skill::probe().needs(&["skill:acme/inner"])).await;
    let steps = json!([
        ["progress", "one\n\u{1b}[2J", 250],
        ["skill", "acme/inner", "run", [["progress", "two"]]],
        ["repeat", 2000, "progress", "x".repeat(600)]
    ]);
    let (mut call, heard) = (script(PROBE, ann(), steps), listener());
    world.host.call(call.clone()).await.expect("nobody need listen");
    call.progress = heard.0;
    world.host.call(call).await.unwrap();
    let heard = heard.1.lock().unwrap().clone();
    assert_eq!(heard[0], json!({"skill": PROBE, "message": "one  [2J", "percent": 100}));
    assert_eq!(heard[1], json!({"skill": "acme/inner", "message": "two", "percent": null}));
    assert!(heard.len() == 1000 && heard[2]["message"].as_str().unwrap().chars().count() <= 501);

    let (mut new, heard) = (
        NewSession::new(parse(PROBE), json!({"steps": [["goto"], ["progress", "step"]]}), ann()),
        listener(),
    );
    new.progress = heard.0;
    world.host.start(new).await.unwrap();
    assert_eq!(heard.1.lock().unwrap()[0]["message"], "step");
}

#[tokio::test(flavor = "multi_thread")]
async fn over_http_they_are_events_that_come_before_the_call_ends() {
    let (world, slow) = (
        World::with("allow_private = ['127.0.0.1/32']", |it| it).await,
        Server::start(|_, _| Answer::Never).await,
    );
    world.install(&Skill::probe().needs(&[&slow.permission()]).timeout(30_000)).await;
    let (node, key) = world.serve(KeyRole::App).await;
    let stream = async |key: &str, steps: Value| {
        let request = node
            .request(key, "POST /v1/tools/acme__probe__run/call")
            .header("accept", "text/event-stream");
        request
            .body(json!({"input": {"steps": steps}, "caller": {"user": "ann"}}).to_string())
            .send()
            .await
            .unwrap()
    };
    let events =
        stream(&key, json!([["progress", "half", 50], ["echo", 1]])).await.text().await.unwrap();
    let events: Vec<_> = events.lines().filter(|line| !line.is_empty()).collect();
    assert_eq!((events[0], events[2], events.len()), ("event: progress", "event: result", 4));
    assert_eq!(parse::<Value>(&events[1][6..])["percent"], 50);
    assert_eq!(parse::<Value>(&events[3][6..])["output"], json!([null, 1]));
    let failed = stream(&key, json!([["fail", "no", "Not so."]])).await.text().await.unwrap();
    assert!(failed.starts_with("event: error\ndata: {\"error\""), "{failed}");
    assert_eq!(stream("", json!([])).await.status(), 401);

    let mut open =
        stream(&key, json!([["progress", "asking"], ["http", "GET", slow.origin]])).await;
    assert!(open.chunk().await.unwrap().unwrap().starts_with(b"event: progress"));
    eventually("the request is out", async || slow.connections() == 1).await;
    drop(open);
    eventually("leaving has cancelled the call", async || slow.all_closed()).await;
}
