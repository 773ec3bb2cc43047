//! What each release stored still opens and runs. `scripts/make-fixture` makes the archives, which never change.

use std::path::Path;
use std::process::Command;

use skillhost::{
    Compiler, Filter, Host, Package, PublicKey, PublishOptions, Reply, SessionStatus, SigningKey,
    Timestamp,
};

use crate::support::*;

fn releases() -> Vec<tempfile::TempDir> {
    let unpack = |archive: &std::path::PathBuf| {
        let folder = tempfile::tempdir().unwrap();
        assert!(
            Command::new("tar")
                .arg("-xf")
                .arg(archive)
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        folder
    };
    let archives = files_under(&repository().join("tests/compatibility"));
    assert!(!archives.is_empty());
    archives.iter().map(unpack).collect()
}

fn call(skill: &str, tool: &str, input: Value) -> Call {
    Call::new(parse(&format!("examples/{skill}")), input, ann()).tool(tool)
}

async fn goes_on(release: &Path, home: &Path, database: Option<String>) {
    let read = |name| std::fs::read_to_string(release.join(name)).unwrap();
    share_compiled_code(home);
    let open = |days: i64| {
        let now = Timestamp::from_second(
            parse::<Timestamp>(read("time").trim()).as_second() + days * 86_400,
        )
        .unwrap();
        let builder =
            Host::builder(home).compiler(Compiler::Process(Cli::BINARY.into())).clock(move || now);
        database.iter().fold(builder, skillhost::HostBuilder::database).open()
    };
    let host = open(0).await.unwrap();
    let work = host.operator("root").work();
    host.authenticate(parse::<Value>(&read("api-key.json"))["key"].as_str().unwrap())
        .await
        .unwrap();
    let repeat = call("notes", "remember", json!({"text": "Buy milk"})).idempotency_key("first");
    assert!(host.call(repeat).await.unwrap().replayed);
    assert_eq!(
        host.call(call("notes", "find", json!({}))).await.unwrap().output[0]["text"],
        "Buy milk"
    );
    assert_eq!(host.operator("root").secrets(None, None).await.unwrap()[0].name, "api_key");

    let sessions = work.sessions(&Filter::default()).await.unwrap();
    assert_eq!(sessions.len(), 2);
    for session in sessions {
        let answer = if session.skill.name() == "trip-planner" { 1 } else { 5 };
        let session = host
            .reply(Reply::new(&session.id, json!(answer), session.caller.clone()))
            .await
            .unwrap();
        assert_eq!(session.status, SessionStatus::Completed, "{session:?}");
    }
    host.close().await.unwrap();

    let host = open(366).await.unwrap();
    host.worker().drain().await.unwrap();
    assert!(
        host.take_notifications(100)
            .await
            .unwrap()
            .iter()
            .any(|message| message.text.contains("Tom's birthday"))
    );
    host.close().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_released_home_and_its_backup_go_on_where_they_stopped() {
    for release in releases() {
        let (folder, database) = (release.path(), World::new_database().await);
        goes_on(folder, &folder.join("home"), None).await;
        let cli =
            database.iter().fold(Cli::new(folder), |cli, url| cli.with("SKILLHOST_DATABASE", url));
        cli.ok("--home restored restore backup.tar");
        goes_on(folder, &folder.join("restored"), database).await;
    }
}

#[tokio::test]
async fn released_packages_and_keys_work_on_a_new_host() {
    for release in releases() {
        let (world, path) = (World::new().await, |name| release.path().join(name));
        let key = PublicKey::from_file(&path("author.key.pub")).unwrap();
        assert_eq!(SigningKey::from_file(&path("author.key")).unwrap().public_key().id(), key.id());
        world.operator.trust("examples", &key).await.unwrap();
        for file in files_under(&path("packages")) {
            world
                .operator
                .publish(Package::from_file(&file).unwrap(), &PublishOptions::approved())
                .await
                .unwrap();
        }
        world.grant("examples/notes", "kv", "system").await;
        assert_eq!(
            world.host.call(call("notes", "remember", json!({"text": "A"}))).await.unwrap().output
                ["id"],
            1
        );
    }
}
