//! The host's own tools, and turns that need more than one skill.

use skillhost::{CallResult, Query};

use super::{calendar, forecast, tool_names, turn};
use crate::support::*;

const BUILTIN: [&str; 3] = ["find_skills", "load_skill", "call_tool"];

async fn call(world: &World, name: &str, input: Value) -> Result<CallResult> {
    world.host.call(world.host.named_call(name, input, ann()).await?).await
}

#[tokio::test]
async fn a_model_recovers_from_a_missed_pick() {
    let world = World::new().await;
    assert!(turn(&world, "hello").await.tools.is_empty(), "there is nothing to find");
    world.install(&calendar()).await;
    world.install(&forecast().id("acme/secret").key("explicit_only = true")).await;
    assert_eq!(tool_names(&turn(&world, "hello").await), BUILTIN);

    let found =
        call(&world, "find_skills", json!({"query": "book a meeting"})).await.unwrap().output;
    let tool = &found["skills"][0]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "acme__agenda__run")
        .unwrap();
    assert_eq!(tool["input_schema"]["required"], json!(["steps"]));
    // As the JSON text that a model API gives.
    let input = json!({"name": tool["name"], "arguments": {"steps": [["echo", 7]]}}).to_string();
    assert_eq!(call(&world, "call_tool", input.into()).await.unwrap().output, json!([7]));

    for query in ["will it rain in Oslo", "/secret"] {
        let found = call(&world, "find_skills", json!({"query": query})).await.unwrap().output;
        assert!(!found.to_string().contains("secret"), "{found}");
    }
}

#[tokio::test]
async fn call_tool_reaches_no_more_than_a_model_could_call_by_name() {
    let world = World::new().await;
    world.install(&calendar()).await;
    world.publish(&forecast().needs(&["kv"])).await;
    let through = async |name: &str| {
        call(&world, "call_tool", json!({"name": name, "arguments": {"steps": []}})).await
    };
    refused(through("acme__agenda__unlisted").await, NotFound, "");
    refused(through("acme__none__run").await, NotFound, "");
    refused(through("call_tool").await, InvalidInput, "name the tool");
    refused(through("acme__forecast__run").await, PermissionRequired, "kv");
    refused(call(&world, "find_skills", json!({})).await, InvalidInput, "query");

    let request = refused(through("acme__agenda__approved").await, ApprovalRequired, "")
        .approval_request()
        .unwrap();
    world.host.user("ann").approve(&request.id).await.unwrap();
    let input = json!({"name": "acme__agenda__approved", "arguments": {"steps": []}});
    let again = world.host.named_call("call_tool", input, ann()).await.unwrap();
    world.host.call(again.approval(request.id)).await.unwrap();

    world.operator.trust("skillhost", &world.key.public_key()).await.unwrap();
    let impostor = Skill::probe().id("skillhost/builtin").signed(&world.key);
    assert!(world.operator.publish(impostor, &Default::default()).await.is_err());
}

#[tokio::test]
async fn a_model_starts_a_workflow_that_it_has_found() {
    let world = World::new().await;
    world.install(&calendar()).await;
    let input = json!({"skill": "acme/agenda", "input": {"steps": [["ask", "When?"]]}});
    let arguments = json!({"name": "start_workflow", "arguments": input});
    let mut read_only = world.host.named_call("call_tool", arguments.clone(), ann()).await.unwrap();
    read_only.read_only = true;
    refused(world.host.call(read_only).await, Denied, "read-only");
    let started = call(&world, "call_tool", arguments).await.unwrap();
    assert!(started.output["ask"]["text"] == "When?" && started.session.is_some());
    assert_eq!(turn(&world, "Friday").await.session.unwrap().output, Some(json!(["Friday"])));
}

#[tokio::test]
async fn the_instructions_list_a_skills_files_and_a_binary_one_comes_as_a_handle() {
    let (world, picture) = (World::new().await, b"\x89PNG\r\n\x1a\n\xff".to_vec());
    let coach = Skill::prompt("acme/coach", "Be kind.").file("references/a b.md", "Ask why.");
    world.publish(&coach.file("assets/logo.png", picture.clone())).await;
    let turn = turn(&world, "/coach").await;
    assert!(
        turn.instructions.contains(r#"["assets/logo.png","references/a b.md"]"#),
        "{}",
        turn.instructions
    );
    assert_eq!(tool_names(&turn), BUILTIN);

    let load = async |path: &str| {
        call(&world, "load_skill", json!({"skill": "acme/coach", "path": path})).await
    };
    assert_eq!(load("references/a b.md").await.unwrap().output["content"], "Ask why.");
    let binary = load("assets/logo.png").await.unwrap();
    assert!(binary.output.get("content").is_none());
    assert_eq!(binary.output["file"]["handle"], binary.artifacts[0].handle);
    assert_eq!(
        world.host.user("ann").work().artifact(binary.artifacts[0].digest).await.unwrap().1,
        picture
    );
    refused(load("skill.toml").await, NotFound, "");
}

#[tokio::test]
async fn a_request_for_two_skills_gets_both_and_the_last_one_stays_at_hand() {
    let world = stocked(World::new().await).await;
    world.operator.disable(&parse("acme/weather"), "").await.unwrap();
    world.operator.disable(&parse("acme/calendar"), "").await.unwrap();
    world.install(&calendar()).await;
    world.install(&forecast()).await;
    let has = |turn: &skillhost::Turn| {
        ["agenda", "forecast"]
            .map(|name| tool_names(turn).contains(&&*format!("acme__{name}__run")))
    };
    assert_eq!(has(&turn(&world, "will it rain in Oslo tomorrow").await), [false, true]);
    let both =
        turn(&world, "check the weather in Oslo and then schedule a meeting on Friday").await;
    assert_eq!((has(&both), both.selection.secondary.len()), ([true, true], 1));

    let mut query = Query::new("book the gym on Monday", ann());
    query.recent = vec![parse("acme/agenda")];
    assert_eq!(has(&world.host.turn(&query).await.unwrap()), [true, false]);
    world.bind("acme/agenda", "user:ann", Binding::off()).await;
    assert_eq!(has(&world.host.turn(&query).await.unwrap()), [false, false]);
}
