//! The machine misbehaves. The host says so or recovers, and loses nothing that it acknowledged.

use std::os::unix::fs::{FileExt, PermissionsExt};
use std::process::Command;
use std::time::Duration;

use skillhost::{Compiler, PublishOptions, When};
use sqlx::{AnyConnection, Connection};

use crate::support::*;

const DAY: Duration = Duration::from_secs(86_400);

/// A home that only the binary uses, with the probe installed.
fn home() -> (tempfile::TempDir, Cli) {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path());
    Skill::probe()
        .needs(&["kv", "files:read", "files:write"])
        .write_to(&folder.path().join("probe"));
    share_compiled_code(&folder.path().join("home"));
    cli.ok("install probe --yes");
    (folder, cli)
}

fn call(step: Value) -> String {
    format!("call {PROBE} --tool run --user ann --input {}", json!({"steps": [step]}))
}

fn count(by: u32) -> String {
    call(json!(["kv.increment", "n", by]))
}

/// Runs the command where no file can grow beyond 256 KiB, and returns its error.
fn on_a_full_disk(cli: &Cli, line: &str) -> Error {
    let (binary, mut shell) = (cli.command(line), Command::new("sh"));
    shell
        .args(["-c", r#"trap "" XFSZ; ulimit -f 512; exec "$0" "$@" --json"#, Cli::BINARY])
        .args(binary.get_args());
    let output = shell
        .current_dir(&cli.folder)
        .env("SKILLHOST_HOME", "home")
        .env_remove("SKILLHOST_DATABASE")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{line}: {output:?}");
    serde_json::from_value(serde_json::from_slice::<Value>(&output.stdout).unwrap()["error"].take())
        .unwrap()
}

#[test]
fn a_full_disk_fails_the_write_and_keeps_what_was_there() {
    let (folder, cli) = home();
    let path = |name| folder.path().join(name);
    Skill::prompt("acme/big", "A").write_to(&path("big"));
    for line in [
        &count(1),
        &call(json!(["files.write", "f", "old"])),
        "keygen --out key",
        "pack big --key key --out big.skill",
    ] {
        cli.ok(line);
    }
    let package = std::fs::read(path("big.skill")).unwrap();
    write(path("big/assets/data"), vec![7; 1 << 20]);
    for line in [
        &call(json!(["kv.fill", "n", 1_000_000])),
        &call(json!(["files.fill", "f", 1_000_000])),
        "install big --yes",
        "backup all.tar",
        "pack big --key key --out big.skill",
    ] {
        let error = on_a_full_disk(&cli, line);
        assert!(
            ["disk", "too large"].iter().any(|cause| error.message().contains(cause)),
            "{line}: {error}"
        );
    }
    assert!(!path("all.tar").exists() && std::fs::read(path("big.skill")).unwrap() == package);
    assert_eq!(cli.ok(&call(json!(["files.entries"])))["output"], json!([[["f", 3]]]));
    assert_eq!(cli.ok(&count(1))["output"], json!([2]));
    cli.ok("install big --yes");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_locked_database_is_waited_for_and_then_named() {
    let (folder, cli) = home();
    sqlx::any::install_default_drivers();
    let mut other =
        AnyConnection::connect(&format!("sqlite:{}/home/skillhost.db", folder.path().display()))
            .await
            .unwrap();
    sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut other).await.unwrap();
    assert_eq!(cli.ok("list")[0]["id"], PROBE);
    refused(cli.json(&format!("disable {PROBE}")), Internal, "locked");
    let waiting = cli.spawn(&count(1));
    tokio::time::sleep(Duration::from_secs(1)).await;
    other.close().await.unwrap();
    assert!(waiting.wait_with_output().unwrap().status.success());
    assert_eq!(cli.ok(&count(1))["output"], json!([2]));
}

#[test]
fn a_damaged_database_is_named_and_left_alone_and_a_backup_restores_it() {
    let (folder, cli) = home();
    cli.ok(&count(1));
    cli.ok("backup all.tar");
    let path = folder.path().join("home/skillhost.db");
    let whole = std::fs::read(&path).unwrap();
    for (at, length) in [(0, 100), (4096, whole.len() - 4096)] {
        write(&path, &whole);
        std::fs::File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .write_all_at(&vec![0xAB; length], at)
            .unwrap();
        let damaged = std::fs::read(&path).unwrap();
        for line in [&count(1), "doctor"] {
            refused(cli.json(line), Internal, "restore a backup");
        }
        assert!(std::fs::read(&path).unwrap() == damaged);
    }
    cli.ok("--home new restore all.tar");
    assert_eq!(cli.ok(&format!("--home new {}", count(1)))["output"], json!([2]));
}

#[tokio::test]
async fn a_killed_compiler_fails_that_publish_alone() {
    let world = World::new().await;
    world.unshare_cache();
    let program = world.folder.path().join("compiler");
    let once = format!(
        "#!/bin/sh\nmkdir \"$0.killed\" && printf half && kill -KILL $$\nexec '{}' \"$@\"",
        Cli::BINARY
    );
    write(program.with_extension("sh"), once);
    std::fs::set_permissions(program.with_extension("sh"), PermissionsExt::from_mode(0o700))
        .unwrap();
    // Copied by another process, as one that this process has had open for writing may be too busy to run.
    assert!(
        Command::new("cp")
            .args([&program.with_extension("sh"), &program])
            .status()
            .unwrap()
            .success()
    );
    let host = world.second_host().compiler(Compiler::Process(program)).open().await.unwrap();
    let (operator, package) =
        (host.operator("root"), Skill::prebuilt("acme/x", wat::running("")).signed(&world.key));
    refused(
        operator.publish(package.clone(), &PublishOptions::approved()).await,
        Internal,
        "SIGKILL",
    );
    assert!(
        operator.list().await.unwrap().is_empty()
            && files_under(&world.home().join("cache")).is_empty()
    );
    operator.publish(package, &PublishOptions::approved()).await.unwrap();
    host.call(Call::new(parse("acme/x"), json!({}), ann())).await.unwrap();
}

#[tokio::test]
async fn a_clock_that_jumps_back_neither_voids_a_new_grant_nor_revives_an_old_one() {
    let world = World::new().await;
    world.set_time("2030-01-01T00:00Z");
    world.publish(&Skill::probe()).await;
    world.publish(&Skill::probe().version("2.0.0").wants(&["kv"])).await;
    world.set_time("2020-01-01T00:00Z");
    world.grant(PROBE, "kv", "system").await;
    world.step(json!(["kv.get", "n"])).await.unwrap();

    world.publish(&Skill::probe().version("3.0.0")).await;
    world.set_time("2010-01-01T00:00Z");
    world.publish(&Skill::probe().version("4.0.0").wants(&["kv"])).await;
    refused(
        world.step(json!(["kv.get", "n"])).await,
        PermissionRequired,
        "older than this version",
    );
}

#[tokio::test]
async fn a_clock_that_jumps_about_fires_a_schedule_once_for_each_time_and_ends_no_call() {
    let world = World::new().await;
    world.set_time("2030-01-01T12:00Z");
    world.install(&Skill::background().needs(&["kv"])).await;
    let steps = json!([["kv.increment", "n", 1]]);
    world.schedule(When::Cron("0 9 * * *".into()), ann(), steps).await.unwrap();
    for (time, fired) in [
        ("2030-01-02T09:01Z", 1),
        ("2030-01-02T08:00Z", 1),
        ("2030-01-02T09:02Z", 1),
        ("2031-01-01T09:01Z", 2),
    ] {
        world.set_time(time);
        world.drain().await;
        assert_eq!(world.step(json!(["kv.get", "n"])).await.unwrap(), fired, "{time}");
    }
    let jump = async { world.pass_time(365 * DAY) };
    tokio::join!(world.step(json!(["repeat", 50, "kv.get", "n"])), jump).0.unwrap();
}

#[tokio::test]
async fn a_session_takes_its_reply_after_the_clock_has_gone_back() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let session = world.start(json!([["ask", "?"]])).await;
    world.set_time("2020-01-01T00:00Z");
    assert_eq!(world.reply(&session, json!(1)).await.unwrap().output, Some(json!([1])));
}

#[test]
fn twenty_commands_at_once_on_one_home_all_count() {
    let (folder, cli) = home();
    let line = |n: usize| match n % 4 {
        0 => {
            Skill::prompt(&format!("acme/x{n}"), "A").write_to(&folder.path().join(n.to_string()));
            format!("install {n} --yes")
        }
        1 => ["prune", "backup all.tar", "worker --once", "runs", "select hello"][n / 4].into(),
        _ => count(1),
    };
    let children: Vec<_> = (0..20).map(|n| cli.spawn(&line(n))).collect();
    for output in children.into_iter().map(|child| child.wait_with_output().unwrap()) {
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(cli.ok(&count(0))["output"], json!([10]));
    assert_eq!(cli.ok("list").as_array().unwrap().len(), 6);
    assert_eq!(cli.ok("runs --status completed").as_array().unwrap().len(), 11);
}
