//! Skills that call other skills, and the embedder's functions.

use crate::support::*;

const INNER: &str = "acme/inner";

fn inner(steps: Value) -> Value {
    json!(["skill", INNER, "run", steps])
}

/// With one place only, so that an inner call that waited for one would never get it.
async fn world(outer: Skill) -> World {
    let world = World::with("concurrency.calls = 1", |builder| builder).await;
    world.install(&outer).await;
    world.publish(&Skill::probe().id(INNER).wants(&["kv", "artifacts"]).timeout(60_000)).await;
    world
}

fn outer() -> Skill {
    Skill::probe().needs(&["skill:acme/inner", "kv"])
}

#[tokio::test]
async fn a_called_skill_runs_under_its_own_grants_on_its_own_data() {
    let world = world(outer()).await;
    world.step(json!(["kv.set", "a", "outer's"])).await.unwrap();
    let error = remedied(
        world.step(inner(json!([["kv.get", "a"]]))).await,
        PermissionRequired,
        json!({"skill": "acme/inner", "permissions": ["kv"]}),
    );
    assert_eq!(error.details()["skill"], INNER);

    world.grant(INNER, "kv", "user:ann").await;
    world.grant(INNER, "artifacts", "user:ann").await;
    let result = world
        .host
        .call(script(
            PROBE,
            ann(),
            json!([inner(json!([["kv.get", "a"], ["context"], ["artifact", "a", "x"]]))]),
        ))
        .await
        .unwrap();
    assert_eq!(
        (&result.output[0][0], &result.output[0][1]["calling_skill"], result.artifacts.len()),
        (&json!(null), &json!(PROBE), 1)
    );
    let run = world.operator.run(result.run_id).await.unwrap();
    assert!(run.children[0].skill.as_str() == INNER && run.run.fuel > run.children[0].fuel);

    assert_eq!(
        refused(world.step(inner(json!([["fail", "own_code", "no"]]))).await, SkillFailed, "no")
            .details()["code"],
        "own_code"
    );
    world.bind(INNER, "user:ann", Binding::off()).await;
    refused(world.step(inner(json!([]))).await, Unavailable, "turned off");
}

#[tokio::test]
async fn a_called_skill_spends_the_outer_calls_fuel_time_and_memory() {
    let thrifty = world(outer().table("[limits]\nfuel = 30_000_000\nmemory_mb = 16")).await;
    refused(thrifty.step(inner(json!([["spin", 1_000_000_000]]))).await, OutOfFuel, "");
    thrifty.step(inner(json!([["spin", 500_000]]))).await.unwrap();
    refused(
        thrifty.step(json!(["repeat", 30, "skill", INNER, "run", [["spin", 500_000]]])).await,
        OutOfFuel,
        "",
    );
    thrifty.step(inner(json!([["allocate", 8_000_000]]))).await.unwrap();
    refused(
        thrifty
            .run(
                PROBE,
                ann(),
                json!([["hold", 8_000_000], inner(json!([["allocate", 8_000_000]]))]),
            )
            .await,
        OutOfMemory,
        "",
    );

    let hurried = world(outer().timeout(500)).await;
    refused(hurried.step(inner(json!([["spin", 1_000_000_000_000u64]]))).await, Timeout, "");
    eventually("both instances are gone", async || hurried.host.free_slots() == 1).await;
}

#[tokio::test]
async fn depth_and_breadth_are_bounded() {
    let world = world(Skill::probe().needs(&["skill:acme/probe"])).await;
    let nested = |depth| {
        (0..depth).fold(json!(["echo", "bottom"]), |step, _| json!(["skill", PROBE, "run", [step]]))
    };
    assert_eq!(world.step(nested(3)).await.unwrap(), json!([[["bottom"]]]));
    refused(world.step(nested(4)).await, Denied, "3 levels");
    refused(
        world.step(json!(["repeat", 33, "skill", PROBE, "run", []])).await,
        OverBudget,
        "32 times",
    );
}

