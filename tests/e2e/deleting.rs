//! Deleting drafts and skills, and the limits on what drafts and compiled code may hold.

use skillhost::{KeyRole, PublishOptions};

use crate::support::*;

fn draft(number: usize) -> Skill {
    let component = wat::running(&format!("(drop (i32.const {number}))"));
    Skill::prebuilt("acme/new", component).version(&format!("1.0.{number}"))
}

fn compiled(world: &World) -> Vec<u64> {
    files_under(&world.home().join("cache"))
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rejected_draft_loses_its_code_and_a_deleted_one_all_that_no_other_shares() {
    let (world, id) = (World::new().await, parse("acme/new"));
    world.unshare_cache();
    for number in 0..3 {
        world
            .draft(
                &draft(number)
                    .key("instructions = 'shared.md'")
                    .file("shared.md", "In every draft."),
            )
            .await;
    }
    world.operator.reject_version(&id, &parse("1.0.0"), "").await.unwrap();
    assert_eq!(compiled(&world).len(), 2);
    world.operator.delete_version(&id, &parse("1.0.0")).await.unwrap();
    world.cli().ok("delete acme/new@1.0.1");
    assert_eq!((compiled(&world).len(), world.count("blobs").await), (1, 3));

    let (node, key) = world.serve(KeyRole::Admin).await;
    let line = "DELETE /v1/skills/acme/new/versions/1.0.2";
    assert_eq!(
        node.refusal(&world.api_key(KeyRole::Publisher).await, line, Value::Null).await,
        "403 denied"
    );
    node.ok(&key, line, Value::Null).await;
    assert_eq!(node.refusal(&key, line, Value::Null).await, "404 not_found");
    assert_eq!(
        (compiled(&world).len(), world.count("blobs").await, world.count("skills").await),
        (0, 0, 0)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_skill_that_has_served_goes_only_whole_and_once_it_is_disabled() {
    let (world, id) = (World::new().await, parse(PROBE));
    world.unshare_cache();
    let skill = Skill::background().needs(&["kv", "files:write", "notify"]);
    world.install(&skill).await;
    world.install(&skill.clone().id("acme/other")).await;
    let steps = |text: &str| {
        json!([["kv.set", "k", text], ["files.write", "f", text], ["notify", "hello"]])
    };
    world.run(PROBE, ann(), steps("to be deleted")).await.unwrap();
    world.run("acme/other", ann(), steps("to be kept")).await.unwrap();
    world.start(json!([["ask", "?"]])).await;
    world.queue(json!([])).await;

    refused(
        world.operator.delete_version(&id, &parse("1.0.0")).await,
        IllegalTransition,
        "whole skill",
    );
    refused(
        world.cli().json("delete acme/probe"),
        IllegalTransition,
        "`skillhost disable acme/probe`",
    );
    world.operator.disable(&id, "").await.unwrap();
    assert!(world.operator.delete(&id).await.unwrap() > 10);
    refused(world.operator.delete(&id).await, NotFound, "no skill");
    assert!(!world.stores("to be deleted").await && world.stores("to be kept").await);
    assert_eq!(
        (world.runs().await.len(), world.deliver().await.len(), world.drain().await.completed),
        (1, 1, 0)
    );
    assert_eq!(compiled(&world).len(), 1, "the other skill has the same component");

    // Whoever publishes under its id next inherits nothing.
    world.publish(&skill).await;
    refused(world.step(json!(["kv.get", "k"])).await, PermissionRequired, "kv");
}

#[tokio::test]
async fn a_publishers_key_may_upload_only_so_many_drafts_and_bytes() {
    let world = World::with("[quotas]\ndrafts = 2\ndrafts_mb = 1", |builder| builder).await;
    world.unshare_cache();
    let publisher =
        world.host.authenticate(&world.api_key(KeyRole::Publisher).await).await.unwrap();
    let upload = async |skill: Skill| {
        publisher.upload(skill.signed(&world.key), &PublishOptions::default()).await
    };
    refused(
        upload(draft(0).key("instructions = 'large.md'").file("large.md", vec![b'x'; 1 << 20]))
            .await,
        OverBudget,
        "MB",
    );
    upload(draft(0)).await.unwrap();
    upload(draft(1)).await.unwrap();
    world.operator.reject_version(&parse("acme/new"), &parse("1.0.0"), "").await.unwrap();
    refused(upload(draft(2)).await, OverBudget, "drafts");
    assert_eq!(compiled(&world).len(), 1, "what is refused is not compiled");
    upload(draft(1)).await.unwrap();
    world.operator.delete_version(&parse("acme/new"), &parse("1.0.0")).await.unwrap();
    upload(draft(2)).await.unwrap();
    world.draft(&draft(3)).await;
}

#[tokio::test]
async fn compiled_code_on_disk_stays_within_its_budget_and_what_is_dropped_is_compiled_again() {
    let world = World::with("compiler.disk_cache_mb = 1", |builder| builder).await;
    world.unshare_cache();
    for number in 0..4 {
        let data = format!(
            "(memory $more 7) (data (memory $more) (i32.const 0) \"{}\")",
            number.to_string().repeat(400_000)
        );
        world
            .publish(&Skill::prebuilt(&format!("acme/s{number}"), wat::component(&data, "", "")))
            .await;
        assert!(compiled(&world).iter().sum::<u64>() <= 1 << 20);
    }
    assert_eq!(compiled(&world).len(), 2);
    let host = world.second_host().open().await.unwrap();
    host.call(Call::new(parse("acme/s0"), json!({}), ann())).await.unwrap();
}

#[tokio::test]
async fn damaged_drafts_and_skills_can_be_deleted() {
    let (world, id) = (World::new().await, parse("acme/new"));
    for number in 0..2 {
        world.draft(&draft(number)).await;
    }
    world.sql("UPDATE versions SET manifest = '?', outline = '?'").await;
    world.operator.delete_version(&id, &parse("1.0.0")).await.unwrap();
    world.sql("UPDATE skills SET owner = '?'").await;
    refused(world.host.operator("").delete(&id).await, InvalidInput, "an id");
    world.operator.delete(&id).await.unwrap();
    assert_eq!((world.count("versions").await, world.count("skills").await), (0, 0));
}
