//! What an operation costs with some amount of stored data, and with ten times as much.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use skillhost::types::Page;
use skillhost::{Filter, JobStatus, RunFilter, Timestamp};

use crate::support::*;

type Rows = Vec<(&'static str, f64)>;

/// The median of nine, in milliseconds.
async fn median<T>(mut work: impl AsyncFnMut() -> T) -> f64 {
    let mut times = Vec::new();
    for _ in 0..9 {
        let start = Instant::now();
        work().await;
        times.push(start.elapsed());
    }
    times.select_nth_unstable(4).1.as_secs_f64() * 1e3
}

async fn catalog(scale: usize) -> Rows {
    let world = World::new().await;
    world.publish(&everyday("weather")).await;
    for n in 0..500 * scale {
        let files = (0..2)
            .fold(Skill::prompt(&format!("acme/s{n}"), &format!("Do {n}.")), |skill, file| {
                skill.file(&format!("{file}.txt"), format!("{n} {file}"))
            });
        world.publish(&files).await;
    }
    world.insert_many(20_000 * scale, "INSERT INTO jobs (id, skill, user_id, status, failures, expires_at)
        SELECT 'job_' || n, 'acme/s0', 'u' || n, CASE WHEN n < 10 THEN 'dead' ELSE 'completed' END, 0, 9000000000000 FROM numbers").await;
    world.select("rain").await;
    let (operator, mut dead) = (&world.operator, Filter::default());
    dead.status = Some(JobStatus::Dead);
    vec![
        (
            "forget, among 2,000 package files",
            median(async || operator.forget("bob").await.unwrap()).await,
        ),
        (
            "forget and the next turn, among 500 skills",
            median(async || (operator.forget("bob").await.unwrap(), world.select("rain").await))
                .await,
        ),
        (
            "a page of one skill, among 500",
            median(async || operator.list_page(&Page::first(1)).await.unwrap()).await,
        ),
        (
            "the backlog for /metrics, with 20,000 jobs",
            median(async || operator.backlog().await.unwrap()).await,
        ),
        (
            "the dead jobs among those",
            median(async || assert_eq!(operator.work().jobs(&dead).await.unwrap().len(), 10)).await,
        ),
    ]
}

async fn old_runs(scale: usize) -> Rows {
    let (world, now) = (World::new().await, Timestamp::now());
    world.install(&Skill::probe()).await;
    world
        .add_old_runs(
            100_000 * scale,
            now.as_millisecond() - 30 * 86_400_000,
            20_000 / scale as i64,
        )
        .await;
    let run = world.host.call(script(PROBE, ann(), json!([]))).await.unwrap().run_id;
    let (operator, day, mut of_user, mut recent) = (
        &world.operator,
        now - Duration::from_hours(24),
        RunFilter::default(),
        RunFilter::default(),
    );
    (of_user.user, recent.since) = (Some("ann".into()), Some(day));
    vec![
        (
            "a day's timeline, with 100,000 old runs",
            median(async || operator.timeline(None, day).await.unwrap()).await,
        ),
        ("stats of all of them", median(async || operator.stats(None, None).await.unwrap()).await),
        ("one run", median(async || operator.run(run).await.unwrap()).await),
        ("one user's runs", median(async || operator.runs(&of_user).await.unwrap()).await),
        ("a day's runs", median(async || operator.runs(&recent).await.unwrap()).await),
    ]
}

async fn recent_runs(scale: usize) -> Rows {
    let (world, now) = (World::new().await, Timestamp::now());
    world.install(&Skill::probe().needs(&["kv"])).await;
    world
        .add_old_runs(50_000 * scale, now.as_millisecond() - 80_000_000, 1500 / scale as i64)
        .await;
    let (operator, day, all) =
        (&world.operator, now - Duration::from_hours(24), RunFilter::default());
    let page = async || {
        tokio::try_join!(
            operator.timeline(None, day),
            operator.stats(None, Some(day)),
            operator.runs(&all)
        )
        .unwrap()
    };
    let call = async || world.step(json!(["kv.get", "n"])).await.unwrap();
    let abandoning = async || {
        let _ =
            tokio::time::timeout(Duration::from_millis(1), join_all((0..4).map(|_| page()))).await;
        call().await
    };
    vec![
        ("the Runs page, with 50,000 runs in a day", median(page).await),
        ("four abandoned loads of it, and a call", median(abandoning).await),
    ]
}

async fn abandoned_calls(scale: usize) -> Rows {
    let (world, gate) = Gate::world("").await;
    world.install(&Skill::probe().needs(&["kv", "tool:gate"])).await;
    let mut times = Vec::new();
    for _ in 0..5 {
        for _ in 0..600 * scale / 30 {
            let next = gate.arrivals() + 30;
            let reached = async {
                while gate.arrivals() < next {
                    tokio::task::yield_now().await;
                }
            };
            tokio::select! {
                _ = join_all((0..30).map(|_| world.step(json!(["tool", "gate"])))) => unreachable!(),
                () = reached => {}
            }
        }
        let start = Instant::now();
        world.run(PROBE, Caller::user("bob"), json!([["kv.increment", "n", 1]])).await.unwrap();
        times.push(start.elapsed());
    }
    vec![("a write after 600 abandoned calls", times.select_nth_unstable(2).1.as_secs_f64() * 1e3)]
}

async fn rejected_drafts(scale: usize) -> Rows {
    let world = World::new().await;
    let skill = Skill::prebuilt(PROBE, wat::running(""))
        .key("scopes = ['background']")
        .needs(&["schedule"]);
    let skill =
        (0..16).fold(skill, |skill, _| skill.table("[[triggers]]\nevent = 'ping'\ntool = 'run'"));
    for n in 0..30 * scale {
        world.draft(&skill.clone().version(&format!("1.0.{n}"))).await;
        world
            .operator
            .reject_version(&parse(PROBE), &parse(&format!("1.0.{n}")), "")
            .await
            .unwrap();
    }
    vec![(
        "an event, with 30 rejected drafts that listen",
        median(async || world.host.emit("ping", json!({}), &ann()).await.unwrap()).await,
    )]
}

pub async fn compare() {
    let mut columns = Vec::new();
    for scale in [1, 10] {
        columns.push(
            [
                catalog(scale).await,
                old_runs(scale).await,
                recent_runs(scale).await,
                abandoned_calls(scale).await,
                rejected_drafts(scale).await,
            ]
            .concat(),
        );
    }
    println!("\n{:<48}{:>10}{:>16}", "Milliseconds", "as named", "ten times that");
    for ((name, small), (_, large)) in columns[0].iter().zip(&columns[1]) {
        println!("{name:<48}{small:>10.2}{large:>16.2}{:>8.1}×", large / small);
    }
}
