//! Several nodes on one PostgreSQL. These restart the server, so they run by themselves:
//! `scripts/with-postgres cargo test --test e2e -- --ignored --test-threads 1 cluster::`

mod faults;
mod sharing;
mod tls;

use std::time::Duration;

use futures_util::{StreamExt, stream};
use skillhost::{Filter, JobStatus, KeyRole, Timestamp, When};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::support::*;

fn server_file(name: &str) -> String {
    format!("{}/{name}", std::env::var("SKILLHOST_TEST_POSTGRES_FOLDER").unwrap())
}

/// Crashes the server, and starts it again.
fn restart() {
    assert!(std::process::Command::new(server_file("restart")).status().unwrap().success());
}

async fn connect(url: &str) -> AnyConnection {
    AnyConnection::connect(url).await.unwrap()
}

async fn execute(connection: &mut AnyConnection, statement: &str) {
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(connection).await.unwrap();
}

/// A node that shares only the database and its master key, and compiled code to save time.
fn node(world: &World, url: &str) -> Node {
    let folder = world.folder.path().join(fastrand::u64(..).to_string());
    write(
        folder.join("home/config.toml"),
        "[background]\nlease_seconds = 3\nbackoff_ms = 500\nattempts = 10",
    );
    std::fs::copy(world.home().join("master.key"), folder.join("home/master.key")).unwrap();
    std::os::unix::fs::symlink(world.home().join("cache"), folder.join("home/cache")).unwrap();
    Node::start(&Cli::new(&folder).with("SKILLHOST_DATABASE", url))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn no_job_is_lost_or_done_twice_while_a_node_is_killed_and_the_database_restarts() {
    let (world, users) = (World::new().await, if full() { 100 } else { 10 });
    world.install(&Skill::background().needs(&["kv"])).await;
    let (user, total) = (|n: usize| Caller::user(format!("user-{n}")), users * 100);
    let queue = async |n: usize| {
        let steps = json!([["kv.increment", (n / users).to_string(), 1]]);
        world.schedule(When::At(Timestamp::UNIX_EPOCH), user(n % users), steps).await.unwrap();
    };
    stream::iter(0..total).for_each_concurrent(4, queue).await;
    let reach = async |count: usize| {
        let mut filter = Filter::default();
        (filter.status, filter.limit) = (Some(JobStatus::Completed), Some(100_000));
        for _ in 0..2400 {
            match world.work().jobs(&filter).await {
                Ok(done) if done.len() >= count => return done.len(),
                _ => tokio::time::sleep(Duration::from_millis(total as u64 / 10)).await,
            }
        }
        panic!("{count} jobs were never completed");
    };

    let mut nodes: Vec<_> =
        (0..3).map(|_| node(&world, world.database.as_ref().unwrap())).collect();
    reach(total / 5).await;
    nodes.pop();
    assert!(reach(total * 2 / 5).await < total);
    restart();
    reach(total).await;

    assert_eq!(world.jobs().await.len(), total);
    let read: Vec<_> = (0..100).map(|key| json!(["kv.get", key.to_string()])).collect();
    for n in 0..users {
        assert_eq!(world.run(PROBE, user(n), json!(read)).await.unwrap(), json!(vec![1; 100]));
    }
    for node in &nodes {
        node.get("", "/healthz?ready=true").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn a_revocation_is_in_force_on_every_node_after_a_second() {
    let world = World::new().await;
    world.install(&Skill::probe().needs(&["kv"])).await;
    let (admin, app) = (world.api_key(KeyRole::Admin).await, world.api_key(KeyRole::App).await);
    let nodes: Vec<_> = (0..3).map(|_| node(&world, world.database.as_ref().unwrap())).collect();
    let expect = async |status: u16| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        for node in &nodes {
            assert_eq!(node.run(&app, json!([])).await.0, status);
        }
    };
    expect(200).await;
    nodes[0]
        .ok(
            &admin,
            "POST /v1/skills/acme/probe/scopes/system/revoke",
            json!({"permissions": ["kv"]}),
        )
        .await;
    expect(403).await;
    nodes[1].ok(&admin, &format!("DELETE /v1/api-keys/{app}"), Value::Null).await;
    expect(401).await;
}

/// A way to `server` that passes nothing on, and says nothing, while it is cut.
async fn link(server: String) -> (String, watch::Sender<bool>) {
    let (listener, is_cut) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), watch::Sender::new(false));
    let (address, state) = (listener.local_addr().unwrap().to_string(), is_cut.subscribe());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut state) = (TcpStream::connect(&server).await.unwrap(), state.clone());
            tokio::spawn(async move {
                let mut copy = std::pin::pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
                while state.wait_for(|cut| !cut).await.is_ok() {
                    tokio::select! { _ = &mut copy => return, _ = state.changed() => {} }
                }
            });
        }
    });
    (address, is_cut)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn a_node_that_is_cut_off_stops_serving_until_it_is_back() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let url = world.database.clone().unwrap();
    let server = url.split(['@', '/']).nth(3).unwrap();
    let (address, is_cut) = link(server.into()).await;
    let (node, key) =
        (node(&world, &url.replace(server, &address)), world.api_key(KeyRole::App).await);
    assert_eq!(node.run(&key, json!([])).await.0, 200);

    is_cut.send_replace(true);
    tokio::time::sleep(Duration::from_secs(5)).await;
    let (call, ready) = tokio::join!(
        node.run(&key, json!([])),
        node.send("", "GET /healthz?ready=true", Value::Null)
    );
    assert_eq!((call.0, &call.1["error"]["code"], ready.0), (503, &json!("busy"), 503));
    node.get("", "/healthz").await;
    is_cut.send_replace(false);
    eventually("it serves again", async || node.run(&key, json!([])).await.0 == 200).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn a_home_moves_to_postgres_over_verified_tls() {
    let (folder, database) = (tempfile::tempdir().unwrap(), World::new_database().await.unwrap());
    let (cli, server) = (Cli::new(folder.path()), Server::echo().await);
    let secret = format!("[secrets.key]\norigin = '{}'\nheader = 'X-Key'", server.origin);
    Skill::probe()
        .needs(&["kv", "secret:key", &server.permission()])
        .table(&secret)
        .write_to(&folder.path().join("probe"));
    let grant = format!("grant acme/probe kv secret:key {} --scope system", server.permission());
    for line in [
        "keygen --out k",
        "pack probe --key k --out p",
        "trust add acme k.pub",
        "publish p --approve",
        &grant,
    ] {
        cli.ok(line);
    }
    cli.clone().stdin("the-value").ok("secret set acme/probe key --scope system");
    let steps = json!({"steps": [["kv.increment", "n", 1], ["ask", "?"], ["http", "GET", server.origin], ["kv.get", "n"]]});
    let session = cli.ok(&format!("session start acme/probe --user ann --input {steps}"));

    let untrusted = format!("{database}?sslmode=verify-full");
    refused(cli.json(&format!("migrate --to {untrusted}")), Internal, "certificate");
    let url = format!("{untrusted}&sslrootcert={}", server_file("server.crt"));
    let running = Node::start(&cli);
    refused(cli.json(&format!("migrate --to {url}")), Conflict, "stop it first");
    drop(running);
    cli.ok(&format!("migrate --to {url}"));
    refused(cli.json("disable acme/probe"), Conflict, "has moved");
    refused(
        cli.clone().with("SKILLHOST_HOME", "new").json(&format!("migrate --to {url}")),
        NotFound,
        "no home",
    );
    let reply = format!("session reply {} yes --user ann", session["id"].as_str().unwrap());
    let stranger = cli.clone().with("SKILLHOST_DATABASE", &url).with("SKILLHOST_HOME", "other");
    refused(stranger.json("serve --listen 127.0.0.1:0"), Internal, "master.key");
    refused(
        stranger.stdin("another-value").json("secret set acme/probe key --scope user:bob"),
        Internal,
        "master.key",
    );
    assert!(!folder.path().join("other/master.key").exists());
    assert_eq!(cli.with("SKILLHOST_DATABASE", &url).ok(&reply)["output"][3], 1);
    assert!(server.last().contains("x-key: the-value"));
}
