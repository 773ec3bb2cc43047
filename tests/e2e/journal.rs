//! What a second run of a step or a job is answered from.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use skillhost::{JobStatus, Retry, SessionStatus};

use crate::support::*;

/// A server that leaves the first request for `/hang` unanswered, and refuses the first two for `/flaky`.
async fn world() -> (World, Server) {
    let (hangs, refusals) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let server = Server::start(move |head, _| {
        if head.contains(" /hang") && hangs.fetch_add(1, Ordering::SeqCst) == 0 {
            Answer::Never
        } else if head.contains(" /flaky") && refusals.fetch_add(1, Ordering::SeqCst) < 2 {
            Answer::Full(503, String::new(), Vec::new())
        } else {
            Answer::ok("1")
        }
    })
    .await;
    let world = World::new().await;
    let needs = ["kv", "notify", "files:write", &server.permission()];
    world.install(&Skill::background().id("acme/inner").needs(&needs).timeout(60_000)).await;
    world
        .install(&Skill::background().needs(&needs).wants(&["skill:acme/inner"]).timeout(60_000))
        .await;
    (world, server)
}

async fn crash_at_hang(world: &World, server: &Server) {
    world.crash_worker_when(async || server.count("/hang") == 1).await;
}

#[tokio::test]
async fn after_a_crash_finished_effects_stand_and_reads_come_out_the_same() {
    let (world, server) = world().await;
    let effects = |name: &str| {
        json!([
            ["now"],
            ["context"],
            ["kv.increment", "n", 1],
            ["notify", name],
            ["files.write", "f", "x"],
            ["request", "POST", server.url(&format!("/{name}"))]
        ])
    };
    let mut inner = effects("inner");
    inner.as_array_mut().unwrap().push(json!(["request", "PUT", server.url("/hang")]));
    let mut steps =
        vec![json!(["sleep", 0]), json!(["skill", "acme/inner", "keyed", effects("first")])];
    steps.extend(effects("outer").as_array().unwrap().clone());
    steps.push(json!(["skill", "acme/inner", "run", inner]));
    let session = world.start(json!(steps)).await;
    crash_at_hang(&world, &server).await;
    let crashed_at = world.step(json!(["now"])).await.unwrap().as_i64().unwrap();

    world.drain().await;
    let output = world.session(&session).await.output.unwrap();
    assert!(output[1].as_i64().unwrap() < crashed_at - 30_000);
    assert_eq!([&output[0][2], &output[3], &output[7][2]], [1, 1, 2]);
    assert_eq!(
        ["/first", "/outer", "/inner", "/hang"].map(|path| server.count(path)),
        [1, 1, 1, 2]
    );
    let hangs: Vec<_> = server.heads().into_iter().filter(|head| head.contains("/hang")).collect();
    assert_eq!(hangs[0], hangs[1]);
    assert_eq!(world.deliver().await, ["first", "outer", "inner", "acme/probe: completed"]);
}

#[tokio::test]
async fn a_person_decides_about_an_effect_whose_outcome_is_unknown() {
    for (decision, sent) in [(Retry::Repeat, 2), (Retry::Skip, 1)] {
        let (world, server) = world().await;
        // The guest cannot catch the halt and carry on.
        world
            .queue(json!([
                ["request", "POST", server.url("/a")],
                ["try", "request", "POST", server.url("/hang")],
                ["request", "POST", server.url("/b")]
            ]))
            .await;
        crash_at_hang(&world, &server).await;
        world.drain().await;
        let job = world.last_job().await;
        let problem = job.problem.unwrap();
        assert_eq!(
            (job.status, &problem.details()["journal"]),
            (JobStatus::Dead, &json!("unknown_outcome"))
        );
        assert!(
            problem.message().starts_with(&format!("POST {}", server.url("/hang"))),
            "{problem}"
        );
        assert_eq!(["/a", "/hang", "/b"].map(|path| server.count(path)), [1, 1, 0]);
        assert!(world.deliver().await[0].contains("could not do its work"));

        world.work().retry_job(&job.id, decision).await.unwrap();
        assert_eq!(world.drain().await.completed, 1);
        assert_eq!(["/a", "/hang", "/b"].map(|path| server.count(path)), [1, sent, 1]);
        assert_eq!(world.operator.audit(&Default::default()).await.unwrap()[0].action, "job.retry");
    }
}

