//! Killing the real binary with SIGKILL while it runs workflows and jobs against a counting server.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use skillhost::{Filter, JobStatus, Retry, Session, SessionStatus};

use crate::support::*;

struct Trial {
    world: World,
    server: Server,
    random: fastrand::Rng,
    kills: usize,
    /// The sessions and schedules that a command has reported, and the replies that one has accepted.
    acknowledged: BTreeSet<String>,
    skipped: usize,
}

/// Each POST has a path of its own, and the rest is counted in the skill's store and the outbox.
fn effects(server: &Server, unit: &str, part: &str) -> [Value; 5] {
    let post = |n| json!(["request", "POST", server.url(&format!("/{unit}/{part}{n}"))]);
    [
        post(1),
        json!(["kv.increment", unit, 1]),
        json!(["request", "GET", server.url("/read")]),
        json!(["notify", format!("{unit}/{part}")]),
        post(2),
    ]
}

impl Trial {
    /// Runs a command and kills it a seeded time after a seeded number of requests, unless it ends first.
    /// Returns what it printed.
    async fn run(&mut self, line: &str) -> Option<Value> {
        let requests = self.random.usize(..5);
        let (target, mut child) = (
            self.server.heads().len() + requests,
            self.world.cli().spawn(&format!("{line} --json")),
        );
        while self.server.heads().len() < target && child.try_wait().unwrap().is_none() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let end = Instant::now()
            + Duration::from_micros(
                self.random.u64(..if requests == 0 { 150_000 } else { 12_000 }),
            );
        tokio::time::sleep_until(end.into()).await;
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        self.kills += usize::from(output.status.signal() == Some(9));
        serde_json::from_slice::<Value>(&output.stdout)
            .ok()
            .inspect(|value| assert!(value.get("error").is_none(), "{line}: {value}"))
    }

    async fn sessions(&self) -> Vec<Session> {
        let mut filter = Filter::default();
        filter.limit = Some(100_000);
        self.world.work().sessions(&filter).await.unwrap()
    }

    /// As the person whom the host asks: never send twice what may have been sent.
    async fn decide(&mut self) {
        for job in self.world.jobs().await.into_iter().filter(|job| job.status == JobStatus::Dead) {
            assert_eq!(
                job.problem.as_ref().unwrap().details().get("journal"),
                Some(&json!("unknown_outcome")),
                "{job:?}"
            );
            self.world.work().retry_job(&job.id, Retry::Skip).await.unwrap();
            self.skipped += 1;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_acknowledged_work_is_lost_and_no_finished_effect_is_repeated() {
    let (points, server) =
        (if full() { 250 } else { 25 }, Server::start(|_, _| Answer::ok("1")).await);
    let world = World::with(
        "[notifications]\nper_hour = 1_000_000\n[quotas]\nsessions = 1000\n[background]\nattempts = 1000",
        |builder| builder,
    )
    .await;
    world
        .install(
            &Skill::background().needs(&["kv", "notify", &server.permission()]).timeout(60_000),
        )
        .await;
    let mut trial = Trial {
        world,
        server,
        random: fastrand::Rng::with_seed(5),
        kills: 0,
        acknowledged: BTreeSet::new(),
        skipped: 0,
    };

    let mut units = Vec::new();
    while trial.kills < points {
        let (session, job) = (format!("s{}", units.len()), format!("j{}", units.len()));
        let part = |part| effects(&trial.server, &session, part);
        let steps =
            [&part("a")[..], &[json!(["goto"])], &part("b"), &[json!(["ask", "?"])], &part("c")]
                .concat();
        if trial
            .run(&format!("session start {PROBE} --user ann --input {}", json!({"steps": steps})))
            .await
            .is_some()
        {
            trial.acknowledged.insert(session.clone());
        }
        let input = json!({"steps": effects(&trial.server, &job, "a")});
        if trial
            .run(&format!("schedule add {PROBE} --at 0s --tool run --user ann --input {input}"))
            .await
            .is_some()
        {
            trial.acknowledged.insert(job.clone());
        }
        units.extend([(session, &["a", "b", "c"][..]), (job, &["a"])]);
        for _ in 0..3 {
            trial.run("worker --once").await;
            trial.decide().await;
        }
        for session in trial.sessions().await.iter().filter(|session| session.ask.is_some()) {
            if trial.run(&format!("session reply {} yes --user ann", session.id)).await.is_some() {
                assert_eq!(trial.world.session(session).await.status, SessionStatus::Completed);
            }
        }
    }

    // No lease is waited out: a dead process is known by its lock.
    for _ in 0..4 {
        trial.world.drain().await;
        trial.decide().await;
        for session in trial.sessions().await.iter().filter(|session| session.ask.is_some()) {
            trial.world.reply(session, json!("yes")).await.unwrap();
        }
    }
    assert!(
        trial.sessions().await.iter().all(|session| session.status == SessionStatus::Completed)
    );
    assert!(trial.world.jobs().await.iter().all(|job| job.status == JobStatus::Completed));
    let (Trial { world, server, acknowledged, .. }, mut finished) = (&trial, 0);
    let messages = world.deliver().await;
    for (unit, parts) in &units {
        let stored = async |key: &str| world.step(json!(["kv.get", key])).await.unwrap();
        // One that was killed before it was stored has done nothing at all.
        let exists = acknowledged.contains(unit) || !stored(unit).await.is_null();
        assert_eq!(
            stored(unit).await.as_u64().unwrap_or_default(),
            if exists { parts.len() as u64 } else { 0 },
            "{unit}"
        );
        for part in *parts {
            assert_eq!(
                messages.iter().filter(|text| **text == format!("{unit}/{part}")).count(),
                usize::from(exists),
                "{unit}/{part}"
            );
            for path in [1, 2].map(|n| format!("/{unit}/{part}{n}")) {
                let (sent, unknown) =
                    (server.count(&path), !stored(&server.url(&path)).await.is_null());
                assert!(
                    sent == usize::from(exists) || (unknown && sent == 0),
                    "{path} was sent {sent} times"
                );
            }
        }
        finished += usize::from(exists);
    }
    println!(
        "{} kills, {finished} sessions and jobs finished, {} outcomes unknown",
        trial.kills, trial.skipped
    );
    assert!(finished > 0);
}
