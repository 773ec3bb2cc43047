//! The server restarts, or a node freezes.

use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use skillhost::{Filter, JobStatus, KeyRole};

use super::{connect, execute, node, restart};
use crate::support::*;

const ANNS_ROWS: &str = "BEGIN; SELECT 1 FROM kv_totals WHERE scope LIKE '%ann' FOR UPDATE;
    SELECT 1 FROM users WHERE user_id = 'ann' FOR UPDATE";

async fn world() -> (World, String, String) {
    let world = World::new().await;
    world.install(&Skill::probe().needs(&["kv"]).timeout(60_000)).await;
    world.step(json!(["kv.increment", "n", 1])).await.unwrap();
    world.runs().await;
    let (url, key) = (world.database.clone().unwrap(), world.api_key(KeyRole::Admin).await);
    (world, url, key)
}

async fn count_for(node: &Node, key: &str, user: &str) -> (u16, Value) {
    let input = json!({"steps": [["kv.increment", "n", 1]]});
    let call = json!({"tool": "run", "input": input, "caller": {"user": user}});
    node.send(key, "POST /v1/skills/acme/probe/call", call).await
}

async fn wait_for_waiters(url: &str, statement: &str, count: i64) {
    let mut connection = connect(url).await;
    eventually("statements wait for a lock", async || {
        let query = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE $1";
        let waiting = sqlx::query_scalar::<_, i64>(query).bind(format!("%{statement}%"));
        waiting.fetch_one(&mut connection).await.unwrap() >= count
    })
    .await;
}

