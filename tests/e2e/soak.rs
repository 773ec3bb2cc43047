//! Good and hostile skills side by side for ten minutes. `scripts/test --full` runs it alone, since it
//! measures the whole process.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use skillhost::SessionStatus;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes ten minutes"]
async fn good_calls_all_succeed_beside_hostile_ones_and_nothing_leaks() {
    let (world, start, span) = (World::new().await, Instant::now(), Duration::from_secs(600));
    world.install(&Skill::background().needs(&["kv"])).await;
    let fill = "(drop (memory.grow $memory (i32.const 900))) (loop $again (memory.fill $memory (i32.const 0) (i32.const 7) (i32.const 58000000)) (br $again))";
    let hostile = [
        (wat::running(wat::LOOP), Timeout),
        (wat::running(fill), Timeout),
        (wat::running("(drop (memory.grow $memory (i32.const 9000)))"), OutOfMemory),
        (wat::component("(func $deeper (call $deeper))", "(call $deeper)", ""), Trap),
        (wat::running("(local.set $length (i32.const 11))"), InvalidOutput),
    ];
    for (n, (component, _)) in hostile.iter().enumerate() {
        world
            .install(&Skill::prebuilt(&format!("acme/evil{n}"), component.clone()).timeout(2000))
            .await;
    }
    let world = &world;
    let attack = async |(n, (_, code)): (usize, &(_, ErrorCode))| {
        let mut calls = 0;
        while start.elapsed() < span {
            let call =
                world.host.call(Call::new(parse(&format!("acme/evil{n}")), json!({}), ann()));
            // Some callers give up.
            let patience = Duration::from_millis(if calls % 4 == 0 { 3 } else { 60_000 });
            if let Ok(outcome) = tokio::time::timeout(patience, call).await {
                assert_eq!(outcome.unwrap_err().code(), *code);
            }
            calls += 1;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        calls
    };
    let work = async |key: &str| {
        let (mut count, step) = (0, json!(["kv.increment", key, 1]));
        while start.elapsed() < span {
            count += 1;
            let output = if key == "session" {
                let session = world
                    .reply(&world.start(json!([["ask", "?"], step])).await, json!(1))
                    .await
                    .unwrap();
                assert_eq!(session.status, SessionStatus::Completed);
                session.output.unwrap()[1].take()
            } else {
                world.step(step.clone()).await.unwrap()
            };
            assert_eq!(output, count);
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        count
    };
    // The least of a minute's readings, as hostile guests hold memory for moments.
    let low_water = async |from: Duration| {
        tokio::time::sleep(from).await;
        let mut least = [f64::MAX; 2];
        for _ in 0..5000 {
            tokio::time::sleep(Duration::from_millis(10)).await;
            least = [
                least[0].min(resident_mb(std::process::id())),
                least[1].min(std::fs::read_dir("/proc/self/fd").unwrap().count() as f64),
            ];
        }
        least
    };
    let (attacks, good, early, late) = tokio::join!(
        join_all(hostile.iter().enumerate().map(attack)),
        join_all(["a", "b", "session"].map(work)),
        low_water(span / 10),
        low_water(span * 8 / 10),
    );
    println!(
        "hostile calls {attacks:?}, good ones {good:?}; MB and open files {early:.0?}, then {late:.0?}"
    );
    assert!(late[0] < early[0] + 70.0 && late[1] < early[1] + 20.0);
    eventually("all places are free", async || world.host.free_slots() == 64).await;
}
