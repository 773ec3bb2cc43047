"""The interpreter inside a Python skill's component. `load` imports the skill, whose SDK then answers the calls."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Buffer
from importlib import import_module
from typing import Any

from _skillhost import snapshot

snapshot.compile_libraries()

from _skillhost import system

system.install()

import errno
import zoneinfo

from _skillhost import network, threads

_INTERFACES = (
    "artifacts attachments context files host_tools http kv kv_batch model notify progress schedule skills system types"
)
#: The host sets these itself, and refuses a request that has one.
_HOST_HEADERS = ("host", "content-length", "connection", "keep-alive", "transfer-encoding", "te", "expect")

_http: Any = import_module("wit_world.imports.http")
_Err: Any = import_module("componentize_py_types").Err
#: What is printed while the skill loads. An open stream could not be part of a snapshot.
_printed: bytearray | None = bytearray()


class _Log(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, content: Buffer) -> int:
        if _printed is None:
            return os.write(2, content)
        _printed.extend(bytes(content))
        return memoryview(content).nbytes


def _own(headers: network.Headers) -> network.Headers:
    return [(name, value) for name, value in headers if name.lower() not in _HOST_HEADERS]


def _send(method: str, url: str, headers: network.Headers, body: bytes) -> tuple[int, network.Headers, bytes]:
    try:
        with _http.open() as client:
            response = client.send(_http.Request(method, url, _own(headers), body))
    except _Err as refusal:
        error = ConnectionRefusedError(errno.ECONNREFUSED, refusal.value.message)
        # The SDK hands it on to the caller, if the skill does not catch what its library makes of this.
        system.patch(error, host_failure=refusal.value)
        raise error from None
    return response.status, _own(response.headers), response.body


network.install(_send)
threads.install()
snapshot.preload(
    " ".join(f"wit_world.imports.{name}" for name in _INTERFACES.split()), ["/skill", snapshot.STANDARD, "/packages"]
)
zoneinfo.reset_tzpath(["/usr/share/zoneinfo"])
sys.stdout, sys.stderr = (
    io.TextIOWrapper(io.BufferedWriter(_Log()), "utf-8", "backslashreplace", line_buffering=True) for _ in range(2)
)


def _explain(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        error.add_note("If that is a package, add it to `dependencies` under [project] in pyproject.toml.")
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename.startswith(("/skill/", "/packages/"))]
    return (_printed or b"").decode() + "".join(report.format()).replace('"/skill/', '"')


def _check_files() -> None:
    """A snapshot keeps no descriptor, so in a call such a file's number would be that of another."""
    gc.collect()
    for file in gc.get_objects():
        if type(file) is io.FileIO and not file.closed and file.fileno() > 2:
            raise RuntimeError(
                f"the skill leaves a file open as it loads: {file.name}. Close it, or open it in a function"
            )


class Loader:
    def load(self, source: str, data: object) -> str:
        global _printed
        try:
            if os.path.isdir("/skill"):
                os.chdir("/skill")
            exec(source, {})
            _check_files()
            is_skill = "skillhost" in sys.modules
            description = f'{{"tools":{Describe().tools()},"workflow":{Describe().workflow()}}}' if is_skill else ""
        except BaseException as error:
            raise _Err(_explain(error)) from None
        sys.stdout.flush()
        sys.stderr.flush()
        _printed = None
        # The collector would otherwise write to every page of the snapshot, and so copy it.
        gc.freeze()
        return description


class Tool:
    def call(self, name: str, arguments: str) -> Any:
        return sys.modules["skillhost"]._Tool().call(name, arguments)


class Workflow:
    def step(self, name: str, turn: str) -> Any:
        return sys.modules["skillhost"]._Workflow().step(name, turn)


class Describe:
    def tools(self) -> Any:
        return sys.modules["skillhost"]._Describe().tools()

    def workflow(self) -> Any:
        return sys.modules["skillhost"]._Describe().workflow()