#[track_caller]
fn assert_busy((status, answer): &(u16, Value)) {
    let error = &answer["error"];
    assert_eq!(
        (*status, &error["code"], &error["details"]["retryable"]),
        (503, &json!("busy"), &json!(true)),
        "{answer}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn requests_that_a_restart_cuts_off_get_503() {
    let (world, url, key) = world().await;
    for mode in ["disable", "require"] {
        let node = node(&world, &format!("{url}?sslmode={mode}"));
        assert_eq!(count_for(&node, &key, "ann").await.0, 200);
        let mut holder = connect(&url).await;
        execute(&mut holder, "BEGIN; LOCK TABLE kv_totals, audit").await;
        let crash = async {
            wait_for_waiters(&url, "kv_totals", 1).await;
            wait_for_waiters(&url, "audit", 1).await;
            tokio::task::spawn_blocking(restart).await.unwrap();
        };
        let (call, listing, ()) = tokio::join!(
            count_for(&node, &key, "ann"),
            node.send(&key, "GET /v1/audit", Value::Null),
            crash
        );
        [call, listing].iter().for_each(assert_busy);
        eventually("it serves again", async || {
            let (status, answer) = count_for(&node, &key, "ann").await;
            assert!(matches!(status, 200 | 503), "{answer}");
            status == 200
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn a_lock_that_is_never_released_fails_only_the_calls_that_need_it() {
    let (world, url, key) = world().await;
    let (node, mut holder) = (node(&world, &url), connect(&url).await);
    execute(&mut holder, ANNS_ROWS).await;
    let anns = join_all((0..20).map(|_| count_for(&node, &key, "ann")));
    let others = async {
        wait_for_waiters(&url, "kv_totals", 7).await;
        // For longer than a node serves without having read the change log.
        for _ in 0..7 {
            node.get("", "/healthz?ready=true").await;
            node.get(&key, "/v1/skills").await;
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        assert_eq!(count_for(&node, &key, "bob").await.0, 200);
    };
    tokio::join!(anns, others).0.iter().for_each(assert_busy);
    execute(&mut holder, "ROLLBACK").await;
    assert_eq!(count_for(&node, &key, "ann").await.1["output"], json!([2]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn a_node_that_freezes_inside_a_write_loses_its_locks_and_the_write() {
    let (world, url, key) = world().await;
    let (frozen, healthy) = (node(&world, &url), node(&world, &url));
    let signal = |signal| kill_process(Pid::from_child(&frozen.process), signal).unwrap();
    let mut holder = connect(&url).await;
    execute(&mut holder, ANNS_ROWS).await;
    let meanwhile = async {
        wait_for_waiters(&url, "kv_totals", 1).await;
        signal(Signal::STOP);
        // The lock passes to the frozen node's transaction.
        execute(&mut holder, "ROLLBACK").await;
        eventually("ann is served", async || count_for(&healthy, &key, "ann").await.0 == 200).await;
        signal(Signal::CONT);
    };
    assert_busy(&tokio::join!(count_for(&frozen, &key, "ann"), meanwhile).0);
    assert_eq!(count_for(&healthy, &key, "ann").await.1["output"], json!([3]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn a_node_is_ready_and_follows_changes_while_all_its_other_connections_wait() {
    let (world, url, key) = world().await;
    let (node, mut holder) = (node(&world, &url), connect(&url).await);
    node.get(&key, "/v1/audit").await;
    execute(&mut holder, "BEGIN; LOCK TABLE audit").await;
    let listings = join_all((0..12).map(|_| node.send(&key, "GET /v1/audit", Value::Null)));
    let meanwhile = async {
        wait_for_waiters(&url, "audit", 4).await;
        node.get("", "/healthz?ready=true").await;
        execute(&mut holder, "ROLLBACK").await;
    };
    assert!(tokio::join!(listings, meanwhile).0.iter().all(|(status, _)| *status == 200));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn a_call_whose_unsynced_write_a_crash_may_have_lost_has_no_effect_and_no_success() {
    let (world, server) = (World::new().await, Server::echo().await);
    world.install(&Skill::probe().needs(&["kv", &server.permission()]).timeout(60_000)).await;
    let (url, key) = (world.database.clone().unwrap(), world.api_key(KeyRole::App).await);
    let node = node(&world, &url);
    let signal = |signal| kill_process(Pid::from_child(&node.process), signal).unwrap();
    for (name, last) in
        [("reply", json!(["echo", 1])), ("request", json!(["http", "GET", server.url("/")]))]
    {
        let crash = async {
            let mut connection = connect(&url).await;
            eventually("the write is visible", async || {
                let query = sqlx::query("SELECT 1 FROM kv WHERE name = $1").bind(name.as_bytes());
                query.fetch_optional(&mut connection).await.unwrap().is_some()
            })
            .await;
            signal(Signal::STOP);
            tokio::task::spawn_blocking(restart).await.unwrap();
            signal(Signal::CONT);
        };
        let steps = json!([["kv.set", name, 1], ["spin", 1_000_000_000], last]);
        let (answer, ()) = tokio::join!(node.run(&key, steps), crash);
        assert_busy(&answer);
        assert_eq!(answer.1["error"]["details"]["may_have_happened"], true);
        eventually("it serves again", async || count_for(&node, &key, "ann").await.0 == 200).await;
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn every_acknowledged_write_outlasts_a_crash_of_the_server() {
    let (world, url, key) = world().await;
    let node = node(&world, &url);
    for round in 0..3 {
        let users: Vec<_> = (0..8).map(|n| format!("user-{round}-{n}")).collect();
        let count = async |user| {
            for _ in 0..5 {
                assert_eq!(count_for(&node, &key, user).await.0, 200);
            }
        };
        join_all(users.iter().map(String::as_str).map(count)).await;
        // It drops the commits that the server has not flushed.
        tokio::task::spawn_blocking(restart).await.unwrap();
        eventually("it serves again", async || count_for(&node, &key, "ann").await.0 == 200).await;
        for user in &users {
            assert_eq!(count_for(&node, &key, user).await.1["output"], json!([6]));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn a_job_that_outlives_a_crash_makes_its_writes_in_order_and_holds_up_no_other() {
    let world = World::new().await;
    world.install(&Skill::background().needs(&["kv"]).timeout(60_000)).await;
    let url = world.database.clone().unwrap();
    world
        .queue(json!([
            ["kv.set", "k", "first"],
            ["spin", 1_000_000_000],
            ["kv.set", "k", "second"]
        ]))
        .await;
    let (node, mut connection) = (node(&world, &url), connect(&url).await);
    let signal = |signal| kill_process(Pid::from_child(&node.process), signal).unwrap();
    eventually("the write is visible", async || {
        sqlx::query("SELECT 1 FROM kv").fetch_optional(&mut connection).await.unwrap().is_some()
    })
    .await;
    signal(Signal::STOP);
    // A crash loses the write only sometimes, so this takes it back as one would.
    execute(&mut connection, "DELETE FROM kv; DELETE FROM kv_totals; DELETE FROM journal").await;
    tokio::task::spawn_blocking(restart).await.unwrap();
    signal(Signal::CONT);

    let mut connection = connect(&url).await;
    eventually("the job completes", async || {
// It would wait for its lease to end.
execute(&mut connection, "UPDATE jobs SET due_at = 0 WHERE failures = 0 AND due_at IS NOT NULL AND EXISTS (SELECT 1 FROM runs)").await;
world.work().jobs(&Filter::default()).await.is_ok_and(|jobs| jobs[0].status == JobStatus::Completed)
}).await;
    assert_eq!(world.step(json!(["kv.get", "k"])).await.unwrap(), "second");
}
