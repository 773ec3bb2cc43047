"""A language model as a chat sees it, and the shapes of the OpenAI and Anthropic SDKs."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict


class Tool(TypedDict):
    """What a model needs of a turn's tool."""

    name: str
    description: str
    input_schema: Any


@dataclass
class Said:
    """Words that the model did not write: the user's, or a workflow's to the user."""

    role: str
    text: str


@dataclass
class ToolCall:
    id: str
    name: str
    input: Any
    """An object, or its JSON text."""


@dataclass
class Answer:
    text: str
    calls: list[ToolCall]
    original: Any = None
    """As the model's API gave it, to be sent back."""


@dataclass
class ToolResult:
    id: str
    content: str
    is_error: bool


Results: TypeAlias = list[ToolResult]
Message: TypeAlias = Said | Answer | Results
Model: TypeAlias = Callable[[str, Sequence[Message], Sequence[Tool]], Awaitable[Answer]]
"""Takes the system prompt, the conversation and the tools."""


def openai_tools(tools: Sequence[Tool]) -> list[Any]:
    """For `tools` of the Chat Completions API."""
    return [
        {
            "type": "function",
            "function": {"name": it["name"], "description": it["description"], "parameters": it["input_schema"]},
        }
        for it in tools
    ]


def anthropic_tools(tools: Sequence[Tool]) -> list[Any]:
    """For `tools` of the Messages API."""
    return [{"name": it["name"], "description": it["description"], "input_schema": it["input_schema"]} for it in tools]


def openai_model(openai: Any, model: str, **options: Any) -> Model:
    """`openai` is an `AsyncOpenAI`. `options` go into each request."""

    def convert(message: Message) -> list[Any]:
        if isinstance(message, list):
            return [{"role": "tool", "tool_call_id": it.id, "content": it.content} for it in message]
        return [message.original if isinstance(message, Answer) else {"role": message.role, "content": message.text}]

    async def answer(system: str, history: Sequence[Message], tools: Sequence[Tool]) -> Answer:
        messages = [{"role": "system", "content": system}] * bool(system) + [
            part for it in history for part in convert(it)
        ]
        offered = {"tools": openai_tools(tools)} if tools else {}
        reply = (
            (await openai.chat.completions.create(model=model, messages=messages, **offered, **options))
            .choices[0]
            .message
        )
        calls = [ToolCall(it.id, it.function.name, it.function.arguments) for it in reply.tool_calls or []]
        return Answer(reply.content or reply.refusal or "", calls, reply.model_dump(exclude_none=True))

    return answer


def anthropic_model(anthropic: Any, model: str, max_tokens: int = 4096, **options: Any) -> Model:
    """`anthropic` is an `AsyncAnthropic`. `options` go into each request."""

    def convert(message: Message) -> Any:
        if isinstance(message, list):
            results = [
                {"type": "tool_result", "tool_use_id": it.id, "content": it.content, "is_error": it.is_error}
                for it in message
            ]
            return {"role": "user", "content": results}
        return message.original if isinstance(message, Answer) else {"role": message.role, "content": message.text}

    async def answer(system: str, history: Sequence[Message], tools: Sequence[Tool]) -> Answer:
        parts = {"system": system, "tools": anthropic_tools(tools), "messages": [convert(it) for it in history]}
        given = {name: part for name, part in parts.items() if part}
        blocks = (await anthropic.messages.create(model=model, max_tokens=max_tokens, **given, **options)).content
        calls = [ToolCall(it.id, it.name, it.input) for it in blocks if it.type == "tool_use"]
        return Answer(
            "".join(it.text for it in blocks if it.type == "text"), calls, {"role": "assistant", "content": blocks}
        )

    return answer
