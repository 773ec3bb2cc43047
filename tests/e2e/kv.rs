//! The `kv` capability.

mod transactions;

use futures_util::future::join_all;

use crate::support::*;

const ALL: [&str; 3] = ["kv", "kv:conversation", "kv:shared"];

async fn world(config: &str) -> World {
    let world = World::with(config, |builder| builder).await;
    world.install(&Skill::probe().needs(&ALL).timeout(60_000)).await;
    world
}

#[tokio::test]
async fn values_are_kept_across_calls_versions_and_restarts() {
    let world = world("").await;
    let steps = json!([["kv.get", "a"], ["kv.set", "a", {"n": 1}], ["kv.set", "b\0", 2], ["kv.delete", "b\0"], ["kv.delete", "b\0"]]);
    assert_eq!(
        world.run(PROBE, ann(), steps).await.unwrap(),
        json!([null, null, null, true, false])
    );
    world.publish(&Skill::probe().version("2.0.0").needs(&["kv"])).await;
    let result = world
        .second_host()
        .open()
        .await
        .unwrap()
        .call(script(PROBE, ann(), json!([["kv.get", "a"]])))
        .await
        .unwrap();
    assert_eq!((result.version.major, result.output), (2, json!([{"n": 1}])));
}

#[tokio::test]
async fn another_users_conversations_or_skills_data_is_out_of_reach() {
    let world = world("").await;
    world.install(&Skill::probe().id("acme/other").needs(&ALL)).await;
    let each = |step: Value| {
        json!([
            ["kv.open", "user"],
            step,
            ["kv.open", "conversation"],
            step,
            ["kv.open", "shared"],
            step
        ])
    };
    let count = async |skill, user: &str, conversation: &str| {
        let results = world
            .run(
                skill,
                caller(json!({"user": user, "conversation": conversation})),
                each(json!(["kv.increment", "n", 1])),
            )
            .await
            .unwrap();
        json!([results[1], results[3], results[5]])
    };
    assert_eq!(count(PROBE, "x", "x").await, json!([1, 1, 1]));
    assert_eq!(count(PROBE, "bob", "x").await, json!([1, 2, 2]));
    assert_eq!(count(PROBE, "x", "other").await, json!([2, 1, 3]));
    assert_eq!(count("acme/other", "x", "x").await, json!([1, 1, 1]));
}

#[tokio::test]
async fn a_store_needs_its_owner() {
    let world = world("").await;
    refused(
        world.run(PROBE, Caller::default(), json!([["kv.open", "user"]])).await,
        Denied,
        "no user",
    );
    refused(world.step(json!(["kv.open", "conversation"])).await, Denied, "no conversation");
}

#[tokio::test]
async fn keys_list_by_literal_prefix_in_pages() {
    let world = world("").await;
    let keys = ["a", "a%", "a%b", "a_", "aB", "ab", "aé", "b"];
    world
        .run(PROBE, ann(), keys.iter().map(|key| json!(["kv.set", key, 0])).collect())
        .await
        .unwrap();
    let list = async |prefix: &str, after: Option<&str>, limit: u32| {
        world.step(json!(["kv.keys", prefix, after, limit])).await.unwrap()
    };
    assert_eq!(list("a%", None, 10).await, json!(["a%", "a%b"]));
    assert_eq!(list("a", None, 3).await, json!(["a", "a%", "a%b"]));
    assert_eq!(list("a", Some("a%b"), 10).await, json!(["aB", "a_", "ab", "aé"]));
    assert_eq!(list("b", Some("a"), 10).await, json!(["b"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn increment_and_swap_are_atomic_across_hosts() {
    let world = world("").await;
    let hosts = [world.host.clone(), world.second_host().open().await.unwrap()];
    let calls = (0..40).map(|n| {
        hosts[n % 2].call(script(
            PROBE,
            ann(),
            json!([["kv.increment", "n", 1], ["kv.swap", "winner", null, n]]),
        ))
    });
    let outputs: Vec<_> =
        join_all(calls).await.into_iter().map(|result| result.unwrap().output).collect();
    let mut counts: Vec<_> = outputs.iter().map(|output| output[0].as_u64().unwrap()).collect();
    counts.sort();
    assert_eq!(counts, (1..=40).collect::<Vec<_>>());
    assert_eq!(outputs.iter().filter(|output| output[1] == true).count(), 1);
    let steps = json!([["kv.swap", "n", 39, 0], ["kv.swap", "n", 40, null], ["kv.get", "n"]]);
    assert_eq!(world.run(PROBE, ann(), steps).await.unwrap(), json!([false, true, null]));
}

#[tokio::test]
async fn incrementing_text_or_past_the_end_is_the_skills_failure() {
    let world = world("").await;
    refused(
        world.run(PROBE, ann(), json!([["kv.set", "a", "text"], ["kv.increment", "a", 1]])).await,
        SkillFailed,
        "not a whole number",
    );
    refused(
        world.run(PROBE, ann(), json!([["kv.set", "b", i64::MAX], ["kv.increment", "b", 1]])).await,
        SkillFailed,
        "overflows",
    );
}

#[tokio::test]
async fn a_full_store_refuses_growth_and_loses_nothing() {
    let world = world("[quotas]\nkv_mb = 1\nkv_keys = 3").await;
    world.step(json!(["kv.fill", "a", 600_000])).await.unwrap();
    refused(world.step(json!(["kv.fill", "b", 600_000])).await, OverBudget, "full");
    world
        .run(
            PROBE,
            ann(),
            json!([["kv.fill", "a", 10], ["kv.fill", "b", 600_000], ["kv.set", "c", 1]]),
        )
        .await
        .unwrap();
    refused(world.step(json!(["kv.set", "d", 1])).await, OverBudget, "3 keys");
    assert_eq!(world.step(json!(["kv.keys", "", null, 10])).await.unwrap(), json!(["a", "b", "c"]));
    world.run(PROBE, Caller::user("bob"), json!([["kv.fill", "b", 600_000]])).await.unwrap();
}

#[tokio::test]
async fn keys_values_and_operations_have_limits() {
    let world = world("").await;
    world.step(json!(["kv.fill", "k".repeat(512), 1 << 20])).await.unwrap();
    refused(world.step(json!(["kv.set", "k".repeat(513), 1])).await, TooLarge, "a key");
    refused(world.step(json!(["kv.fill", "k", (1 << 20) + 1])).await, TooLarge, "a value");
    world.step(json!(["repeat", 1000, "kv.get", "k"])).await.unwrap();
    refused(world.step(json!(["repeat", 1001, "kv.get", "k"])).await, OverBudget, "1000 times");
    refused(world.step(json!(["repeat", 70, "kv.fill", "k", 1 << 20])).await, OverBudget, "bytes");
}
