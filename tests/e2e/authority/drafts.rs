//! Versions that are not approved cost callers nothing.

use skillhost::KeyRole;

use super::*;

/// The most that the process has had resident.
fn peak_mb(node: &Node) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.process.id())).unwrap();
    parse::<u64>(status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap()) / 1024
}

#[tokio::test(flavor = "multi_thread")]
async fn huge_unapproved_manifests_are_not_built_for_a_turn_or_a_listing() {
    let (world, id) = (World::new().await, parse(ID));
    world.publish(&words("1.0.0").key("keywords = ['kindness']")).await;
    for version in ["2.0.0", "3.0.0", "4.0.0"] {
        world.draft(&words(version)).await;
    }
    world.draft(&words("1.0.0").id("acme/other")).await;
    world.operator.reject_version(&id, &parse("2.0.0"), "").await.unwrap();
    world.operator.withdraw(&id, &parse("3.0.0"), "").await.unwrap();
    // Rows with no outline, as a release stored them. Built in memory, each takes over 100 MB.
    let schema = format!(r#"{{"enum":[{}0]}}"#, r#"{"a":0},"#.repeat(200_000));
    world
        .sql(&format!(
            r#"UPDATE versions SET outline = NULL, manifest = REPLACE(manifest, '"config_schema":null', '"config_schema":{schema}') WHERE state <> 'approved'"#
        ))
        .await;

    let (node, admin) = world.serve(KeyRole::Admin).await;
    node.get(&admin, "/v1/api-keys").await;
    let before = peak_mb(&node);
    for text in ["kindness", "/acme/other"] {
        let turn = node.ok(&admin, "POST /v1/turn", json!({"text": text, "caller": ann()})).await;
        assert_eq!(turn.to_string().contains("Be kind."), text == "kindness", "{turn}");
    }
    node.ok(&admin, "POST /v1/offers", json!({"caller": ann()})).await;
    for listing in ["/v1/skills", "/v1/reviews"] {
        assert_eq!(node.get(&admin, listing).await["items"].as_array().unwrap().len(), 2);
    }
    node.get(&admin, "/v1/skills/acme/words").await;
    assert!(peak_mb(&node) < before + 80, "{before} MB, and then {}", peak_mb(&node));
}

#[tokio::test]
async fn callers_are_served_without_reading_an_unapproved_manifest() {
    let world = World::new().await;
    world.draft(&words("1.0.0")).await;
    world.sql("UPDATE versions SET manifest = 'never read'").await;
    let host = world.second_host().open().await.unwrap();
    refused(host.load(&parse(ID), None, &ann()).await, Unavailable, "1.0.0 is a draft");
    assert_eq!(world.operator.list().await.unwrap()[0].description, "For a test.");
    assert_eq!(world.operator.drafts().await.unwrap().len(), 1);
}

#[tokio::test]
async fn an_admin_sees_and_binds_against_a_drafts_whole_manifest() {
    let (world, id) = (World::new().await, parse(ID));
    let schema = json!({"required": ["n"]});
    world
        .draft(&words("1.0.0").key("config_schema = 'c.json'").file("c.json", schema.to_string()))
        .await;
    assert_eq!(world.operator.show(&id).await.unwrap().manifest.config_schema, Some(schema));
    let review = world.operator.review(&id, &parse("1.0.0")).await.unwrap();
    assert!(review.changes.iter().any(|change| change.name == "config_schema"));
    refused(world.operator.bind(&id, &Scope::System, &Binding::on()).await, InvalidInput, "fit");
}

#[tokio::test]
async fn a_withdrawn_guard_still_denies() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    world.install(&guard()).await;
    world.bind(GUARD, "system", answering("allow")).await;
    world.operator.withdraw(&parse(GUARD), &parse("1.0.0"), "").await.unwrap();
    assert!(world.step(json!(["echo"])).await.unwrap_err().message().contains(GUARD));
}
