//! The `files` capability, attachments and artifacts.

use std::os::unix::fs::symlink;
use std::time::Duration;

use skillhost::{Attachment, Digest};

use crate::support::*;

const BOTH: [&str; 2] = ["files:read", "files:write"];

async fn world(config: &str) -> World {
    let world = World::with(config, |builder| builder).await;
    world.install(&Skill::probe().needs(&BOTH).wants(&["artifacts"]).timeout(60_000)).await;
    world
}

#[tokio::test]
async fn files_are_private_to_one_user_and_one_skill() {
    let world = world("").await;
    world.install(&Skill::probe().id("acme/other").needs(&BOTH)).await;
    let steps = json!([
        ["files.write", "a/b.txt", "old"],
        ["files.write", "a/b.txt", "new!"],
        ["files.read", "a/b.txt"],
        ["files.entries"]
    ]);
    assert_eq!(
        world.run(PROBE, ann(), steps).await.unwrap(),
        json!([null, null, "new!", [["a/b.txt", 4]]])
    );
    for (skill, user) in [(PROBE, "bob"), (PROBE, "../ann"), ("acme/other", "ann")] {
        refused(
            world.run(skill, Caller::user(user), json!([["files.read", "a/b.txt"]])).await,
            SkillFailed,
            "no file",
        );
    }
    refused(
        world.run(PROBE, Caller::default(), json!([["files.entries"]])).await,
        Denied,
        "no user",
    );
    let steps = json!([
        ["files.remove", "a/b.txt"],
        ["files.remove", "a/b.txt"],
        ["files.write", "a", "now a file"]
    ]);
    assert_eq!(world.run(PROBE, ann(), steps).await.unwrap(), json!([true, false, null]));
}

#[tokio::test]
async fn reading_and_writing_are_granted_apart() {
    let world = World::new().await;
    world.publish(&Skill::probe().wants(&BOTH)).await;
    refused(world.step(json!(["files.entries"])).await, PermissionRequired, "files:read");
    world.grant(PROBE, "files:write", "user:ann").await;
    world.step(json!(["files.write", "a", "x"])).await.unwrap();
    refused(world.step(json!(["files.read", "a"])).await, PermissionRequired, "files:read");
    world.install(&Skill::probe().id("acme/reader").needs(&["files:read"])).await;
    refused(
        world.run("acme/reader", ann(), json!([["files.write", "a", "x"]])).await,
        Denied,
        "does not declare files:write",
    );
}

#[tokio::test]
async fn no_path_or_link_leads_out_of_the_folder() {
    let world = world("").await;
    world.step(json!(["files.write", "own", "x"])).await.unwrap();
    let outside = world.folder.path().join("outside");
    write(outside.join("private"), "private");
    let data = files_under(&world.home().join("files"))
        .into_iter()
        .find(|file| file.ends_with("own"))
        .unwrap()
        .with_file_name("");
    symlink(&outside, data.join("folder")).unwrap();
    symlink(outside.join("private"), data.join("file")).unwrap();
    symlink("../../../../../../outside", data.join("relative")).unwrap();

    let absolute = outside.join("private").display().to_string();
    for path in ["../lock", "a/../../lock", &absolute, "folder/private", "relative/private"] {
        for operation in ["files.read", "files.write", "files.remove"] {
            refused(world.step(json!([operation, path, "changed"])).await, Denied, "leads out");
        }
    }
    refused(world.step(json!(["files.write", "folder/new/file", "x"])).await, Denied, "leads out");
    refused(world.step(json!(["files.read", "file"])).await, Denied, "leads out");
    assert_eq!(world.step(json!(["files.entries"])).await.unwrap(), json!([["own", 1]]));
    // This replaces the link, not what it points to.
    world.step(json!(["files.write", "file", "changed"])).await.unwrap();
    assert_eq!(files_under(&outside).len(), 1);
    assert_eq!(std::fs::read_to_string(absolute).unwrap(), "private");
}

