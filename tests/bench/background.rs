//! Steps and jobs a second, and what waiting costs.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use skillhost::{SessionStatus, Timestamp, When};

use crate::support::*;

const WAITING: usize = 100_000;

async fn world() -> World {
    let world = World::new().await;
    world.install(&Skill::background().needs(&["kv"])).await;
    world
}

fn user(n: usize) -> Caller {
    Caller::user(format!("user-{n}"))
}

async fn rate(count: usize, work: impl Future<Output = ()>) -> f64 {
    let start = Instant::now();
    work.await;
    count as f64 / start.elapsed().as_secs_f64()
}

pub async fn throughput() {
    let (world, write) = (world().await, json!(["kv.increment", "n", 1]));
    let calls = rate(2000, async {
        for _ in 0..2000 {
            world.step(write.clone()).await.unwrap();
        }
    })
    .await;
    println!("\n{:<44}{:>10}{:>8}", "Durable work", "a second", "ratio");
    let report = |name: &str, rate: f64| println!("{name:<44}{rate:>10.0}{:>7.2}×", rate / calls);
    report("plain calls with one kv write", calls);
    for (name, step) in [("no effect", json!(["echo", 1])), ("one kv write", write)] {
        let steps: Vec<_> =
            (0..19).flat_map(|_| [step.clone(), json!(["goto"])]).chain([step.clone()]).collect();
        let sessions = async {
            for _ in 0..100 {
                assert_eq!(world.start(json!(steps)).await.status, SessionStatus::Completed);
            }
        };
        report(&format!("steps with {name}"), rate(2000, sessions).await);
        for n in 0..2000 {
            world.schedule(When::At(Timestamp::UNIX_EPOCH), user(n), json!([step])).await.unwrap();
        }
        report(
            &format!("jobs with {name}"),
            rate(2000, async { assert_eq!(world.drain().await.completed, 2000) }).await,
        );
    }
}

/// The resident size in MB and the share of one core of a `skillhost worker` with nothing due.
async fn idle(world: &World) -> (f64, f64) {
    let mut worker = world.cli().spawn("worker");
    let read =
        |path: &str| std::fs::read_to_string(format!("/proc/{}/{path}", worker.id())).unwrap();
    let busy_ns = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", worker.id())).unwrap().flatten();
        threads
            .map(|thread| {
                parse::<f64>(
                    read(&format!("task/{}/schedstat", thread.file_name().display()))
                        .split(' ')
                        .next()
                        .unwrap(),
                )
            })
            .sum::<f64>()
    };
    tokio::time::sleep(Duration::from_secs(12)).await;
    let before = busy_ns();
    tokio::time::sleep(Duration::from_secs(10)).await;
    let share = (busy_ns() - before) / 1e10;
    let resident = resident_mb(worker.id());
    worker.kill().unwrap();
    worker.wait().unwrap();
    (resident, share)
}

pub async fn waiting() {
    let world = world().await;
    let empty = idle(&world).await;
    let fill = async |n: usize| {
        let steps = if n.is_multiple_of(2) {
            json!([["ask", "?"]])
        } else {
            json!([["sleep", 86_400_000]])
        };
        world.host.start_session(&parse(PROBE), json!({"steps": steps}), &user(n)).await.unwrap();
        world.schedule(When::At(Timestamp::MAX), user(n), json!([])).await.unwrap();
    };
    stream::iter(0..WAITING).for_each_concurrent(8, fill).await;
    println!("\n{:<44}{:>12}{:>14}", "An idle worker", "resident MB", "% of a core");
    for (name, (resident, share)) in [
        ("nothing waits".into(), empty),
        (format!("{WAITING} sessions and {WAITING} schedules"), idle(&world).await),
    ] {
        println!("{name:<44}{resident:>12.1}{:>14.2}", share * 100.0);
    }
}
