"""The whole loop for one user in one conversation."""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, NotRequired, TypedDict
from uuid import uuid4

from . import schema
from .client import Client, SkillhostError
from .consent import Ask, Asker
from .models import Message, Model, Said, Tool, ToolCall, ToolResult

MAX_ROUNDS = 16
"""How often the model may call tools for one message."""
MAX_PROMPTS = 6
"""How often one call may be held for the user."""
MAX_HISTORY = 20
"""How many of the user's messages the model is reminded of."""


class Event(TypedDict):
    """Something to show. Its text may be a skill's or a model's, so show it as plain text."""

    kind: Literal["text", "progress", "question", "file", "problem", "notification"]
    text: str
    skill: NotRequired[str]
    """For `notification`: its sender."""
    choices: NotRequired[list[str]]
    """For `question`, which is a workflow's. The user's next message answers it."""
    percent: NotRequired[int | None]
    file: NotRequired[schema.Artifact]


class Chat:
    """`show` displays an event in the conversation. `ask` puts a prompt to the user in private, and returns their answer."""

    def __init__(
        self,
        client: Client,
        model: Model,
        caller: schema.InCaller,
        show: Callable[[Event], Awaitable[object]],
        ask: Ask,
        system: str = "",
    ) -> None:
        if (user := caller.get("user")) is None:
            raise ValueError("a chat's caller needs a user")
        self.user = client.user(user, caller.get("org"))
        self.history: list[Message] = []
        self._client, self._model, self._caller, self._show, self._system = client, model, caller, show, system
        self._asker, self._lock = Asker(self.user, caller, ask), asyncio.Lock()
        self._recent: list[str] = []
        self._declined_upgrades: set[str] = set()
        self._handled: deque[str] = deque(maxlen=1000)
        self._held: set[str] = set()
        self._shown: set[tuple[str, str]] = set()

    async def send(self, text: str, files: Sequence[schema.Artifact] = (), message_id: str | None = None) -> None:
        """Handles one message to its end. `files` come from `user.upload`. The host's refusals are shown, not raised."""
        async with self._lock:
            try:
                if message_id not in self._handled:
                    self._handled.extend(filter(None, [message_id]))
                    await self._handle(text, [file["handle"] for file in files], message_id)
                while self._held:
                    await self._lift(await self.user.session(self._held.pop()))
            except SkillhostError as error:
                await self._show({"kind": "problem", "text": str(error)})

    async def notify(self, message: schema.Notification) -> bool:
        """Shows a notification from `Client.deliver`, if it is for this user in this chat. Returns whether it was."""
        if any(
            message["caller"].get(part) != self._caller.get(part) for part in ("user", "org", "group", "conversation")
        ):
            return False
        if message["kind"] == "session":
            # The user may be away, so any prompt waits for their next message.
            self._held.update([message["data"]["id"]] if message["data"]["problem"] else [])
            await self._show_session(message["data"])
        else:
            await self._show({"kind": "notification", "skill": message["skill"], "text": message["text"]})
        return True

    async def _handle(self, text: str, files: list[str], message_id: str | None) -> None:
        turn = await self._turn(
            {
                "text": text,
                "caller": self._caller,
                "files": files,
                "recent": self._recent,
                "idempotency_key": message_id,
            }
        )
        starts = [place for place, it in enumerate(self.history) if isinstance(it, Said) and it.role == "user"]
        del self.history[: starts[-MAX_HISTORY] if len(starts) >= MAX_HISTORY else 0]
        self.history.append(
            Said("user", f"{text}\n\nAttached files: {json.dumps(files, ensure_ascii=False)}" if files else text)
        )
        if turn["session"]:
            return await self._follow(turn["session"])
        for blocked in turn["selection"]["blocked"][:1]:
            if blocked["reason"] != "turned_off":
                await self._show(
                    {"kind": "problem", "text": self._asker.say(blocked["sentence"]["en"], blocked["sentence"]["zh"])}
                )
        if primary := turn["selection"]["primary"]:
            self._recent = [primary["skill"]]
        before = len(self.history)
        await self._converse(turn, files)
        if not primary and len(self.history) <= before + 1:
            # No tool was called, so the talk has moved on.
            self._recent = []

    async def _turn(self, query: schema.V1TurnPostRequest) -> schema.Turn:
        turn = await self._client.turn(query, self._report)
        wish = next((it for it in turn["consent"] if it["skill"] not in self._declined_upgrades), None)
        if turn["session"] or not wish:
            return turn
        if await self._asker.supply(wish):
            return await self._client.turn(query, self._report)
        if (primary := turn["selection"]["primary"]) and primary["skill"] == wish["skill"]:
            self._declined_upgrades.add(wish["skill"])
        return turn

    async def _converse(self, turn: schema.Turn, files: list[str]) -> None:
        system = "\n\n".join(filter(None, [self._system, turn["instructions"]]))
        for _ in range(MAX_ROUNDS):
            answer = await self._model(system, self.history, [*turn["tools"], *_workflow_tool(turn)])
            if answer.text:
                await self._show({"kind": "text", "text": answer.text})
            if not answer.calls:
                self.history += [answer] * bool(answer.text)
                return
            sessions: list[str] = []
            # Together, since a model's API refuses a call that has no result.
            self.history += [answer, [await self._call(call, files, sessions) for call in answer.calls]]
            for session in sessions:
                await self._follow(await self.user.session(session))
            if sessions:
                return
        await self._show(
            {"kind": "problem", "text": self._asker.say("That took too many steps.", "步骤过多，已停止。")}
        )

    async def _call(self, call: ToolCall, files: list[str], sessions: list[str]) -> ToolResult:
        # Not the model's id for the call, which some models use again.
        body: schema.V1ToolsToolCallPostRequest = {
            "input": call.input,
            "caller": self._caller,
            "files": files,
            "approvals": [],
            "idempotency_key": str(uuid4()),
        }
        try:
            result = await self._run(call.name, body)
        except SkillhostError as error:
            # Without the details, which are for the person.
            return ToolResult(
                call.id, json.dumps({"error": error.code, "message": str(error)}, ensure_ascii=False), True
            )
        if session := result.get("session"):
            sessions.append(session)
        else:
            for file in result["artifacts"]:
                await self._show({"kind": "file", "text": file["name"], "file": file})
        told = {"output": result["output"], "files": [file["handle"] for file in result["artifacts"]]}
        return ToolResult(call.id, json.dumps(told if told["files"] else told["output"], ensure_ascii=False), False)

    async def _run(self, name: str, body: schema.V1ToolsToolCallPostRequest) -> schema.CallResult:
        for _ in range(MAX_PROMPTS):
            try:
                return await self._client.call_tool(name, body, self._report)
            except SkillhostError as error:
                if not await self._asker.lift(error.error):
                    raise
                if error.code == "approval_required":
                    body["approvals"].append(error.details["request"]["id"])
        return await self._client.call_tool(name, body, self._report)

    async def _lift(self, session: schema.Session) -> bool:
        problem = session["problem"] if session["status"] == "waiting_user" and not session["ask"] else None
        return problem is not None and await self._asker.lift(problem)

    async def _follow(self, session: schema.Session) -> None:
        if await self._lift(session):
            # The host's worker goes on with it, and a notification brings what comes of that.
            return
        self.history.append(Said("assistant", self._describe(session)["text"]))
        await self._show_session(session)

    async def _show_session(self, session: schema.Session) -> None:
        for file in session["artifacts"]:
            if (session["id"], file["handle"]) not in self._shown:
                self._shown.add((session["id"], file["handle"]))
                await self._show({"kind": "file", "text": file["name"], "file": file})
        await self._show(self._describe(session))

    def _describe(self, session: schema.Session) -> Event:
        if trouble := session["failure"] or session["problem"]:
            return {"kind": "problem", "text": trouble["message"]}
        if ask := session["ask"]:
            return {"kind": "question", "text": ask["text"], "choices": ask.get("choices", [])}
        if session["status"] == "completed":
            output = session["output"]
            return {
                "kind": "text",
                "text": output if output and isinstance(output, str) else json.dumps(output, ensure_ascii=False),
            }
        if session["status"] == "cancelled":
            return {"kind": "text", "text": self._asker.say("Cancelled.", "已取消。")}
        return {"kind": "text", "text": self._asker.say("I will let you know.", "有结果后我会通知你。")}

    async def _report(self, report: schema.ProgressReport) -> None:
        await self._show({"kind": "progress", "text": report["message"], "percent": report["percent"]})


def _workflow_tool(turn: schema.Turn) -> list[Tool]:
    workflow, primary = turn["workflow"], turn["selection"]["primary"]
    if not workflow or not primary:
        return []
    fields = {"skill": {"type": "string", "enum": [primary["skill"]]}, "input": workflow["input_schema"]}
    description = "Start the workflow that suits the user's message. It asks the user for whatever else it needs."
    return [
        {
            "name": "start_workflow",
            "description": description,
            "input_schema": {"type": "object", "properties": fields, "required": ["skill"]},
        }
    ]