#[tokio::test]
async fn a_declared_range_narrows_the_version() {
    let world = world(Skill::probe().needs(&["skill:acme/inner@^1"])).await;
    world.publish(&Skill::probe().id(INNER).version("2.0.0")).await;
    world.step(inner(json!([]))).await.unwrap();
    assert_eq!(world.runs().await[0].version, Some(parse("1.0.0")));
    let mut pinned = Binding::on();
    pinned.version = parse("2.0.0");
    world.bind(INNER, "user:ann", pinned).await;
    refused(world.step(inner(json!([]))).await, Unavailable, "range");
}

#[tokio::test]
async fn a_called_skill_inherits_read_only_and_still_needs_its_approval() {
    let world = world(outer()).await;
    world.grant(INNER, "kv", "system").await;
    let mut call = script(PROBE, ann(), json!([inner(json!([["kv.set", "a", 1]]))]));
    call.read_only = true;
    refused(world.host.call(call).await, Denied, "read-only");

    let call = script(
        PROBE,
        ann(),
        json!([
            ["kv.set", "a", 1],
            ["skill", INNER, "keyed", [["kv.increment", "n", 1]]],
            ["skill", INNER, "approved", []]
        ]),
    )
    .idempotency_key("k");
    let request = refused(world.host.call(call.clone()).await, ApprovalRequired, "acme/inner")
        .approval_request()
        .unwrap();
    world.host.user("ann").approve(&request.id).await.unwrap();
    assert_eq!(
        world.host.call(call.approval(request.id)).await.unwrap().output,
        json!([null, [1], []]),
        "the keyed inner call ran once"
    );
}

#[tokio::test]
async fn consent_to_call_a_skill_shows_what_that_skill_may_do() {
    let world = World::new().await;
    world.publish(&Skill::probe().needs(&["skill:acme/inner"])).await;
    world
        .publish(&Skill::prompt(INNER, "A").needs(&["kv"]).wants(&["http:https://a.example"]))
        .await;
    let error = refused(
        world.step(json!(["echo"])).await,
        PermissionRequired,
        "acme/inner declares kv, http:https://a.example",
    );
    assert_eq!(error.details()["reach"], json!({INNER: ["kv", "http:https://a.example"]}));
}

#[tokio::test]
async fn the_embedders_functions_get_the_caller_and_may_fail() {
    async fn whoami(
        skillhost::HostToolCall { skill, caller, input, .. }: skillhost::HostToolCall,
    ) -> Result<Value> {
        match input.as_str() {
            Some("fail") => Err(Error::failure("no_mailbox", "there is no mailbox", true)),
            Some("panic") => panic!("a bug in the embedder"),
            _ => Ok(json!([skill, caller.user, input])),
        }
    }
    let world =
        World::with("", |builder| builder.tool("whoami", whoami).tool("undeclared", whoami)).await;
    world.install(&Skill::probe().wants(&["tool:whoami", "tool:absent"])).await;
    assert_eq!(world.step(json!(["tool", "whoami", 7])).await.unwrap(), json!([PROBE, "ann", 7]));
    assert!(
        refused(world.step(json!(["tool", "whoami", "fail"])).await, SkillFailed, "no mailbox")
            .is_retryable()
    );
    assert_eq!(
        world.step(json!(["try", "tool", "whoami", "panic"])).await.unwrap(),
        json!({"code": "internal", "message": "the host failed"})
    );
    refused(world.step(json!(["tool", "absent"])).await, SkillFailed, "no function named absent");
    refused(world.step(json!(["tool", "undeclared"])).await, Denied, "does not declare");
    refused(world.step(json!(["repeat", 101, "tool", "whoami"])).await, OverBudget, "100 times");
}

#[tokio::test]
async fn an_outer_call_that_is_cut_off_answers_for_what_the_inner_one_did() {
    let world = world(outer().timeout(500)).await;
    world.grant(INNER, "kv", "system").await;
    let call = script(
        PROBE,
        ann(),
        json!([inner(json!([["kv.increment", "n", 1], ["spin", 1_000_000_000_000u64]]))]),
    );
    let error = refused(world.host.call(call.clone().idempotency_key("k")).await, Timeout, "");
    refused(world.host.call(call.idempotency_key("k")).await, Timeout, "the first call");
    assert!(
        world
            .operator
            .run(parse(error.details()["run_id"].as_str().unwrap()))
            .await
            .unwrap()
            .run
            .fuel
            > 10_000_000
    );
}
