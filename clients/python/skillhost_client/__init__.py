"""A typed client for skillhost's HTTP API. `schema` has the types of all requests and responses."""

from . import schema
from .chat import Chat, Event
from .client import Client, SkillhostError, User
from .consent import Prompt
from .models import (
    Answer,
    Message,
    Model,
    Results,
    Said,
    Tool,
    ToolCall,
    ToolResult,
    anthropic_model,
    anthropic_tools,
    openai_model,
    openai_tools,
)

__all__ = [
    "Answer",
    "Chat",
    "Client",
    "Event",
    "Message",
    "Model",
    "Prompt",
    "Results",
    "Said",
    "SkillhostError",
    "Tool",
    "ToolCall",
    "ToolResult",
    "User",
    "anthropic_model",
    "anthropic_tools",
    "openai_model",
    "openai_tools",
    "schema",
]
