//! Inbound webhooks.

use std::time::Duration;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::HeaderMap;
use skillhost::KeyRole;
use skillhost::catalog::InboundWebhook;

use crate::support::*;

const BODY: &str = r#"{"steps": [["notify", "pushed"]]}"#;

fn listener(kind: &str) -> Skill {
    let trigger =
        format!("[[triggers]]\nevent = 'push'\nwebhook = '{kind}'\ntool = 'run'\ninput.steps = []");
    Skill::background().needs(&["schedule", "notify"]).table(&trigger)
}

async fn world(kind: &str, config: &str) -> (World, InboundWebhook) {
    let world = World::with(config, |it| it).await;
    world.install(&listener(kind)).await;
    let hook = world.host.user("ann").set_webhook(&parse(PROBE), "push", None).await.unwrap();
    (world, hook)
}

/// The headers with which a sender of this kind signs.
fn signed(kind: &str, secret: &str, time: i64, body: &str) -> HeaderMap {
    let digest = |key: &[u8], text: String| {
        Hmac::<sha2::Sha256>::new_from_slice(key)
            .unwrap()
            .chain_update(text)
            .finalize()
            .into_bytes()
    };
    let headers = match kind {
        "github" => vec![(
            "x-hub-signature-256",
            format!("sha256={}", hex::encode(digest(secret.as_bytes(), body.into()))),
        )],
        "stripe" => vec![(
            "stripe-signature",
            format!(
                "t={time},v1=00,v1={}",
                hex::encode(digest(secret.as_bytes(), format!("{time}.{body}")))
            ),
        )],
        _ => {
            let (key, id) =
                (BASE64_STANDARD.decode(&secret[6..]).unwrap(), format!("msg_{}", body.len()));
            let signature = format!(
                "v1,{}",
                BASE64_STANDARD.encode(digest(&key, format!("{id}.{time}.{body}")))
            );
            vec![
                ("webhook-id", id),
                ("webhook-timestamp", time.to_string()),
                ("webhook-signature", signature),
            ]
        }
    };
    headers.into_iter().map(|(name, value)| (parse(name), parse(&value))).collect()
}

async fn post(
    world: &World,
    hook: &InboundWebhook,
    headers: &HeaderMap,
    body: &str,
) -> Result<Vec<String>> {
    Ok(world
        .host
        .receive_webhook(hook.url.rsplit('/').next().unwrap(), headers, body.as_bytes())
        .await?
        .jobs)
}

async fn send(world: &World, hook: &InboundWebhook, body: &str) -> Result<Vec<String>> {
    post(
        world,
        hook,
        &signed("standard", hook.secret.as_ref().unwrap(), world.host.now().as_second(), body),
        body,
    )
    .await
}

#[tokio::test]
async fn a_signed_request_runs_the_trigger_once_for_its_user() {
    for kind in ["standard", "github", "stripe"] {
        let (world, hook) = world(kind, "").await;
        world.install(&listener(kind).id("acme/eavesdropper")).await;
        let (secret, now) = (hook.secret.clone().unwrap(), world.host.now().as_second());
        let headers = signed(kind, &secret, now, BODY);
        refused(post(&world, &hook, &HeaderMap::new(), BODY).await, Denied, "signature");
        refused(
            post(&world, &hook, &headers, &BODY.replace("pushed", "forged")).await,
            Denied,
            "signature",
        );
        let jobs = post(&world, &hook, &headers, BODY).await.unwrap();
        assert_eq!(post(&world, &hook, &headers, BODY).await.unwrap(), jobs);
        assert_eq!(world.drain().await.completed, 1);
        assert_eq!(
            (world.deliver().await, world.last_job().await.user),
            (vec!["pushed".into()], Some("ann".into()))
        );

        world.pass_time(Duration::from_hours(48));
        let replay = post(&world, &hook, &headers, BODY).await;
        assert_eq!(
            replay.map_err(|error| error.code()),
            if kind == "github" { Ok(jobs) } else { Err(Denied) }
        );
        assert!(!world.stores(&secret).await);
    }
}

