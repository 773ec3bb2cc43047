//! MCP as clients really speak it: from browsers, with bad lines, and reading one page.

use skillhost::KeyRole;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_line_that_cannot_be_read_gets_an_answer_and_the_next_is_served() {
    let world = World::new().await;
    world.publish(&echo(json!({}))).await;
    let mut server = Stdio::start(&world, "mcp");
    let (parse_error, invalid) = (-32700, -32600);
    let long = format!(r#"{{"a":"{}"}}"#, "x".repeat(17 << 20));
    for (line, id, code, words) in [
        (tool_call(ECHO, r#"{"a":"\ud83d"}"#), json!(7), invalid, "hex escape"),
        (tool_call(ECHO, r#"{"a":1,"a":2}"#), json!(7), invalid, "given twice"),
        (tool_call(ECHO, r#"{"a":1e999}"#), json!(7), invalid, "out of range"),
        (tool_call(ECHO, &long), json!(7), invalid, "bytes at most"),
        (r#"{"jsonrpc":"1.0","id":"a","method":"ping"}"#.into(), json!("a"), invalid, ""),
        (r#"{"jsonrpc":"2.0","id":8,"method":"pi"#.into(), json!(8), parse_error, ""),
        ("hello".into(), Value::Null, parse_error, ""),
    ] {
        let answer = server.refusal(&line).unwrap_or_else(|| panic!("no answer to {line:.80}"));
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{answer}");
        assert!(answer["error"]["message"].as_str().unwrap().contains(words), "{answer}");
    }
    let not_utf8 =
        b"{\"jsonrpc\":\"2.0\",\"method\":\"ping\",\"params\":{\"a\":\"\xff\"},\"id\":9}";
    assert_eq!(server.refusal(not_utf8).unwrap()["id"], 9);
    for owed_nothing in [
        " \r",
        r#"{"jsonrpc":"2.0","method":"notifications/x","params":{"a":"\ud83d"}}"#,
        r#"{"jsonrpc":"2.0","id":3,"result":{"a":"\ud83d"}}"#,
    ] {
        assert_eq!(server.refusal(owed_nothing), None);
    }
    let marked = format!("\u{feff}{}\r", tool_call(ECHO, r#"{"a":"\ud83d\ude00"}"#));
    assert_eq!(server.ask(marked)["result"]["structuredContent"], json!({"a": "😀"}));
}

#[tokio::test(flavor = "multi_thread")]
async fn over_http_a_repeated_key_is_refused_too() {
    let world = World::new().await;
    let (node, key) = world.serve(KeyRole::App).await;
    let (status, answer) = mcp_refusal(&node, &key, tool_call(ECHO, r#"{"a":1,"a":2}"#)).await;
    assert_eq!((status, &answer["id"], &answer["error"]["code"]), (400, &json!(7), &json!(-32600)));
    assert!(answer["error"]["message"].as_str().unwrap().contains("given twice"));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_listed_origin_passes_a_browsers_preflight() {
    const LISTED: &str = "https://chat.example";
    let world = World::with(&format!("[server]\nmcp_origins = ['{LISTED}']"), |it| it).await;
    let (node, key) = world.serve(KeyRole::App).await;
    let send = async |request: reqwest::RequestBuilder, origin: &str| {
        let response = request.header("origin", origin).send().await.unwrap();
        assert!(!response.headers().contains_key("access-control-allow-credentials"));
        let allowed = response.headers().get("access-control-allow-origin");
        (response.status().as_u16(), allowed.map(|allowed| allowed == origin))
    };
    for line in ["OPTIONS /mcp", "OPTIONS /mcp/search"] {
        assert_eq!(send(node.request("", line), LISTED).await, (204, Some(true)));
        assert_eq!(send(node.request("", line), "https://other.example").await, (403, None));
    }
    assert_eq!(send(node.request("", "OPTIONS /v1/turn"), LISTED).await.1, None);
    let hello = |key| mcp_post(&node, key, initialize().to_string());
    assert_eq!(send(hello(&key), LISTED).await, (200, Some(true)));
    assert_eq!(send(hello(""), LISTED).await, (401, Some(true)));
}

#[tokio::test(flavor = "multi_thread")]
async fn skills_with_nothing_to_list_do_not_fill_a_page() {
    let world = World::new().await;
    for n in 0..1001 {
        world.publish(&Skill::prompt(&format!("acme/a{n:04}"), "Be kind.")).await;
    }
    world.publish(&Skill::probe()).await;
    let mut server = Stdio::start(&world, "mcp");
    let page = server.request("tools/list", json!({}));
    let names: Vec<_> = page["tools"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    for name in ["acme__probe__run", "start_workflow", "task_show"] {
        assert!(names.contains(&&json!(name)), "{names:?}");
    }
    assert!(page["nextCursor"].is_null());

    let first = server.request("prompts/list", json!({}));
    let second = server.request("prompts/list", json!({"cursor": first["nextCursor"]}));
    assert_eq!(first["prompts"].as_array().unwrap().len(), 1000);
    assert_eq!(second["prompts"].as_array().unwrap().len(), 1);
    assert!(second["prompts"][0]["name"] == "acme__a1000" && second["nextCursor"].is_null());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bundles_tool_says_what_it_is_for_and_a_result_carries_its_warnings() {
    let world = World::new().await;
    world.import_bundle("tides", &[]).await;
    world.publish(&echo(json!({}))).await;
    let id = world.host.named_call(ECHO, Value::Null, ann()).await.unwrap().skill;
    world.operator.deprecate(&id, "use another").await.unwrap();
    let mut server = Stdio::start(&world, "mcp");
    let tools = server.request("tools/list", json!({}))["tools"].take();
    let run = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "local__tides__run");
    let description = run.unwrap()["description"].as_str().unwrap();
    assert!(description.starts_with("About tides.") && description.contains("`cat SKILL.md`"));
    let result = server.request("tools/call", json!({"name": ECHO, "arguments": {}}));
    assert!(result["content"][1]["text"].as_str().unwrap().contains("use another"), "{result}");
}
