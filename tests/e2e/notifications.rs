//! The outbox: limits, quiet hours, acknowledgement and webhooks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use skillhost::Webhook;

use crate::support::*;

async fn world(config: &str) -> World {
    let world = World::with(config, |builder| builder).await;
    world.install(&Skill::probe().wants(&["notify"])).await;
    world
}

#[tokio::test]
async fn a_notification_is_offered_until_it_is_acknowledged() {
    let world = world("").await;
    let (first, _) = tokio::join!(
        world.host.next_notification(),
        world.step(json!(["notify", "private words"]))
    );
    let first = first.unwrap();
    assert_eq!((first.text.as_str(), &first.caller, first.attempts), ("private words", &ann(), 1));
    assert!(world.deliver().await.is_empty() && !world.stores("private words").await);
    world.pass_time(Duration::from_secs(61));
    let second = world.host.next_notification().await.unwrap();
    assert_eq!((&second.id, second.attempts), (&first.id, 2));
    for _ in 0..2 {
        world.host.acknowledge(&first.id).await.unwrap();
    }
    world.pass_time(Duration::from_secs(61));
    assert!(world.deliver().await.is_empty());
    refused(world.host.acknowledge("msg_0").await, NotFound, "no notification");
}

#[tokio::test]
async fn notify_needs_its_grant_a_writable_call_and_a_fitting_text() {
    let world = world("").await;
    refused(world.step(json!(["notify", " "])).await, SkillFailed, "needs a text");
    refused(world.step(json!(["notify", "x".repeat(4001)])).await, TooLarge, "4000");
    refused(
        world.step(json!(["repeat", 11, "notify-once", "k", "x"])).await,
        OverBudget,
        "10 times",
    );
    let mut call = script(PROBE, ann(), json!([["notify", "x"]]));
    call.read_only = true;
    refused(world.host.call(call).await, Denied, "read-only");
    world.revoke(PROBE, "notify", "system").await;
    refused(world.step(json!(["notify", "x"])).await, PermissionRequired, "notify");
}

#[tokio::test]
async fn a_key_is_sent_once_for_each_user_and_skill() {
    let world = world("").await;
    world.install(&Skill::probe().id("acme/other").needs(&["notify"])).await;
    let send = async |skill, user| {
        world.run(skill, Caller::user(user), json!([["notify-once", "k", "hi"]])).await.unwrap()[0]
            == true
    };
    assert!(
        send(PROBE, "ann").await && send(PROBE, "bob").await && send("acme/other", "ann").await
    );
    world.deliver().await;
    assert!(!send(PROBE, "ann").await);
    world.pass_time(Duration::from_hours(7 * 24));
    assert!(send(PROBE, "ann").await);
}

#[tokio::test]
async fn a_user_gets_so_many_an_hour_and_half_from_one_skill() {
    let world = world("[notifications]\nper_hour = 4").await;
    let mut sent = Vec::new();
    for skill in ["acme/a", "acme/b", "acme/c"] {
        world.install(&Skill::probe().id(skill).needs(&["notify"])).await;
        let error = refused(
            world.run(skill, ann(), json!([["repeat", 3, "notify", skill]])).await,
            OverBudget,
            "4 notifications",
        );
        assert!(error.is_retryable());
        sent.push(world.deliver().await.len());
    }
    assert_eq!(sent, [2, 2, 0]);
    world.run(PROBE, Caller::user("bob"), json!([["notify", "x"]])).await.unwrap();
    world.pass_time(Duration::from_hours(1));
    world.step(json!(["notify", "x"])).await.unwrap();
}

#[tokio::test]
async fn quiet_hours_hold_messages_in_each_users_own_time() {
    let world = world("[notifications]\nquiet_hours = '22:00-07:00'").await;
    world.set_time("2040-01-01T22:30:00Z");
    for (user, tz) in [("ann", "Europe/Oslo"), ("bob", "America/New_York"), ("cy", "UTC")] {
        world
            .run(PROBE, caller(json!({"user": user, "tz": tz})), json!([["notify", user]]))
            .await
            .unwrap();
    }
    assert_eq!(world.deliver().await, ["bob"]);
    world.host.user("cy").set_quiet_hours(Some(&parse("01:00-05:00"))).await.unwrap();
    assert_eq!(world.deliver().await, ["cy"]);
    world.set_time("2040-01-02T05:58:00Z");
    assert!(world.deliver().await.is_empty());
    world.set_time("2040-01-02T06:00:01Z");
    assert_eq!(world.deliver().await, ["ann"]);
}

