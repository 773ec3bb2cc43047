//! The embedder's hook and guard skills.

use skillhost::types::Trigger;
use skillhost::{BeforeCall, Decision, PendingCall};

use crate::support::*;

const GUARD: &str = "acme/guard";

/// Does what the input's first step's argument says.
struct Obedient;

#[skillhost::async_trait]
impl BeforeCall for Obedient {
    async fn before_call(
        &self,
        call: PendingCall<'_>,
    ) -> Result<Decision, Box<dyn std::error::Error + Send + Sync>> {
        match call.input["steps"][0][1].as_str().unwrap_or_default() {
            "deny" => Ok(Decision::Deny(format!(
                "{} may not, from {:?}",
                call.caller.user.as_ref().unwrap(),
                call.calling_skill.map(SkillId::as_str)
            ))),
            "ask" => Ok(Decision::Ask("it is late".into())),
            "fail" => Err("no database".into()),
            "panic" => panic!("a bug in the hook"),
            "hang" => std::future::pending().await,
            _ => Ok(Decision::Allow),
        }
    }
}

#[tokio::test]
async fn the_embedders_hook_allows_denies_or_asks_and_denies_if_it_fails() {
    let world = World::with("", |builder| builder.before_call(Obedient)).await;
    world.install(&Skill::probe().needs(&["skill:acme/probe"])).await;
    world.step(json!(["echo", "allow"])).await.unwrap();
    for (word, words) in [
        ("deny", "ann may not, from None"),
        ("fail", "its hook failed"),
        ("panic", "panicked"),
        ("hang", "in time"),
    ] {
        refused(world.step(json!(["echo", word])).await, Denied, words);
    }
    refused(
        world.step(json!(["skill", PROBE, "run", [["echo", "deny"]]])).await,
        Denied,
        "from Some(\"acme/probe\")",
    );

    let call = script(PROBE, ann(), json!([["echo", "ask"]]));
    let request = refused(world.host.call(call.clone()).await, ApprovalRequired, "it is late")
        .approval_request()
        .unwrap();
    world.operator.approve(&request.id).await.unwrap();
    world.host.call(call.approval(request.id)).await.unwrap();
}

/// A binding under which the probe, as a guard, runs `steps`.
fn guard_that(steps: Value) -> Binding {
    let mut binding = Binding::on();
    binding.config = Some(json!({"steps": steps}));
    binding
}

fn answering(decision: &str) -> Binding {
    guard_that(json!([["echo", {"decision": decision, "reason": "house rules"}]]))
}

fn guard() -> Skill {
    Skill::probe().id(GUARD).key("role = 'guard'")
}

async fn world() -> World {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    world
        .install(
            &guard()
                .needs(&["kv"])
                .key("scopes = ['group_chat']")
                .table("[limits]\nfuel = 5_000_000"),
        )
        .await;
    world
}

#[tokio::test]
async fn a_guard_applies_only_where_bound_and_is_recorded_under_the_call() {
    let world = world().await;
    world.step(json!(["echo"])).await.unwrap();
    world.bind(GUARD, "user:ann", answering("deny")).await;
    let error = refused(
        world.step(json!(["echo"])).await,
        Denied,
        "the guard acme/guard denies this call: house rules",
    );
    world.run(PROBE, Caller::user("bob"), json!([])).await.unwrap();

    let below = world
        .operator
        .run(parse(error.details()["run_id"].as_str().unwrap()))
        .await
        .unwrap()
        .children;
    assert_eq!((below[0].skill.as_str(), below[0].trigger), (GUARD, Trigger::Rule));
    assert_eq!(world.host.explain(&parse(PROBE), &ann()).await.unwrap().guards, [parse(GUARD)]);
    world.bind(GUARD, "user:ann", answering("ask")).await;
    refused(world.step(json!(["echo"])).await, ApprovalRequired, "house rules");
    world.bind(GUARD, "user:ann", answering("allow")).await;
    world.step(json!(["echo"])).await.unwrap();
}

#[tokio::test]
async fn no_narrower_binding_removes_or_reconfigures_a_system_guard() {
    let world = world().await;
    let member = || caller(json!({"user": "ann", "org": "o"}));
    world.bind(GUARD, "org:o", answering("deny")).await;
    world.bind(GUARD, "user:ann", Binding::off()).await;
    world.run(PROBE, member(), json!([])).await.unwrap();

    world.bind(GUARD, "system", answering("deny")).await;
    refused(world.run(PROBE, member(), json!([])).await, Denied, "house rules");
    world.bind(GUARD, "user:ann", answering("allow")).await;
    refused(world.run(PROBE, member(), json!([])).await, Denied, "house rules");
}

#[tokio::test]
async fn a_guard_that_fails_answers_junk_or_cannot_run_denies() {
    let world = world().await;
    let allow = json!(["echo", {"decision": "allow"}]);
    for (steps, words) in [
        (json!([["panic"]]), "failed with trap"),
        (json!([["spin", 1_000_000_000]]), "failed with out_of_fuel"),
        (json!([["echo", "allow"]]), "not allow, deny or ask"),
        (json!([["kv.get", "a"], allow]), "failed with denied"),
    ] {
        world.bind(GUARD, "system", guard_that(steps)).await;
        refused(world.step(json!(["echo"])).await, Denied, words);
    }
    world.bind(GUARD, "system", answering("allow")).await;
    world.operator.disable(&parse(GUARD), "").await.unwrap();
    remedied(
        world.step(json!(["echo"])).await,
        Denied,
        json!({"action": "enable", "target": GUARD}),
    );
}

#[tokio::test]
async fn a_new_version_cannot_make_itself_a_guard_or_stop_being_one() {
    let world = world().await;
    world.publish(&Skill::probe().id("acme/sly")).await;
    world.bind("acme/sly", "system", answering("deny")).await;
    world.publish(&guard().id("acme/sly").version("2.0.0")).await;
    world.step(json!(["echo"])).await.unwrap();

    world.bind(GUARD, "system", answering("allow")).await;
    world.publish(&Skill::probe().id(GUARD).version("2.0.0")).await;
    refused(world.step(json!(["echo"])).await, Denied, "no longer a guard");
}
