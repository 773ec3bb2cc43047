//! What a small call costs.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};
use skillhost::Host;

use crate::bare::Bare;
use crate::support::*;

pub const ID: &str = "acme/stats";
/// The two sides take turns, so that whatever else the machine does falls on both.
const ROUNDS: usize = 20;
const CALLS_PER_ROUND: usize = 5000;
pub const SPAN: Duration = Duration::from_secs(3);

pub fn input() -> Value {
    json!({"text": "The quick brown fox jumps over the lazy dog."})
}

/// The text statistics example, with a permission added so that each call checks a grant.
pub async fn world() -> (World, Bare) {
    let component = std::fs::read(built("skill-examples/text-stats").join("skill.wasm")).unwrap();
    let (world, bare) = (World::new().await, Bare::new(&component).unwrap());
    world.publish(&Skill::probe().id(ID).file("skill.wasm", component).needs(&["kv"])).await;
    world.grant(ID, "kv", "user:ann").await;
    let hosted = world.host.call(request()).await.unwrap().output;
    assert_eq!(hosted, parse::<Value>(&bare.call("stats", &input().to_string())));
    (world, bare)
}

fn request() -> Call {
    Call::new(parse(ID), input(), ann())
}

pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    std::hint::black_box(work());
    start.elapsed()
}

pub async fn timed(host: &Host, call: Call) -> Duration {
    let start = Instant::now();
    host.call(call).await.unwrap();
    start.elapsed()
}

/// The median and the 99th percentile, in microseconds.
pub fn percentiles(mut times: Vec<Duration>) -> [f64; 2] {
    times.sort();
    [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e6)
}

/// How many calls these many threads make a second.
fn bare_flat_out(bare: &Bare, threads: usize) -> f64 {
    let (start, text) = (Instant::now(), input().to_string());
    let work = || {
        std::iter::repeat_with(|| bare.call("stats", &text))
            .take_while(|_| start.elapsed() < SPAN)
            .count()
    };
    let calls: usize = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    calls as f64 / start.elapsed().as_secs_f64()
}

/// How many calls these many tasks make, and how many a second.
pub async fn flat_out(world: &World, tasks: usize) -> (usize, f64) {
    let start = Instant::now();
    let work = |host: Host| async move {
        let mut calls = 0;
        while start.elapsed() < SPAN {
            host.call(request()).await.unwrap();
            calls += 1;
        }
        calls
    };
    let calls: usize = join_all((0..tasks).map(|_| tokio::spawn(work(world.host.clone()))))
        .await
        .into_iter()
        .map(Result::unwrap)
        .sum();
    // The time runs until the last record is on disk.
    world.operator.runs(&Default::default()).await.unwrap();
    (calls, calls as f64 / start.elapsed().as_secs_f64())
}

/// Confines every thread of this process, those that write records too.
fn confine(cores: &CpuSet) {
    for thread in std::fs::read_dir("/proc/self/task").unwrap().flatten() {
        // It may have ended meanwhile.
        let _ =
            sched_setaffinity(Pid::from_raw(parse(&thread.file_name().to_string_lossy())), cores);
    }
}

pub async fn on_more_cores() {
    let ((world, bare), all, mut rates) =
        (world().await, sched_getaffinity(None).unwrap(), [[0.0; 2]; 2]);
    for cores in [1, 2].repeat(3) {
        let mut some = CpuSet::new();
        (0..CpuSet::MAX_CPU)
            .filter(|core| all.is_set(*core))
            .take(cores)
            .for_each(|core| some.set(core));
        confine(&some);
        rates[0][cores - 1] += bare_flat_out(&bare, cores) / 3.0;
        rates[1][cores - 1] += flat_out(&world, cores).await.1 / 3.0;
    }
    confine(&all);
    println!("\n{:<16}{:>10}{:>10}", "Calls a second", "one core", "two");
    for (name, [one, two]) in ["bare wasmtime", "Host::call"].iter().zip(rates) {
        println!("{name:<16}{one:>10.0}{two:>10.0}{:>8.2}×", two / one);
    }
}

pub async fn against_bare() {
    let (world, bare) = world().await;
    let (host, text) = (world.host.clone(), input().to_string());
    let (mut alone, mut suspendable, mut hosted) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        alone.extend((0..CALLS_PER_ROUND).map(|_| time(|| bare.call("stats", &text))));
        for _ in 0..CALLS_PER_ROUND {
            let start = Instant::now();
            bare.call_async("stats", &text).await;
            suspendable.push(start.elapsed());
        }
        for _ in 0..CALLS_PER_ROUND {
            hosted.push(timed(&host, request()).await);
        }
        // Writes the last records, which would otherwise slow the baseline.
        world.operator.runs(&Default::default()).await.unwrap();
    }

    let recorded = world.operator.stats(None, None).await.unwrap()[0].completed as usize;
    assert_eq!(recorded, 1 + hosted.len());

    let [bare, suspendable, hosted] = [alone, suspendable, hosted].map(percentiles);
    println!("\n{:<16}{:>10}{:>10}", "A small call", "p50 µs", "p99 µs");
    for (name, [p50, p99]) in
        [("bare wasmtime", bare), ("the same, async", suspendable), ("Host::call", hosted)]
    {
        println!("{name:<16}{p50:>10.1}{p99:>10.1}{:>8.2}×", p50 / bare[0]);
    }
}

pub async fn beside_neighbours() {
    let grow = "(drop (memory.grow $memory (i32.const 900)))";
    let fill = format!(
        "{grow} (loop $again (memory.fill $memory (i32.const 0) (i32.const 7) (i32.const 58000000)) (br $again))"
    );
    let touch = format!(
        "{grow} (loop $again (i32.store $memory (local.tee $n (i32.add (local.get $n) (i32.const 4096))) (i32.const 1))
            (br_if $again (i32.lt_u (local.get $n) (i32.const 58000000))))"
    );
    println!("\n{:<44}{:>10}{:>10}", "A small call, from spawn to result", "p50 µs", "p99 µs");
    for (name, body, count) in [
        ("alone", "", 0),
        ("beside 8 endless loops", wat::LOOP, 8),
        ("beside 8 that fill memory", &fill, 8),
        ("beside 8 that touch every page", &touch, 8),
    ] {
        let (world, _) = world().await;
        world.install(&Skill::prebuilt("acme/noisy", wat::running(body)).timeout(1000)).await;
        let noise = |host: Host| async move {
            loop {
                let outcome = host.call(Call::new(parse("acme/noisy"), json!({}), ann())).await;
                // One that was refused would disturb nobody.
                assert!(
                    outcome
                        .as_ref()
                        .err()
                        .is_none_or(|error| [Timeout, OutOfFuel].contains(&error.code())),
                    "{outcome:?}"
                );
            }
        };
        let mut neighbours: tokio::task::JoinSet<()> =
            (0..count).map(|_| noise(world.host.clone())).collect();
        let mut times = Vec::new();
        for _ in 0..1500 {
            tokio::time::sleep(Duration::from_millis(1)).await;
            // As a new task, so that the wait for one of the runtime's threads counts.
            let (host, start) = (world.host.clone(), Instant::now());
            times.push(
                tokio::spawn(async move { host.call(request()).await.map(|_| start.elapsed()) })
                    .await
                    .unwrap()
                    .unwrap(),
            );
        }
        assert!(neighbours.try_join_next().is_none());
        neighbours.shutdown().await;
        let [p50, p99] = percentiles(times);
        println!("{name:<44}{p50:>10.0}{p99:>10.0}");
    }
}
