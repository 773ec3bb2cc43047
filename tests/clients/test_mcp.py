"""The official client, over both transports, in the current protocol revision and the one before."""

import json
import re
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import anyio
import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp_types import ElicitResult
from playwright.sync_api import sync_playwright

pytestmark = pytest.mark.anyio
RUN = "acme__probe__run"


@pytest.fixture(params=["stdio auto", "stdio legacy", "http auto", "http legacy"])
def connect(request, home):
    transport, mode = request.param.split()

    def client(search=False, **options):
        if transport == "http":
            auth = BearerAuth(home.key("mcp", "--user", "local"))
            return Client(home.serve() + ("/mcp/search" if search else "/mcp"), auth=auth, mode=mode, **options)
        entry = home.run("mcp", "--print-config", *["--search"] * search)["mcpServers"]["skillhost"]
        return Client(StdioServerParameters(**entry), mode=mode, **options)

    return client


def error(result):
    assert result.is_error and result.structured_content is None
    return json.loads(result.content[0].text)["error"]


def person(*answers):
    """Gives these answers in turn, and keeps the questions."""

    async def callback(_context, form):
        callback.questions.append(form.message)
        return ElicitResult(action=answers[len(callback.questions) - 1], content={})

    callback.questions = []
    return callback


async def test_tools_carry_their_real_schemas_and_results_match_them(home, connect):
    home.example("text-stats")
    home.skill("probe", "permissions = ['artifacts']")
    home.run("grant", "acme/probe", "artifacts", "--scope", "system")
    async with connect() as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in tools)
        stats = tools["examples__text-stats__stats"]
        assert stats.input_schema["required"] == ["text"] and "words" in stats.output_schema["properties"]
        assert stats.annotations.read_only_hint and not tools[RUN].annotations.read_only_hint
        # The client holds each result to the tool's output schema.
        assert (await client.call_tool(stats.name, {"text": "One two."})).structured_content["words"] == 2
        refusal = error(await client.call_tool(stats.name, {}))
        assert refusal["code"] == "invalid_input" and "text" in refusal["message"]

        made = await client.call_tool(RUN, {"steps": [["echo", 1], ["artifact", "a.txt", "hi"]]})
        assert made.structured_content["result"][0] == 1
        assert (await client.read_resource(made.content[1].uri)).contents[0].text == "hi"
        with pytest.raises(MCPError, match="no tool|no skill"):
            await client.call_tool("acme__none__run", {})


async def test_a_file_is_uploaded_once_and_progress_is_reported(home, connect):
    home.skill("probe")
    reports, steps = [], {"steps": [["progress", "Reading"], ["progress", "Half", 50], ["attachments"]]}

    async def note(_progress, _total, message):
        reports.append(message)

    async with connect() as client:
        handle = (await client.call_tool("upload_file", {"name": "a.txt", "content": "hi"})).structured_content[
            "handle"
        ]
        results = [
            await client.call_tool("call_tool", {"name": RUN, "arguments": steps, "files": [handle]}),
            await client.call_tool(RUN, steps, meta={"skillhost/files": [handle]}, progress_callback=note),
        ]
        assert [it.structured_content["result"][2][0][3] for it in results] == ["hi", "hi"]
        assert [it[:4] for it in reports] == ["Read", "Half"]
        assert (
            error(await client.call_tool("call_tool", {"name": RUN, "arguments": steps, "files": ["a"]}))["code"]
            == "invalid_input"
        )


async def test_prompt_skills_are_prompts_and_resources(home, connect):
    home.skill("coach", files={"instructions.md": "Be kind.\n", "references/a b.md": "Ask why."})
    async with connect() as client:
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["acme__coach"]
        assert (await client.get_prompt("acme__coach")).messages[0].content.text.startswith("Be kind.")
        uris = [resource.uri for resource in (await client.list_resources()).resources]
        assert [(await client.read_resource(uri)).contents[0].text for uri in uris] == ["Be kind.\n", "Ask why."]
        with pytest.raises(MCPError):
            await client.read_resource("skill://acme/coach/skill.toml")


async def test_the_person_gives_consent_and_each_approval(home, connect):
    home.skill("probe", "permissions = ['kv']")
    ann, count = person("decline", "accept", "accept", "decline", "accept"), {"steps": [["kv.increment", "n", 1]]}
    async with connect(elicitation_callback=ann) as client:
        results = [await client.call_tool("acme__probe__approved", count) for _ in range(4)]
    assert [it.structured_content["result"][0] if not it.is_error else error(it)["code"] for it in results] == [
        *["denied", 1, "denied", 2]
    ]
    assert "use kv" in ann.questions[1] and "kv.increment" in ann.questions[2] and len(ann.questions) == 5