#[tokio::test]
async fn a_post_with_an_idempotency_key_is_simply_sent_again() {
    let (world, server) = world().await;
    world.queue(json!([["http", "POST", server.url("/hang"), {"Idempotency-Key": "k"}]])).await;
    crash_at_hang(&world, &server).await;
    assert_eq!((world.drain().await.completed, server.count("/hang")), (1, 2));
}

#[tokio::test]
async fn a_run_that_departs_from_its_journal_waits_for_a_person() {
    let (world, server) = world().await;
    let session = world
        .start(json!([
            ["sleep", 0],
            ["request", "POST", server.url("/a")],
            ["request", "GET", server.url("/hang")]
        ]))
        .await;
    crash_at_hang(&world, &server).await;
    // Without its random number, the first request is another one.
    world.sql("DELETE FROM journal WHERE position = '0'").await;
    world.drain().await;
    let stuck = world.session(&session).await;
    assert_eq!(
        (stuck.status, &stuck.problem.unwrap().details()["journal"]),
        (SessionStatus::Active, &json!("mismatch"))
    );
    assert_eq!(server.count("/a"), 1);
    refused(
        world.work().retry_job(&session.id, Retry::Skip).await,
        InvalidInput,
        "no effect of unknown outcome",
    );
    remedied(
        world.work().cancel_job(&session.id).await,
        InvalidInput,
        json!({"action": "cancel_session"}),
    );
    world.work().retry_job(&session.id, Retry::Repeat).await.unwrap();
    world.drain().await;
    assert_eq!(world.session(&session).await.status, SessionStatus::Completed);
}

#[tokio::test]
async fn a_retry_sends_again_only_what_failed() {
    let (world, server) = world().await;
    let session = world
        .start(json!([
            ["request", "POST", server.url("/a")],
            ["kv.increment", "n", 1],
            ["request", "POST", server.url("/flaky")]
        ]))
        .await;
    assert!(
        session.status == SessionStatus::Active && session.problem.as_ref().unwrap().is_retryable()
    );
    for _ in 0..2 {
        world.pass_time(Duration::from_secs(15));
        world.drain().await;
    }
    assert_eq!(world.session(&session).await.output.unwrap(), json!([1, 1, 1]));
    assert_eq!(["/a", "/flaky"].map(|path| server.count(path)), [1, 3]);
}

#[tokio::test]
async fn a_worker_that_has_lost_its_lease_can_write_nothing() {
    // With one place, the first worker cannot take the job from itself.
    let (world, gate) = Gate::world("[background]\njobs = 1").await;
    world
        .install(
            &Skill::background()
                .needs(&["kv", "tool:gate"])
                .table("[[tools]]\nname = 'run'\nidempotency = 'safe'")
                .timeout(60_000),
        )
        .await;
    world.queue(json!([["try", "tool", "gate", {}], ["try", "kv.increment", "n", 1]])).await;
    let other = world.second_host().tool("gate", async |_| Ok(Value::Null)).open().await.unwrap();
    let take_over = eventually("the other worker takes over", async || {
        world.pass_time(Duration::from_secs(31));
        other.worker().drain().await.unwrap().completed == 1
    });
    assert_eq!(gate.interrupt(world.drain(), take_over).await.completed, 0);
    assert_eq!(world.step(json!(["kv.get", "n"])).await.unwrap(), 1);
    assert_eq!(world.last_job().await.status, JobStatus::Completed);
}

#[tokio::test]
async fn wasi_random_bytes_are_the_same_in_a_second_run() {
    // It stores 16 random bytes, and then fails, so that a retry is matched against that write.
    let imports = r#"(import "wasi:random/random@0.2.0" "get-random-bytes" (func $random (param i64 i32)))
        (import "skillhost:skill/kv@0.1.0" "open" (func $open (param i32)))
        (import "skillhost:skill/kv@0.1.0" "[method]store.set" (func $set (param i32 i32 i32 i32 i32 i32)))"#;
    let body = "(call $random (i64.const 16) (i32.const 128)) (call $open (i32.const 256))
        (call $set (i32.load (i32.const 260)) (i32.const 32) (i32.const 2) (i32.load (i32.const 128)) (i32.const 16) (i32.const 512))
        unreachable";
    let world = World::new().await;
    world
        .install(
            &Skill::prebuilt(PROBE, wat::importing(imports, body))
                .key("scopes = ['background']")
                .needs(&["kv"]),
        )
        .await;
    world.queue(json!([])).await;
    for _ in 0..2 {
        world.drain().await;
        let job = world.last_job().await;
        assert!(job.version.is_some(), "its write is on record");
        refused(job.problem.map_or(Ok(()), Err), Trap, "unreachable");
        world.work().retry_job(&job.id, Retry::Repeat).await.unwrap();
    }
}

