//! A waiting session gets its answers, and no other messages.

use std::time::Duration;

use skillhost::{Query, SessionStatus};

use super::turn;
use crate::support::*;

async fn world() -> World {
    let world = stocked(World::new().await).await;
    world.install(&Skill::probe()).await;
    world
}

#[tokio::test]
async fn a_word_ends_the_session_unless_the_question_offers_it() {
    let world = world().await;
    for word in [
        "cancel",
        " Stop. ",
        "/cancel",
        "/cancel@SomeBot",
        "never mind, thanks",
        "算了，不去了",
        "取消",
        "算了吧",
        "停止！",
    ] {
        for question in [json!(["ask", "Where to?"]), json!(["ask-number", "How many days?"])] {
            world.start(json!([question])).await;
            assert_eq!(
                turn(&world, word).await.session.unwrap().status,
                SessionStatus::Cancelled,
                "{word}"
            );
        }
    }
    world.start(json!([["ask", "Where to?"]])).await;
    world.bind(PROBE, "user:ann", Binding::off()).await;
    assert_eq!(turn(&world, "cancel").await.session.unwrap().status, SessionStatus::Cancelled);
    world.bind(PROBE, "user:ann", Binding::on()).await;

    let choice = json!([["choose", "And the order?", "Keep", "Cancel"]]);
    world.start(choice.clone()).await;
    assert_eq!(turn(&world, "cancel").await.session.unwrap().output, Some(json!(["Cancel"])));
    let session = world.start(choice).await;
    assert_eq!(
        world.reply(&session, json!("/cancel")).await.unwrap().status,
        SessionStatus::Cancelled
    );
}

#[tokio::test]
async fn a_message_for_another_skill_leaves_the_session_waiting() {
    let world = world().await;
    let session =
        world.start(json!([["ask", "Where to?"], ["ask-number", "How many days?"]])).await;
    for answer in ["Oslo", "3 days"] {
        for other in ["will it rain in Oslo tomorrow?", "/weather", "帮我订一家酒店", "weather"]
        {
            let turn = turn(&world, other).await;
            assert!(
                turn.session.is_none() && turn.selection.primary.unwrap().skill != parse(PROBE),
                "{other}"
            );
        }
        assert!(turn(&world, "/unknown secret").await.session.is_none());
        assert!(turn(&world, answer).await.session.unwrap().problem.is_none());
    }
    assert_eq!(world.session(&session).await.output, Some(json!(["Oslo", 3])));
}

#[tokio::test]
async fn a_session_that_asked_long_ago_takes_only_a_plain_answer() {
    let world = world().await;
    let session =
        world.start(json!([["ask", "Where to?"], ["ask-number", "How many days?"]])).await;
    for answer in ["Lisbon", "三天"] {
        world.pass_time(Duration::from_hours(2));
        for other in ["my password is hunter2, is that safe?", "hello", "你好"] {
            assert!(turn(&world, other).await.session.is_none(), "{other}");
        }
        assert!(turn(&world, answer).await.session.is_some());
    }
    assert_eq!(world.session(&session).await.output, Some(json!(["Lisbon", 3])));
}

#[tokio::test]
async fn a_wrong_answer_gets_a_sentence_in_the_users_language() {
    let world = world().await;
    for (question, english, chinese) in [
        (
            json!(["ask-number", "How many days?"]),
            "Please answer with a whole number.",
            "请回答一个整数。",
        ),
        (json!(["ask-yes-or-no", "Sure?"]), "Please answer yes or no.", "请回答“是”或“否”。"),
        (
            json!(["choose", "Which?", "A", "B"]),
            "Please answer with one of these: A, B.",
            "请从以下选项中选择一个：A、B。",
        ),
    ] {
        world.start(json!([question])).await;
        for (locale, sentence) in [("en-GB", english), ("zh-CN", chinese)] {
            let query = Query::new("2 weeks", caller(json!({"user": "ann", "locale": locale})));
            let session = world.host.turn(&query).await.unwrap().session.unwrap();
            assert_eq!(
                (session.problem.unwrap().message(), session.status),
                (sentence, SessionStatus::WaitingUser)
            );
        }
    }
}
