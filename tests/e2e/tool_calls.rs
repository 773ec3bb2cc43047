//! What chat models send, and what they and MCP clients are handed.

mod explicit;
mod inputs;
mod mcp;
mod memory;
mod numbers;
mod schemas;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout};

use crate::support::*;

const ECHO: &str = "acme__echo__run";
/// Items of a module that give it 6 MiB of memory.
const ROOMY: &str = "(func $grow (drop (memory.grow (i32.const 100)))) (start $grow)";

/// `acme/echo`, whose output is the very text of its input.
fn echo(input_schema: Value) -> Skill {
    let body = "(local.set $text (local.get 2)) (local.set $length (local.get 3))";
    Skill::prebuilt("acme/echo", wat::component(ROOMY, body, ""))
        .table("input_schema = 'input.json'")
        .file("input.json", input_schema.to_string())
}

fn initialize() -> Value {
    let client = json!({"name": "test", "version": "1"});
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}})
}

/// A request with the id 7, which comes last as some clients write it.
fn tool_call(name: &str, arguments: &str) -> String {
    format!(
        r#"{{"method":"tools/call","params":{{"name":"{name}","arguments":{arguments}}},"jsonrpc":"2.0","id":7}}"#
    )
}

/// A running `skillhost mcp`.
struct Stdio {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Stdio {
    fn start(world: &World, command: &str) -> Self {
        let mut command = world.cli().command(command);
        let mut process = command.stderr(std::process::Stdio::null()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let mut server = Self { process, output };
        server.ask(initialize().to_string());
        server.tell(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
        server
    }

    fn tell(&mut self, line: impl AsRef<[u8]>) {
        self.process.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    fn hear(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        parse(&line)
    }

    fn ask(&mut self, line: impl AsRef<[u8]>) -> Value {
        self.tell(line);
        self.hear()
    }

    /// What a line gets at once, if anything.
    fn refusal(&mut self, line: impl AsRef<[u8]>) -> Option<Value> {
        self.tell(line);
        let first = self.ask(r#"{"jsonrpc": "2.0", "id": "after", "method": "ping"}"#);
        (first["id"] != "after").then(|| {
            assert_eq!(self.hear()["id"], "after", "{first}");
            first
        })
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let mut answer = self.ask(request.to_string());
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Value {
        let mut result = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        assert_ne!(result["isError"], true, "{result}");
        result["structuredContent"].take()
    }
}

impl Drop for Stdio {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn mcp_post(node: &Node, key: &str, body: impl Into<reqwest::Body>) -> reqwest::RequestBuilder {
    node.request(key, "POST /mcp")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .body(body)
}

/// The status and the body that a message gets which never reaches a session.
async fn mcp_refusal(node: &Node, key: &str, body: String) -> (u16, Value) {
    let response = mcp_post(node, key, body).send().await.unwrap();
    (response.status().as_u16(), parse(&response.text().await.unwrap()))
}

#[tokio::test]
async fn a_hidden_tool_is_for_triggers_and_programs_and_not_for_models() {
    let world = World::new().await;
    let hide = "[[tools]]\nname = 'keyed'\nhidden = true";
    world.install(&Skill::background().table(hide)).await;
    let offer = world.host.offer(&parse(PROBE), &ann()).await.unwrap();
    let offered: Vec<_> = offer.tools.iter().map(|tool| tool.tool.as_str()).collect();
    assert_eq!(offered, ["approved", "before_call", "run", "verify"]);
    let named = world.host.named_call("acme__probe__unlisted", json!({"steps": []}), ann()).await;
    refused(world.host.call(named.unwrap()).await, NotFound, "for models");
    world.host.call(script(PROBE, ann(), json!([])).tool("unlisted")).await.unwrap();
    let due = skillhost::When::At(skillhost::Timestamp::UNIX_EPOCH);
    let mut schedule = skillhost::NewSchedule::new(parse(PROBE), due, ann());
    (schedule.tool, schedule.input) = (Some("unlisted".into()), json!({"steps": []}));
    world.host.schedule(schedule).await.unwrap();
    assert_eq!(world.drain().await.completed, 1);
}

#[tokio::test]
async fn a_tool_that_only_an_ungranted_version_has_names_the_missing_grant() {
    let world = World::new().await;
    world.install(&Skill::prebuilt(PROBE, wat::running(""))).await;
    world.publish(&Skill::probe().version("2.0.0").needs(&["kv"])).await;
    let call = async |tool| world.host.call(script(PROBE, ann(), json!([])).tool(tool)).await;
    let error = refused(call("unlisted").await, PermissionRequired, "unlisted is new in 2.0.0");
    assert_eq!(error.missing_permissions(), [parse("kv")]);
    refused(call("other").await, NotFound, "no tool");
    world.grant(PROBE, "kv", "user:ann").await;
    call("unlisted").await.unwrap();
}
