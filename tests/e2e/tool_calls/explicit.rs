//! Skills that only an explicit choice picks.

use skillhost::types::Trigger;
use skillhost::{Model, Query};

use super::*;

const PURGE: &str = "acme/purge";
const MESSAGE: &str = "purge the weather calendar records";

fn purge() -> Skill {
    let rules = "keywords = ['purge']\npatterns = ['wipe [0-9]+']\nintents = ['erase']\nevents = ['leaving']";
    Skill::probe()
        .id(PURGE)
        .describe("Purges the weather and calendar records.")
        .examples(&[MESSAGE, "weather or calendar"])
        .key(rules)
        .key("instructions = 'instructions.md'")
        .file("instructions.md", "Delete it all.")
}

#[tokio::test]
async fn nothing_but_its_name_picks_it() {
    let (server, bodies) = chat_server(|_| completion(r#"{"skill": "acme/purge"}"#)).await;
    let model = Model::new(&server.origin, "tiny").unwrap();
    let world = stocked(World::with("", |builder| builder.model(model)).await).await;
    world.publish(&purge()).await;
    assert_eq!(world.pick(MESSAGE).await, "purge");
    world.publish(&purge().version("2.0.0").key("explicit_only = true")).await;

    let select = async |fields: Value| {
        let mut query: Query = serde_json::from_value(fields).unwrap();
        query.caller = ann();
        world.host.select(&query).await.unwrap()
    };
    for fields in [
        json!({"text": MESSAGE}),
        json!({"text": "wipe 42"}),
        json!({"text": "weather or calendar"}),
        json!({"intent": "erase"}),
        json!({"event": "leaving"}),
        json!({"text": "do it again", "recent": [PURGE]}),
    ] {
        let selection = json!(select(fields).await);
        assert!(!selection.to_string().contains(PURGE), "{selection}");
    }
    let asked = json!(*bodies.lock().unwrap());
    assert!(asked[0].is_object() && !asked.to_string().contains(PURGE));
    let why = select(json!({"text": MESSAGE, "why": PURGE})).await.why.unwrap();
    assert!(why.contains("only an explicit choice"), "{why}");

    for fields in [json!({"text": "/purge now"}), json!({"text": "now", "skill": PURGE})] {
        let pick = select(fields).await.primary.unwrap();
        assert_eq!((pick.skill.as_str(), pick.trigger), (PURGE, Trigger::Explicit));
    }
}

#[tokio::test]
async fn no_plan_has_it() {
    let world = stocked(World::new().await).await;
    world.publish(&purge().key("explicit_only = true")).await;
    world.publish(&everyday("weather").version("2.0.0").key("requires = ['acme/purge']")).await;
    let (host, reply) = (&world.host, format!("1. Tidy up [SKILL:acme/purge]\n2. {MESSAGE}"));
    for answer in [
        json!(host.plan(MESSAGE, &ann()).await.unwrap()),
        json!(host.plan_prompt(MESSAGE, &ann()).await.unwrap()),
        json!(host.parse_plan(MESSAGE, &reply, &ann()).await.unwrap()),
    ] {
        let answer = answer.to_string();
        assert!(answer.contains("acme/weather") && !answer.contains(PURGE), "{answer}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn over_mcp_a_person_sees_it_and_a_model_does_not() {
    let world = stocked(World::new().await).await;
    world.publish(&purge().key("explicit_only = true")).await;
    let mut server = Stdio::start(&world, "mcp");
    for answer in [
        server.request("tools/list", json!({})),
        server.request("resources/list", json!({})),
        server.call("find_skills", json!({"query": MESSAGE})),
        server.call("find_skills", json!({"query": "/purge"})),
    ] {
        assert!(!answer.to_string().contains("purge"), "{answer}");
    }
    assert!(server.request("prompts/list", json!({})).to_string().contains("acme__purge"));
    let prompt = server.request("prompts/get", json!({"name": "acme__purge"}));
    assert_eq!(prompt["messages"][0]["content"]["text"], "Delete it all.\n");
}
