//! Scripts in the sandbox, beside the `python3`, `node` and `bash` on `PATH`.

use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::support::*;

const PYTHON_WORK: &str =
    "print(sum(all(n % d for d in range(2, int(n ** 0.5) + 1)) for n in range(2, 100_000)))";
const NODE_WORK: &str = "let c = 0; for (let n = 2; n < 300000; n++) { let d = 2; while (d * d <= n && n % d) d++; c += d * d > n } console.log(c)";
const TABLE: &str = "seq 100000 | awk '{ print $1 \",name\" $1 % 977 \",some more text to fill up the line\" }' | sort -t, -k2 | cut -d, -f2 | uniq | wc -l";

pub fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

/// Shared pages count once.
fn proportional_mb() -> f64 {
    let rollup = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    parse::<f64>(rollup.split("\nPss:").nth(1).unwrap().split_whitespace().next().unwrap()) / 1024.0
}

pub async fn compare() {
    let world = World::scripted("concurrency.calls = 128").await;
    println!("| p50, ms | Native | skillhost | Ratio |\n|---|---|---|---|");
    for (name, [program, option, code], rounds) in [
        ("`python3 -c 'print(1)'`", ["python3", "-c", "print(1)"], 200),
        ("Importing requests", ["python3", "-c", "import requests"], 30),
        ("Importing jinja2, which is not preloaded", ["python3", "-c", "import jinja2"], 30),
        ("`node -e 'console.log(1)'`", ["node", "-e", "console.log(1)"], 100),
        ("Counting primes in Python", ["python3", "-c", PYTHON_WORK], 5),
        ("Counting primes in JavaScript", ["node", "-e", NODE_WORK], 5),
        ("A pipeline over 5 MB", ["bash", "-c", TABLE], 5),
    ] {
        let (line, mut native, mut hosted) = (
            format!("{program} {option} '{}'", code.replace('\'', "'\\''")),
            Vec::new(),
            Vec::new(),
        );
        for _ in 0..rounds {
            let started = Instant::now();
            let output = Command::new(program)
                .args([option, code])
                .env("LC_ALL", "C.UTF-8")
                .output()
                .unwrap();
            native.push(started.elapsed());
            assert!(output.status.success(), "{output:?}");
            let started = Instant::now();
            let stdout = world.stdout(command(TOOLBOX, ann(), &line)).await;
            hosted.push(started.elapsed());
            assert_eq!(stdout.as_bytes(), output.stdout);
        }
        let (native, hosted) = (median(native), median(hosted));
        println!("| {name} | {native:.1} | {hosted:.1} | {:.2}× |", hosted / native);
    }

    let (server, before) = (Server::echo().await, proportional_mb());
    world.grant(TOOLBOX, &server.permission(), "system").await;
    let line = format!(
        "python3 -c 'import requests, time; requests.get(\"{}\"); time.sleep(10)'",
        server.url("/ready")
    );
    let runs = join_all(
        (0..64).map(|n| world.stdout(command(TOOLBOX, Caller::user(format!("u{n}")), &line))),
    );
    let measure = async {
        eventually("all have begun", async || server.count("/ready") == 64).await;
        proportional_mb()
    };
    let during = tokio::join!(runs, measure).1;
    println!(
        "\n64 Python scripts that have each made a request: {before:.0} MB before, {during:.0} MB while they wait"
    );
}
