//! Replacing the master key.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use skillhost::{KeyRole, SessionStatus};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_key_is_rotated_while_a_node_serves_and_the_old_one_then_opens_nothing() {
    let (world, api) =
        (World::with("allow_private = ['127.0.0.1/32']", |it| it).await, Server::echo().await);
    let tables = format!(
        "[secrets.key]\norigin = '{}'\nheader = 'X-Key'\n[[triggers]]\nevent = 'push'\nwebhook = 'github'\ntool = 'run'\ninput.steps = []",
        api.origin
    );
    world
        .install(
            &Skill::background()
                .needs(&[&api.permission(), "secret:key", "notify", "schedule"])
                .table(&tables),
        )
        .await;
    let (id, path) = (parse(PROBE), world.home().join("master.key"));
    world.operator.set_secret(&id, None, "key", &Scope::System, "the-secret-value").await.unwrap();
    let hook = world.host.user("ann").set_webhook(&id, "push", None).await.unwrap();
    let session = world
        .start(json!([["notify", "Hello"], ["ask", "Name?"], ["http", "GET", api.origin]]))
        .await;
    world.schedule(skillhost::When::Cron("@yearly".into()), ann(), json!([])).await.unwrap();
    let (node, key) = world.serve(KeyRole::App).await;
    refused(world.cli().json("rotate-key"), InvalidInput, "add the new key");

    let (old, new, is_done) =
        (std::fs::read_to_string(&path).unwrap(), "ab".repeat(32), AtomicBool::new(false));
    write(&path, format!("{old}\r\n{new}\r\n"));
    let rotate = async {
        let rotation = world.operator.rotate_master_key().await;
        is_done.store(true, SeqCst);
        rotation.unwrap()
    };
    let serve = async {
        while !is_done.load(SeqCst) {
            let start = json!({"skill": PROBE, "input": {"steps": [["ask", "?"], ["http", "GET", api.origin]]}, "caller": {"user": "bob"}});
            let started = node.ok(&key, "POST /v1/sessions", start).await;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            let reply = format!("POST /v1/sessions/{}/reply", started["id"].as_str().unwrap());
            assert_eq!(
                node.ok(&key, &reply, json!({"input": "x", "caller": {"user": "bob"}})).await["status"],
                "completed"
            );
        }
    };
    let (rotation, ()) = tokio::join!(rotate, serve);
    assert!(
        rotation.switched && rotation.encrypted >= 5 && rotation.unreadable == 0,
        "{rotation:?}"
    );

    write(&path, &old);
    refused(
        world.second_host().open().await.unwrap().ready().await,
        Internal,
        "holds the wrong key",
    );
    std::fs::remove_file(&path).unwrap();
    refused(world.second_host().open().await.unwrap().ready().await, Internal, "is missing");
    write(&path, &new);
    let host = world.second_host().open().await.unwrap();
    let (work, reply) =
        (host.operator("root").work(), skillhost::Reply::new(&session.id, json!("Ann"), ann()));
    assert_eq!(host.reply(reply).await.unwrap().status, SessionStatus::Completed);
    assert!(api.last().contains("the-secret-value"));
    assert_eq!(
        work.sessions(&Default::default()).await.unwrap().len() as i64,
        world.count("sessions").await
    );
    assert_eq!(
        (
            host.take_notifications(9).await.unwrap().len(),
            work.schedules(&Default::default()).await.unwrap().len()
        ),
        (1, 1)
    );
    refused(
        host.receive_webhook(&hook.url[7..], &Default::default(), b"{}").await,
        Denied,
        "signature",
    );
}
