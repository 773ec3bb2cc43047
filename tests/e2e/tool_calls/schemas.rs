//! The portable form of schemas. `tests/clients` gives it to the TypeScript MCP clients.

use skillhost::Query;
use skillhost::select::TurnTool;

use super::*;

async fn offered(skill: Skill) -> (World, TurnTool) {
    let world = World::new().await;
    world.publish(&skill).await;
    let tool = world.host.turn(&Query::new("/echo", ann())).await.unwrap().tools.remove(0);
    (world, tool)
}

#[tokio::test]
async fn a_turn_hands_out_only_what_every_model_api_reads() {
    let (world, tool) = offered(echo(json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": "https://example.com/input",
        "required": ["code", "extra"],
        "properties": {
            "data": true,
            "never": false,
            "map": {"type": "object"},
            "list": {"type": "array"},
            "count": {"type": "integer", "format": "uint32", "minimum": 0, "nullable": true},
            "code": {"type": "string", "pattern": "(?i)^ab\\-c$"},
            "zip": {"type": "string", "pattern": "^[0-9]{5}(?:-\\d{4})?$", "format": "uri"},
            "home": {"$ref": "#/$defs/place", "description": "Where they live."},
            "tree": {"$ref": "#/$defs/tree"},
            "either": {"oneOf": [{"type": "string"}, {"type": "null"}]},
        },
        "$defs": {
            "place": {"type": "object", "properties": {"city": {"type": "string"}}},
            "tree": {"type": "array", "items": {"$ref": "#/$defs/tree"}},
        },
    })))
    .await;
    let recursive = "This is recursive: it has the form of a value that encloses it.";
    assert_eq!(
        tool.input_schema,
        json!({
            "type": "object",
            "required": ["code", "extra"],
            "properties": {
                "data": {},
                "extra": {},
                "map": {"type": "object", "properties": {}, "additionalProperties": true},
                "list": {"type": "array", "items": {}},
                "count": {"type": "integer", "minimum": 0},
                "code": {"type": "string", "description": r#"It must also fit {"pattern":"(?i)^ab\\-c$"}"#},
                "zip": {"type": "string", "pattern": "^[0-9]{5}(?:-\\d{4})?$", "format": "uri"},
                "home": {"type": "object", "description": "Where they live.", "properties": {"city": {"type": "string"}}},
                "tree": {"type": "array", "items": {"type": "array", "items": {}, "description": recursive}},
                "either": {"anyOf": [{"type": "string"}, {"type": "null"}]},
            },
        })
    );
    let call = async |code: &str| {
        let input = json!({"code": code, "extra": 1});
        world.host.call(world.host.named_call(&tool.name, input, ann()).await?).await
    };
    call("AB-c").await.unwrap();
    refused(call("abc").await, InvalidInput, "/code");
}

#[tokio::test]
async fn alternatives_at_the_root_become_one_object_and_are_still_enforced() {
    let form = |kind: &str, field: &str| json!({"type": "object", "required": ["kind", field], "properties": {"kind": {"const": kind}, field: {"type": "number"}}});
    let (world, tool) = offered(echo(json!({
        "oneOf": [{"$ref": "#/$defs/circle", "description": "Round."}, form("square", "side")],
        "allOf": [{"properties": {"label": {"type": "string"}}}],
        "$defs": {"circle": form("circle", "radius")},
    })))
    .await;
    assert_eq!(
        tool.input_schema,
        json!({
            "type": "object",
            "description": "Give the fields of one of these forms:\n- kind = \"circle\", radius: Round.\n- kind = \"square\", side",
            "required": ["kind"],
            "properties": {
                "kind": {"anyOf": [{"const": "circle"}, {"const": "square"}]},
                "label": {"type": "string"},
                "radius": {"type": "number"},
                "side": {"type": "number"},
            },
        })
    );
    let mixed = json!({"kind": "circle", "side": 1});
    let call = world.host.named_call(&tool.name, mixed, ann()).await.unwrap();
    refused(world.host.call(call).await, InvalidInput, "oneOf");
}

#[tokio::test]
async fn references_that_multiply_are_written_out_only_so_far() {
    let level = |n: u32| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        (n.to_string(), json!({"type": "object", "properties": {"a": next, "b": next, "c": next}}))
    };
    let mut levels: serde_json::Map<_, _> = (0..40).map(level).collect();
    levels.insert("40".into(), json!({}));
    let schema = json!({"$ref": "#/$defs/0", "$defs": levels});
    let (_, tool) = offered(echo(schema.clone())).await;
    let written = tool.input_schema.to_string();
    assert!(written.len() < 30 * schema.to_string().len() && !written.contains("$ref"));
    assert_eq!(tool.input_schema["properties"]["c"]["type"], "object");
}

#[tokio::test]
async fn a_tool_with_no_schema_and_a_workflow_get_that_form_too() {
    let (world, tool) = offered(Skill::prebuilt("acme/echo", wat::running(""))).await;
    assert_eq!(tool.input_schema["properties"], json!({}));
    world.publish(&Skill::probe()).await;
    let workflow = world.host.turn(&Query::new("/probe", ann())).await.unwrap().workflow.unwrap();
    assert_eq!(workflow.input_schema["properties"]["steps"]["items"]["items"], json!({}));
    assert_eq!(workflow.output_schema.unwrap()["items"], json!({}));
}
