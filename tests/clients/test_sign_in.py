"""Sign-in links, in Chromium and against oidc-provider."""

import json
import time

import anyio
import httpx
import pytest
from mcp import Client
from mcp.client.oauth import BearerAuth
from mcp_types import ElicitResult

CONNECTED, NOT_CONNECTED = "The account is connected", "The account is not connected"


def test_a_link_connects_an_account_whose_token_is_then_refreshed(home, provider):
    headers = {"authorization": f"Bearer {home.key('app')}"}
    host = httpx.Client(base_url=home.serve(provider.port), headers=headers, timeout=120, trust_env=False)

    def whoami(user):
        return host.post(
            "/v1/tools/acme__whoami__run/call", json={"input": provider.whoami, "caller": {"user": user}}
        ).json()

    def link(user):
        return whoami(user)["error"]["details"]["fields"][0]["sign_in_url"]

    assert provider.sign_in(link("ann"), "ann-there", agrees=False) == NOT_CONNECTED
    once = link("ann")
    assert provider.sign_in(once, "ann-there") == CONNECTED
    assert provider.sign_in(once, "mallory") == "This link has expired or has been used"
    while httpx.get(f"{provider.url}/refreshes", trust_env=False).json()[0] < 2:
        assert json.loads(whoami("ann")["output"][0]["body"]) == {"sub": "ann-there"}
        time.sleep(0.5)
    assert link("bob")
    assert [it["name"] for it in host.get("/v1/users/ann/access").json()["accounts"]] == ["account"]


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_mcp_client_opens_the_link_and_the_model_never_sees_it(home, provider, mode):
    answers = ["decline", "accept"]

    async def person(_context, request):
        assert request.mode == "url" and "acme/whoami" in request.message
        if answers[0] == "accept":
            assert await anyio.to_thread.run_sync(provider.sign_in, request.url, "ann-there") == CONNECTED
        return ElicitResult(action=answers.pop(0))

    auth = BearerAuth(home.key("mcp", "--user", "ann"))
    url = home.serve(provider.port) + "/mcp"
    async with Client(url, auth=auth, mode=mode) as cannot_ask:
        refusal = (await cannot_ask.call_tool("acme__whoami__run", provider.whoami)).content[0].text
        assert "secret_required" in refusal and "/connect/" not in refusal
    async with Client(url, auth=auth, mode=mode, elicitation_callback=person) as client:
        declined = await client.call_tool("acme__whoami__run", provider.whoami)
        assert declined.is_error and "/connect/" not in declined.content[0].text
        result = await client.call_tool("acme__whoami__run", provider.whoami)
        assert "ann-there" in result.structured_content["result"][0]["body"]
