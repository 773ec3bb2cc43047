"""Asking the person for what a skill lacks. No model sees these questions or their answers."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

from . import schema
from .client import SkillhostError, User


class Prompt(TypedDict):
    """A question for the user alone. Answer `secret` and `endpoint` with a text, and the others with True to go on."""

    kind: Literal["consent", "approval", "secret", "endpoint", "sign_in"]
    skill: str
    text: str
    url: NotRequired[str]
    """For `sign_in`: the link to open. Answer once the user says that they have finished there."""
    request: NotRequired[schema.ApprovalRequest]
    """For `approval`: with the whole input, which `text` may shorten."""


Ask: TypeAlias = Callable[[Prompt], Awaitable[object]]


class Asker:
    def __init__(self, user: User, caller: schema.InCaller, ask: Ask) -> None:
        self.user, self.ask = user, ask
        self.in_group = caller.get("group") is not None or caller.get("scene") == "group_chat"
        self.is_chinese = (caller.get("locale") or "").lower().startswith("zh")

    def say(self, english: str, chinese: str) -> str:
        return chinese if self.is_chinese else english

    async def lift(self, error: schema.Error) -> bool:
        """Whether the user has given what the refusal asks for."""
        if error["code"] == "approval_required":
            return await self._approve(error["details"]["request"])
        return error["code"] in ("permission_required", "secret_required", "endpoint_required") and await self.supply(
            error["details"]
        )

    async def _approve(self, request: schema.ApprovalRequest) -> bool:
        text = self.say(f"Run {request['summary']}?", f"是否运行 {request['summary']}？")
        agrees = (
            await self.ask({"kind": "approval", "skill": request["skill"], "text": text, "request": request}) is True
        )
        await (self.user.approve if agrees else self.user.deny)(request["id"])
        return agrees

    async def supply(self, lack: Mapping[str, Any]) -> bool:
        """`lack` is one of a turn's `consent`, or a refusal's details."""
        skill, missing, fields = lack["skill"], lack.get("missing"), lack.get("fields", [])
        if missing and not await self._consent(skill, missing, lack["sentences"]):
            return False
        for place, field in enumerate(fields):
            if not await self._fill(skill, field, is_endpoint=place < len(lack.get("endpoints", []))):
                return False
        return bool(missing or fields)

    async def _consent(self, skill: str, missing: list[str], sentences: list[schema.Sentence]) -> bool:
        where = self.say(", in group chats too", "（包括在群聊中）") * self.in_group
        lines = [self.say(f"May {skill} do the following{where}?", f"是否允许 {skill} 执行以下操作{where}？")]
        text = "\n".join(lines + [self.say(it["en"], it["zh"]) for it in sentences])
        if await self.ask({"kind": "consent", "skill": skill, "text": text}) is not True:
            return False
        try:
            await self.user.consent(skill, missing, in_groups=self.in_group)
        except SkillhostError as error:
            # Only an admin can grant one of them.
            if error.code != "denied":
                raise
            return False
        return True

    async def _fill(self, skill: str, field: schema.FormField, is_endpoint: bool) -> bool:
        if url := field.get("sign_in_url"):
            text = self.say(f"{skill} needs you to connect an account.", f"{skill} 需要你连接一个账号。")
            return await self.ask({"kind": "sign_in", "skill": skill, "text": text, "url": url}) is True
        text = self.say(f"{skill} needs this: ", f"{skill} 需要：") + "\n".join(
            filter(None, [field["label"], field["help"]])
        )
        value = await self.ask({"kind": "endpoint" if is_endpoint else "secret", "skill": skill, "text": text})
        if not isinstance(value, str) or not value.strip():
            return False
        await (self.user.set_endpoint if is_endpoint else self.user.set_secret)(skill, field["name"], value)
        return True
