//! Calls, steps and jobs that write, through the binary: beside another build of it, and beside DBOS Transact.
//!
//! `SKILLHOST_BENCH_BASELINE` names the other build.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use skillhost::SigningKey;

use crate::support::*;

const CLIENTS: usize = 32;
const STEPS: usize = 20;
const JOBS: usize = 1600;
const ROUNDS: usize = 3;
const SPAN: Duration = Duration::from_secs(2);

/// One build, with a home and a database of its own.
struct Build {
    binary: PathBuf,
    folder: tempfile::TempDir,
    database: Option<String>,
    key: String,
}

impl Build {
    async fn new(binary: PathBuf) -> Self {
        let (folder, database) = (tempfile::tempdir().unwrap(), World::new_database().await);
        write(
            folder.path().join("probe.skill"),
            Skill::background().needs(&["kv"]).signed(&SigningKey::generate()).to_bytes(),
        );
        let mut build = Self { binary, folder, database, key: String::new() };
        build.run("install probe.skill --yes");
        build.key = build.run("apikey create --role app")["key"].as_str().unwrap().into();
        build
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .args(line.split(' '))
            .current_dir(&self.folder)
            .env("SKILLHOST_HOME", "home")
            .stdout(Stdio::piped());
        command.env("SKILLHOST_DATABASE", self.database.clone().unwrap_or_default());
        command
    }

    fn run(&self, line: &str) -> Value {
        let output = self.command(line).arg("--json").output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// How many requests a second these many clients get answered, each for a user of its own.
    fn rate(
        &self,
        node: &Node,
        clients: usize,
        path: &str,
        body: &Value,
        go_on: impl Fn(usize, Duration) -> bool + Sync,
    ) -> f64 {
        let (start, address) = (Instant::now(), &node.address);
        let client = |number: usize| {
            let mut body = body.clone();
            body["caller"] = json!({"user": format!("user-{number}")});
            let (body, key) = (body.to_string(), &self.key);
            let request = format!(
                "POST {path} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {key}\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
            stream.get_ref().set_nodelay(true).unwrap();
            (0..)
                .take_while(|count| go_on(*count, start.elapsed()))
                .map(|_| ask(&mut stream, &request))
                .filter(|done| *done)
                .count()
        };
        let answered: usize = std::thread::scope(|scope| {
            let threads: Vec<_> =
                (0..clients).map(|number| scope.spawn(move || client(number))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        answered as f64 / start.elapsed().as_secs_f64()
    }

    /// The rates of the rows of the table.
    fn measure(&self) -> [f64; 5] {
        let (node, write) = (
            Node::spawn(self.command(Node::SERVE).arg("--no-worker")),
            json!(["kv.increment", "n", 1]),
        );
        let timed = |clients, path, body: Value| {
            self.rate(&node, clients, path, &body, |_, time| time < SPAN)
        };
        let (call, calling) = (
            "/v1/skills/acme/probe/call",
            |count| json!({"tool": "run", "input": {"steps": vec![&write; count]}}),
        );
        self.rate(&node, CLIENTS, call, &calling(1), |count, _| count < 5);
        let calls = [
            timed(1, call, calling(1)),
            timed(1, call, calling(10)),
            timed(CLIENTS, call, calling(1)),
        ];

        let steps: Vec<_> =
            (0..STEPS).flat_map(|_| [json!(["goto"]), write.clone()]).skip(1).collect();
        let steps =
            timed(CLIENTS, "/v1/sessions", json!({"skill": PROBE, "input": {"steps": steps}}))
                * STEPS as f64;

        let job = json!({"skill": PROBE, "tool": "run", "input": {"steps": [write]}, "when": {"at": "2000-01-01T00:00:00Z"}});
        self.rate(&node, CLIENTS, "/v1/schedules", &job, |count, _| count < JOBS / CLIENTS);
        drop(node);
        let start = Instant::now();
        assert_eq!(self.run("worker --once")["completed"], JOBS);
        [calls[0], calls[1], calls[2], steps, JOBS as f64 / start.elapsed().as_secs_f64()]
    }
}

/// Says whether the work is done. A session may instead have been left to a worker.
fn ask(stream: &mut BufReader<TcpStream>, request: &str) -> bool {
    stream.get_mut().write_all(request.as_bytes()).unwrap();
    let mut head = String::new();
    while stream.read_line(&mut head).unwrap() > 2 {}
    let mut body =
        vec![
            0;
            parse(head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap())
        ];
    stream.read_exact(&mut body).unwrap();
    let body = String::from_utf8_lossy(&body);
    assert!(head.starts_with("HTTP/1.1 200"), "{body}");
    !body.contains(r#""status":"#) || body.contains(r#""status":"completed""#)
}

/// Steps a second, if `scripts/bench` has installed it.
async fn dbos() -> Option<f64> {
    let mut command = Command::new(std::env::var_os("SKILLHOST_BENCH_DBOS")?);
    command.arg(repository().join("tests/bench/dbos_steps.py")).arg(World::new_database().await?);
    let output = command.args([CLIENTS, STEPS].map(|number| number.to_string())).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(parse(String::from_utf8_lossy(&output.stdout).trim()))
}

pub async fn compare() {
    let mut builds = vec![(Build::new(Cli::BINARY.into()).await, Vec::new())];
    if let Some(baseline) = std::env::var_os("SKILLHOST_BENCH_BASELINE") {
        builds.push((Build::new(baseline.into()).await, Vec::new()));
    }
    for _ in 0..ROUNDS {
        builds.iter_mut().for_each(|(build, rounds)| rounds.push(build.measure()));
    }
    let medians = |rounds: &[[f64; 5]]| -> [f64; 5] {
        std::array::from_fn(|row| {
            let mut rates: Vec<_> = rounds.iter().map(|round| round[row]).collect();
            *rates.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
        })
    };
    let rates: Vec<_> = builds.iter().map(|(_, rounds)| medians(rounds)).collect();
    println!("\n{:<44}{:>12}{:>12}", "Durable work, a second", "this build", "baseline");
    let names = [
        "calls with one write, one client",
        "calls with ten writes, one client",
        "calls with one write, 32 clients",
        "steps with one write, 32 clients",
        "jobs with one write",
    ];
    for (row, name) in names.iter().enumerate() {
        let baseline = rates
            .get(1)
            .map(|other| format!("{:>12.0}{:>8.1}×", other[row], rates[0][row] / other[row]));
        println!("{name:<44}{:>12.0}{}", rates[0][row], baseline.unwrap_or_default());
    }
    for [one, ten, many, ..] in &rates {
        println!(
            "Ten writes take {:.2}× the time of one; 32 clients get {:.2}× the rate of one",
            one / ten,
            many / one
        );
    }
    if let Some(steps) = dbos().await {
        println!(
            "DBOS Transact: {steps:.0} steps a second; this build does {:.1}× as many",
            rates[0][3] / steps
        );
    }
}
