//! A repeated command undoes nothing that an admin set before.

use std::time::Duration;

use skillhost::types::VersionChoice;
use skillhost::{GrantTerms, KeyRole, Timestamp};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn bind_keeps_what_it_is_not_given_and_clears_what_it_is_told_to() {
    let (world, id) = (World::new().await, parse(ID));
    world.publish(&words("1.0.0")).await;
    let stored = async || {
        let binding = world.operator.show(&id).await.unwrap().bindings.remove(0).value;
        json!([binding.enabled, binding.version, binding.priority, binding.config])
    };
    let whole = || on(json!({"version": "^1", "priority": 2, "config": {"n": 1}}));
    let kept = |enabled: bool| json!([enabled, "^1", 2, {"n": 1}]);

    world.bind(ID, "system", whole()).await;
    world.bind(ID, "system", Binding::off()).await;
    assert_eq!(stored().await, kept(false));
    world.bind(ID, "system", Binding::on()).await;
    assert_eq!(stored().await, kept(true));
    let mut latest = Binding::on();
    latest.version = VersionChoice::Latest;
    world.bind(ID, "system", latest).await;
    assert_eq!(stored().await, json!([true, "latest", 2, {"n": 1}]));

    let cli = world.cli();
    cli.ok("bind acme/words --scope system --off --version ^1");
    assert_eq!(stored().await, kept(false));
    cli.ok("bind acme/words --scope system --priority 2");
    assert_eq!(stored().await, kept(false));
    cli.ok("bind acme/words --scope system");
    assert_eq!(stored().await, kept(true));
    refused(
        cli.json("bind acme/words --scope system --priority 1 --clear priority"),
        InvalidInput,
        "--clear",
    );
    cli.ok("bind acme/words --scope system --clear version,priority,config");
    assert_eq!(stored().await, json!([true, "latest", null, null]));

    world.bind(ID, "system", whole()).await;
    let (node, admin) = world.serve(KeyRole::Admin).await;
    let route = "PUT /v1/skills/acme/words/scopes/system/binding";
    assert_eq!(node.ok(&admin, route, json!({"enabled": false})).await["priority"], 2);
    assert_eq!(stored().await, kept(false));
    node.ok(&admin, route, json!({"config": null, "version": null})).await;
    assert_eq!(stored().await, json!([false, "latest", 2, null]));
    node.ok(&admin, route, json!({"opt_in": true})).await;
    let refusal = refused(cli.json("load acme/words --user ann"), Unavailable, "--preference");
    let command = refusal.message().split('`').nth(1).unwrap();
    cli.ok(command.strip_prefix("skillhost ").unwrap());
    cli.ok("load acme/words --user ann");
    let own = "PUT /v1/users/ann/skills/acme/words/binding";
    node.ok(&admin, own, json!({"enabled": false})).await;
    assert_eq!(node.ok(&admin, own, json!({"priority": 1})).await["enabled"], false);

    let route = "/v1/skills/acme/words/scopes/user:ann/preference";
    node.ok(&admin, &format!("PUT {route}"), json!({"enabled": false})).await;
    assert_eq!(node.get(&admin, "/v1/skills/acme/words").await["preferences"][0]["enabled"], false);
    node.ok(&admin, &format!("DELETE {route}"), Value::Null).await;
    assert_eq!(
        node.refusal(&admin, &format!("DELETE {route}"), Value::Null).await,
        "404 not_found"
    );
}

#[tokio::test]
async fn reinstalling_revives_no_expired_grant() {
    let (world, id) = (World::new().await, parse(ID));
    let install = async |skill: Skill| {
        let plan = world.operator.prepare_install(skill.signed(&world.key), None).await.unwrap();
        world.operator.install(plan, &Scope::System).await.unwrap().warnings
    };
    let wildcard = "http:https://*.example.com";
    let first = || words("1.0.0").needs(&["kv"]).wants(&[wildcard]);
    install(first()).await;
    let mut terms = GrantTerms::default();
    terms.expires_at = Some(Timestamp::now() + Duration::from_hours(1));
    world.operator.grant(&id, &["kv", wildcard].map(parse), &Scope::System, &terms).await.unwrap();
    world.pass_time(Duration::from_hours(2));

    assert!(install(first()).await[0].contains("skillhost grant acme/words kv --scope system"));
    refused(world.version_for(ID, &ann()).await, PermissionRequired, "has expired");
    let second = words("2.0.0").needs(&["kv"]).wants(&["http:https://a.example.com", "notify"]);
    assert_eq!(install(second).await.len(), 2);
    let grants = world.operator.show(&id).await.unwrap().grants;
    assert_eq!(grants.iter().map(|it| it.permission.to_string()).collect::<Vec<_>>(), ["notify"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_undeprecate_clears_a_deprecation() {
    let world = World::new().await;
    world.publish(&words("1.0.0")).await;
    let (cli, (node, admin)) = (world.cli(), world.serve(KeyRole::Admin).await);
    let status = async || json!(world.operator.list().await.unwrap()[0].status);
    cli.ok("deprecate acme/words");
    cli.ok("disable acme/words");
    assert!(cli.text("enable acme/words").contains("skillhost undeprecate acme/words"));
    cli.ok("enable acme/words");
    node.ok(&admin, "POST /v1/skills/acme/words/enable", json!({})).await;
    assert_eq!(status().await, "deprecated");
    refused(cli.json("bind acme/words --scope system --opt-in"), Unavailable, "no new bindings");

    cli.ok("undeprecate acme/words");
    assert_eq!(status().await, "published");
    cli.ok("deprecate acme/words");
    cli.ok("disable acme/words");
    node.ok(&admin, "POST /v1/skills/acme/words/undeprecate", json!({})).await;
    assert_eq!(status().await, "disabled");
    cli.ok("enable acme/words");
    assert_eq!(status().await, "published");
}
