//! What a chat server needs around a turn.

mod builtin;
mod handles;
mod leaving;
mod obstacles;
mod progress;

use skillhost::{Query, Turn};

use crate::support::*;

async fn turn(world: &World, text: &str) -> Turn {
    world.host.turn(&Query::new(text, ann())).await.unwrap()
}

fn tool_names(turn: &Turn) -> Vec<&str> {
    turn.tools.iter().map(|tool| tool.name.as_str()).collect()
}

fn calendar() -> Skill {
    Skill::probe()
        .id("acme/agenda")
        .describe("Books and lists appointments and meetings.")
        .examples(&["schedule a meeting on Friday", "what is on my calendar"])
}

fn forecast() -> Skill {
    Skill::probe()
        .id("acme/forecast")
        .describe("Forecasts the weather for a city.")
        .examples(&["will it rain in Oslo tomorrow", "what is the weather like"])
}