#[tokio::test]
async fn a_webhook_is_signed_and_retried() {
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let seen = bodies.clone();
    let server = Server::start(move |_, body| {
        let mut seen = seen.lock().unwrap();
        seen.push(String::from_utf8(body.into()).unwrap());
        if seen.len() == 1 { Answer::redirect(307, "/elsewhere") } else { Answer::ok("") }
    })
    .await;
    let (world, key) = (world("").await, [7; 32]);
    let webhook =
        Webhook::new(&server.url("/hook"), &format!("whsec_{}", BASE64_STANDARD.encode(key)))
            .unwrap();
    world.step(json!(["notify", "hi"])).await.unwrap();
    let mut delivered = Vec::new();
    for seconds in [0, 0, 10, 100] {
        world.pass_time(Duration::from_secs(seconds));
        delivered
            .push(world.host.worker().webhook(webhook.clone()).drain().await.unwrap().delivered);
    }
    assert_eq!(
        (delivered, server.count("/hook"), server.count("/elsewhere")),
        (vec![0, 0, 1, 0], 2, 0)
    );

    let (head, body) = (server.last(), bodies.lock().unwrap().pop().unwrap());
    let header = |name: &str| {
        head.lines().find_map(|line| line.strip_prefix(&format!("webhook-{name}: "))).unwrap()
    };
    let signer = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(format!(
        "{}.{}.{body}",
        header("id"),
        header("timestamp")
    ));
    signer
        .verify_slice(
            &BASE64_STANDARD.decode(header("signature").strip_prefix("v1,").unwrap()).unwrap(),
        )
        .unwrap();
    assert_eq!(parse::<Value>(&body)["text"], "hi");
    refused(Webhook::new(&server.origin, "hunter2"), InvalidInput, "whsec_");
    refused(Webhook::new("ftp://host", "whsec_"), InvalidInput, "https://");
}

fn secret(key: u8) -> String {
    format!("whsec_{}", BASE64_STANDARD.encode([key; 32]))
}

/// An endpoint that gives this answer first, and then accepts everything.
async fn endpoint(status: u16, headers: &'static str) -> Server {
    let is_first = AtomicBool::new(true);
    Server::start(move |_, _| match is_first.swap(false, Ordering::SeqCst) {
        true => Answer::Full(status, headers.into(), Vec::new()),
        false => Answer::ok(""),
    })
    .await
}

async fn post(world: &World, webhook: &Webhook) -> u64 {
    world.host.worker().webhook(webhook.clone()).drain().await.unwrap().delivered
}

#[tokio::test]
async fn a_webhook_that_asks_for_a_pause_gets_nothing_from_any_worker_meanwhile() {
    let world = world("[background]\nbackoff_ms = 600000").await;
    for (day, status, headers, minutes) in [
        (1, 429, "retry-after: 1800\r\n", 30),
        (2, 503, "retry-after: Mon, 02 Jan 2040 02:00:00 GMT\r\n", 120),
        (3, 503, "retry-after: 99999999999\r\n", 12 * 60),
        (4, 429, "retry-after: soon\r\n", 10),
    ] {
        world.set_time(&format!("2040-01-0{day}T00:00Z"));
        let server = endpoint(status, headers).await;
        let worker = || Webhook::new(&server.origin, &secret(7)).unwrap();
        for pause in [minutes - 5, 10] {
            world.step(json!(["notify", "hi"])).await.unwrap();
            assert_eq!((post(&world, &worker()).await, server.connections()), (0, 1), "{headers}");
            world.pass_time(Duration::from_mins(pause));
        }
        assert_eq!(post(&world, &worker()).await, 2, "{headers}");
    }
}

#[tokio::test]
async fn a_webhook_that_is_gone_is_left_alone_and_its_notifications_are_kept() {
    let world = world("").await;
    for is_restarted in [false, true] {
        let server = endpoint(410, "").await;
        let start = || Webhook::new(&server.origin, &secret(7)).unwrap();
        let webhook = start();
        for _ in 0..2 {
            world.step(json!(["notify", "hi"])).await.unwrap();
            assert_eq!((post(&world, &webhook).await, server.connections()), (0, 1));
            world.pass_time(Duration::from_hours(if is_restarted { 1 } else { 7 }));
        }
        assert_eq!(post(&world, &if is_restarted { start() } else { webhook }).await, 2);
    }
}

#[tokio::test]
async fn while_a_webhooks_secret_is_rotated_both_sign() {
    let server = Server::start(|head, body| {
        let header = |name: &str| {
            head.lines().find_map(|line| line.strip_prefix(&format!("webhook-{name}: "))).unwrap()
        };
        let signatures = [8, 7].map(|key| {
            let signer = Hmac::<sha2::Sha256>::new_from_slice(&[key; 32]).unwrap();
            let signer = signer.chain_update(format!("{}.{}.", header("id"), header("timestamp")));
            format!(
                "v1,{}",
                BASE64_STANDARD.encode(signer.chain_update(body).finalize().into_bytes())
            )
        });
        let status = if header("signature") == signatures.join(" ") { 200 } else { 401 };
        Answer::Full(status, String::new(), Vec::new())
    })
    .await;
    let world = world("").await;
    for between in [" ", ", ", "\r\n"] {
        world.step(json!(["notify", "hi"])).await.unwrap();
        let webhook = Webhook::new(&server.origin, &[secret(8), secret(7)].join(between)).unwrap();
        assert_eq!(post(&world, &webhook).await, 1);
    }
    for secrets in [format!("{} whsec_short", secret(8)), " ".into()] {
        refused(Webhook::new(&server.origin, &secrets), InvalidInput, "whsec_");
    }
}
