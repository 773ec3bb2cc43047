//! A small catalog to select from, and a stand-in for a model's server.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Answer, Server, Skill, World};

pub fn everyday(name: &str) -> Skill {
    let (description, examples): (_, &[&str]) = match name {
        "weather" => (
            "Forecasts the weather for a city.",
            &["will it rain in Oslo tomorrow", "how warm is it outside"],
        ),
        "calendar" => (
            "Books and lists appointments and meetings.",
            &["schedule a meeting on Friday", "what is on my calendar"],
        ),
        "translate" => ("Translates text between languages.", &[]),
        "movers" => (
            "Finds a firm for a house move.",
            &["I need help to move my furniture", "get quotes from removal firms"],
        ),
        "hotel" => ("查找和预订酒店住宿", &["帮我订一家便宜的酒店", "附近有什么宾馆"]),
        other => panic!("no everyday skill is called {other}"),
    };
    Skill::prompt(&format!("acme/{name}"), &format!("Be the {name} skill."))
        .describe(description)
        .examples(examples)
}

/// The world with all the everyday skills published.
pub async fn stocked(world: World) -> World {
    for name in ["weather", "calendar", "translate", "movers", "hotel"] {
        world.publish(&everyday(name)).await;
    }
    world
}

pub fn completion(text: &str) -> Answer {
    Answer::ok(json!({"choices": [{"message": {"role": "assistant", "content": text}}], "usage": {"total_tokens": 100}}).to_string())
}

/// A server that gives `answer` each request's number, and the bodies that it has received.
pub async fn chat_server(
    answer: impl Fn(usize) -> Answer + Send + Sync + 'static,
) -> (Server, Arc<Mutex<Vec<Value>>>) {
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let received = bodies.clone();
    let server = Server::start(move |_, body| {
        let mut received = received.lock().unwrap();
        received.push(serde_json::from_slice(body).unwrap());
        answer(received.len() - 1)
    });
    (server.await, bodies)
}
