//! A model's input is read as it is meant.

use std::sync::{Arc, Mutex};

use skillhost::{BeforeCall, Decision, KeyRole, PendingCall};

use super::*;

fn schema() -> Value {
    json!({
        "properties": {
            "count": {"type": "integer", "minimum": 0},
            "ratio": {"type": "number"},
            "loud": {"type": "boolean"},
            "name": {"type": "string"},
            "note": {"type": ["string", "null"]},
            "size": {"enum": [1, 2, "large"]},
            "any": true,
            "place": {"anyOf": [{"$ref": "#/$defs/place"}, {"type": "null"}]},
            "stops": {"type": "array", "items": {"$ref": "#/$defs/place"}},
            "pair": {"prefixItems": [{"type": "string"}, {"type": "integer"}]},
            "scores": {"type": "object", "additionalProperties": {"type": "integer"}},
            "shape": {"oneOf": [
                {"type": "object", "required": ["kind"], "additionalProperties": false,
                 "properties": {"kind": {"const": "box"}, "side": {"type": "integer"}}},
                {"type": "object", "required": ["kind"],
                 "properties": {"kind": {"const": "text"}, "side": {"type": "string"}, "font": {"type": "string"}}},
            ]},
        },
        "$defs": {"place": {"type": "object", "required": ["floor"], "properties": {"floor": {"type": "integer"}, "room": {"type": "string"}}}},
    })
}

async fn by_name(world: &World, input: Value) -> Result<Value> {
    Ok(world.host.call(world.host.named_call(ECHO, input, ann()).await?).await?.output)
}

