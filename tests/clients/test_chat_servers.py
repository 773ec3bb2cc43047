"""The two clients, as the packages that they build into: their example servers hold the same conversation."""

import asyncio
import base64
import json
import os
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from anthropic import AsyncAnthropic
from conftest import BINARY, NODE_MODULES, ROOT, free_port
from scripted_model import ScriptedModel
from standardwebhooks import Webhook
from websockets.sync.client import connect

SECRET = "whsec_" + base64.b64encode(b"k" * 32).decode()
PYTHON, TYPESCRIPT = (
    ROOT / "clients/python/examples/chat_server.py",
    ROOT / "clients/typescript/examples/chat-server.ts",
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """A folder in which both packages are installed, and the TypeScript programs are compiled against theirs."""
    built = tmp_path_factory.mktemp("clients")
    app, package = built / "app", built / "app/node_modules/skillhost-client"
    run(ROOT / "scripts/build-clients", BINARY, built)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", app, *built.glob("*.whl"))
    package.mkdir(parents=True)
    run("tar", "xf", *built.glob("*.tgz"), "--strip-components=1", cwd=package)
    (built / "node_modules").symlink_to(NODE_MODULES)
    for source in TYPESCRIPT, ROOT / "tests/clients/my-skills.ts":
        (app / f"{source.stem}.mts").write_text(source.read_text())
    run("tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node", *app.glob("*.mts"), cwd=app)
    return app


def test_the_python_client_and_its_example_are_typed(app):
    run("mypy", "--strict", ROOT / "clients/python/skillhost_client", PYTHON, cwd=app.parent)


def test_each_server_takes_under_forty_lines():
    assert max(len(path.read_text().splitlines()) for path in (PYTHON, TYPESCRIPT)) < 40


class Mailer(BaseHTTPRequestHandler):
    """The function behind `tool:mail`."""

    def do_POST(self):
        call = Webhook(SECRET).verify(self.rfile.read(int(self.headers["content-length"])), dict(self.headers))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(f"sent for {call['caller']['user']}").encode())


@pytest.fixture
def servers():
    both = [ThreadingHTTPServer(("127.0.0.1", 0), handler) for handler in (ScriptedModel, Mailer)]
    for server in both:
        server.calls, server.requests, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
    yield both
    for server in both:
        server.shutdown()


class Person:
    def __init__(self, port, name, model):
        self.model = model
        for _ in range(1200):
            try:
                self.socket = connect(f"ws://127.0.0.1:{port}", proxy=None, legacy=True)
                break
            except ConnectionRefusedError:
                time.sleep(0.1)
        self.socket.send(name)

    def says(self, text, *calls, **files):
        """`calls` are what the model is to do about it."""
        self.model.calls[:] = calls
        self.socket.send(
            json.dumps({"text": text, "files": {name: base64.b64encode(it).decode() for name, it in files.items()}})
        )
        return self

    def answers(self, answer):
        self.socket.send(json.dumps(answer))
        return self

    def sees(self, kind, words=""):
        frame = self.socket.recv(120)
        self.last = {"kind": "file", "text": frame.decode()} if isinstance(frame, bytes) else json.loads(frame)
        assert self.last["kind"] == kind and words in self.last["text"], self.last
        return self


def steps(skill, *all, tool="run"):
    return f"acme__{skill}__{tool}", {"steps": all}