#[tokio::test]
async fn bad_bodies_and_floods_are_refused_and_a_forger_uses_up_nothing() {
    let (world, hook) = world("standard", "[background]\nwebhooks_per_minute = 1").await;
    for _ in 0..10 {
        refused(post(&world, &hook, &HeaderMap::new(), BODY).await, Denied, "");
    }
    refused(send(&world, &hook, "a=b").await, InvalidInput, "the body");
    refused(send(&world, &hook, "[]").await, InvalidInput, "object");
    refused(send(&world, &hook, &" ".repeat(70_000)).await, TooLarge, "");
    for _repeat in 0..3 {
        send(&world, &hook, BODY).await.unwrap();
    }
    assert!(refused(send(&world, &hook, "{}").await, OverBudget, "1 requests").is_retryable());
}

#[tokio::test]
async fn a_request_that_nothing_would_hear_can_be_sent_again() {
    let (world, hook) = world("standard", "").await;
    world.bind(PROBE, "user:ann", Binding::off()).await;
    refused(send(&world, &hook, BODY).await, Unavailable, "off");
    world.bind(PROBE, "user:ann", Binding::on()).await;
    assert_eq!(send(&world, &hook, BODY).await.unwrap().len(), 1);
}

#[tokio::test]
async fn an_address_keeps_its_url_with_a_new_secret_and_ends_with_its_user() {
    let ((world, old), id) = (world("standard", "").await, parse(PROBE));
    let ann = world.host.user("ann");
    refused(ann.set_webhook(&id, "pull", None).await, NotFound, "no trigger");
    refused(ann.set_webhook(&id, "push", Some("short")).await, InvalidInput, "16 characters");
    let new = ann.set_webhook(&id, "Push", None).await.unwrap();
    assert_eq!(new.url, old.url);
    refused(send(&world, &old, BODY).await, Denied, "signature");
    send(&world, &new, BODY).await.unwrap();
    refused(world.host.user("bob").remove_webhook(&id, "push").await, NotFound, "");
    world.operator.forget("ann").await.unwrap();
    refused(send(&world, &new, BODY).await, NotFound, "no such webhook");
}

#[tokio::test(flavor = "multi_thread")]
async fn over_http_an_admin_gives_a_group_an_address_that_needs_no_key() {
    let (world, _) = world("github", "").await;
    let ((node, admin), app) =
        (world.serve(KeyRole::Admin).await, world.api_key(KeyRole::App).await);
    let (route, secret) =
        ("/v1/skills/acme/probe/scopes/group:dev/webhooks/push", "chosen by the sender");
    assert_eq!(node.refusal(&app, &format!("PUT {route}"), json!({})).await, "403 denied");
    let hook = node.ok(&admin, &format!("PUT {route}"), json!({"secret": secret})).await;
    let post = async |body: String| {
        let request = node.request("", &format!("POST {}", hook["url"].as_str().unwrap()));
        request
            .headers(signed("github", secret, 0, &body))
            .body(body)
            .send()
            .await
            .unwrap()
            .status()
    };
    assert_eq!(
        (post(BODY.into()).await.as_u16(), post(" ".repeat(70_000)).await.as_u16()),
        (200, 413)
    );
    world.drain().await;
    assert_eq!(
        world.host.take_notifications(1).await.unwrap()[0].caller.group.as_deref(),
        Some("dev")
    );
    let listed = node.get(&admin, "/v1/skills/acme/probe/webhooks").await;
    assert!(
        listed["items"].as_array().unwrap().len() == 2 && !listed.to_string().contains("secret")
    );
    node.ok(&admin, &format!("DELETE {route}"), Value::Null).await;
    assert_eq!(post(BODY.into()).await, 404);
}
