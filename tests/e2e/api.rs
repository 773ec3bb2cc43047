//! What a chat server and an operator do over HTTP.

use skillhost::KeyRole::{Admin, App};

use crate::support::*;

const CALL: &str = "POST /v1/skills/acme/probe/call";

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_names_tools_that_run_with_files_and_approval() {
    let world = World::new().await;
    world.install(&Skill::probe().needs(&["artifacts"]).key("keywords = ['probe']")).await;
    let ((node, app), caller) = (world.serve(App).await, json!({"user": "ann"}));
    let turn =
        node.ok(&app, "POST /v1/turn", json!({"text": "probe this", "caller": caller})).await;
    let tool =
        turn["tools"].as_array().unwrap().iter().find(|tool| tool["tool"] == "approved").unwrap();
    let line = format!("POST /v1/tools/{}/call", text(&tool["name"]));
    let mut call = json!({
        "input": {"steps": [["attachments", 0], ["artifact", "a b.html", "<script>"]]},
        "attachments": [{"name": "in.csv", "content": "aGVsbG8="}],
        "caller": caller,
    });
    let request =
        node.send(&app, &line, call.clone()).await.1["error"]["details"]["request"]["id"].take();
    let approve =
        |user: &str| format!("POST /v1/users/{user}/approvals/{}/approve", text(&request));
    assert_eq!(node.refusal(&app, &approve("bob"), Value::Null).await, "404 not_found");
    node.ok(&app, &approve("ann"), Value::Null).await;
    call["approvals"] = json!([request]);
    let result = node.ok(&app, &line, call).await;
    assert_eq!(result["output"][0], json!([["in.csv", "text/csv", 5, "hello"]]));

    let download = |user: &str| {
        format!("GET /v1/artifacts/{}?user={user}", text(&result["artifacts"][0]["digest"]))
    };
    assert_eq!(node.refusal(&app, &download("bob"), Value::Null).await, "404 not_found");
    let file = node.request(&app, &download("ann")).send().await.unwrap();
    assert_eq!(file.headers()["content-type"], "application/octet-stream");
    assert_eq!(file.headers()["content-disposition"], "attachment; filename*=UTF-8''a%20b%2Ehtml");
    assert_eq!(file.text().await.unwrap(), "<script>");
}

