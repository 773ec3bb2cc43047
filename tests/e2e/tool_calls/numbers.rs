//! No integer is rounded on its way in or out.

use skillhost::{HostToolCall, KeyRole};

use super::*;

const TOO_WIDE: [&str; 4] = [
    "18446744073709551616",
    "-9223372036854775809",
    "100000000000000000001",
    "1000000000000000000000000000000",
];
/// The last is how JavaScript writes the float 1e20.
const EXACT: &str = r#"{"a":[18446744073709551615,-9223372036854775808,1e30,0.12345678901234567890123,"18446744073709551616",100000000000000000000]}"#;

#[tokio::test(flavor = "multi_thread")]
async fn an_integer_beyond_64_bits_is_refused_on_every_way_in() {
    let world = World::new().await;
    world.publish(&echo(json!({}))).await;
    let ((node, key), mut server) = (world.serve(KeyRole::App).await, Stdio::start(&world, "mcp"));
    let post = async |input: &str| {
        let body = format!(r#"{{"input":{input}}}"#);
        node.send_bytes(&key, "POST /v1/skills/acme/echo/call", body).await
    };
    for number in TOO_WIDE {
        let input = format!(r#"{{"a":[{number}]}}"#);
        refused(
            world.cli().json(&format!("call acme/echo --input {input}")),
            InvalidInput,
            "64 bits",
        );
        let (over_http, over_mcp) =
            (post(&input).await, mcp_refusal(&node, &key, tool_call(ECHO, &input)).await);
        assert_eq!((over_http.0, over_mcp.0), (400, 400));
        for answer in [over_http.1, over_mcp.1, server.ask(tool_call(ECHO, &input))] {
            assert!(answer["error"]["message"].as_str().unwrap().contains("64 bits"), "{answer}");
        }
    }
    let exact: Value = parse(EXACT);
    assert_eq!(post(EXACT).await.1["output"], exact);
    assert_eq!(server.ask(tool_call(ECHO, EXACT))["result"]["structuredContent"], exact);
    assert_eq!(world.cli().ok(&format!("call acme/echo --input {EXACT}"))["output"], exact);
}

#[tokio::test]
async fn a_guest_cannot_hand_one_over() {
    let tool = async |call: HostToolCall| Ok(call.input);
    let world = World::with("", |builder| builder.tool("echo", tool)).await;
    let text = format!("[{}]", TOO_WIDE[0]);
    let body = format!(
        "(i64.store $memory (i32.const 64) (i64.const {})) (i64.store $memory (i32.const 72) (i64.const {}))
        (i64.store $memory (i32.const 80) (i64.const {})) (local.set $text (i32.const 64)) (local.set $length (i32.const 24))",
        word(&text, 0),
        word(&text, 1),
        word(&text, 2)
    );
    world.publish(&Skill::prebuilt("acme/wide", wat::running(&body))).await;
    let call = Call::new(parse("acme/wide"), json!({}), ann());
    refused(world.host.call(call).await, InvalidOutput, "64 bits");

    world.install(&Skill::probe().needs(&["tool:echo"])).await;
    assert_eq!(world.step(json!(["tool", "echo", u64::MAX])).await.unwrap(), u64::MAX);
    refused(world.step(json!(["tool.wide", "echo"])).await, SkillFailed, "64 bits");
}

/// Eight bytes of `text`, with spaces after its end.
fn word(text: &str, place: usize) -> i64 {
    i64::from_le_bytes(format!("{text:24}").as_bytes()[8 * place..][..8].try_into().unwrap())
}

#[tokio::test]
async fn a_schema_may_still_have_such_a_bound() {
    let world = World::new().await;
    let schema = format!(r#"{{"properties": {{"n": {{"maximum": {}}}}}}}"#, u128::MAX);
    world.publish(&echo(json!({})).file("input.json", schema)).await;
    let call = |n: f64| world.host.call(Call::new(parse("acme/echo"), json!({"n": n}), ann()));
    call(1e30).await.unwrap();
    refused(call(1e40).await, InvalidInput, "maximum");
}
