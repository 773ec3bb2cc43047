//! An admin's decisions, and a user's preferences within them.

mod binding;
mod damage;
mod drafts;
mod fields;
mod migration;
mod organizations;
mod preferences;
mod sign_ins;

use skillhost::BindingChange;

use crate::support::*;

const ID: &str = "acme/words";
const GUARD: &str = "acme/guard";

fn words(version: &str) -> Skill {
    Skill::prompt(ID, "Be kind.").version(version)
}

fn member(user: &str, org: &str) -> Caller {
    caller(json!({"user": user, "org": org}))
}

/// A binding that is on, with these fields.
fn on(fields: Value) -> Binding {
    serde_json::from_value(fields).unwrap()
}

fn change(fields: Value) -> BindingChange {
    serde_json::from_value(fields).unwrap()
}

fn guard() -> Skill {
    Skill::probe().id(GUARD).key("role = 'guard'")
}

/// A binding under which the probe, as a guard, always gives this answer.
fn answering(decision: &str) -> Binding {
    on(json!({"config": {"steps": [["echo", {"decision": decision, "reason": "house rules"}]]}}))
}

/// The config that the usual probe is given.
async fn config_for(world: &World, caller: Caller) -> Value {
    world.run(PROBE, caller, json!([["context"]])).await.unwrap()[0]["config"].take()
}