async def test_nobody_is_asked_about_a_tool_that_is_not_there_or_an_input_too_long_to_show(home, connect):
    home.skill("probe")
    home.skill("store", "permissions = ['kv']")
    async with connect(elicitation_callback=person()) as client:
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("acme__store__rnu", {})
        long = {"steps": [["echo", "x" * 20_000]]}
        assert error(await client.call_tool("acme__probe__approved", long))["code"] == "approval_required"


async def test_a_model_cannot_answer_for_the_person(home, connect):
    home.skill("probe")
    async with connect() as client:
        assert not [
            tool for tool in (await client.list_tools()).tools if re.match("approve|consent|task_dec", tool.name)
        ]
        request = error(await client.call_tool("acme__probe__approved", {"steps": []}))["details"]["request"]["id"]
        claim = {"steps": [], "approval": request, "approvals": [request], request: {"action": "accept"}}
        assert error(await client.call_tool("acme__probe__approved", claim))["code"] == "approval_required"
        home.run("approve", request)
        assert not (await client.call_tool("acme__probe__approved", {"steps": []})).is_error


async def test_cancelling_ends_the_call(home, connect):
    home.skill("probe", "permissions = ['kv']\n[limits]\nfuel = 1_000_000_000_000\ntimeout_ms = 60_000")
    home.run("grant", "acme/probe", "kv", "--scope", "system")
    async with connect() as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, RUN, {"steps": [["kv.set", "began", 1], ["spin", 10**15]]})
            while not (await client.call_tool(RUN, {"steps": [["kv.get", "began"]]})).structured_content["result"][0]:
                await anyio.sleep(0.05)
            group.cancel_scope.cancel()
        with anyio.fail_after(30):
            while not home.run("runs", "--error", "cancelled"):
                await anyio.sleep(0.05)


async def test_clients_hear_that_the_list_has_changed(home, connect):
    heard = anyio.Event()

    async def hear(message):
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            heard.set()

    async with connect(message_handler=hear) as client:
        with anyio.fail_after(60):
            if client.protocol_version < "2026":
                await client.list_tools()
                home.skill("probe")
                await heard.wait()
            else:
                async with client.listen(tools_list_changed=True) as changes:
                    home.skill("probe")
                    await anext(aiter(changes))
        assert RUN in [tool.name for tool in (await client.list_tools()).tools]


async def test_a_large_catalog_offers_only_find_load_and_call(home, connect):
    home.example("text-stats")
    home.skill("coach", files={"instructions.md": "Be kind.\n"})
    async with connect(search=True) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == [
            "find_skills",
            "load_skill",
            "call_tool",
            "upload_file",
        ]
        found = (await client.call_tool("find_skills", {"query": "count the words"})).structured_content["skills"]
        call = {"name": found[0]["tools"][0]["name"], "arguments": {"text": "a b c"}}
        assert (await client.call_tool("call_tool", call)).structured_content["words"] == 3
        assert (await client.call_tool("load_skill", {"skill": "acme/coach"})).structured_content[
            "content"
        ] == "Be kind.\n"


async def test_workflows_and_a_tasks_worker_side_are_tools(home, connect):
    home.skill("probe")
    home.example("report-check")
    contract = {
        "goal": "Report",
        "criteria": [{"id": "sums", "text": "It adds up"}],
        "verifier": "examples/report-check",
    }
    (home.folder / "contract.json").write_text(json.dumps(contract))
    task, others = (
        home.run("task", "open", "--contract", "contract.json", "--user", user)["id"] for user in ("local", "bob")
    )
    async with connect() as client:

        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).structured_content

        session = await call("start_workflow", skill="acme/probe", input={"steps": [["ask-number", "How many?"]]})
        assert (await call("reply_workflow", session=session["session"], answer="3"))["output"] == [3]

        assert error(await client.call_tool("task_show", {"task": others}))["code"] == "not_found"
        file = await call("task_attach", task=task, name="report.csv", content="region,cents\na,1\ntotal,1\n")
        evidence = {"criterion": "sums", "kind": "observed", "artifact": "report.csv", "digest": file["digest"]}
        await call("task_claim", task=task, evidence=[evidence])
        assert (await call("task_show", task=task))["stage"] == "completed"


