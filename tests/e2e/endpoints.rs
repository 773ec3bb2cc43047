//! Endpoints, whose URL an admin or a user sets.

use std::sync::{Arc, Mutex};

use skillhost::api::TestOptions;
use skillhost::{GrantTerms, KeyRole, Query};

use crate::support::*;

const TABLES: &str = "[endpoints.jira]\nlabel = 'Your Jira'\nhelp = 'As in the address bar.'
[secrets.token]\nendpoint = 'jira'\nheader = 'X-Key'\nlabel = 'API token'";

fn skill() -> Skill {
    Skill::probe().needs(&["endpoint:jira"]).wants(&["secret:token"]).table(TABLES)
}

async fn set(world: &World, scope: &str, url: &str) {
    world.operator.set_endpoint(&parse(PROBE), "jira", &parse(scope), &parse(url)).await.unwrap();
}

async fn set_own(world: &World, url: &str) -> Result<()> {
    world.host.user("ann").set_endpoint(&parse(PROBE), "jira", &parse(url)).await.map(drop)
}

async fn set_token(world: &World, scope: &str, value: &str) -> Result<()> {
    world.operator.set_secret(&parse(PROBE), None, "token", &parse(scope), value).await.map(drop)
}

fn member(org: &str) -> Caller {
    caller(json!({"user": "ann", "org": org}))
}

async fn url(world: &World, caller: Caller) -> Result<Value> {
    Ok(world.run(PROBE, caller, json!([["endpoint", "jira"]])).await?[0].take())
}

async fn get(world: &World, caller: Caller, url: &str) -> Result<Value> {
    world.run(PROBE, caller, json!([["http", "GET", url]])).await
}

