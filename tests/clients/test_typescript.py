"""Both generations of the official TypeScript client, which compile each schema and hold results to it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

# Each is a schema, and a value that fits it.
CURRENT = {
    "anything": (True, 1),
    "flag": ({"type": "string", "pattern": "(?i)^abc$"}, "ABC"),
    "dash": ({"type": "string", "pattern": "^a\\-b$"}, "a-b"),
    "class": ({"type": "string", "pattern": "^[\\w\\-]+$"}, "a-b"),
    "script": ({"type": "string", "pattern": "^\\p{Han}+$"}, "汉"),
    "plain": ({"type": "string", "pattern": "^(?:[a-z0-9_-]{2,8}|\\d+\\.\\d*)$"}, "ab"),
    "nullable": ({"nullable": True}, 1),
    "async": ({"$async": True, "type": "integer"}, 1),
    "format": ({"type": "integer", "format": "int32"}, 2**40),
    "multiple": ({"type": "number", "multipleOf": 0.01}, 0.07),
    "tuple": ({"type": "array", "prefixItems": [{"type": "string"}], "items": {"type": "integer"}}, ["a", 1]),
    "keys": ({"type": "object", "patternProperties": {"(?i)^k": True}, "additionalProperties": False}, {"K": 1}),
    "one": ({"oneOf": [{"type": "string", "pattern": "^a"}, {"type": "string", "pattern": "^b"}]}, "a"),
    "not": ({"not": {"type": "string", "pattern": "(?i)x"}}, "a"),
    "tree": ({"$ref": "#/$defs/tree"}, [[], [[]]]),
}
DRAFT_4 = {
    "bound": ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1),
    "tuple": ({"type": "array", "items": [{"type": "string"}], "additionalItems": {"type": "integer"}}, ["a", 1]),
    "beside": ({"$ref": "#/definitions/text", "type": "integer"}, "a"),
}


def publish(home, name, cases, root):
    """A probe that takes and returns the cases' values. Returns a call of it."""
    fields = {"type": "object", "properties": {field: schema for field, (schema, _) in cases.items()}}
    steps = {"required": ["steps"], "properties": {"steps": {"type": "array"}}}
    files = {
        "input.json": json.dumps({**root, **fields, "oneOf": [steps, {"required": ["other"]}]}),
        "output.json": json.dumps({**root, "type": "array", "items": fields}),
    }
    home.skill(name, "[[tools]]\nname = 'run'\ninput_schema = 'input.json'\noutput_schema = 'output.json'", files)
    values = {field: value for field, (_, value) in cases.items()}
    return {"name": f"acme__{name}__run", "arguments": {"steps": [["echo", values]]}}


def test_schemas_that_it_could_not_read_are_listed_and_their_results_pass(home):
    shared = {"$id": "https://example.com/shared"}
    tree = {"tree": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}
    old = {"$schema": "http://json-schema.org/draft-04/schema#", "definitions": {"text": {"type": "string"}}}
    calls = [
        publish(home, "current", CURRENT, {**shared, "$defs": tree}),
        publish(home, "namesake", {"flag": ({"type": "boolean"}, True)}, shared),
        publish(home, "old", DRAFT_4, old),
    ]
    unfit = {"name": calls[0]["name"], "arguments": {"steps": [["echo", {"flag": "abd"}]]}}
    server = home.run("mcp", "--print-config")["mcpServers"]["skillhost"]
    variables = {**os.environ, "NODE_PATH": str(Path(shutil.which("conformance")).parents[1])}
    for version in (1, 2):
        task = json.dumps({"version": version, "server": server, "calls": [*calls, unfit]})
        command = ["node", Path(__file__).with_name("typescript_client.cjs"), task]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and not done.stderr, done.stderr
        tools, (*results, refusal) = json.loads(done.stdout).values()

        for call, result in zip(calls, results, strict=True):
            assert result.get("structuredContent") == {"result": [call["arguments"]["steps"][0][1]]}, result
        assert refusal["isError"] and "invalid_output" in refusal["content"][0]["text"]
        for tool in tools:
            assert "properties" in tool["inputSchema"] and not {"oneOf", "anyOf", "allOf"} & set(tool["inputSchema"])
        listed = next(tool for tool in tools if tool["name"] == calls[0]["name"])
        assert set(listed["outputSchema"]["properties"]["result"]["items"]["properties"]) == set(CURRENT)
        kept = [name for name, schema in listed["inputSchema"]["properties"].items() if "pattern" in schema]
        assert kept == ["plain"]
