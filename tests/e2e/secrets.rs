//! Secrets, which the host adds to requests and the guest never holds.

use base64::prelude::*;

use crate::support::*;

const VALUE: &str = "s3cret-VALUE-marker";

fn skill(server: &Server, placement: &str) -> Skill {
    Skill::probe()
        .needs(&[&server.permission(), "secret:key"])
        .table(&format!("[secrets.key]\norigin = '{}'\n{placement}", server.origin))
}

async fn set(world: &World, scope: &str, value: &str) {
    world.operator.set_secret(&parse(PROBE), None, "key", &parse(scope), value).await.unwrap();
}

/// The value that the server gets when `caller` sends it a request.
async fn sent(world: &World, server: &Server, caller: Caller) -> Result<String> {
    world
        .run(PROBE, caller, json!([["http", "GET", server.origin, {"x-key": "the guest's"}]]))
        .await?;
    Ok(server.last().lines().filter_map(|line| line.strip_prefix("x-key: ")).collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_is_sent_until_it_is_removed_and_is_encrypted_at_rest() {
    let (world, server) = (World::new().await, Server::echo().await);
    world.install(&skill(&server, "header = 'X-Key'\nprefix = 'Bearer '")).await;
    world
        .cli()
        .stdin(&format!("\u{feff}{VALUE}\r\n"))
        .ok("secret set acme/probe key --scope user:ann");
    assert_eq!(sent(&world, &server, ann()).await.unwrap(), format!("Bearer {VALUE}"));
    assert!(!world.stores(VALUE).await);
    assert_eq!(world.cli().ok("secret list")[0]["scope"], "user:ann");

    world.operator.remove_secret(&parse(PROBE), "key", &parse("user:ann")).await.unwrap();
    assert_eq!(
        refused(sent(&world, &server, ann()).await, SecretRequired, "the secret key").details()["secrets"],
        json!(["key"])
    );
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn an_echoed_secret_is_in_no_reply_log_or_record() {
    let echo = |head: &str, _: &[u8]| {
        Answer::Full(200, format!("x-echo: {}\r\n", head.replace("\r\n", " ")), head.into())
    };
    for placement in ["header = 'X-Key'", "query = 'key'"] {
        let (world, server) = (World::new().await, Server::start(echo).await);
        world.install(&skill(&server, placement)).await;
        set(&world, "system", VALUE).await;
        let mut call = script(
            PROBE,
            ann(),
            json!([["leak", "http", "GET", server.origin, {"accept-encoding": "gzip", "range": "bytes=0-3"}]]),
        );
        call.log = true;
        let error = refused(world.host.call(call).await, SkillFailed, "[secret]");
        let head = server.last();
        assert!(
            head.contains(VALUE)
                && head.contains("accept-encoding: identity")
                && !head.contains("range"),
            "{head}"
        );
        assert!(error.details()["log"].as_str().unwrap().contains("[secret]"));
        assert!(!json!(error).to_string().contains(VALUE) && !world.stores(VALUE).await);
    }
}

#[tokio::test]
async fn a_secret_does_not_follow_a_redirect_to_another_granted_origin() {
    for placement in ["header = 'X-Key'", "query = 'key'"] {
        let (world, second) = (World::new().await, Server::echo().await);
        let target = second.origin.clone();
        let first = Server::start(move |head, _| {
            Answer::redirect(307, &format!("{target}{}", head.split(' ').nth(1).unwrap()))
        })
        .await;
        world.install(&skill(&first, placement).wants(&[&second.permission()])).await;
        set(&world, "system", VALUE).await;
        world
            .step(json!(["http", "GET", format!("{}/?a=%20&key=mine", first.origin)]))
            .await
            .unwrap();
        assert!(
            first.last().contains(VALUE)
                && first.last().contains("a=%20")
                && !second.last().contains(VALUE)
        );
    }
}

#[tokio::test]
async fn the_narrowest_value_wins_but_a_groups_grant_does_not_open_a_members() {
    let (world, server) = (World::new().await, Server::echo().await);
    world.install(&skill(&server, "header = 'X-Key'")).await;
    for scope in ["system", "org:o", "user:ann"] {
        set(&world, scope, scope).await;
    }
    let value = async |fields| sent(&world, &server, caller(fields)).await.unwrap();
    assert_eq!(value(json!({"user": "ann", "org": "o"})).await, "user:ann");
    assert_eq!(value(json!({"user": "bob", "org": "o"})).await, "org:o");
    assert_eq!(value(json!({"user": "bob"})).await, "system");

    world.revoke(PROBE, "secret:key", "system").await;
    world.grant(PROBE, "secret:key", "group:g").await;
    assert_eq!(value(json!({"user": "ann", "group": "g"})).await, "system");
}

#[tokio::test]
async fn a_personal_secret_has_no_shared_fallback() {
    let (world, server) = (World::new().await, Server::echo().await);
    world.install(&skill(&server, "header = 'X-Key'")).await;
    set(&world, "system", "shared").await;
    world.publish(&skill(&server, "header = 'X-Key'\npersonal = true").version("1.1.0")).await;
    remedied(
        sent(&world, &server, ann()).await,
        SecretRequired,
        json!({"action": "set_secret", "scope": "user:ann"}),
    );
    refused(
        world.operator.set_secret(&parse(PROBE), None, "key", &parse("org:o"), "x").await,
        InvalidInput,
        "personal",
    );
    world.host.user("ann").set_secret(&parse(PROBE), None, "key", "hers").await.unwrap();
    assert_eq!(sent(&world, &server, ann()).await.unwrap(), "hers");
}

#[tokio::test]
async fn a_new_version_cannot_send_an_old_value_to_a_new_origin() {
    let (world, old, new) = (World::new().await, Server::echo().await, Server::echo().await);
    world.install(&skill(&old, "header = 'X-Key'")).await;
    set(&world, "system", VALUE).await;
    world.install(&skill(&new, "header = 'X-Key'").version("2.0.0")).await;
    refused(sent(&world, &new, ann()).await, SecretRequired, &new.origin);
    assert_eq!(new.connections(), 0);
}

#[tokio::test]
async fn an_optional_secret_is_left_out_unless_granted() {
    let (world, server) = (World::new().await, Server::echo().await);
    let table = format!("[secrets.key]\norigin = '{}'\nheader = 'X-Key'", server.origin);
    world
        .install(
            &Skill::probe().needs(&[&server.permission()]).wants(&["secret:key"]).table(&table),
        )
        .await;
    assert_eq!(sent(&world, &server, ann()).await.unwrap(), "the guest's");
    set(&world, "system", VALUE).await;
    world.revoke(PROBE, "secret:key", "system").await;
    assert_eq!(sent(&world, &server, ann()).await.unwrap(), "the guest's");
}

#[tokio::test]
async fn a_value_moved_to_another_owner_does_not_decrypt() {
    let (world, server) = (World::new().await, Server::echo().await);
    world.install(&skill(&server, "header = 'X-Key'")).await;
    set(&world, "user:bob", VALUE).await;
    world.sql("UPDATE secrets SET scope = 'user:ann'").await;
    refused(sent(&world, &server, ann()).await, Internal, "master.key");
}

#[tokio::test]
async fn unusable_values_and_unknown_names_are_refused() {
    let (world, server) = (World::new().await, Server::echo().await);
    world.publish(&skill(&server, "header = 'X-Key'")).await;
    let set = async |name, value| {
        world.operator.set_secret(&parse(PROBE), None, name, &Scope::System, value).await
    };
    refused(set("key", "\n").await, InvalidInput, "1 to 8192");
    refused(set("key", "a\r\nx-injected: 1").await, InvalidInput, "one line");
    refused(set("other", "x").await, NotFound, "declares no secret");
    refused(
        world.operator.remove_secret(&parse(PROBE), "key", &Scope::System).await,
        NotFound,
        "no secret",
    );
}

fn login(server: &Server) -> Option<String> {
    let head = server.last();
    let encoded = head.lines().find_map(|line| line.strip_prefix("authorization: Basic "))?;
    Some(String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap())
}

#[tokio::test]
async fn two_secrets_of_one_scope_make_a_basic_login() {
    let server =
        Server::start(|head, _| Answer::ok(format!("{head} ann@example.com {VALUE}"))).await;
    let world = World::new().await;
    let table =
        |name, part| format!("[secrets.{name}]\norigin = '{}'\nbasic = '{part}'", server.origin);
    let skill = Skill::probe().needs(&[&server.permission(), "secret:key", "secret:email"]);
    world.install(&skill.table(&table("key", "password")).table(&table("email", "user"))).await;
    let set_email = async |scope, value| {
        world.operator.set_secret(&parse(PROBE), None, "email", &parse(scope), value).await.unwrap()
    };
    let send = async || world.step(json!(["http", "GET", server.origin])).await;
    set_email("user:ann", "ann@example.com").await;
    set(&world, "system", "shared-password").await;
    refused(send().await, SecretRequired, "the secret");
    set_email("system", "bot@example.com").await;
    send().await.unwrap();
    assert_eq!(login(&server).unwrap(), "bot@example.com:shared-password");

    set(&world, "user:ann", VALUE).await;
    let body = send().await.unwrap()["body"].to_string();
    assert_eq!(login(&server).unwrap(), format!("ann@example.com:{VALUE}"));
    assert!(
        body.contains("Basic [secret]\\r") && body.contains("ann@example.com [secret]"),
        "{body}"
    );
}

#[tokio::test]
async fn one_secret_is_half_of_a_login_whose_other_half_is_the_guests() {
    for (part, own, expected) in [
        ("user", None, format!("{VALUE}:")),
        ("user", Some("mine:X"), format!("{VALUE}:X")),
        ("password", Some("api:"), format!("api:{VALUE}")),
    ] {
        let server = Server::start(|head, _| Answer::ok(format!("{head} {VALUE}"))).await;
        let world = World::new().await;
        world.install(&skill(&server, &format!("basic = '{part}'"))).await;
        set(&world, "system", VALUE).await;
        let headers = own
            .map(|own| json!({"authorization": format!("basic {}", BASE64_STANDARD.encode(own))}));
        let reply = world.step(json!(["http", "GET", server.origin, headers])).await.unwrap();
        assert_eq!(login(&server).unwrap(), expected);
        assert!(!reply.to_string().contains(VALUE));
    }
}

#[tokio::test]
async fn a_secret_goes_into_the_path_only_where_the_manifest_says() {
    let server =
        Server::start(|head, _| match head.split(' ').nth(1).unwrap().strip_suffix("/old") {
            Some(start) => Answer::redirect(307, &format!("{start}/new")),
            None => Answer::ok(head),
        })
        .await;
    let world = World::new().await;
    world.install(&skill(&server, "paths = ['/bot{key}', '/file/bot{key}']")).await;
    set(&world, "system", "123:AB?c-marker").await;
    for (path, arrived) in [
        ("/bot{key}/getMe?a={key}", "/bot123:AB%3Fc-marker/getMe?a={key}"),
        ("/file/bot%7Bkey%7D", "/file/bot123:AB%3Fc-marker"),
        ("/bot{key}/old", "/bot123:AB%3Fc-marker/new"),
        ("/bot{key}x", "/bot%7Bkey%7Dx"),
        ("/pages/bot{key}", "/pages/bot%7Bkey%7D"),
        ("/bot{key}/../{key}", "/%7Bkey%7D"),
    ] {
        let reply = world.step(json!(["http", "GET", server.url(path)])).await.unwrap();
        assert_eq!(server.last().split(' ').nth(1).unwrap(), arrived);
        assert!(!reply.to_string().contains("marker"), "{reply}");
    }
}
