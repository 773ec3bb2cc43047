//! A passing fault destroys no session, job or notification, and no job holds up the others.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use skillhost::JobStatus::{Completed, Dead, Running, Waiting};
use skillhost::{
    BeforeCall, Decision, Filter, KeyRole, PendingCall, Retry, SessionStatus, Timestamp, When,
};

use crate::support::*;

const GUARD: &str = "acme/guard";

struct Hook(Arc<AtomicBool>);

#[skillhost::async_trait]
impl BeforeCall for Hook {
    async fn before_call(
        &self,
        _: PendingCall<'_>,
    ) -> Result<Decision, Box<dyn std::error::Error + Send + Sync>> {
        if self.0.load(SeqCst) { Err("SELECT policy failed".into()) } else { Ok(Decision::Allow) }
    }
}

#[tokio::test]
async fn sessions_and_jobs_wait_for_a_guard_or_hook_that_gives_no_answer() {
    let hook_fails = Arc::new(AtomicBool::new(false));
    let world = World::with("", |builder| builder.before_call(Hook(hook_fails.clone()))).await;
    world.install(&Skill::background()).await;
    world
        .install(&Skill::probe().id(GUARD).key("role = 'guard'").timeout(if full() {
            3000
        } else {
            300
        }))
        .await;
    let guard = async |step: Value| {
        let mut binding = Binding::on();
        binding.config = Some(json!({"steps": [step]}));
        world.bind(GUARD, "system", binding).await;
    };
    let allow = json!(["echo", {"decision": "allow"}]);
    guard(allow.clone()).await;
    for fault in ["disabled", "trap", "timeout", "hook"] {
        let session = world.start(json!([["echo", "kept"], ["ask", "?"]])).await;
        match fault {
            "disabled" => world.operator.disable(&parse(GUARD), "").await.unwrap(),
            "trap" => guard(json!(["panic"])).await,
            "timeout" => guard(json!(["spin", 100_000_000_000u64])).await,
            _ => hook_fails.store(true, SeqCst),
        }
        let refusal = refused(world.step(json!(["echo"])).await, Denied, "");
        assert!(refusal.is_retryable() && !refusal.message().contains("SELECT"), "{refusal}");
        assert_eq!(world.reply(&session, json!(1)).await.unwrap().status, SessionStatus::Active);
        world.queue(json!([])).await;
        // For longer than a job's attempts would last.
        for _ in 0..if fault == "timeout" { 1 } else { 7 } {
            world.pass_time(Duration::from_mins(6));
            world.drain().await;
        }
        let jobs = world.jobs().await;
        assert_eq!(
            jobs.iter().filter(|job| (job.status, job.failures) == (Waiting, 0)).count(),
            2,
            "{fault}"
        );
        assert!(
            fault != "disabled"
                || world.deliver().await.iter().any(|text| text.contains("waits for a guard"))
        );

        match fault {
            "disabled" => world.operator.enable(&parse(GUARD)).await.unwrap(),
            "hook" => {
                hook_fails.store(false, SeqCst);
                world.pass_time(Duration::from_mins(6));
            }
            _ => guard(allow.clone()).await,
        }
        assert_eq!(world.drain().await.completed, 1, "{fault}");
        assert_eq!(world.session(&session).await.output, Some(json!(["kept", 1])), "{fault}");
    }

    guard(json!(["echo", {"decision": "deny"}])).await;
    assert_eq!(world.start(json!([])).await.status, SessionStatus::Failed);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_kills_its_worker_is_dead_after_its_attempts_and_takes_no_other_along() {
    let world = World::with("[background]\nattempts = 3", |builder| builder).await;
    world.install(&Skill::background().timeout(60_000)).await;
    let endless = json!([["spin", 100_000_000_000u64]]);
    world.queue(endless.clone()).await;
    world.queue(endless).await;
    let counts = async || {
        world.jobs().await.iter().rev().map(|job| (job.status, job.failures)).collect::<Vec<_>>()
    };
    for failures in 0..3 {
        let mut worker = world.cli().spawn("worker");
        eventually("a job runs", async || {
            let counts = counts().await;
            counts.len() == 2
                && counts.iter().all(|job| job.0 == Running)
                && counts.iter().map(|job| job.1).sum::<u64>() == failures
        })
        .await;
        worker.kill().unwrap();
        worker.wait().unwrap();
    }
    // Each was the only one to run again after a crash, so together they have failed once for each.
    let (first, second) = (world.jobs().await.remove(1), world.last_job().await);
    assert_eq!(first.failures + second.failures, 2);
    world.work().cancel_job(&second.id).await.unwrap();
    while world.jobs().await[1].status != Dead {
        let (before, mut worker) = (world.jobs().await[1].failures, world.cli().spawn("worker"));
        eventually("it is taken again", async || {
            let job = world.jobs().await.remove(1);
            job.status == Dead || (job.failures > before && job.failures < 3)
        })
        .await;
        worker.kill().unwrap();
        worker.wait().unwrap();
    }
    let job = world.jobs().await.remove(1);
    assert_eq!(job.failures, 3);
    refused(job.problem.map_or(Ok(()), Err), Internal, "its worker died");
    assert_eq!(
        world.deliver().await,
        ["acme/probe could not do its work in the background (internal)"]
    );
    assert_eq!(world.work().retry_job(&job.id, Retry::Repeat).await.unwrap().failures, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn slow_jobs_of_one_user_or_one_skill_hold_up_nobody_elses_sleep() {
    for is_broadcast in [false, true] {
        let (world, gate) = Gate::world("").await;
        world.install(&Skill::background().needs(&["tool:gate"]).timeout(60_000)).await;
        world.install(&Skill::probe().id("acme/other")).await;
        for n in 0..60 {
            let user = Caller::user(format!("u{}", if is_broadcast { n } else { 0 }));
            world
                .schedule(When::Event("go".into()), user, json!([["tool", "gate"]]))
                .await
                .unwrap();
        }
        for _ in 0..if full() { 5 } else { 1 } {
            world.host.emit("go", json!({}), &Caller::default()).await.unwrap();
        }
        let sleeper = async {
            gate.reached_by(12).await;
            let skill = parse(if is_broadcast { "acme/other" } else { PROBE });
            let steps = json!({"steps": [["sleep", 100], ["sleep", 100]]});
            let session = world.host.start_session(&skill, steps, &ann()).await.unwrap();
            eventually("the sleep ends", async || world.session(&session).await.status.has_ended())
                .await;
            assert_eq!(gate.arrivals(), if is_broadcast { 14 } else { 12 });
            gate.open();
        };
        world.host.worker().run(sleeper).await;
        world.drain().await;
        assert!(world.jobs().await.iter().all(|job| job.status == Completed));
    }
}

#[tokio::test]
async fn a_full_queue_refuses_the_new_job_and_tells_its_user() {
    let world = World::with("[quotas]\njobs = 1", |builder| builder).await;
    world.install(&Skill::background()).await;
    world.schedule(When::Event("ping".into()), ann(), json!([])).await.unwrap();
    for dropped in [0, 1, 1] {
        assert_eq!(world.host.emit("ping", json!({}), &ann()).await.unwrap().dropped, dropped);
    }
    let told = world.host.take_notifications(10).await.unwrap();
    assert_eq!((told.len(), &told[0].data["problem"]["details"]["limit"]), (1, &json!("jobs")));
    assert_eq!(world.drain().await.completed, 1);
}

#[tokio::test]
async fn a_list_leaves_out_a_damaged_row_and_keeps_its_pages_full() {
    let world = World::new().await;
    world.install(&Skill::background().needs(&["notify"])).await;
    for n in 0..4 {
        world.start(json!([["notify", "hi"], ["ask", "?"]])).await;
        world.schedule(When::Event(format!("e{n}")), ann(), json!([])).await.unwrap();
        world.host.emit(&format!("e{n}"), json!({}), &ann()).await.unwrap();
        world
            .host
            .call(script(PROBE, ann(), json!([["echo", n]])).tool("approved"))
            .await
            .unwrap_err();
    }
    let runs = world.runs().await.len();
    for (table, damage) in [
        ("sessions", "sealed = substr(sealed, 2)"),
        ("approvals", "sealed = substr(sealed, 2)"),
        ("outbox", "kind = '?'"),
        ("schedules", "skill = '?'"),
        ("jobs", "skill = '?'"),
        ("runs", "caller = '?'"),
    ] {
        world
            .sql(&format!("UPDATE {table} SET {damage} WHERE id = (SELECT MAX(id) FROM {table})"))
            .await;
    }
    fn two<S>() -> Filter<S> {
        let mut filter = Filter::default();
        filter.limit = Some(2);
        filter
    }
    let work = world.work();
    let lengths = [
        work.sessions(&two()).await.unwrap().len(),
        work.schedules(&two()).await.unwrap().len(),
        work.jobs(&two()).await.unwrap().len(),
        work.notifications(&two()).await.unwrap().len(),
        world.operator.approvals().await.unwrap().len(),
        world.runs().await.len(),
    ];
    assert_eq!(lengths, [2, 2, 2, 2, 3, runs - 1]);
    assert_eq!((world.drain().await.completed, world.deliver().await.len()), (3, 3));
}

#[tokio::test]
async fn a_host_whose_clock_is_ahead_deletes_nothing() {
    let world = World::new().await;
    world.install(&Skill::probe().needs(&["notify"])).await;
    world.step(json!(["notify", "kept"])).await.unwrap();
    let ahead = world.second_host().clock(|| Timestamp::now() + Duration::from_hours(24 * 365));
    let ahead = ahead.open().await.unwrap();
    assert_eq!(ahead.operator("root").prune().await.unwrap(), 0);
    ahead.close().await.unwrap();
    assert_eq!((world.deliver().await, world.runs().await.len()), (vec!["kept".to_owned()], 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn on_postgres_a_node_goes_by_the_databases_clock() {
    if World::new_database().await.is_none() {
        return;
    }
    let world = World::new().await;
    world.install(&Skill::background().needs(&["notify"])).await;
    let session = world.start(json!([["notify", "kept"], ["ask", "?"]])).await;
    world.schedule(When::Cron("0 0 1 1 *".into()), ann(), json!([])).await.unwrap();
    let skewed = |offset: &str, line: &str| {
        let binary = world.cli().command(line);
        let mut command = std::process::Command::new("faketime");
        command
            .args(["--exclude-monotonic", "-f", offset])
            .arg(binary.get_program())
            .args(binary.get_args());
        let output = command
            .envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    skewed("+400d", "worker --once");
    skewed("-400d", &format!("session reply {} yes --user ann", session.id));
    skewed("+400d", "prune");
    assert!(world.jobs().await.is_empty());
    assert_eq!(world.session(&session).await.output, Some(json!([null, "yes"])));
    assert_eq!(world.deliver().await, ["kept"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_text_of_an_internal_error_reaches_only_the_log() {
    let world = World::with("[background]\nattempts = 1", |builder| builder).await;
    world.install(&Skill::background().needs(&["kv"])).await;
    world.sql("ALTER TABLE kv RENAME TO elsewhere").await;
    let (node, key) = world.serve(KeyRole::App).await;
    let start =
        json!({"skill": PROBE, "input": {"steps": [["kv.get", "k"]]}, "caller": {"user": "ann"}});
    let session = node.ok(&key, "POST /v1/sessions", start).await;
    world.queue(json!([["kv.get", "k"]])).await;
    eventually("both are dead", async || {
        world.jobs().await.iter().filter(|job| job.status == Dead).count() == 2
    })
    .await;
    let mut seen = vec![session];
    for list in ["sessions", "jobs", "notifications"] {
        seen.push(node.get(&key, &format!("/v1/{list}?user=ann")).await);
    }
    for text in seen.iter().map(Value::to_string) {
        assert!(text.contains("its log says why") && !text.contains("database"), "{text}");
    }
    assert!(node.log().contains("database: "), "{}", node.log());
}

#[tokio::test]
async fn a_step_cannot_take_a_guards_silence_for_the_answer_of_a_skill_that_it_calls() {
    struct InnerOnly(Arc<AtomicBool>);
    #[skillhost::async_trait]
    impl BeforeCall for InnerOnly {
        async fn before_call(
            &self,
            call: PendingCall<'_>,
        ) -> Result<Decision, Box<dyn std::error::Error + Send + Sync>> {
            if call.calling_skill.is_some() && self.0.load(SeqCst) {
                Err("down".into())
            } else {
                Ok(Decision::Allow)
            }
        }
    }
    let fails = Arc::new(AtomicBool::new(true));
    let world = World::with("", |builder| builder.before_call(InnerOnly(fails.clone()))).await;
    world.install(&Skill::probe().id("acme/inner")).await;
    world.install(&Skill::probe().needs(&["skill:acme/inner"])).await;
    let session = world.start(json!([["try", "skill", "acme/inner", "run", [["echo", 1]]]])).await;
    assert_eq!(session.status, SessionStatus::Active);
    fails.store(false, SeqCst);
    world.pass_time(Duration::from_mins(6));
    world.drain().await;
    assert_eq!(world.session(&session).await.output, Some(json!([[1]])));
}

#[tokio::test]
async fn a_job_waits_while_a_row_of_the_catalog_is_damaged() {
    let world = World::new().await;
    world.install(&Skill::background()).await;
    world.bind(PROBE, "user:ann", Binding::on()).await;
    world.queue(json!([])).await;
    world.sql("UPDATE bindings SET version = '?'").await;
    let host = world.second_host().open().await.unwrap();
    host.worker().drain().await.unwrap();
    assert_eq!(world.last_job().await.status, Waiting);
    host.operator("root").unbind(&parse(PROBE), &parse("user:ann")).await.unwrap();
    world.pass_time(Duration::from_mins(6));
    assert_eq!(host.worker().drain().await.unwrap().completed, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_that_kills_its_worker_is_dead_after_its_attempts() {
    let (world, gate) = Gate::world("[background]\nattempts = 2").await;
    world.install(&Skill::probe().needs(&["tool:gate"]).timeout(60_000)).await;
    let session = world
        .start(json!([
            ["sleep", 1000],
            ["repeat", 100, "spin", 4_000_000_000u64],
            ["tool", "gate"]
        ]))
        .await;
    world.pass_time(Duration::from_secs(2));
    for _ in 0..2 {
        world.crash_worker_when(async || world.host.free_slots() < 64).await;
    }
    world.drain().await;
    assert_eq!((world.last_job().await.status, gate.arrivals()), (Dead, 0));
    refused(world.session(&session).await.problem.map_or(Ok(()), Err), Internal, "its worker died");
}

#[tokio::test(flavor = "multi_thread")]
async fn slow_jobs_of_one_organization_leave_a_slot_for_another() {
    let (world, gate) = Gate::world("background.jobs = 8").await;
    let queue = async |skill: &str, org: &str, steps: Value| {
        world
            .operator
            .trust(skill.split('/').next().unwrap(), &world.key.public_key())
            .await
            .unwrap();
        world.install(&Skill::background().id(skill).needs(&["tool:gate"]).timeout(60_000)).await;
        let mut new = skillhost::NewSchedule::new(
            parse(skill),
            When::At(Timestamp::UNIX_EPOCH),
            caller(json!({"org": org, "user": skill})),
        );
        (new.tool, new.input) = (Some("run".into()), json!({"steps": steps}));
        world.host.schedule(new).await.unwrap();
    };
    for n in 0..9 {
        queue(&format!("p{n}/slow"), "a", json!([["tool", "gate"]])).await;
    }
    let other = async {
        gate.reached_by(7).await;
        queue("acme/quick", "b", json!([])).await;
        eventually("it is done", async || world.last_job().await.status == Completed).await;
        assert_eq!(gate.arrivals(), 7);
        gate.open();
    };
    world.host.worker().run(other).await;
}
