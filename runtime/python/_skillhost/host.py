"""The host's functions, whose bindings are generated when the component is built."""

import errno
import json
import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

process: Any = import_module("wit_world.imports.process")
_network: Any = import_module("wit_world.imports.network")
_Refusal: type[Exception] = import_module("componentize_py_types").Err


class Response(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


def send(method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> Response:
    try:
        answer = _network.send(method, url, list(headers), body)
    except _Refusal as refusal:
        raise ConnectionRefusedError(errno.ECONNREFUSED, vars(refusal)["value"]) from None
    return Response(answer.status, answer.headers, answer.body)


class Outcome(NamedTuple):
    exit_code: int
    stdout: bytes
    stderr: bytes
    has_read: bool


def spawn(interpreter: str, args: list[str], stdin: bytes, cwd: str, env: Mapping[str, str]) -> Outcome:
    start = json.dumps({"args": args, "env": dict(env), "cwd": os.path.abspath(cwd)})
    try:
        outcome = process.spawn(process.Interpreter[interpreter.upper()], start, stdin)
    except _Refusal as refusal:
        raise BlockingIOError(errno.EAGAIN, vars(refusal)["value"]) from None
    return Outcome(outcome.exit_code, outcome.stdout, outcome.stderr, outcome.has_read)
