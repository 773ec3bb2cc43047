"""One user's chat in a terminal, over HTTP: turns, tool calls, consent, approval, workflows, notifications.

SKILLHOST_KEY=$(skillhost apikey create --role app) python3 chat.py http://127.0.0.1:7700 ann
"""

import json
import os
import sys
import threading
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

URL, USER = sys.argv[1:]
CALLER, ME = {"user": USER}, f"/users/{quote(USER, safe='')}"


def post(path: str, **body: object) -> Any:
    """The answer, which for a refusal is {"error": ...}."""
    headers = {"authorization": f"Bearer {os.environ['SKILLHOST_KEY']}"}
    try:
        return json.load(urlopen(Request(f"{URL}/v1{path}", json.dumps(body).encode(), headers)))
    except HTTPError as refusal:
        return json.load(refusal)


def say(text: str) -> None:
    print("".join(c if c.isprintable() else " " for c in text), flush=True)


def agrees(question: str) -> bool:
    say(f"{question} (yes/no)")
    return sys.stdin.readline().strip().lower() == "yes"


def progress(session: Any) -> str:
    if trouble := session.get("error") or session["failure"] or session["problem"]:
        return str(trouble["message"])
    if ask := session["ask"]:
        return f"{ask['text']} {' / '.join(ask.get('choices', []))}"
    return json.dumps(session["output"]) if session["status"] == "completed" else "I will let you know."


def call(tool: str, arguments: dict[str, str], approvals: list[str]) -> str:
    result = post(f"/tools/{tool}/call", input=arguments, caller=CALLER, approvals=approvals)
    if "error" not in result:
        return json.dumps(result["output"])
    request = result["error"]["details"].get("request")
    if not request or not agrees(f"Run {request['summary']}?"):
        return f"Sorry: {result['error']['message']}"
    post(f"{ME}/approvals/{request['id']}/approve")
    return call(tool, arguments, [*approvals, request["id"]])


def answer(text: str) -> str:
    turn = post("/turn", text=text, caller=CALLER)
    for wish in turn.get("consent", [])[:1]:
        if wish["missing"] and agrees(f"May {wish['skill']} use {json.dumps(wish['missing'])}?"):
            post(f"{ME}/skills/{wish['skill']}/consent", permissions=wish["missing"])
            turn = post("/turn", text=text, caller=CALLER)
    if "error" in turn:
        return f"Sorry: {turn['error']['message']}"
    if turn["session"] or turn["workflow"]:
        return progress(
            turn["session"] or post("/sessions", skill=turn["selection"]["primary"]["skill"], caller=CALLER)
        )
    # Here a real server gives its language model the turn's instructions and tools.
    for tool in turn["tools"]:
        fields = tool["input_schema"].get("required", [])
        if len(fields) == 1 and tool["input_schema"]["properties"][fields[0]].get("type") == "string":
            return call(tool["name"], {fields[0]: text}, [])
    return "I have no tool for that."


def deliver() -> None:
    """This takes all users' notifications, so a real server runs one such loop, and delivers to each."""
    while True:
        for message in post("/notifications/take", wait=True)["items"]:
            if message["caller"].get("user") == USER:
                say(f"[{message['skill']}] {message['text']}")
                post(f"/notifications/{message['id']}/ack")


threading.Thread(target=deliver, daemon=True).start()
for line in sys.stdin:
    say(answer(line.strip()))
