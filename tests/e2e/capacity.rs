//! A full host.

use std::time::Duration;

use futures_util::future::join_all;
use skillhost::RunStatus;

use crate::support::*;

fn at_gate(world: &World, skill: &str) -> tokio::task::JoinHandle<Result<skillhost::CallResult>> {
    let (host, call) = (world.host.clone(), script(skill, ann(), json!([["tool", "gate"]])));
    tokio::spawn(async move { host.call(call).await })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_calls_with_room_for_four_wait_or_are_busy_and_leave_all_places_free() {
    let (world, gate) =
        Gate::world("[concurrency]\ncalls = 4\nqueue = 40\nqueue_timeout_ms = 60000").await;
    world.install(&Skill::probe().needs(&["tool:gate"]).timeout(60_000)).await;
    let calls = (0..100).map(|n| {
        world.run(
            PROBE,
            ann(),
            json!([["tool", "gate"], [if n % 3 == 0 { "panic" } else { "echo" }]]),
        )
    });
    let open_once_full = async {
        eventually("the rest are turned away", async || world.runs().await.len() == 77).await;
        gate.reached_by(3).await;
        assert_eq!(gate.arrivals(), 3, "one skill gets three of four places");
        gate.open();
    };
    let (outcomes, ()) = tokio::join!(join_all(calls), open_once_full);
    let count = |code| {
        outcomes.iter().filter(|outcome| outcome.as_ref().err().map(Error::code) == code).count()
    };
    assert_eq!((count(Some(Busy)), count(Some(Trap)) + count(None)), (77, 23));
    assert!(count(Some(Trap)) > 0 && count(None) > 0);
    assert_eq!(world.host.free_slots(), 4);
}

#[tokio::test]
async fn one_skill_cannot_take_every_place_or_the_whole_queue() {
    let (world, gate) =
        Gate::world("[concurrency]\ncalls = 4\nqueue = 4\nqueue_timeout_ms = 60000").await;
    world.install(&Skill::probe().id("acme/greedy").needs(&["tool:gate"]).timeout(60_000)).await;
    world.install(&Skill::probe()).await;
    let greedy: Vec<_> = (0..20).map(|_| at_gate(&world, "acme/greedy")).collect();
    eventually("the excess is busy", async || {
        greedy.iter().filter(|call| call.is_finished()).count() == 15
    })
    .await;
    for outcome in join_all((0..3).map(|n| world.step(json!(["echo", n])))).await {
        outcome.unwrap();
    }
    gate.open();
    assert_eq!(join_all(greedy).await.into_iter().flatten().flatten().count(), 5);
}

#[tokio::test]
async fn a_call_that_waits_too_long_is_busy() {
    let (world, gate) = Gate::world("[concurrency]\ncalls = 1\nqueue_timeout_ms = 50").await;
    world.install(&Skill::probe().needs(&["tool:gate"])).await;
    let second = async {
        assert!(refused(world.step(json!(["echo"])).await, Busy, "in time").is_retryable())
    };
    gate.interrupt(world.step(json!(["tool", "gate"])), second).await.unwrap();
}

#[tokio::test]
async fn a_call_that_waited_is_checked_again_before_it_runs() {
    let (world, gate) = Gate::world("concurrency.calls = 1").await;
    world.install(&Skill::probe().id("acme/first").needs(&["tool:gate"])).await;
    world.install(&Skill::probe().needs(&["kv"])).await;
    world.step(json!(["echo"])).await.unwrap();
    let first = at_gate(&world, "acme/first");
    gate.reached_by(1).await;
    let revoke = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        world.revoke(PROBE, "kv", "system").await;
        gate.open();
    };
    refused(tokio::join!(world.step(json!(["echo"])), revoke).0, PermissionRequired, "kv");
    first.await.unwrap().unwrap();
}

/// On one thread, where a guest that kept it would stop every timer.
#[tokio::test]
async fn more_endless_loops_than_threads_all_time_out_while_timers_fire() {
    let world = World::new().await;
    world.install(&Skill::prebuilt("acme/loop", wat::running(wat::LOOP)).timeout(1000)).await;
    world.install(&Skill::probe()).await;
    let loops = join_all((0..16).map(|_| world.run("acme/loop", ann(), json!([]))));
    let meanwhile = async {
        for n in 0..10 {
            tokio::time::sleep(Duration::from_millis(5)).await;
            assert_eq!(world.step(json!(["echo", n])).await.unwrap(), n);
        }
        assert!(world.host.free_slots() <= 64 - 16, "the loops are still running");
    };
    for outcome in tokio::join!(loops, meanwhile).0 {
        refused(outcome, Timeout, "1000 ms");
    }
    // A place is given back only once its instance is gone, so nothing is left to use the CPU.
    eventually("all places are free", async || world.host.free_slots() == 64).await;
}

#[tokio::test]
async fn dropping_a_call_ends_it_and_records_it() {
    let world = World::new().await;
    world.install(&Skill::prebuilt("acme/loop", wat::running(wat::LOOP)).timeout(60_000)).await;
    tokio::select! {
        _ = world.run("acme/loop", ann(), json!([])) => panic!("the loop ended"),
        () = eventually("it runs", async || world.host.free_slots() == 63) => {}
    }
    eventually("it is gone", async || {
        world.host.free_slots() == 64 && world.runs().await.len() == 1
    })
    .await;
    let run = &world.runs().await[0];
    assert_eq!((run.status, run.error_code), (RunStatus::Failed, Some(Cancelled)));
    assert!(run.fuel > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_waits_for_calls_in_flight_and_refuses_new_ones() {
    let (world, gate) = Gate::world("").await;
    world.install(&Skill::probe().needs(&["tool:gate"])).await;
    let running = at_gate(&world, PROBE);
    gate.reached_by(1).await;
    let meanwhile = async {
        refused(world.step(json!(["echo"])).await, Unavailable, "shutting down");
        gate.open();
    };
    tokio::join!(biased; world.host.clone().close(), meanwhile).0.unwrap();
    running.await.unwrap().unwrap();
    assert_eq!(world.cli().ok("runs")[0]["status"], "completed");
}

#[tokio::test]
async fn a_loop_of_short_calls_lets_other_tasks_run() {
    let world = World::new().await;
    world.publish(&Skill::prebuilt("acme/x", wat::running(""))).await;
    let call = || world.host.call(Call::new(parse("acme/x"), json!({}), ann()));
    call().await.unwrap();
    let other = tokio::spawn(async {});
    for _ in 0..100 {
        call().await.unwrap();
    }
    assert!(other.is_finished());
}
