//! Secrets that are OAuth refresh tokens.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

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
) -> Result<skillhost::SecretInfo> {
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
