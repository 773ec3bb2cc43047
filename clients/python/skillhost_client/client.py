"""The routes that a chat server needs."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol, Self, TypeAlias, cast
from urllib.parse import quote

import httpx

from . import schema

OnProgress: TypeAlias = Callable[[schema.ProgressReport], Awaitable[object]]
Send: TypeAlias = Callable[[schema.Notification], Awaitable[bool]]
RETRY_SECONDS = 5

log = logging.getLogger(__name__)


class SkillhostError(Exception):
    """A refusal or a failure. Its message may quote a skill, and its details may hold a sign-in link."""

    def __init__(self, error: schema.Error) -> None:
        super().__init__(error["message"])
        self.error, self.code, self.details = error, error["code"], error["details"]


class Recipient(Protocol):
    async def notify(self, message: schema.Notification) -> bool: ...


async def _send(chats: Mapping[str, Recipient] | Send, message: schema.Notification) -> bool:
    if callable(chats):
        return await chats(message)
    chat = chats.get(message["caller"].get("user") or "")
    return chat is not None and await chat.notify(message)


def _segment(text: str) -> str:
    if text in ("", ".", ".."):
        raise SkillhostError({"code": "invalid_input", "message": f"{text!r} cannot be a name in a URL", "details": {}})
    return quote(text, safe="")


def _given(**values: str | int | None) -> dict[str, str | int]:
    return {name: value for name, value in values.items() if value is not None}


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_error and response.headers.get("content-type") == "application/json":
        raise SkillhostError(response.json()["error"])
    return response.raise_for_status()


class Client:
    """One host. `key` is an API key, usually of the role `app`."""

    def __init__(self, url: str, key: str, **httpx_options: Any) -> None:
        # The host ends each call by its own deadline.
        options = {"timeout": httpx.Timeout(None, connect=10), **httpx_options}
        self.http = httpx.AsyncClient(base_url=f"{url.rstrip('/')}/v1", **options)
        self.http.headers["authorization"] = f"Bearer {key}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.http.aclose()

    async def request(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        """Any route, by its path under /v1. Raises `SkillhostError`."""
        return _checked(await self.http.request(method, path, json=body, **options)).json()

    async def _run(self, path: str, body: object, on_progress: OnProgress | None) -> Any:
        if on_progress is None:
            return await self.request("POST", path, body)
        async with self.http.stream("POST", path, json=body, headers={"accept": "text/event-stream"}) as response:
            if not response.is_success:
                await response.aread()
                _checked(response)
            # As bytes, since httpx also ends a line at characters that JSON text may hold.
            rest = b""
            async for chunk in response.aiter_bytes():
                *events, rest = (rest + chunk).split(b"\n\n")
                for event in events:
                    name, _, data = event.partition(b"\ndata: ")
                    if name == b"event: progress":
                        await on_progress(json.loads(data))
                    elif name == b"event: result":
                        return json.loads(data)
                    elif name == b"event: error":
                        raise SkillhostError(json.loads(data)["error"])
        raise httpx.RemoteProtocolError("the host's answer ended before its result")

    async def turn(self, query: schema.V1TurnPostRequest, on_progress: OnProgress | None = None) -> schema.Turn:
        """The instructions and tools for a message. If a session waits for the message, it is delivered."""
        return cast(schema.Turn, await self._run("/turn", query, on_progress))

    async def call_tool(
        self, name: str, call: schema.V1ToolsToolCallPostRequest, on_progress: OnProgress | None = None
    ) -> schema.CallResult:
        """Runs a tool by the name that a turn gave it."""
        return cast(schema.CallResult, await self._run(f"/tools/{_segment(name)}/call", call, on_progress))

    async def start_session(
        self, session: schema.V1SessionsPostRequest, on_progress: OnProgress | None = None
    ) -> schema.Session:
        return cast(schema.Session, await self._run("/sessions", session, on_progress))

    async def reply(
        self, session: str, reply: schema.V1SessionsIdReplyPostRequest, on_progress: OnProgress | None = None
    ) -> schema.Session:
        return cast(schema.Session, await self._run(f"/sessions/{_segment(session)}/reply", reply, on_progress))

    def user(self, user: str, org: str | None = None) -> "User":
        return User(self, user, org)

    async def deliver(self, chats: Mapping[str, Recipient] | Send) -> None:
        """Delivers all users' notifications, for ever: each to its user's chat, or to a function.

        One that the chat or the function does not return True for is offered again later.
        """
        while True:
            try:
                messages = (await self.request("POST", "/notifications/take", {"wait": True}))["items"]
            except (httpx.HTTPError, SkillhostError) as error:
                if isinstance(error, SkillhostError) and error.code in ("unauthenticated", "denied"):
                    raise
                log.warning("cannot take notifications: %s", error)
                await asyncio.sleep(RETRY_SECONDS)
                continue
            for message in messages:
                try:
                    if await _send(chats, message):
                        await self.request("POST", f"/notifications/{message['id']}/ack")
                except Exception:
                    log.exception("cannot deliver %s", message["id"])


class User:
    """What one user gives and owns. With an organization, it counts there alone. Act only on that person's own word."""

    def __init__(self, client: Client, user: str, org: str | None) -> None:
        self._client, self._whose = client, _given(user=user, org=org)
        self._path = ("" if org is None else f"/orgs/{_segment(org)}") + f"/users/{_segment(user)}"

    async def _request(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        return await self._client.request(method, self._path + path, body, **options)

    async def _of_skill(self, method: str, skill: str, *parts: str, body: object = None) -> Any:
        return await self._request(method, "/skills/" + "/".join(map(_segment, [*skill.split("/", 1), *parts])), body)

    async def consent(self, skill: str, permissions: list[str], *, in_groups: bool = False) -> None:
        await self._of_skill("POST", skill, "consent", body={"permissions": permissions, "in_groups": in_groups})

    async def revoke(self, skill: str, permissions: list[str]) -> None:
        await self._of_skill("POST", skill, "revoke", body={"permissions": permissions})

    async def approve(self, request: str) -> None:
        await self._request("POST", f"/approvals/{_segment(request)}/approve")

    async def deny(self, request: str) -> None:
        await self._request("POST", f"/approvals/{_segment(request)}/deny")

    async def set_secret(self, skill: str, name: str, value: str) -> None:
        await self._of_skill("PUT", skill, "secrets", name, body={"value": value})

    async def remove_secret(self, skill: str, name: str) -> None:
        """Also disconnects an account."""
        await self._of_skill("DELETE", skill, "secrets", name)

    async def sign_in_link(self, skill: str, secret: str) -> str:
        return str((await self._of_skill("POST", skill, "secrets", secret, "sign-in"))["url"])

    async def set_endpoint(self, skill: str, name: str, url: str) -> None:
        await self._of_skill("PUT", skill, "endpoints", name, body={"url": url})

    async def set_webhook(self, skill: str, event: str, secret: str | None = None) -> schema.InboundWebhook:
        return cast(
            schema.InboundWebhook, await self._of_skill("PUT", skill, "webhooks", event, body={"secret": secret})
        )

    async def set_enabled(self, skill: str, enabled: bool) -> None:
        await self._of_skill("PUT", skill, "binding", body={"enabled": enabled})

    async def skills(self, query: str | None = None) -> list[schema.UserSkill]:
        """All that the user has or could turn on."""
        skills, cursor = [], None
        while True:
            page = await self._request("GET", "/skills", params=_given(query=query, cursor=cursor))
            skills += page["items"]
            if (cursor := page["next"]) is None:
                return skills

    async def access(self) -> schema.UserAccess:
        """Their consents, accounts, endpoints and webhooks."""
        return cast(schema.UserAccess, await self._request("GET", "/access"))

    async def own_skills(self) -> list[schema.OwnSkill]:
        return cast(list[schema.OwnSkill], (await self._request("GET", "/own-skills"))["items"])

    async def save_own_skill(self, name: str, text: schema.V1UsersUserOwnSkillsNamePutRequest) -> schema.OwnSkill:
        return cast(schema.OwnSkill, await self._request("PUT", f"/own-skills/{_segment(name)}", text))

    async def delete_own_skill(self, name: str) -> None:
        await self._request("DELETE", f"/own-skills/{_segment(name)}")

    async def session(self, session: str) -> schema.Session:
        return cast(
            schema.Session, await self._client.request("GET", f"/sessions/{_segment(session)}", params=self._whose)
        )

    async def upload(self, name: str, content: bytes, group: str | None = None) -> schema.Artifact:
        """For a group chat, name the group."""
        query = {**self._whose, **_given(name=name, group=group)}
        return cast(schema.Artifact, await self._client.request("POST", "/files", params=query, content=content))

    async def download(self, file: schema.Artifact) -> bytes:
        return _checked(await self._client.http.get(f"/artifacts/{file['digest']}", params=self._whose)).content

    async def export(self) -> bytes:
        """All their data, as a tar archive."""
        return _checked(await self._client.http.get(f"{self._path}/export")).content