/// A host whose requests go to no server, with the `X-Key` of each.
async fn offline_world() -> (World, Arc<Mutex<Vec<String>>>) {
    let (keys, mut options) = (Arc::new(Mutex::new(Vec::new())), TestOptions::default());
    let seen = keys.clone();
    options.network = Some(Box::new(move |request| {
        let key = request.headers().get("x-key").map_or("", |key| key.to_str().unwrap());
        seen.lock().unwrap().push(key.to_owned());
        Ok(Default::default())
    }));
    (World::with("", |builder| builder.for_tests(options)).await, keys)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_organization_reaches_its_own_server_with_its_own_key() {
    let (world, first, second) = (World::new().await, Server::echo().await, Server::echo().await);
    world.install(&skill()).await;
    let error = refused(url(&world, member("a")).await, EndpointRequired, "the endpoint jira");
    let field = json!({"name": "jira", "label": "Your Jira", "help": "As in the address bar."});
    assert_eq!(error.details()["fields"], json!([field]));
    refused(set_token(&world, "org:a", "key-a").await, InvalidInput, "has no URL for org:a");

    world.cli().ok(&format!("endpoint set acme/probe jira {}/jira/ --scope org:a", first.origin));
    world.cli().stdin("key-a").ok("secret set acme/probe token --scope org:a");
    set(&world, "org:b", &second.origin).await;
    set_token(&world, "user@b:ann", "key-b").await.unwrap();
    eventually("the host has heard", async || url(&world, member("a")).await.is_ok()).await;
    assert_eq!(url(&world, member("a")).await.unwrap(), first.url("/jira"));
    get(&world, member("b"), &second.origin).await.unwrap();
    eventually("the key is sent", async || {
        get(&world, member("a"), &first.url("/jira/x")).await.unwrap();
        first.last().contains("x-key: key-a")
    })
    .await;
    assert!(second.last().contains("x-key: key-b"));
    refused(get(&world, member("a"), &second.origin).await, Denied, &second.origin);
    assert_eq!(second.connections(), 1);

    let (shown, why) =
        (world.cli().text("show acme/probe"), "explain acme/probe --user ann --org a");
    assert!(shown.contains(&second.origin) && world.cli().text(why).contains("/jira from org:a"));
    world.cli().ok("endpoint remove acme/probe jira --scope org:a");
    refused(world.cli().json("endpoint remove acme/probe jira --scope org:a"), NotFound, "no URL");
    refused(
        world.cli().json("endpoint set acme/probe x https://a.example --scope system"),
        NotFound,
        "declares no endpoint",
    );
}

#[tokio::test]
async fn a_key_follows_neither_a_changed_url_nor_a_redirect() {
    let (world, elsewhere) = (World::new().await, Server::echo().await);
    let target = elsewhere.url("/");
    let server = Server::start(move |_, _| Answer::redirect(307, &target)).await;
    world.install(&skill()).await;
    set(&world, "system", &server.origin).await;
    set_token(&world, "system", "the-key").await.unwrap();
    refused(get(&world, ann(), &server.origin).await, Denied, &elsewhere.origin);
    set(&world, "system", &elsewhere.origin).await;
    get(&world, ann(), &elsewhere.origin).await.unwrap();
    assert!(server.last().contains("the-key") && !elsewhere.last().contains("the-key"));
}

#[tokio::test]
async fn without_a_grant_an_endpoint_is_neither_reached_nor_shown() {
    let (world, server) = (World::new().await, Server::echo().await);
    world.publish(&Skill::probe().wants(&["endpoint:jira", "secret:token"]).table(TABLES)).await;
    set(&world, "system", &server.origin).await;
    refused(url(&world, ann()).await, SkillFailed, "not set or not granted");
    refused(get(&world, ann(), &server.origin).await, PermissionRequired, "endpoint:jira");
    assert_eq!(server.connections(), 0);
    let needed = [parse("endpoint:jira")];
    world.host.user("ann").consent(&parse(PROBE), &needed, &GrantTerms::default()).await.unwrap();
    get(&world, ann(), &server.origin).await.unwrap();
}

#[tokio::test]
async fn a_user_fills_in_only_what_no_admin_has_set_and_gets_no_shared_key_there() {
    let (world, keys) = offline_world().await;
    world.install(&skill()).await;
    set(&world, "system", "https://jira.example/shared").await;
    set_token(&world, "system", "shared-key").await.unwrap();
    refused(set_own(&world, "https://jira.example/ann").await, Denied, "an admin has set");
    world.operator.remove_endpoint(&parse(PROBE), "jira", &Scope::System).await.unwrap();

    set_own(&world, "https://jira.example/ann").await.unwrap();
    get(&world, ann(), "https://jira.example/ann/x").await.unwrap();
    world.host.user("ann").set_secret(&parse(PROBE), None, "token", "anns-key").await.unwrap();
    get(&world, ann(), "https://jira.example/ann/x").await.unwrap();
    assert_eq!(*keys.lock().unwrap(), ["", "anns-key"]);

    set(&world, "org:a", "https://a.example").await;
    assert_eq!(url(&world, member("a")).await.unwrap(), "https://a.example");
    refused(get(&world, member("a"), "https://jira.example/ann").await, Denied, "jira.example");
    set(&world, "user:ann", "https://b.example").await;
    refused(
        world.host.user("ann").remove_endpoint(&parse(PROBE), "jira").await,
        NotFound,
        "no URL",
    );
    world.operator.forget("ann").await.unwrap();
    assert_eq!(world.count("endpoints").await, 1);
}

#[tokio::test]
async fn a_shared_key_does_not_reach_its_server_through_another_endpoint_of_the_users() {
    let (world, keys) = offline_world().await;
    let needs = ["endpoint:jira", "endpoint:hook", "secret:token"];
    world.install(&Skill::probe().wants(&needs).table(TABLES).table("[endpoints.hook]")).await;
    set(&world, "system", "https://jira.example").await;
    set_token(&world, "system", "shared-key").await.unwrap();
    let own = "https://jira.example/admin/users";
    world.host.user("ann").set_endpoint(&parse(PROBE), "hook", &parse(own)).await.unwrap();
    get(&world, ann(), own).await.unwrap();
    get(&world, Caller::user("bob"), "https://jira.example").await.unwrap();
    assert_eq!(*keys.lock().unwrap(), ["", "shared-key"]);
}

#[tokio::test]
async fn a_groups_grant_does_not_open_a_members_own_url() {
    let (world, keys) = offline_world().await;
    world.publish(&skill()).await;
    world.grant(PROBE, "endpoint:jira", "group:g").await;
    set_own(&world, "https://jira.example").await.unwrap();
    let in_group = caller(json!({"user": "ann", "group": "g"}));
    refused(
        get(&world, in_group, "https://jira.example").await,
        PermissionRequired,
        "endpoint:jira",
    );
    assert!(keys.lock().unwrap().is_empty());
}

#[tokio::test]
async fn only_an_admin_can_lead_an_endpoint_to_a_private_address() {
    let server = Server::echo().await;
    let (world, closed) =
        (World::with("allow_private = ['127.0.0.0/8']", |it| it).await, World::new().await);
    let named = |scheme: &str| format!("{scheme}://localhost:{}", server.port);
    for world in [&world, &closed] {
        world.install(&skill()).await;
    }
    for url in [format!("https://127.0.0.1:{}", server.port), named("http")] {
        refused(set_own(&world, &url).await, Denied, "only an admin");
    }
    set_own(&world, &named("https")).await.unwrap();
    refused(get(&world, ann(), &named("https")).await, Denied, "private address");
    set(&closed, "system", &named("http")).await;
    refused(get(&closed, ann(), &named("http")).await, Denied, "allow_private");
    assert_eq!(server.connections(), 0);
    set(&world, "system", &named("http")).await;
    get(&world, ann(), &named("http")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_app_learns_what_to_ask_the_user_and_stores_the_answers() {
    let world = World::new().await;
    let skill = Skill::probe().needs(&["endpoint:jira", "secret:token"]).table(TABLES);
    world.install(&skill.key("keywords = ['triage']")).await;
    let asked = async || {
        let selection = world.host.select(&Query::new("triage", ann())).await.unwrap();
        json!(selection.suggestions)[0]["fields"][0]["label"].take()
    };
    assert_eq!(asked().await, "Your Jira");
    let (node, key) = world.serve(KeyRole::App).await;
    let (status, answer) = node.run(&key, json!([])).await;
    let route = "PUT /v1/users/ann/skills/acme/probe/endpoints/jira";
    assert!(
        status == 403 && answer["error"]["message"].as_str().unwrap().contains(route),
        "{answer}"
    );
    let body = |url| json!({"url": url});
    assert_eq!(node.refusal(&key, route, body("jira.example")).await, "400 invalid_input");
    let admins = "PUT /v1/skills/acme/probe/scopes/system/endpoints/jira";
    assert_eq!(node.refusal(&key, admins, body("https://jira.example")).await, "403 denied");
    assert_eq!(node.ok(&key, route, body("https://jira.example/")).await["by_user"], true);
    eventually("the secret is asked for", async || asked().await == "API token").await;
    let stored =
        node.ok(&key, "PUT /v1/users/ann/skills/acme/probe/secrets/token", json!({"value": "k"}));
    assert_eq!(stored.await["origin"], "https://jira.example");
    assert_eq!(
        node.run(&key, json!([["endpoint", "jira"]])).await.1["output"][0],
        "https://jira.example"
    );
    node.ok(&key, &route.replace("PUT", "DELETE"), Value::Null).await;
    assert_eq!(node.run(&key, json!([])).await.1["error"]["code"], "endpoint_required");
}

#[tokio::test]
async fn a_session_waits_for_the_url() {
    let world = World::new().await;
    world.install(&skill().key("scopes = ['single_chat', 'background']")).await;
    set(&world, "system", "https://old.example").await;
    let session = world.start(json!([["sleep", 0], ["endpoint", "jira"]])).await;
    world.operator.remove_endpoint(&parse(PROBE), "jira", &Scope::System).await.unwrap();
    world.drain().await;
    assert_eq!(world.session(&session).await.problem.unwrap().code(), EndpointRequired);
    set(&world, "system", "https://new.example").await;
    world.drain().await;
    assert_eq!(world.session(&session).await.output.unwrap(), json!(["https://new.example"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn review_shows_it_and_install_and_run_take_its_url() {
    let (world, server) = (World::new().await, Server::echo().await);
    world.install(&Skill::probe()).await;
    world.draft(&skill().version("2.0.0")).await;
    let review = world.cli().text("review show acme/probe@2.0.0");
    assert!(review.contains("endpoint:jira") && review.contains("Your Jira"), "{review}");

    let folder = tempfile::tempdir().unwrap();
    skill().write_to(&folder.path().join("x"));
    share_compiled_code(&folder.path().join("home"));
    write(
        folder.path().join("in.json"),
        json!({"steps": [["http", "GET", server.origin]]}).to_string(),
    );
    let (cli, input) = (Cli::new(folder.path()), "--tool run --input @in.json");
    refused(cli.json(&format!("run x {input}")), EndpointRequired, "SKILLHOST_ENDPOINT_JIRA");
    let given = cli.clone().with("SKILLHOST_ENDPOINT_JIRA", &server.origin);
    given.with("SKILLHOST_SECRET_TOKEN", "from-run").ok(&format!("run x {input}"));
    assert!(server.last().contains("from-run"));

    let said =
        cli.clone().stdin(&format!("y\n{}\nfrom-install\n", server.origin)).text("install x");
    assert!(said.contains("> As in the address bar."), "{said}");
    cli.ok(&format!("call acme/probe {input}"));
    assert!(server.last().contains("from-install"));
}