@pytest.mark.parametrize("language", ["python", "typescript"])
def test_a_whole_conversation(home, provider, servers, app, language):
    model, mailer = servers
    home.configure(f"[tools.mail]\nurl = '{mailer.url}'\nsecret = '{SECRET}'")
    home.example("notes")
    home.example("trip-planner")
    home.skill("coach", files={"instructions.md": "Be kind.", "references/why.md": "Ask why."})
    trigger = "[[triggers]]\nevent = 'push'\nwebhook = 'standard'\ntool = 'run'\ninput.steps = []"
    granted = ["artifacts", "notify", "schedule", "tool:mail"]
    home.skill("probe", f"permissions = {granted}\nscopes = ['single_chat', 'background']\n{trigger}")
    home.run("grant", "acme/probe", *granted, "--scope", "system")
    wiki = "[endpoints.wiki]\nlabel = 'Wiki'\n[secrets.key]\nendpoint = 'wiki'\nheader = 'X-Key'\nlabel = 'Wiki key'"
    home.skill("wiki", f"permissions = ['endpoint:wiki', 'secret:key']\n{wiki}")
    home.skill("admin", "permissions = ['kv:shared']")
    port, url, key = free_port(), home.serve(provider.port), home.key("app")
    variables = {
        **os.environ,
        "SKILLHOST_URL": url,
        "SKILLHOST_KEY": key,
        "PORT": str(port),
        "MODEL": "scripted",
        "PYTHONPATH": str(app),
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "none",
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "none",
        "no_proxy": "127.0.0.1",
    }
    home.start(
        *([sys.executable, PYTHON] if language == "python" else ["node", app / "chat-server.mjs"]), env=variables
    )
    ann, bob = Person(port, "ann", model), Person(port, "b/ob?", model)

    # Consent, which is each user's own.
    remember = ("examples__notes__remember", {"text": "The gate code is 4711"})
    ann.says("remember that the gate code is 4711", remember).sees("consent", "Remember information about you")
    ann.answers(True).sees("text", "4711")
    bob.says("remember that I like tea").sees("consent").answers("yes").sees("text", "Model: remember that I like tea")
    assert "notes" not in json.dumps(model.requests[-1]["tools"])

    # A missed pick, and a skill's files.
    recall = ("call_tool", {"name": "examples__notes__find", "arguments": {"query": "gate"}})
    ann.says("hmm", ("find_skills", {"query": "recall my notes"}), recall).sees("text", "4711")
    ann.says("/coach", ("load_skill", {"skill": "acme/coach", "path": "references/why.md"})).sees("text", "Ask why.")
    assert "Be kind." in json.dumps(model.requests[-1])
    ann.says("/admin").sees("problem", "administrator").sees("text")

    # Files, progress, approval and a function of the server's.
    work = steps("probe", ["progress", "Half\u2028way", 50], ["attachments"], ["artifact", "out.txt", "made"])
    ann.says("/probe", work, data=b"hello").sees("progress", "Half\u2028way").sees("file", "made").sees("text", "hello")
    handle = json.loads(ann.last["text"].removeprefix("Model: "))["files"][0]
    reuse = {"name": "acme__probe__run", "arguments": {"steps": [["attachments"]]}, "files": [handle]}
    ann.says("/probe", ("call_tool", reuse)).sees("text", "made")
    mail = steps("probe", ["tool", "mail", {}], tool="approved")
    ann.says("/probe", mail).sees("approval", "mail").answers(False).sees("text", "approval_required")
    ann.says("/probe", mail).sees("approval").answers(True).sees("text", "sent for ann")

    # Workflows: a wrong answer, another subject, leaving, a file, and a step that needs approval.
    trip = ("start_workflow", {"skill": "examples/trip-planner", "input": {}})
    ann.says("plan a trip to Lisbon", trip).sees("consent").answers(True).sees("question", "Where")
    ann.says("Lisbon").sees("question", "How many days in Lisbon?").says("many").sees("problem", "a whole number")
    ann.says("remember that the gate code is 4711", remember).sees("text", "4711")
    ann.says("1 day").sees("file", "Lisbon").sees("text")
    ann.says("plan a trip to Rome", trip).sees("question").says("取消").sees("text", "Cancelled.")
    receipt = (
        "start_workflow",
        {"skill": "acme/probe", "input": {"steps": [["ask-file", "Receipt?"], ["attachments"], ["sleep", 1]]}},
    )
    ann.says("/probe", receipt).sees("question", "Receipt?").says("", receipt=b"paid")
    assert "paid" in ann.sees("text").last["text"] + ann.sees("text").last["text"]

    # An endpoint, a secret and an account.
    ann.says("/wiki", steps("wiki", ["endpoint", "wiki"])).sees("consent").answers(True).sees("endpoint", "Wiki")
    ann.answers("https://wiki.example.com").sees("secret", "Wiki key").answers("a private key").sees(
        "text", "wiki.example.com"
    )
    ann.says("/whoami", ("acme__whoami__run", provider.whoami)).sees("sign_in")
    assert provider.sign_in(ann.last["url"], "ann-there") == "The account is connected"
    ann.answers(True).sees("text", "ann-there")
    assert not [private for private in ("a private key", "/connect/", key) if private in json.dumps(model.requests)]

    # The user's own page, an inbound webhook, and its notification.
    page = (
        asyncio.run(my_skills(app, url, key, model.url))
        if language == "python"
        else json.loads(run("node", app / "my-skills.mjs", url, key, env=variables))
    )
    hook = page.pop("hook")
    assert page == {
        "model": "Model: hello",
        "found": ["examples/notes", False],
        "accounts": ["account", "key"],
        "own": [["haiku"], []],
        "exported": True,
        "refusal": "invalid_input",
    }
    body, now = json.dumps({"steps": [["notify", "Pushed"]]}), datetime.now(UTC)
    headers = {
        "webhook-id": "1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(hook["secret"]).sign("1", now, body),
    }
    assert httpx.post(hook["url"], content=body, headers=headers, trust_env=False).is_success
    ann.sees("notification", "Pushed")
    bob.says("hello").sees("text", "hello")


async def my_skills(app, url, key, model_url):
    """What my-skills.ts does, with the SDK that the example server does not use."""
    sys.path.append(str(app))
    from skillhost_client import Client, Said, SkillhostError, anthropic_model

    async with Client(url, key, trust_env=False) as host:
        ann, own = host.user("ann"), []
        model = anthropic_model(AsyncAnthropic(base_url=model_url, api_key="none"), "scripted")
        turn = await host.turn({"text": "hello", "caller": {"user": "ann"}})
        answer = await model("Be brief.", [Said("user", "hello")], turn["tools"])
        await ann.set_enabled("examples/notes", False)
        [found] = await ann.skills("notes")
        await ann.save_own_skill("haiku", {"description": "Writes a haiku.", "instructions": "Three lines."})
        own.append([it["id"].split("/")[1] for it in await ann.own_skills()])
        archive = await ann.export()
        await ann.delete_own_skill("haiku")
        own.append(await ann.own_skills())
        with pytest.raises(SkillhostError) as refusal:
            await ann.delete_own_skill("..")
        return {
            "model": answer.text,
            "found": [found["id"], found["enabled"]],
            "accounts": sorted(it["name"] for it in (await ann.access())["accounts"]),
            "own": own,
            "exported": b"Three lines." in archive,
            "refusal": refusal.value.code,
            "hook": await ann.set_webhook("acme/probe", "push"),
        }