#[tokio::test]
async fn a_journal_is_bounded() {
    // A debug build takes a minute to encrypt a full journal.
    let settings = "ceilings.timeout_ms = 300_000\nbackground.lease_seconds = 300";
    let world = World::with(settings, |builder| builder).await;
    let server = Server::start(|_, _| Answer::ok("x".repeat(1 << 20))).await;
    let probe = Skill::probe().needs(&["files:read", "files:write", &server.permission()]);
    world.install(&probe.timeout(300_000)).await;
    let step = async |steps| world.start(steps).await.failure.map_or(Ok(()), Err);
    step(json!([["repeat", 49_990, "now"]])).await.unwrap();
    refused(step(json!([["repeat", 50_001, "now"]])).await, TooLarge, "50000 host calls");
    // From two capabilities, since each has a quota of its own.
    let reading = |megabytes: u32| {
        json!([
            ["files.fill", "f", 1 << 20],
            ["repeat", 60, "files.read", "f"],
            ["repeat", megabytes - 60, "http", "GET", server.origin]
        ])
    };
    step(reading(63)).await.unwrap();
    refused(step(reading(90)).await, TooLarge, "bytes of answers");
}

#[tokio::test]
async fn a_post_whose_response_breaks_off_is_not_sent_again_unasked() {
    let (world, server) = (World::new().await, Server::start(|_, _| Answer::CutShort).await);
    world.install(&Skill::background().needs(&[&server.permission()])).await;
    world.queue(json!([["request", "POST", server.url("/pay")]])).await;
    for _ in 0..3 {
        world.drain().await;
        world.pass_time(Duration::from_hours(1));
    }
    assert_eq!(
        (server.count("/pay"), &world.last_job().await.problem.unwrap().details()["journal"]),
        (1, &json!("unknown_outcome"))
    );
}

#[tokio::test]
async fn full_journals_refuse_the_new_job_and_cancel_no_old_one() {
    let world = World::with("[quotas]\njournals_mb = 1", |builder| builder).await;
    world.install(&Skill::background().needs(&["kv"])).await;
    world.step(json!(["kv.set", "big", "x".repeat(400_000)])).await.unwrap();
    for _ in 0..3 {
        world
            .queue(json!([["kv.get", "big"], ["kv.increment", "n", 1], ["fail", "no", "no"]]))
            .await;
        world.drain().await;
    }
    world.queue(json!([])).await;
    world.drain().await;
    let jobs = world.jobs().await;
    assert_eq!(jobs.iter().map(|job| job.status).collect::<Vec<_>>(), [JobStatus::Dead; 4]);
    refused(jobs[0].problem.clone().map_or(Ok(()), Err), OverBudget, "1 MB of journals");
    assert!(world.deliver().await.last().unwrap().ends_with("(over_budget)"));

    world.work().cancel_job(&jobs[3].id).await.unwrap();
    world.work().retry_job(&jobs[0].id, Retry::Repeat).await.unwrap();
    assert_eq!(world.drain().await.completed, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_journal_is_named_in_the_log_and_not_blamed_on_the_key() {
    let (world, server) = world().await;
    world
        .queue(json!([
            ["kv.increment", "n", 1],
            ["http", "GET", format!("{}/hang", server.origin)]
        ]))
        .await;
    crash_at_hang(&world, &server).await;
    world.sql("UPDATE journal SET sealed = substr(sealed, 2)").await;
    world.sql("UPDATE jobs SET due_at = 0").await;
    let (log, job) = (world.cli().text("worker --once"), world.last_job().await);
    assert!(log.contains(&format!("damaged ({}", job.id)), "{log}");
    refused(job.problem.map_or(Ok(()), Err), Internal, "its log says why");
}
