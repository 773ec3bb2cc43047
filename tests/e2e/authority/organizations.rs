//! What is given in one organization counts there alone.

use skillhost::{AuditFilter, GrantTerms, KeyRole, KeyTerms, OAuth, SessionStatus};

use super::*;

async fn with_secret(config: &str) -> (World, Server) {
    let (world, server) = (World::with(config, |builder| builder).await, Server::echo().await);
    let secret = format!("[secrets.key]\norigin = '{}'\nheader = 'X-Key'", server.origin);
    world
        .install(&Skill::probe().needs(&[&server.permission(), "secret:key"]).table(&secret))
        .await;
    (world, server)
}

/// The secret that the server gets from `caller`.
async fn sent(world: &World, server: &Server, caller: Caller) -> Result<String> {
    world.run(PROBE, caller, json!([["http", "GET", server.origin]])).await?;
    Ok(server.last().lines().filter_map(|line| line.strip_prefix("x-key: ")).collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_consent_or_a_preference_under_an_organization_counts_there_alone() {
    let world = World::new().await;
    world.publish(&words("1.0.0").needs(&["kv"])).await;
    let mut terms = KeyTerms::new(KeyRole::App);
    terms.caller = member("ann", "b");
    let confined = world.operator.create_api_key(terms).await.unwrap().key;
    let (node, app) = world.serve(KeyRole::App).await;
    let outcomes = async || {
        let mut outcomes = Vec::new();
        for caller in [member("ann", "a"), member("ann", "b"), ann()] {
            let body = json!({"caller": caller});
            let answer = node.send(&app, "POST /v1/skills/acme/words/load", body).await.1;
            outcomes.push(answer["error"]["code"].as_str().unwrap_or("ok").to_owned());
        }
        outcomes
    };
    let (in_a, plain) =
        ("/v1/orgs/a/users/ann/skills/acme/words", "/v1/users/ann/skills/acme/words");
    let (kv, missing) = (|| json!({"permissions": ["kv"]}), "permission_required");

    node.ok(&app, &format!("POST {in_a}/consent"), kv()).await;
    assert_eq!(outcomes().await, ["ok", missing, missing]);
    node.ok(&confined, &format!("POST {plain}/consent"), kv()).await;
    assert_eq!(outcomes().await, ["ok", "ok", missing]);
    node.ok(&confined, &format!("POST {plain}/revoke"), kv()).await;
    assert_eq!(outcomes().await, ["ok", missing, missing]);
    node.ok(&app, &format!("POST {plain}/consent"), kv()).await;
    assert_eq!(
        node.refusal(&confined, &format!("POST {plain}/revoke"), kv()).await,
        "404 not_found"
    );
    assert_eq!(outcomes().await, ["ok"; 3]);

    node.ok(&confined, &format!("PUT {plain}/binding"), json!({"enabled": false})).await;
    assert_eq!(outcomes().await, ["ok", "unavailable", "ok"]);
    node.ok(&app, &format!("PUT {plain}/binding"), json!({"enabled": false})).await;
    assert_eq!(
        node.refusal(&app, &format!("DELETE {in_a}/binding"), Value::Null).await,
        "404 not_found"
    );
    node.ok(&app, &format!("PUT {in_a}/binding"), json!({"enabled": true})).await;
    assert_eq!(outcomes().await, ["ok", "unavailable", "unavailable"]);

    let audit = world.operator.audit(&AuditFilter::default()).await.unwrap();
    assert_eq!(json!([audit[0].actor, audit[0].scope]), json!(["user:ann", "user@a:ann"]));
    let cli = world.cli();
    assert!(
        cli.text("revoke acme/words kv --scope user:ann").contains("still granted for user@a:ann")
    );
    cli.ok("revoke acme/words kv --scope user@a:ann");
    refused(
        cli.json("load acme/words --user ann --org a"),
        PermissionRequired,
        "--scope user@a:ann",
    );
}

#[tokio::test]
async fn a_consent_in_an_organization_is_for_groups_only_if_it_says_so() {
    let (world, id) = (World::new().await, parse(ID));
    world.publish(&words("1.0.0").needs(&["kv"])).await;
    let user = world.host.user("ann").in_org("a");
    user.consent(&id, &[parse("kv")], &GrantTerms::default()).await.unwrap();
    let in_group = caller(json!({"user": "ann", "org": "a", "group": "g"}));
    world.grant(ID, "kv", "group@a:g").await;
    remedied(
        world.version_for(ID, &in_group).await,
        PermissionRequired,
        json!({"action": "grant", "in_groups": true}),
    );
}

#[tokio::test]
async fn a_secret_counts_in_its_organization_alone() {
    let ((world, server), id) = (with_secret("").await, parse(PROBE));
    let user = world.host.user("ann");
    let in_a = user.clone().in_org("a");
    in_a.set_secret(&id, None, "key", "for-a").await.unwrap();
    assert_eq!(sent(&world, &server, member("ann", "a")).await.unwrap(), "for-a");
    for caller in [member("ann", "b"), ann()] {
        refused(sent(&world, &server, caller).await, SecretRequired, "key");
    }
    user.set_secret(&id, None, "key", "for-all").await.unwrap();
    assert_eq!(sent(&world, &server, member("ann", "a")).await.unwrap(), "for-a");
    assert_eq!(sent(&world, &server, member("ann", "b")).await.unwrap(), "for-all");
    refused(user.clone().in_org("b").remove_secret(&id, "key").await, NotFound, "user@b:ann");
    let scope = Scope::User("ann".into()).in_org("a");
    assert_eq!(world.operator.secrets(None, Some(&scope)).await.unwrap().len(), 1);

    // One that was stored before its organization was recorded can be removed from any.
    world.sql("UPDATE secrets SET org_unknown = 1 WHERE scope = 'user:ann'").await;
    in_a.remove_secret(&id, "key").await.unwrap();
    refused(sent(&world, &server, member("ann", "a")).await, SecretRequired, "key");
}

#[tokio::test]
async fn each_organization_has_its_own_access_token() {
    let ((world, server), id) =
        (with_secret("allow_private = ['127.0.0.1/32']").await, parse(PROBE));
    let provider = Server::start(|_, form| {
        let org = if String::from_utf8_lossy(form).contains("refresh-a") { "a" } else { "b" };
        Answer::ok(json!({"access_token": format!("access-{org}"), "expires_in": 3600}).to_string())
    })
    .await;
    for org in ["a", "b"] {
        let grant = OAuth::new(provider.url("/token"), "app", format!("refresh-{org}"));
        world.host.user("ann").in_org(org).set_oauth(&id, None, "key", grant).await.unwrap();
    }
    for org in ["a", "b", "a", "b"] {
        assert_eq!(
            sent(&world, &server, member("ann", org)).await.unwrap(),
            format!("access-{org}")
        );
    }
    assert_eq!(provider.count("/token"), 2);
}

#[tokio::test]
async fn an_admin_can_name_one_organizations_agent_group_or_conversation() {
    let ((world, server), id) = (with_secret("").await, parse(PROBE));
    for kind in ["agent", "group", "conversation"] {
        let (scope, chat) = (format!("{kind}@a:general"), |org: &str| {
            caller(json!({"user": "ann", "org": org, kind: "general"}))
        });
        world.operator.set_secret(&id, None, "key", &parse(&scope), "for-a").await.unwrap();
        assert_eq!(sent(&world, &server, chat("a")).await.unwrap(), "for-a");
        refused(sent(&world, &server, chat("b")).await, SecretRequired, "key");

        world.bind(PROBE, &format!("{kind}:general"), Binding::off()).await;
        world.bind(PROBE, &scope, Binding::on()).await;
        sent(&world, &server, chat("a")).await.unwrap();
        refused(sent(&world, &server, chat("b")).await, Unavailable, "turned off");
    }
    let both = caller(json!({"org": "a", "group": "general", "agent": "general"}));
    sent(&world, &server, both.clone()).await.unwrap();
    world.bind(PROBE, "agent@a:general", Binding::off()).await;
    refused(sent(&world, &server, both).await, Unavailable, "off for agent@a:general");
}

#[tokio::test]
async fn a_consent_lets_a_session_go_on_in_its_organization_alone() {
    let (world, id) = (World::new().await, parse(PROBE));
    world.install(&Skill::probe().id("acme/inner").needs(&["kv"])).await;
    world.revoke("acme/inner", "kv", "system").await;
    world.install(&Skill::probe().needs(&["skill:acme/inner"])).await;
    let mut sessions = Vec::new();
    for org in ["a", "b"] {
        let input = json!({"steps": [["skill", "acme/inner", "run", []]]});
        sessions.push(world.host.start_session(&id, input, &member("ann", org)).await.unwrap());
    }
    let user = world.host.user("ann").in_org("a");
    user.consent(&parse("acme/inner"), &[parse("kv")], &GrantTerms::default()).await.unwrap();
    world.drain().await;
    assert_eq!(world.session(&sessions[0]).await.status, SessionStatus::Completed);
    assert_eq!(world.session(&sessions[1]).await.status, sessions[1].status);
    assert_ne!(sessions[1].status, SessionStatus::Completed);
}

#[tokio::test]
async fn forgetting_erases_a_user_in_every_organization_and_no_one_else() {
    let ((world, server), id) = (with_secret("").await, parse(PROBE));
    let (gone, others) = (r"Zq9\_%marker", [r"zq9\_%MARKER", r"x:zq9\_%marker", "Zq9abcmarker"]);
    for name in others.iter().chain([&gone]) {
        for org in ["a", "b:c"] {
            let user = world.host.user(*name).in_org(org);
            user.consent(&id, &[parse("secret:key")], &GrantTerms::default()).await.unwrap();
            user.set_secret(&id, None, "key", "value").await.unwrap();
            user.bind(&id, &Binding::on()).await.unwrap();
            let scope = Scope::User((*name).into()).in_org(org);
            world.operator.bind(&id, &scope, &Binding::on()).await.unwrap();
            world.operator.set_allowance(&id, &scope, Some(Default::default())).await.unwrap();
        }
    }
    sent(&world, &server, member(gone, "a")).await.unwrap();
    assert!(world.stores(r"Zq9\").await);
    world.operator.forget(gone).await.unwrap();
    assert!(!world.stores(r"Zq9\").await);
    let left = world.operator.show(&id).await.unwrap();
    assert_eq!(
        [left.preferences.len(), left.secrets.len(), left.bindings.len(), left.allowances.len()],
        [6; 4]
    );
    refused(sent(&world, &server, member(gone, "a")).await, SecretRequired, "key");
}
