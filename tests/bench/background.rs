//! What waiting costs.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use skillhost::{Timestamp, When};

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
