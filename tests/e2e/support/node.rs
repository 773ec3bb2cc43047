//! A running `skillhost serve`.

use std::io::BufRead;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use skillhost::{KeyRole, KeyTerms};
use tempfile::NamedTempFile;

use super::*;

pub struct Node {
    pub address: String,
    pub process: Child,
    client: reqwest::Client,
    log: NamedTempFile,
}

impl World {
    pub async fn api_key(&self, role: KeyRole) -> String {
        self.operator.create_api_key(KeyTerms::new(role)).await.unwrap().key
    }

    /// A node on this home, and a key for it.
    pub async fn serve(&self, role: KeyRole) -> (Node, String) {
        let key = self.api_key(role).await;
        (Node::start(&self.cli()), key)
    }
}

impl Node {
    pub const SERVE: &str = "serve --listen 127.0.0.1:0 --json";

    pub fn start(cli: &Cli) -> Self {
        Self::spawn(&mut cli.command(Self::SERVE))
    }

    /// `command` runs [`Self::SERVE`], with its standard output piped.
    pub fn spawn(command: &mut Command) -> Self {
        let (log, mut line) = (NamedTempFile::new().unwrap(), String::new());
        let mut process = command.stderr(log.reopen().unwrap()).spawn().unwrap();
        std::io::BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = parse::<Value>(&line)["listening"].as_str().expect(&line).into();
        Self {
            address,
            process,
            client: reqwest::Client::builder().no_proxy().build().unwrap(),
            log,
        }
    }

    /// `line` is a method and a path. An empty key is none.
    pub fn request(&self, key: &str, line: &str) -> reqwest::RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let request = self.client.request(parse(method), format!("http://{}{path}", self.address));
        if key.is_empty() { request } else { request.bearer_auth(key) }
    }

    pub async fn send_bytes(
        &self,
        key: &str,
        line: &str,
        body: impl Into<Vec<u8>>,
    ) -> (u16, Value) {
        let response = self.request(key, line).body(body.into()).send().await.unwrap();
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        (status, serde_json::from_str(&text).unwrap_or(text.into()))
    }

    pub async fn send(&self, key: &str, line: &str, body: Value) -> (u16, Value) {
        self.send_bytes(key, line, if body.is_null() { String::new() } else { body.to_string() })
            .await
    }

    pub async fn ok(&self, key: &str, line: &str, body: Value) -> Value {
        let (status, answer) = self.send(key, line, body).await;
        assert_eq!(status, 200, "{line}: {answer}\n{}", self.log());
        answer
    }

    pub async fn get(&self, key: &str, path: &str) -> Value {
        self.ok(key, &format!("GET {path}"), Value::Null).await
    }

    /// The status and the error's code, as in `403 denied`.
    pub async fn refusal(&self, key: &str, line: &str, body: Value) -> String {
        let (status, answer) = self.send(key, line, body).await;
        format!("{status} {}", answer["error"]["code"].as_str().unwrap_or_default())
    }

    /// Has the usual probe run `steps` for ann.
    pub async fn run(&self, key: &str, steps: Value) -> (u16, Value) {
        let call = json!({"tool": "run", "input": {"steps": steps}, "caller": {"user": "ann"}});
        self.send(key, "POST /v1/skills/acme/probe/call", call).await
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
