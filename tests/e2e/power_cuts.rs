//! Cutting the power under a node on SQLite: it is killed, and all that it had not synced is dropped.

use std::process::Command;
use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use skillhost::{Host, JobStatus, KeyRole, SessionStatus};

use crate::support::*;

const FOR_EVER: u64 = 4_000_000_000;

struct Machine {
    world: World,
    node: Node,
    key: String,
}

impl Machine {
    async fn start(permission: &str) -> Option<Self> {
        let world = Some(World::new().await).filter(|world| world.database.is_none())?;
        world.install(&Skill::background().needs(&["kv", permission]).timeout(60_000)).await;
        let (key, library) =
            (world.api_key(KeyRole::App).await, world.folder.path().join("synced_copy.so"));
        let source = repository().join("tests/e2e/support/synced_copy.c");
        assert!(
            Command::new("cc")
                .args(["-shared", "-fPIC", "-o"])
                .args([&library, &source])
                .status()
                .unwrap()
                .success()
        );
        world.host.clone().close().await.unwrap();
        std::fs::copy(world.home().join("skillhost.db"), world.home().join("skillhost.db.synced"))
            .unwrap();
        write(world.home().join("skillhost.db-wal.synced"), "");
        let node = Node::start(&world.cli().with("LD_PRELOAD", library.to_str().unwrap()));
        Some(Self { world, node, key })
    }

    /// Returns a host on what is left.
    async fn cut_power(&self) -> Host {
        kill_process(Pid::from_child(&self.node.process), Signal::KILL).unwrap();
        let (home, folder) = (self.world.home(), self.world.folder.path().join("after"));
        share_compiled_code(&folder);
        // The log first: a checkpoint syncs the database before the log starts afresh.
        for (from, to) in [
            ("skillhost.db-wal.synced", "skillhost.db-wal"),
            ("skillhost.db.synced", "skillhost.db"),
            ("master.key", "master.key"),
        ] {
            std::fs::copy(home.join(from), folder.join(to)).unwrap();
        }
        Host::builder(folder)
            .compiler(skillhost::Compiler::Process(Cli::BINARY.into()))
            .open()
            .await
            .unwrap()
    }

    /// Returns once a call that goes on for ever has set the key `n`.
    async fn write_and_go_on(&self) {
        use sqlx::Connection;
        let url = format!("sqlite:{}/skillhost.db", self.world.home().display());
        let mut connection = sqlx::AnyConnection::connect(&url).await.unwrap();
        let call = json!({"tool": "run", "input": {"steps": [["kv.set", "n", 1], ["repeat", 100, "spin", FOR_EVER]]}, "caller": ann()});
        tokio::spawn(
            self.node.request(&self.key, "POST /v1/skills/acme/probe/call").json(&call).send(),
        );
        eventually("the write is visible", async || {
            sqlx::query("SELECT 1 FROM kv").fetch_optional(&mut connection).await.unwrap().is_some()
        })
        .await;
    }
}

async fn stored(host: &Host, user: &str) -> Value {
    host.call(script(PROBE, Caller::user(user), json!([["kv.get", "n"]]))).await.unwrap().output[0]
        .take()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_nobody_has_learned_of_is_not_synced() {
    let Some(machine) = Machine::start("notify").await else { return };
    // The first commit to a log syncs that log's header.
    machine.node.run(&machine.key, json!([["notify", "hello"]])).await;
    machine.node.get(&machine.key, "/v1/jobs?user=ann").await;
    machine.write_and_go_on().await;
    assert_eq!(stored(&machine.cut_power().await, "ann").await, Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_another_call_has_read_is_on_disk_before_that_answers() {
    let Some(machine) = Machine::start("notify").await else { return };
    machine.write_and_go_on().await;
    assert_eq!(
        machine.node.run(&machine.key, json!([["kv.get", "n"]])).await.1["output"],
        json!([1])
    );
    assert_eq!(stored(&machine.cut_power().await, "ann").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_is_on_disk_before_a_request_leaves() {
    let process = Arc::new(OnceLock::new());
    let victim = process.clone();
    let server = Server::start(move |_, _| {
        kill_process(*victim.get().unwrap(), Signal::STOP).unwrap();
        Answer::Never
    });
    let server = server.await;
    let Some(machine) = Machine::start(&server.permission()).await else { return };
    process.set(Pid::from_child(&machine.node.process)).unwrap();
    let steps = json!([["kv.set", "n", 1], ["http", "GET", server.url("/")]]);
    tokio::select! {
        answer = machine.node.run(&machine.key, steps) => panic!("{answer:?}"),
        () = eventually("the request arrives", async || server.count("/") == 1) => {}
    }
    assert_eq!(stored(&machine.cut_power().await, "ann").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_acknowledged_call_step_or_job_is_lost_among_many_writers() {
    let Some(machine) = Machine::start("notify").await else { return };
    let (Machine { node, key, .. }, count) = (&machine, json!(["kv.increment", "n", 1]));
    let call = async |n: usize| {
        for round in 0..10 {
            let (input, caller) = (json!({"steps": [count]}), Caller::user(format!("caller-{n}")));
            let once = (n == 0).then(|| round.to_string());
            node.ok(
                key,
                "POST /v1/skills/acme/probe/call",
                json!({"tool": "run", "input": input, "caller": caller, "idempotency_key": once}),
            )
            .await;
        }
    };
    let session = json!({"skill": PROBE, "input": {"steps": [count, ["goto"], count, ["ask", "?"]]}, "caller": ann()});
    let job = async {
        let when = json!({"at": "2000-01-01T00:00:00Z"});
        node.ok(key, "POST /v1/schedules", json!({"skill": PROBE, "tool": "run", "input": {"steps": [count]}, "when": when, "caller": {"user": "bob"}})).await;
        eventually("the job is done", async || {
            node.get(key, "/v1/jobs?user=bob").await["items"][0]["status"] == "completed"
        })
        .await;
    };
    let (_, session, ()) =
        tokio::join!(join_all((0..8).map(call)), node.ok(key, "POST /v1/sessions", session), job);
    let host = machine.cut_power().await;
    let operator = host.operator("root");
    assert_eq!(operator.runs(&Default::default()).await.unwrap().len(), 80 + 2 + 1);
    for n in 0..8 {
        assert_eq!(stored(&host, &format!("caller-{n}")).await, 10);
    }
    assert_eq!((stored(&host, "ann").await, stored(&host, "bob").await), (json!(2), json!(1)));
    assert_eq!(
        operator.work().session(session["id"].as_str().unwrap()).await.unwrap().status,
        SessionStatus::WaitingUser
    );
    assert_eq!(
        operator.work().jobs(&Default::default()).await.unwrap()[0].status,
        JobStatus::Completed
    );
}
