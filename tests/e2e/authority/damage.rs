//! A damaged row leaves the rest of its list, and opens nothing.

use skillhost::{AuditFilter, KeyRole};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_list_gives_the_rest_and_the_log_names_the_row() {
    let (world, id) = (World::new().await, parse(ID));
    let secret = "[secrets.key]\norigin = 'https://example.com'\nheader = 'X-Key'";
    let skill = words("1.0.0").wants(&["kv", "secret:key", "http:https://example.com"]);
    world.publish(&skill.table(secret).key("keywords = ['kindness']")).await;
    for name in ["acme/bad-row", "acme/bad-version"] {
        world.publish(&words("1.0.0").id(name)).await;
        world.draft(&words("2.0.0").id(name)).await;
    }
    for user in ["ann", "bad"] {
        let scope = format!("user:{user}");
        world.bind(ID, &scope, Binding::on()).await;
        world.grant(ID, "kv", &scope).await;
        world.host.user(user).bind(&id, &Binding::on()).await.unwrap();
        world.host.user(user).set_secret(&id, None, "key", "value").await.unwrap();
    }
    world.api_key(KeyRole::Monitor).await;
    let admin = world.api_key(KeyRole::Admin).await;
    let entries = world.operator.audit(&AuditFilter::default()).await.unwrap().len();
    world
        .sql(
            "UPDATE skills SET owner = '?' WHERE skill = 'acme/bad-row';
            UPDATE versions SET manifest = '?', outline = '?' WHERE skill = 'acme/bad-version' AND version = '1.0.0';
            UPDATE bindings SET config = '?' WHERE scope = 'user:bad';
            UPDATE preferences SET config = '?' WHERE scope = 'user:bad';
            UPDATE grants SET permission = '?' WHERE scope = 'user:bad';
            UPDATE secrets SET origin = '?' WHERE scope = 'user:bad';
            UPDATE api_keys SET caller = '?' WHERE role = 'monitor';
            UPDATE audit SET detail = '?' WHERE action = 'bind'",
        )
        .await;

    let node = Node::start(&world.cli());
    let count = |items: &Value| items.as_array().unwrap().len();
    for (path, rest) in [("skills", 2), ("reviews", 1), ("secrets", 1), ("api-keys", 1)] {
        assert_eq!(count(&node.get(&admin, &format!("/v1/{path}")).await["items"]), rest, "{path}");
    }
    let shown = node.get(&admin, "/v1/skills/acme/words").await;
    for list in ["bindings", "preferences", "grants", "secrets"] {
        assert_eq!(
            (count(&shown[list]), &shown[list][0]["scope"]),
            (1, &json!("user:ann")),
            "{list}"
        );
    }
    let (mut seen, mut page) = (0, node.get(&admin, "/v1/audit?limit=2").await);
    while let Some(next) = page["next"].as_str().map(String::from) {
        seen += count(&page["items"]);
        page = node.get(&admin, &format!("/v1/audit?limit=2&cursor={next}")).await;
    }
    assert_eq!(seen + count(&page["items"]), entries - 2);

    let offers = node.ok(&admin, "POST /v1/offers", json!({"caller": ann()})).await;
    assert_eq!(count(&offers["items"]), 1);
    let turn = node.ok(&admin, "POST /v1/turn", json!({"text": "kindness", "caller": ann()})).await;
    assert!(turn.to_string().contains("Be kind."));
    for named in ["acme/bad-row", "acme/bad-version, 1.0.0", "acme/words, user:bad"] {
        assert!(node.log().contains(named), "{named}: {}", node.log());
    }
}

#[tokio::test]
async fn a_damaged_row_refuses_what_it_would_have_decided() {
    let (world, id) = (World::new().await, parse(ID));
    let secret = "[secrets.key]\norigin = 'https://example.com'\nheader = 'X-Key'";
    let skill = words("1.0.0").needs(&["kv"]).wants(&["secret:key", "http:https://example.com"]);
    world.publish(&skill.table(secret)).await;
    world.grant(ID, "kv", "org:o").await;
    world.grant(ID, "kv", "user:granted").await;
    world.bind(ID, "user:bound", Binding::off()).await;
    world.host.user("choosy").bind(&id, &Binding::off()).await.unwrap();
    world.host.user("secretive").set_secret(&id, None, "key", "value").await.unwrap();
    for version in ["1.0.0", "2.0.0"] {
        world.publish(&words(version).id("acme/newer")).await;
    }
    let key = world.api_key(KeyRole::App).await;
    world
        .sql(
            "UPDATE bindings SET version = '?'; UPDATE preferences SET config = '?';
            UPDATE secrets SET origin = '?'; UPDATE api_keys SET caller = '?';
            UPDATE grants SET permission = '?' WHERE scope = 'user:granted';
            UPDATE versions SET manifest = '?' WHERE version = '2.0.0'",
        )
        .await;

    let host = world.second_host().open().await.unwrap();
    for user in ["bound", "choosy", "secretive"] {
        refused(host.load(&id, None, &member(user, "o")).await, Unavailable, "damaged");
    }
    refused(host.load(&id, None, &Caller::user("granted")).await, PermissionRequired, "kv");
    refused(host.load(&parse("acme/newer"), None, &ann()).await, Unavailable, "damaged");
    assert!(host.authenticate(&key).await.is_err());

    let operator = host.operator("root");
    remedied(
        operator.bind(&id, &parse("user:bound"), &Binding::on()).await,
        Unavailable,
        json!({"action": "unbind"}),
    );
    operator.unbind(&id, &parse("user:bound")).await.unwrap();
    host.load(&id, None, &member("bound", "o")).await.unwrap();
    operator.disable(&parse("acme/newer"), "").await.unwrap();
}

#[tokio::test]
async fn a_damaged_guard_lets_no_call_through() {
    for damage in [
        "UPDATE bindings SET role = '?'",
        "UPDATE bindings SET config = '?'",
        "UPDATE versions SET manifest = '?' WHERE skill = 'acme/guard'",
        "UPDATE versions SET state = '?' WHERE skill = 'acme/guard'",
        "UPDATE skills SET owner = '?' WHERE skill = 'acme/guard'",
    ] {
        let world = World::new().await;
        world.install(&Skill::probe()).await;
        world.install(&guard()).await;
        world.bind(GUARD, "system", answering("deny")).await;
        world.sql(damage).await;
        let host = world.second_host().open().await.unwrap();
        assert!(host.call(script(PROBE, ann(), json!([]))).await.is_err(), "{damage}");
    }
}
