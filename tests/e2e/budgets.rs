//! Cooldowns and budgets.

use std::time::Duration;

use futures_util::future::join_all;
use skillhost::Allowance;

use crate::support::*;

async fn limited(limit: impl FnOnce(&mut Allowance)) -> World {
    let (world, mut allowance) = (World::new().await, Allowance::default());
    world.install(&Skill::probe()).await;
    limit(&mut allowance);
    world.operator.set_allowance(&parse(PROBE), &Scope::System, Some(allowance)).await.unwrap();
    world
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cooldown_is_per_user_and_holds_across_processes() {
    let world = limited(|allowance| allowance.cooldown_ms = Some(60_000)).await;
    world.step(json!(["echo"])).await.unwrap();
    let error = refused(
        world.cli().json(r#"call acme/probe --user ann --tool run --input {"steps":[]}"#),
        OverBudget,
        "cooldown",
    );
    assert!(
        error.is_retryable()
            && (1..=60_000).contains(&error.details()["retry_after_ms"].as_u64().unwrap())
    );
    assert_eq!(
        world.host.explain(&parse(PROBE), &ann()).await.unwrap().refusal.unwrap().code(),
        OverBudget
    );
    world.run(PROBE, Caller::user("bob"), json!([])).await.unwrap();
    world.pass_time(Duration::from_secs(60));
    world.step(json!(["echo"])).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_of_calls_is_exact_under_a_race_and_renews() {
    let world = limited(|allowance| allowance.calls = Some(5)).await;
    let hosts = [world.host.clone(), world.second_host().open().await.unwrap()];
    let (passed, failed): (Vec<_>, Vec<_>) =
        join_all((0..20).map(|n| hosts[n % 2].call(script(PROBE, ann(), json!([])))))
            .await
            .into_iter()
            .partition(Result::is_ok);
    assert_eq!(passed.len(), 5);
    failed.into_iter().for_each(|outcome| drop(refused(outcome, OverBudget, "calls limit")));
    world.pass_time(Duration::from_hours(24));
    world.step(json!(["echo"])).await.unwrap();
}

#[tokio::test]
async fn a_budget_of_fuel_stops_the_call_that_reaches_it() {
    let world = limited(|allowance| allowance.fuel = Some(5_000_000)).await;
    world.step(json!(["spin", 1000])).await.unwrap();
    refused(world.step(json!(["spin", 1_000_000_000])).await, OverBudget, "fuel budget");
    refused(world.step(json!(["echo"])).await, OverBudget, "fuel limit");
    assert_eq!(world.runs().await.iter().map(|run| run.fuel).sum::<u64>(), 5_000_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_overlap_share_what_is_left_of_a_budget() {
    let world = limited(|allowance| allowance.fuel = Some(50_000_000)).await;
    let small = join_all((0..6).map(|_| world.step(json!(["spin", 1000])))).await;
    assert!(small.iter().all(Result::is_ok), "{small:?}");
    for outcome in join_all((0..6).map(|_| world.step(json!(["spin", 1_000_000_000])))).await {
        refused(outcome, OverBudget, "fuel");
    }
    assert_eq!(world.runs().await.iter().map(|run| run.fuel).sum::<u64>(), 50_000_000);
}

#[tokio::test]
async fn refusals_and_repeats_cost_nothing() {
    let world = limited(|allowance| allowance.calls = Some(1)).await;
    let call = script(PROBE, ann(), json!([])).tool("approved").idempotency_key("k");
    refused(world.run(PROBE, ann(), json!(7)).await, InvalidInput, "");
    let request = refused(world.host.call(call.clone()).await, ApprovalRequired, "")
        .approval_request()
        .unwrap();
    world.operator.approve(&request.id).await.unwrap();
    for _ in 0..2 {
        world.host.call(call.clone().approval(&request.id)).await.unwrap();
    }
    refused(world.host.call(call.idempotency_key("other")).await, OverBudget, "calls");
}

#[tokio::test]
async fn the_narrowest_allowance_decides() {
    let (world, id) = (limited(|allowance| allowance.calls = Some(0)).await, parse(PROBE));
    world
        .operator
        .set_allowance(&id, &parse("user:ann"), Some(Allowance::default()))
        .await
        .unwrap();
    world.step(json!(["echo"])).await.unwrap();
    refused(world.run(PROBE, Caller::default(), json!([])).await, OverBudget, "calls");
    world.operator.set_allowance(&id, &parse("user:ann"), None).await.unwrap();
    refused(world.step(json!(["echo"])).await, OverBudget, "calls");
    refused(
        world.operator.set_allowance(&id, &parse("user:ann"), None).await,
        NotFound,
        "no budget",
    );
}