#[tokio::test]
async fn what_a_model_sends_is_read_as_meant_and_what_fits_is_left_alone() {
    let world = World::new().await;
    world.publish(&echo(schema())).await;
    for (sent, meant) in [
        (json!({"count": null, "name": null, "note": null}), json!({"note": null})),
        (json!({"count": "3", "ratio": " 2.5 "}), json!({"count": 3, "ratio": 2.5})),
        (json!({"count": 45.0, "size": "2"}), json!({"count": 45, "size": 2})),
        (json!({"count": "45.0", "loud": "True"}), json!({"count": 45, "loud": true})),
        (json!({"count": "null", "place": "null"}), json!({"place": null})),
        (json!({"place": r#"{"floor": "2", "room": null}"#}), json!({"place": {"floor": 2}})),
        (json!({"stops": r#"[{"floor": 1.0}]"#}), json!({"stops": [{"floor": 1}]})),
        (json!({"pair": ["1", "2", "3"]}), json!({"pair": ["1", 2, "3"]})),
        (json!({"scores": {"a": "1"}}), json!({"scores": {"a": 1}})),
        (
            json!({"shape": {"kind": "box", "side": "4", "font": null}}),
            json!({"shape": {"kind": "box", "side": 4}}),
        ),
        (json!(r#"{"place": "{\"floor\": 3}"}"#), json!({"place": {"floor": 3}})),
        (json!(""), json!({})),
        (Value::Null, json!({})),
        (
            json!({"stops": vec![json!({"floor": "1", "room": null}); 3000]}),
            json!({"stops": vec![json!({"floor": 1}); 3000]}),
        ),
    ] {
        assert_eq!(by_name(&world, sent).await.unwrap(), meant);
    }
    let fitting = json!({"name": "3", "note": "null", "ratio": 45.0, "any": "[1]", "other": null, "shape": {"kind": "text", "side": "4"}});
    assert_eq!(by_name(&world, fitting.clone()).await.unwrap(), fitting);

    for (sent, words) in [
        (json!({"count": 2.5}), "/count"),
        (json!({"count": "2.5"}), "/count"),
        (json!({"count": "three"}), "/count"),
        (json!({"count": "-1"}), "minimum"),
        (json!({"count": "123456789012345678901234567890"}), "64 bits"),
        (json!({"loud": "1"}), "/loud"),
        (json!({"name": 3}), "/name"),
        (json!({"stops": [{"floor": null}]}), "floor"),
        (json!({"scores": {"a": null}}), "/scores/a"),
        (json!({"place": r#"{"floor": 1, "floor": 2}"#}), "/place"),
        (json!("{"), "object"),
    ] {
        refused(by_name(&world, sent).await, InvalidInput, words);
    }
    let swollen = format!("[{}0]", "[0],".repeat(300_000));
    refused(by_name(&world, json!({"stops": swollen})).await, TooLarge, "250000 arrays");
    let by_a_program = Call::new(parse("acme/echo"), json!({"count": "3"}), ann());
    refused(world.host.call(by_a_program).await, InvalidInput, "/count");
}

#[tokio::test]
async fn a_schema_with_countless_ways_to_fit_is_still_checked() {
    let world = World::new().await;
    let either = json!({"anyOf": [{"minProperties": 0}, {"maxProperties": 9}]});
    world.publish(&echo(json!({"allOf": vec![either; 60], "required": ["a"]}))).await;
    assert_eq!(by_name(&world, json!({"a": 1})).await.unwrap(), json!({"a": 1}));
    refused(by_name(&world, json!({})).await, InvalidInput, "required");
}

struct Asks(Arc<Mutex<Vec<Value>>>);

#[skillhost::async_trait]
impl BeforeCall for Asks {
    async fn before_call(
        &self,
        call: PendingCall<'_>,
    ) -> Result<Decision, Box<dyn std::error::Error + Send + Sync>> {
        self.0.lock().unwrap().push(call.input.clone());
        Ok(Decision::Ask("to be sure".into()))
    }
}

#[tokio::test]
async fn hooks_approval_and_the_idempotency_key_see_what_was_meant() {
    let seen = Arc::<Mutex<Vec<Value>>>::default();
    let world = World::with("", |builder| builder.before_call(Asks(seen.clone()))).await;
    world.publish(&echo(schema())).await;
    let call = async |input| {
        let call = world.host.named_call(ECHO, input, ann()).await.unwrap();
        world.host.call(call.approval(Call::ANY_APPROVAL).idempotency_key("k")).await
    };
    let asked = refused(call(json!({"count": "45", "name": null})).await, ApprovalRequired, "");
    let (request, meant) = (asked.approval_request().unwrap(), json!({"count": 45}));
    assert_eq!((&request.input, &seen.lock().unwrap()[0]), (&meant, &meant));
    world.operator.approve(&request.id).await.unwrap();
    assert_eq!(call(json!({"count": 45.0})).await.unwrap().output, meant);
    assert!(call(json!(r#"{"count": 45}"#)).await.unwrap().replayed);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_path_that_a_model_calls_reads_it_so() {
    let world = World::new().await;
    world.publish(&echo(schema())).await;
    world.publish(&Skill::probe()).await;
    let (sent, meant) = (json!({"count": "3", "name": null}), json!({"count": 3}));
    let (node, key) = world.serve(KeyRole::App).await;
    for input in [sent.clone(), sent.to_string().into()] {
        let body = json!({"input": input});
        let named = node.ok(&key, &format!("POST /v1/tools/{ECHO}/call"), body.clone()).await;
        assert_eq!(named["output"], meant);
        let direct = node.refusal(&key, "POST /v1/skills/acme/echo/call", body).await;
        assert_eq!(direct, "400 invalid_input");
    }
    assert_eq!(world.cli().ok(&format!("call {ECHO} --input {sent}"))["output"], meant);

    let steps = json!({"steps": r#"[["ask-number", "How many?"]]"#});
    let session = world.host.start_session(&parse(PROBE), steps.clone(), &ann()).await.unwrap();
    assert_eq!(session.ask.unwrap().text, "How many?");

    let mut server = Stdio::start(&world, "mcp");
    assert_eq!(server.call(ECHO, sent.clone()), meant);
    let indirect = json!({"name": ECHO, "arguments": sent.to_string()});
    assert_eq!(server.call("call_tool", indirect), meant);
    let session =
        server.call("start_workflow", json!({"skill": PROBE, "input": steps.to_string()}));
    let answer = json!({"session": session["session"], "answer": 3});
    assert_eq!(server.call("reply_workflow", answer)["output"], json!([3]));
}
