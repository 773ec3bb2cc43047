//! Secrets that are OAuth refresh tokens.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use base64::prelude::*;
use futures_util::future::join_all;
use skillhost::{KeyRole, OAuth};

use crate::support::*;

/// It rotates the refresh token, and takes a second use of one for theft.
async fn provider() -> Server {
    let issued = AtomicUsize::new(0);
    Server::start(move |_, form| {
        let n = issued.load(SeqCst);
        if form != format!("grant_type=refresh_token&refresh_token=refresh-{n}&client_id=app").as_bytes() {
            return Answer::Full(400, String::new(), br#"{"error": "invalid_grant"}"#.into());
        }
        issued.store(n + 1, SeqCst);
        let tokens = json!({"access_token": format!("access-token-{n}"), "refresh_token": format!("refresh-{}", n + 1), "expires_in": 3600});
        Answer::ok(tokens.to_string())
    })
    .await
}

async fn world() -> (World, Server) {
    let (world, api) = (
        World::with("allow_private = ['127.0.0.1/32']", |builder| builder).await,
        Server::echo().await,
    );
    let secret = format!(
        "[secrets.token]\norigin = '{}'\nheader = 'Authorization'\nprefix = 'Bearer '",
        api.origin
    );
    world.install(&Skill::probe().needs(&[&api.permission(), "secret:token"]).table(&secret)).await;
    (world, api)
}

async fn sign_in(
    world: &World,
    token_url: &str,
    refresh_token: &str,
) -> Result<skillhost::catalog::SecretInfo> {
    world
        .host
        .user("ann")
        .set_oauth(&parse(PROBE), None, "token", OAuth::new(token_url, "app", refresh_token))
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_is_refreshed_once_across_nodes_and_again_when_it_expires() {
    let ((world, api), provider) = (world().await, provider().await);
    let ((node, key), steps) =
        (world.serve(KeyRole::App).await, json!([["http", "GET", api.origin]]));
    let oauth = json!({"oauth": {"token_url": provider.url("/token"), "client_id": "app", "refresh_token": "refresh-0"}});
    node.ok(&key, "PUT /v1/users/ann/skills/acme/probe/secrets/token", oauth).await;
    let (here, there) = tokio::join!(
        join_all((0..8).map(|_| world.run(PROBE, ann(), steps.clone()))),
        join_all((0..8).map(|_| node.run(&key, steps.clone())))
    );
    assert!(there.iter().all(|(status, _)| *status == 200), "{there:?}");
    assert!(here.into_iter().all(|echo| echo.unwrap().to_string().contains("Bearer [secret]")));
    assert!(api.heads().iter().all(|head| head.contains("Bearer access-token-0")));
    assert_eq!(provider.count("/token"), 1);

    world.pass_time(Duration::from_secs(3590));
    world.run(PROBE, ann(), steps).await.unwrap();
    assert!(api.last().contains("Bearer access-token-1"));
    assert!(!world.stores("refresh-2").await && !world.stores("access-token").await);
}

#[tokio::test]
async fn a_refresh_that_fails_asks_for_the_secret() {
    let ((world, api), provider) = (world().await, provider().await);
    let call = async || world.step(json!(["http", "GET", api.origin])).await;
    let down = Server::start(|_, _| Answer::Full(503, String::new(), Vec::new())).await;
    sign_in(&world, &down.origin, "refresh-0").await.unwrap();
    for _ in 0..2 {
        assert!(refused(call().await, SecretRequired, "try again later").is_retryable());
    }
    assert_eq!(down.connections(), 1);

    sign_in(&world, &provider.url("/token"), "revoked").await.unwrap();
    for _ in 0..2 {
        assert_eq!(
            refused(call().await, SecretRequired, "sign in there again").details()["secrets"],
            json!(["token"])
        );
    }
    assert_eq!((provider.count("/token"), api.connections()), (1, 0));
    sign_in(&world, &provider.url("/token"), "refresh-0").await.unwrap();
    call().await.unwrap();
}

#[tokio::test]
async fn a_user_cannot_store_a_private_or_unencrypted_token_endpoint() {
    let (world, _api) = world().await;
    refused(sign_in(&world, "https://10.0.0.1/token", "r").await, Denied, "private address");
    refused(sign_in(&world, "http://example.com/token", "r").await, InvalidInput, "https://");
    refused(sign_in(&world, "token", "r").await, InvalidInput, "malformed");
    refused(sign_in(&world, "https://example.com/token", "").await, InvalidInput, "refresh_token");
}

/// A provider that gives the answers that it is handed, and then tokens.
async fn scripted(answers: Vec<(u16, &'static str, Value)>) -> Server {
    let asked = AtomicUsize::new(0);
    Server::start(move |_, _| {
        let n = asked.fetch_add(1, SeqCst);
        let tokens = (200, "", json!({"access_token": format!("token-{n}"), "expires_in": 3600}));
        let (status, headers, body) = answers.get(n).unwrap_or(&tokens);
        Answer::Full(*status, headers.to_string(), body.to_string().into())
    })
    .await
}

#[tokio::test]
async fn a_provider_that_is_overloaded_is_asked_again_and_nothing_is_sent_without_the_token() {
    let (world, api) = (
        World::with("allow_private = ['127.0.0.1/32']", |builder| builder).await,
        Server::echo().await,
    );
    let secret = format!("[secrets.token]\norigin = '{}'\nheader = 'X-Token'", api.origin);
    let skill = Skill::background().needs(&[&api.permission()]).wants(&["secret:token"]);
    world.install(&skill.table(&secret)).await;
    let call = async || world.step(json!(["http", "GET", api.origin])).await;
    for (status, error) in
        [(429, "slow_down"), (503, "invalid_grant"), (403, "forbidden"), (400, "server_error")]
    {
        let provider =
            scripted(vec![(status, "retry-after: 600\r\n", json!({"error": error}))]).await;
        sign_in(&world, &provider.origin, "r").await.unwrap();
        let sent = api.connections();
        for pause in [60, 540] {
            let error = refused(call().await, SecretRequired, "try again later");
            assert!(
                error.is_retryable() && error.details()["retry_after_ms"].as_u64() > Some(60_000)
            );
            world.pass_time(Duration::from_secs(pause));
        }
        assert_eq!((provider.connections(), api.connections()), (1, sent), "{status}");
        call().await.unwrap();
        assert!(api.last().contains("x-token: token-1"));
    }

    let provider = scripted(vec![(429, "", json!({"error": "slow_down"}))]).await;
    sign_in(&world, &provider.origin, "r").await.unwrap();
    world.queue(json!([["http", "GET", api.origin]])).await;
    assert_eq!(world.drain().await.unfinished, 1);
    world.pass_time(Duration::from_mins(5));
    assert_eq!(world.drain().await.completed, 1);
}

#[tokio::test]
async fn a_refusal_asks_for_a_new_sign_in_in_each_form_that_providers_give_it() {
    let (world, api) = world().await;
    for (status, body) in [
        (401, json!({"error": "invalid_client"})),
        (400, json!({"errors": ["no"]})),
        (403, json!({"error": "invalid_grant"})),
        (200, json!({"error": "bad_refresh_token"})),
    ] {
        sign_in(&world, &scripted(vec![(status, "", body)]).await.origin, "r").await.unwrap();
        let outcome = world.step(json!(["http", "GET", api.origin])).await;
        assert!(!refused(outcome, SecretRequired, "sign in there again").is_retryable());
    }
}

#[tokio::test]
async fn an_access_token_that_the_api_turns_down_is_dropped_but_not_at_every_request() {
    let (world, provider) = (
        World::with("allow_private = ['127.0.0.1/32']", |builder| builder).await,
        scripted(Vec::new()).await,
    );
    let api = Server::start(|head, _| {
        Answer::Full(parse(&head.split(' ').nth(1).unwrap()[1..]), String::new(), Vec::new())
    })
    .await;
    let secret = format!("[secrets.token]\norigin = '{}'\nheader = 'X-Token'", api.origin);
    world.install(&Skill::probe().needs(&[&api.permission(), "secret:token"]).table(&secret)).await;
    sign_in(&world, &provider.origin, "r").await.unwrap();
    let now = skillhost::Timestamp::now();
    let host =
        |seconds| world.second_host().clock(move || now + Duration::from_secs(seconds)).open();
    let (early, late) = (host(0).await.unwrap(), host(60).await.unwrap());
    for (host, status, token) in [
        (&early, 403, 0),
        (&early, 401, 0),
        (&early, 401, 1),
        (&early, 200, 1),
        (&late, 401, 1),
        (&late, 200, 2),
    ] {
        let steps = json!([["http", "GET", api.url(&format!("/{status}"))]]);
        assert_eq!(
            host.call(script(PROBE, ann(), steps)).await.unwrap().output[0]["status"],
            status
        );
        assert!(api.last().contains(&format!("x-token: token-{token}")), "{}", api.last());
    }
}

#[tokio::test]
async fn the_clients_secret_goes_in_the_one_way_that_the_provider_takes() {
    let (world, api) = world().await;
    let basic = format!("authorization: Basic {}", BASE64_STANDARD.encode("my+app:a%3Ab%2B"));
    let grant = "grant_type=refresh_token&refresh_token=r";
    for (wants_basic, secret, requests) in
        [(false, "a:b+", 2), (true, "a:b+", 3), (true, "wrong", 4)]
    {
        let basic = basic.clone();
        let provider = Server::start(move |head, form| {
            let in_form = format!("{grant}&client_id=my+app&client_secret=a%3Ab%2B");
            let passes = match wants_basic {
                true => head.contains(&basic) && form == grant.as_bytes(),
                false => !head.contains("authorization") && form == in_form.as_bytes(),
            };
            match passes {
                true => Answer::ok(r#"{"access_token": "token", "expires_in": 3600}"#),
                false => Answer::Full(401, String::new(), br#"{"error": "invalid_client"}"#.into()),
            }
        })
        .await;
        let mut oauth = OAuth::new(&provider.origin, "my app", "r");
        oauth.client_secret = Some(secret.into());
        world.host.user("ann").set_oauth(&parse(PROBE), None, "token", oauth).await.unwrap();
        for _ in 0..2 {
            let outcome = world.step(json!(["http", "GET", api.origin])).await;
            assert_eq!(
                outcome.err().map(|error| error.code()),
                (secret == "wrong").then_some(SecretRequired)
            );
            world.pass_time(Duration::from_hours(1));
        }
        assert_eq!(provider.connections(), requests);
    }
}