#[tokio::test(flavor = "multi_thread")]
async fn sessions_jobs_and_notifications_run_in_the_node() {
    let world = World::new().await;
    world.install(&Skill::background().needs(&["notify"])).await;
    let ((node, app), caller) = (world.serve(App).await, json!({"user": "ann"}));
    let start = json!({"skill": PROBE, "input": {"steps": [["ask-number", "How many?"]]}, "caller": caller});
    let reply = format!(
        "POST /v1/sessions/{}/reply",
        text(&node.ok(&app, "POST /v1/sessions", start).await["id"])
    );
    assert_eq!(
        node.refusal(&app, &reply, json!({"input": "many", "caller": caller})).await,
        "400 invalid_input"
    );
    assert_eq!(
        node.ok(&app, &reply, json!({"input": "3", "caller": caller})).await["output"],
        json!([3])
    );

    let input = json!({"steps": [["notify", "Welcome"]]});
    let schedule = json!({"skill": PROBE, "tool": "run", "when": {"event": "signup"}, "input": input, "caller": caller});
    node.ok(&app, "POST /v1/schedules", schedule).await;
    let typed = json!({"skill": PROBE, "tool": "run", "when": {"at": "2099-01-31 18:00"}, "input": input, "caller": {"tz": "Europe/Oslo"}});
    assert_eq!(node.ok(&app, "POST /v1/schedules", typed).await["next_at"], "2099-01-31T17:00:00Z");
    node.ok(&app, "POST /v1/events", json!({"name": "signup", "caller": caller})).await;
    let message =
        node.ok(&app, "POST /v1/notifications/take", json!({"wait": true})).await["items"][0]
            .take();
    assert_eq!(message["text"], "Welcome");
    node.ok(&app, &format!("POST /v1/notifications/{}/ack", text(&message["id"])), Value::Null)
        .await;
    assert_eq!(node.get(&app, "/v1/notifications?user=ann").await["items"], json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_is_opened_given_a_file_and_verified() {
    let world = World::new().await;
    world.install(&Skill::verifier()).await;
    let (node, admin) = world.serve(Admin).await;
    let config = json!({"config": {"steps": [["echo", {"verdict": "pass", "reasons": []}]]}});
    node.ok(&admin, "PUT /v1/skills/acme/check/scopes/system/binding", config).await;
    let contract = json!({"goal": "Report", "criteria": [{"id": "sums", "text": "They add up"}], "verifier": "acme/check"});
    let task = node
        .ok(&admin, "POST /v1/tasks", json!({"contract": contract, "caller": {"user": "ann"}}))
        .await;
    let task = format!("/v1/tasks/{}", text(&task["id"]));
    let file = node.send_bytes(&admin, &format!("PUT {task}/artifacts/report.csv"), "a,b").await.1;
    assert_eq!(node.get(&admin, &format!("{task}/artifacts/report.csv")).await, "a,b");
    let claim = format!("POST {task}/claim");
    assert_eq!(node.refusal(&admin, &claim, json!({"evidence": []})).await, "422 unverified");
    let evidence = json!([{"criterion": "sums", "kind": "observed", "artifact": "report.csv", "digest": file["digest"]}]);
    assert_eq!(node.ok(&admin, &claim, json!({"evidence": evidence})).await["stage"], "completed");
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_hold_each_item_once() {
    let world = stocked(World::new().await).await;
    world.install(&Skill::probe()).await;
    for _ in 0..6 {
        world.start(json!([])).await;
    }
    // Reading them writes the batch of records, which the server's process could not see yet.
    assert_eq!(world.runs().await.len(), 6);
    let (node, admin) = world.serve(Admin).await;
    for listing in ["skills", "sessions", "runs", "audit", "stats"] {
        let whole = node.get(&admin, &format!("/v1/{listing}")).await["items"].take();
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = node.get(&admin, &format!("/v1/{listing}?limit=2{cursor}")).await;
            items.extend(page["items"].as_array().unwrap().clone());
            let Some(next) = page["next"].as_str() else { break };
            cursor = format!("&cursor={next}");
        }
        assert!(!items.is_empty(), "{listing}");
        assert_eq!(json!(items), whole, "{listing}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn failures_have_their_status_and_are_counted_and_logged() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let (node, admin) = world.serve(Admin).await;
    for (body, expected) in [
        (json!({"tool": "run"}), "400 invalid_input"),
        (json!({"tol": "run"}), "400 invalid_input"),
        (json!({"tool": "none"}), "404 not_found"),
        (json!({"tool": "run", "input": {"steps": [["panic", "oh"]]}}), "422 trap"),
        (
            json!({"tool": "run", "attachments": [{"name": "a", "content": "?"}]}),
            "400 invalid_input",
        ),
    ] {
        assert_eq!(node.refusal(&admin, CALL, body).await, expected);
    }
    assert_eq!(
        node.send_bytes(&admin, CALL, "\u{feff}{\"tool\": \"run\",\r\n\"input\": {\"steps\": []}}")
            .await
            .0,
        200
    );
    let repeated = r#"{"tool": "run", "input": {"steps": [], "steps": []}}"#;
    let (status, body) = node.send_bytes(&admin, CALL, repeated).await;
    assert!(status == 400 && body.to_string().contains("given twice"), "{body}");

    assert_eq!(node.refusal(&admin, "GET /v1/turn", Value::Null).await, "405 not_found");
    assert_eq!(
        node.refusal(&admin, "POST /v1/offers?user=ann", Value::Null).await,
        "400 invalid_input"
    );
    let metrics = node.get(&admin, "/metrics").await;
    for line in [
        r#"skillhost_http_requests_total{route="POST /v1/skills/{publisher}/{name}/call",status="400"} 4"#,
        r#"skillhost_calls_total{skill="acme/probe",status="failed",error="trap"} 1"#,
        "skillhost_free_places 64",
    ] {
        assert!(text(&metrics).contains(line), "{line} is not in {}", text(&metrics));
    }
    let intervals = node.get(&admin, "/v1/timeline?since=1h").await["items"].take();
    let total = |name: &str| {
        intervals.as_array().unwrap().iter().map(|it| it[name].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!((total("completed"), total("failed")), (1, 1));
    assert!(node.log().lines().map(parse::<Value>).any(|entry| entry["status"] == 422));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_variable_overrides_the_config_file() {
    let world = World::with("[ceilings]\ninput_kb = 100", |builder| builder).await;
    world.install(&Skill::probe()).await;
    let call = format!(
        r#"call acme/probe --tool run --input {{"steps":[["echo","{}"]]}}"#,
        "x".repeat(2000)
    );
    world.cli().ok(&call);
    refused(world.cli().with("SKILLHOST__CEILINGS__INPUT_KB", "1").json(&call), TooLarge, "1024");
    refused(
        world.cli().with("SKILLHOST__CEILINGS__INPUT", "1").json(&call),
        InvalidInput,
        "SKILLHOST__CEILINGS__INPUT",
    );
    refused(
        world.cli().with("SKILLHOST__SERVER__LISTEN", "nowhere").json("serve"),
        InvalidInput,
        "cannot listen on nowhere",
    );
}
