//! The same guest logic natively, in bare wasmtime, in skillhost, and in Extism.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use skillhost::Digest;

use crate::bare::Bare;
use crate::calls::{percentiles, time, timed};
use crate::support::*;

#[allow(dead_code, reason = "only the computing is run natively")]
#[path = "../guests/workloads/src/logic.rs"]
mod logic;

const ROUNDS: usize = 10;
pub const SKILLS: usize = 1000;

/// Publishes `acme/w0` and on, each with a component of its own. They differ in a custom section, which leaves the
/// compiled code as it is, so the first one's is copied for the others.
pub async fn publish_many(world: &World) -> Vec<u8> {
    let component = std::fs::read(built("tests/guests/workloads").join("skill.wasm")).unwrap();
    world.unshare_cache();
    let mut compiled: Option<(Digest, std::path::PathBuf)> = None;
    for n in 0..SKILLS {
        let own = [&component[..], b"\x00\x05\x04", format!("{n:04}").as_bytes()].concat();
        let digest = Digest::of(&own);
        if let Some((first, file)) = &compiled {
            std::fs::copy(file, file.to_str().unwrap().replace(&first.hex(), &digest.hex()))
                .unwrap();
        }
        world
            .install(
                &Skill::probe().id(&format!("acme/w{n}")).file("skill.wasm", own).needs(&["kv"]),
            )
            .await;
        compiled
            .get_or_insert_with(|| (digest, files_under(&world.home().join("cache")).remove(0)));
    }
    component
}

/// The other process, which `scripts/bench` builds and names.
struct Extism(Child);

impl Extism {
    fn start() -> Option<Self> {
        let folder = std::path::PathBuf::from(std::env::var_os("SKILLHOST_BENCH_EXTISM")?);
        let mut command = Command::new(folder.join("release/extism-bench"));
        command.arg(folder.join("wasm32-unknown-unknown/release/extism_guest.wasm"));
        Some(Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()))
    }

    fn round(&mut self, round: Value, expected: &Value) -> Vec<Duration> {
        writeln!(self.0.stdin.as_mut().unwrap(), "{round}").unwrap();
        let answer: Value = parse(
            &BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(),
        );
        assert!(parse::<Value>(answer["output"].as_str().unwrap()) == *expected);
        answer["nanoseconds"]
            .as_array()
            .unwrap()
            .iter()
            .map(|time| Duration::from_nanos(time.as_u64().unwrap()))
            .collect()
    }
}

pub async fn compare() {
    let (world, mut extism) = (World::new().await, Extism::start());
    let first = Bare::new(&publish_many(&world).await).unwrap();
    let bare: Vec<_> = (0..SKILLS).map(|_| first.twin().unwrap()).collect();
    let large = json!({"text": "The quick brown fox jumps over the lazy dog. ".repeat(23_302)});
    println!(
        "\n{:<20}{:>12}{:>12}{:>12}{:>16}{:>16}",
        "p50 µs", "native", "bare", "skillhost", "Extism fresh", "Extism shared"
    );
    for (name, tool, input, calls, skills) in [
        ("small JSON", "count", crate::calls::input(), 2000, 1),
        ("1 MB in and out", "shout", large, 20, 1),
        ("CPU-heavy", "distance", json!({"n": 3000}), 5, 1),
        ("ten kv operations", "store", json!({}), 50, 1),
        ("1,000 skills", "count", crate::calls::input(), 2000, SKILLS),
    ] {
        let (text, mut times) = (input.to_string(), [(); 5].map(|()| Vec::new()));
        let request = |n: usize| {
            Call::new(parse(&format!("acme/w{}", n % skills)), input.clone(), ann()).tool(tool)
        };
        let expected = world.host.call(request(0)).await.unwrap().output;
        assert!(parse::<Value>(&first.call(tool, &text)) == expected);
        for _ in 0..ROUNDS {
            if tool == "distance" {
                times[0].extend(
                    (0..calls)
                        .map(|_| time(|| logic::distance(serde_json::from_str(&text).unwrap()))),
                );
            }
            times[1].extend((0..calls).map(|n| time(|| bare[n % skills].call(tool, &text))));
            for n in 0..calls {
                times[2].push(timed(&world.host, request(n)).await);
            }
            // Writes the last records, which would otherwise slow the others.
            world.operator.runs(&Default::default()).await.unwrap();
            for (column, shared) in [(3, false), (4, true)] {
                let round = json!({"tool": tool, "input": text, "calls": calls, "skills": skills, "shared": shared});
                times[column].extend(
                    extism.iter_mut().flat_map(|extism| extism.round(round.clone(), &expected)),
                );
            }
        }
        let [native, bare, hosted, fresh, shared] = times.map(|times| {
            if times.is_empty() { "-".into() } else { format!("{:.1}", percentiles(times)[0]) }
        });
        println!("{name:<20}{native:>12}{bare:>12}{hosted:>12}{fresh:>16}{shared:>16}");
    }
}
