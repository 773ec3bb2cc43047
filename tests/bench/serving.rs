//! What HTTP and MCP add to a call, and what a large catalog adds to a start.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout};
use std::time::Instant;

use skillhost::KeyRole;

use crate::calls::{ID, SPAN, input, percentiles, world};
use crate::support::*;

const CONNECTIONS: usize = 16;

struct Mcp(Child, BufReader<ChildStdout>);

impl Mcp {
    fn start(world: &World) -> Self {
        let mut child = world.cli().command("mcp --user ann").spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut mcp = Self(child, output);
        let about = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
        mcp.ask(&request("initialize", about));
        mcp.send("{\"jsonrpc\": \"2.0\", \"method\": \"notifications/initialized\"}\n");
        mcp
    }

    fn send(&mut self, line: &str) {
        self.0.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    fn ask(&mut self, line: &str) -> String {
        let mut answer = String::new();
        self.send(line);
        self.1.read_line(&mut answer).unwrap();
        assert!(answer.contains("\"result\"") && !answer.contains("\"isError\":true"), "{answer}");
        answer
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn request(method: &str, params: Value) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
}

pub async fn mcp() {
    let (world, _) = world().await;
    let (mut mcp, mut times) = (Mcp::start(&world), [Vec::new(), Vec::new()]);
    let lines = [
        request("ping", json!({})),
        request("tools/call", json!({"name": "acme__stats__stats", "arguments": input()})),
    ];
    for round in 0..40 {
        times[round % 2].extend((0..1000).map(|_| {
            let start = Instant::now();
            mcp.ask(&lines[round % 2]);
            start.elapsed()
        }));
    }
    let [[ping, _], [call, _]] = times.map(percentiles);
    println!("\nMCP on stdio, p50: ping {ping:.0} µs, call {call:.0} µs, {:.2}×", call / ping);
}

/// Sends `request` again and again on one connection, and counts the answers.
fn hammer(address: &str, request: &str, start: Instant) -> usize {
    let (mut stream, mut answer, mut count) = (TcpStream::connect(address).unwrap(), [0; 4096], 0);
    stream.set_nodelay(true).unwrap();
    while start.elapsed() < SPAN {
        stream.write_all(request.as_bytes()).unwrap();
        let length = stream.read(&mut answer).unwrap();
        assert!(answer.starts_with(b"HTTP/1.1 200") && answer[..length].ends_with(b"}"));
        count += 1;
    }
    count
}

pub async fn http() {
    let (world, _) = world().await;
    let key = world.api_key(KeyRole::App).await;
    let node = Node::start(&world.cli().with("SKILLHOST__SERVER__REQUESTS_PER_SECOND", "1000000"));
    let body = json!({"input": input(), "caller": ann()}).to_string();
    let call = format!(
        "POST /v1/skills/{ID}/call HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {key}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let (requests, mut counts) = (["GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n", &call], [0, 0]);
    for round in 0..6 {
        let (start, address) = (Instant::now(), &node.address);
        std::thread::scope(|scope| {
            let clients: Vec<_> = (0..CONNECTIONS)
                .map(|_| scope.spawn(|| hammer(address, requests[round % 2], start)))
                .collect();
            counts[round % 2] +=
                clients.into_iter().map(|client| client.join().unwrap()).sum::<usize>();
        });
    }
    let [health, calls] = counts.map(|count| count as f64 / 3.0 / SPAN.as_secs_f64());
    println!(
        "HTTP on {CONNECTIONS} connections: /healthz {health:.0} a second, calls {calls:.0}, {:.2}×",
        calls / health
    );
}

pub async fn start_up() {
    let world = World::new().await;
    for n in 0..1000 {
        world
            .publish(&Skill::prebuilt(
                &format!("acme/s{n}"),
                wat::running(&format!("(drop (i32.const {n}))")),
            ))
            .await;
    }
    world.unshare_cache();
    let start = Instant::now();
    let mut mcp = Mcp::start(&world);
    let ready = start.elapsed();
    assert_eq!(mcp.ask(&request("tools/list", json!({}))).matches("__run\"").count(), 1000);
    let listed = start.elapsed();
    world.serve(KeyRole::App).await.0.get("", "/healthz?ready=true").await;
    let compiled = files_under(&world.home().join("cache")).len();
    println!(
        "With 1,000 skills: initialized after {ready:.0?}, listed after {listed:.0?}, {compiled} compiled"
    );
}
