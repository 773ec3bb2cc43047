//! JSON that swells when it is parsed, from clients and from guests.

use futures_util::future::join_all;
use skillhost::{HostToolCall, KeyRole};

use super::*;

const MIB: usize = 1 << 20;
const CALL: &str = "POST /v1/skills/acme/echo/call";
/// So that nothing gives up on a slow machine.
const PATIENT: &str = "[concurrency]\nqueue_timeout_ms = 600_000";

/// The most that the process with this id has had resident.
fn peak_mb(process: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    parse::<usize>(status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap()) / 1024
}

/// An object that holds `item` so many times.
fn many(item: &str, count: usize) -> String {
    format!(r#"{{"a":[{}{item}]}}"#, format!("{item},").repeat(count - 1))
}

/// Within every limit, and 70 MB once it is parsed.
fn heavy() -> String {
    many(r#"{"":0}"#, 99_000)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_of_too_many_values_is_refused_before_it_is_parsed() {
    let world = World::new().await;
    let ((node, key), mut server) = (world.serve(KeyRole::App).await, Stdio::start(&world, "mcp"));
    let processes = [node.process.id(), server.process.id()];
    let before = processes.map(peak_mb);
    let body = format!(r#"{{"input":{}}}"#, many("[0]", 47 * MIB / 4));
    assert_eq!(node.send_bytes(&key, CALL, body).await.0, 413);
    for input in [many("[0]", 1_300_000), many("0", 2_100_000), many("{}", 100_000)] {
        assert_eq!(node.send_bytes(&key, CALL, format!(r#"{{"input":{input}}}"#)).await.0, 413);
        assert_eq!(mcp_refusal(&node, &key, tool_call(ECHO, &input)).await.0, 413);
        assert_eq!(server.ask(tool_call(ECHO, &input))["error"]["data"]["code"], "too_large");
        write(world.folder.path().join("input.json"), input);
        refused(world.cli().json("call acme/echo --input @input.json"), TooLarge, "at most");
    }
    let grown = [0, 1].map(|n| peak_mb(processes[n]) - before[n]);
    // The allocator holds on to some of the 47 MiB body's copies. Parsing even the smaller ones would take over 200.
    assert!(grown[0] < 160 && grown[1] < 60, "{grown:?} MB");
}

#[tokio::test(flavor = "multi_thread")]
async fn heavy_bodies_take_turns() {
    let world = World::with(PATIENT, |builder| builder).await;
    world.publish(&echo(json!({}))).await;
    let (node, key) = world.serve(KeyRole::App).await;
    let before = peak_mb(node.process.id());
    let body = format!(r#"{{"input":{}}}"#, heavy());
    let post =
        || async { node.request(&key, CALL).body(body.clone()).send().await.unwrap().status() };
    assert_eq!(join_all((0..12).map(|_| post())).await, [200; 12]);
    let grown = peak_mb(node.process.id()) - before;
    assert!(grown < 600, "{grown} MB");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_heavy_body_that_finds_no_room_in_time_is_busy() {
    let world = World::with("[concurrency]\nqueue_timeout_ms = 100", |builder| builder).await;
    let slow = Server::start(|_, _| Answer::Never).await;
    world.install(&Skill::probe().needs(&[&slow.permission()]).timeout(60_000)).await;
    let (node, key) = world.serve(KeyRole::App).await;
    let body = |steps: Value| {
        format!(r#"{{"tool":"run","input":{{"steps":{steps},"ignored":{}}}}}"#, heavy())
    };
    let line = "POST /v1/skills/acme/probe/call";
    let holder = node.request(&key, line).body(body(json!([["http", "GET", slow.url("/")]])));
    let holder = tokio::spawn(holder.send());
    eventually("the first call runs", async || slow.connections() == 1).await;
    let (status, answer) = node.send_bytes(&key, line, body(json!([]))).await;
    assert_eq!((status, &answer["error"]["code"]), (503, &json!("busy")));
    assert_eq!(node.run(&key, json!([])).await.0, 200);
    holder.abort();
    eventually("there is room", async || {
        node.send_bytes(&key, line, body(json!([]))).await.0 == 200
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_mcp_session_keeps_no_heavy_message() {
    let world = World::with(PATIENT, |builder| builder).await;
    world.publish(&echo(json!({}))).await;
    let (node, key) = world.serve(KeyRole::App).await;
    let opened = mcp_post(&node, &key, initialize().to_string()).send().await.unwrap();
    let session = &opened.headers()["mcp-session-id"];
    let send = async |message: String| {
        let response = mcp_post(&node, &key, message).header("mcp-session-id", session).send();
        response.await.unwrap().text().await.unwrap()
    };
    send(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#.into()).await;
    let before = peak_mb(node.process.id());
    let call = |n| send(tool_call(ECHO, &heavy()).replace(r#""id":7"#, &format!(r#""id":{n}"#)));
    for answer in join_all((1..=12).map(call)).await {
        assert!(answer.contains("structuredContent"), "{answer:.500}");
    }
    let grown = peak_mb(node.process.id()) - before;
    assert!(grown < 700, "{grown} MB");
}

/// Its output is a list that has these eight bytes so many times, and then a zero.
fn producer(id: &str, item: &[u8; 8], count: usize) -> Skill {
    let (item, end) = (i64::from_le_bytes(*item), 8 * count);
    let body = format!(
        "(i32.store8 $memory (i32.const 8191) (i32.const 91))
        (loop $again (i64.store $memory offset=8192 (local.get $n) (i64.const {item}))
            (br_if $again (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 8))) (i32.const {end}))))
        (i32.store16 $memory offset=8192 (local.get $n) (i32.const 0x5d30))
        (local.set $text (i32.const 8191)) (local.set $length (i32.const {}))",
        end + 3
    );
    Skill::prebuilt(id, wat::component(ROOMY, &body, "")).timeout(60_000)
}

#[tokio::test(flavor = "multi_thread")]
async fn guests_output_is_held_to_the_same_limits_and_takes_turns() {
    let world = World::with(PATIENT, |builder| builder).await;
    world.publish(&producer("acme/swollen", b"[0],[0],", 500_000)).await;
    world.publish(&producer("acme/heavy", br#"{"a":0},"#, 99_000)).await;
    let (node, key) = world.serve(KeyRole::App).await;
    let before = peak_mb(node.process.id());
    let call = async |name: &str| {
        let request = node.request(&key, &format!("POST /v1/skills/acme/{name}/call"));
        request.send().await.unwrap().status()
    };
    assert_eq!(join_all((0..8).map(|_| call("swollen"))).await, [413; 8]);
    assert_eq!(join_all((0..16).map(|_| call("heavy"))).await, [200; 16]);
    let grown = peak_mb(node.process.id()) - before;
    assert!(grown < 600, "{grown} MB");
}

#[tokio::test]
async fn so_is_what_a_guest_passes_on() {
    let count = async |call: HostToolCall| Ok(json!(call.input["a"].as_array().map(Vec::len)));
    let world = World::with("", |builder| builder.tool("count", count)).await;
    let probe = Skill::probe().needs(&["tool:count", "skill:acme/echo"]).timeout(60_000);
    world.publish(&echo(json!({}))).await;
    world.install(&probe).await;
    for (step, name) in [("tool.lists", "count"), ("skill.lists", "acme/echo")] {
        refused(world.step(json!([step, name, 300_000])).await, TooLarge, "250000 arrays");
        // Three do not fit the room together, so each must have given its share back.
        let steps = json!(vec![json!([step, name, 240_000]); 3]);
        assert_eq!(
            world.run(PROBE, ann(), steps).await.unwrap(),
            json!([240_000, 240_000, 240_000])
        );
    }
}
