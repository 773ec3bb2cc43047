"""A model that makes the tool calls that a test gives it, behind the APIs of OpenAI and Anthropic."""

import json
from http.server import BaseHTTPRequestHandler


class ScriptedModel(BaseHTTPRequestHandler):
    """Its server has `calls`, of which it makes the next, and `requests`. With no call left, it repeats the last result."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        call = self.server.calls.pop(0) if self.server.calls else None
        body = json.dumps((openai if self.path.endswith("/chat/completions") else anthropic)(request, call)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def openai(request, call):
    tools = {it["function"]["name"]: it["function"]["parameters"] for it in request.get("tools", [])}
    assert all(schema["type"] == "object" for schema in tools.values())
    for asked, answered in zip(request["messages"], request["messages"][1:], strict=False):
        assert (
            [it["id"] for it in asked.get("tool_calls", [])] == [answered["tool_call_id"]]
            if answered["role"] == "tool"
            else not asked.get("tool_calls")
        )
    message = {"role": "assistant", "content": f"Model: {request['messages'][-1]['content']}"}
    if call:
        assert call[0] in tools, tools.keys()
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message = {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "call_0", "type": "function", "function": function}],
        }
    return {
        "id": "1",
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
    }


def anthropic(request, call):
    tools = {it["name"]: it["input_schema"] for it in request.get("tools", [])}
    assert all(schema["type"] == "object" for schema in tools.values()) and request["max_tokens"]
    assert request["messages"][0]["role"] == request["messages"][-1]["role"] == "user"
    last = request["messages"][-1]["content"]
    if isinstance(last, list):
        assert last[0]["tool_use_id"] == request["messages"][-2]["content"][0]["id"]
        last = last[0]["content"]
    block = {"type": "text", "text": f"Model: {last}"}
    if call:
        assert call[0] in tools, tools.keys()
        block = {"type": "tool_use", "id": "toolu_0", "name": call[0], "input": call[1]}
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "content": [block],
        "stop_reason": "end_turn",
        "usage": {},
    }