#[tokio::test]
async fn a_full_folder_refuses_growth_and_loses_nothing() {
    let world = world("[quotas]\nfiles_mb = 1\nfiles_entries = 4").await;
    world
        .run(
            PROBE,
            ann(),
            json!([
                ["files.write", "a", "kept"],
                ["files.fill", "b", 1_000_000],
                ["files.fill", "b", 1_000_000]
            ]),
        )
        .await
        .unwrap();
    refused(world.step(json!(["files.fill", "a", 100_000])).await, OverBudget, "full");
    refused(world.step(json!(["files.write", "c/d/e", ""])).await, OverBudget, "4 entries");
    refused(world.step(json!(["files.fill", "a", (8 << 20) + 1])).await, TooLarge, "a file");
    refused(world.step(json!(["files.write", "a/b", ""])).await, SkillFailed, "cannot be a file");
    assert_eq!(world.step(json!(["files.read", "a"])).await.unwrap(), "kept");
}

#[tokio::test]
async fn attachments_are_read_through_handles_and_not_stored() {
    let world = world("").await;
    let file = |name: &str, content: &[u8]| Attachment::new(name, "text/plain", content).unwrap();
    let call = script(PROBE, ann(), json!([["attachments", 2]]))
        .attach(file("a.txt", b"attached-marker"))
        .attach(file("b.txt", b"b"));
    assert_eq!(
        world.host.call(call.clone()).await.unwrap().output[0],
        json!([["a.txt", "text/plain", 15, "tache"], ["b.txt", "text/plain", 1, ""]])
    );
    assert!(!world.stores("attached-marker").await);

    refused(Attachment::new("../a", "text/plain", []), InvalidInput, "file name");
    refused(Attachment::new("a", "text/plain\r\nx: y", []), InvalidInput, "media type");
    refused(
        world.host.call(call.clone().attach(file("big", &vec![0; Attachment::MAX_TOTAL]))).await,
        TooLarge,
        "attachments",
    );
    refused(
        world.host.call((0..15).fold(call, |call, _| call.attach(file("c", b"")))).await,
        TooLarge,
        "16 attachments",
    );
}

#[tokio::test]
async fn artifacts_are_listed_in_the_result_and_fetched_by_their_user_until_they_expire() {
    let world = world("").await;
    let result = world
        .host
        .call(script(
            PROBE,
            ann(),
            json!([["artifact", "a.txt", "draft"], ["artifact", "a.txt", "final"]]),
        ))
        .await
        .unwrap();
    let digest = Digest::of(b"final");
    assert_eq!(
        json!(result.artifacts),
        json!([{"name": "a.txt", "media_type": "text/plain", "digest": digest, "size": 5, "handle": format!("file:{:.24}/a.txt", digest.hex())}])
    );
    assert_eq!(world.host.user("ann").work().artifact(digest).await.unwrap().1, b"final");
    assert_eq!(world.operator.run(result.run_id).await.unwrap().artifacts, result.artifacts);
    refused(world.host.user("bob").work().artifact(digest).await, NotFound, "no artifact");
    world.pass_time(Duration::from_hours(31 * 24));
    refused(world.operator.work().artifact(digest).await, NotFound, "expired");
}

#[tokio::test]
async fn artifacts_need_a_grant_a_plain_name_room_and_a_call_that_succeeds() {
    let world = world("quotas.artifacts_mb = 1").await;
    refused(
        world.run(PROBE, ann(), json!([["artifact", "a", "lost"], ["fail", "x", "y"]])).await,
        SkillFailed,
        "y",
    );
    refused(world.operator.work().artifact(Digest::of(b"lost")).await, NotFound, "");
    refused(world.step(json!(["artifact", "../a", ""])).await, SkillFailed, "file name");
    refused(
        world.step(json!(["artifact.fill", "a", (8 << 20) + 1])).await,
        TooLarge,
        "an artifact",
    );
    refused(world.step(json!(["repeat", 17, "artifact", "a", ""])).await, OverBudget, "16 times");
    world.step(json!(["artifact.fill", "a", 600_000])).await.unwrap();
    refused(
        world.step(json!(["artifact.fill", "a", 600_000])).await,
        OverBudget,
        "1 MB of artifacts",
    );
    world.revoke(PROBE, "artifacts", "system").await;
    refused(world.step(json!(["artifact", "a", ""])).await, PermissionRequired, "artifacts");
}