async def test_listing_after_a_restart_compiles_nothing(home):
    home.run("build", home.root / "tests/guests/probe")
    for n in range(50):
        folder = home.folder / f"s{n}"
        folder.mkdir()
        shutil.copy(home.root / "tests/guests/probe/skill.wasm", folder)
        manifest = f"id = 'acme/s{n}'\nversion = '1.0.0'\ndescription = 'S'\nkind = 'tool'\ncomponent = 'skill.wasm'"
        (folder / "skill.toml").write_text(manifest)
        home.run("pack", folder, "--key", "key", "--out", f"s{n}.skill")
    home.run("publish", "--approve", *[f"s{n}.skill" for n in range(50)])
    (home.path / "cache").unlink()
    async with Client(StdioServerParameters(command=home.binary, args=["--home", str(home.path), "mcp"])) as client:
        assert sum(tool.name.endswith("__run") for tool in (await client.list_tools()).tools) == 50
        assert not list(home.path.glob("cache/*"))
        await client.call_tool("acme__s7__run", {"steps": []})
        assert list(home.path.glob("cache/*"))


def initialize(version):
    about = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    return {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": about}


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18"])
def test_older_revisions_list_and_call(home, version):
    home.skill("probe")
    server = home.start(home.binary, "--home", home.path, "mcp", stdin=subprocess.PIPE)
    call = {
        "jsonrpc": "2.0",
        "id": 2,
        "method": "tools/call",
        "params": {"name": RUN, "arguments": {"steps": [["echo", 7]]}},
    }
    for message in (initialize(version), {"jsonrpc": "2.0", "method": "notifications/initialized"}, call):
        print(json.dumps(message), file=server.stdin, flush=True)
    assert json.loads(server.stdout.readline())["result"]["protocolVersion"] == version
    assert json.loads(json.loads(server.stdout.readline())["result"]["content"][0]["text"]) == {"result": [7]}
    server.stdin.close()
    assert server.wait() == 0 and len(home.run("runs")) == 1


def test_origin_is_checked_and_a_session_belongs_to_its_key(home):
    (home.path / "config.toml").write_text("[server]\nmcp_origins = ['https://chat.example']")
    url, key = home.serve(), home.key("app")

    def post(message, key=key, **headers):
        headers |= {"authorization": f"Bearer {key}", "accept": "application/json, text/event-stream"}
        return httpx2.post(f"{url}/mcp", json=message, headers=headers, trust_env=False)

    for origin, status in {url: 200, "https://chat.example": 200, "https://other.example": 403, "null": 403}.items():
        assert post(initialize("2025-11-25"), origin=origin).status_code == status
    session = {"mcp-session-id": post(initialize("2025-11-25")).headers["mcp-session-id"]}
    assert post({"jsonrpc": "2.0", "id": 2, "method": "ping"}, home.key("app"), **session).status_code == 404
    with httpx2.stream(
        "GET",
        f"{url}/mcp",
        headers={**session, "authorization": f"Bearer {key}", "accept": "text/event-stream"},
        timeout=60,
        trust_env=False,
    ) as stream:
        home.run("apikey", "revoke", key)
        assert stream.status_code == 200 and b"error" not in stream.read()


FROM_A_PAGE = """async ([url, key, hello]) => {
  const post = (message, headers) => fetch(url, {
    method: "POST",
    body: JSON.stringify(message),
    headers: { "content-type": "application/json", accept: "application/json, text/event-stream", ...headers },
  });
  const authorization = `Bearer ${key}`;
  const session = (await post(hello, { authorization })).headers.get("mcp-session-id");
  const headers = { authorization, "mcp-session-id": session, "mcp-protocol-version": "2025-11-25" };
  await post({ jsonrpc: "2.0", method: "notifications/initialized" }, headers);
  const listed = await (await post({ jsonrpc: "2.0", id: 2, method: "tools/list" }, headers)).text();
  const ended = await fetch(url, { method: "DELETE", headers });
  return [listed.includes("task_show"), ended.ok, (await post(hello, {})).status];
}"""


def test_a_page_of_a_listed_origin_can_use_it_from_a_browser(home):
    class Blank(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    site = ThreadingHTTPServer(("127.0.0.1", 0), Blank)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    listed, other = (f"http://{host}:{site.server_port}" for host in ("127.0.0.1", "localhost"))
    (home.path / "config.toml").write_text(f"[server]\nmcp_origins = ['{listed}']")
    arguments = [f"{home.serve()}/mcp", home.key("app"), initialize("2025-11-25")]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(listed)
        assert page.evaluate(FROM_A_PAGE, arguments) == [True, True, 401]
        page.goto(other)
        with pytest.raises(Exception, match="Failed to fetch"):
            page.evaluate(FROM_A_PAGE, arguments)
    site.shutdown()
