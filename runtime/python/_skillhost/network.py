"""`http.client`, urllib3 and httpx, sending through the host."""

import http.client
import io
import socket
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NoReturn

from .system import nothing, patch

Headers = list[tuple[str, str]]
#: Takes a method, a URL, headers and a body, and gives a status, headers and a body. It raises `OSError`.
Send = Callable[[str, str, Headers, bytes], tuple[int, Headers, bytes]]

_send: Send


def _unchunked(stream: io.BytesIO) -> bytes:
    parts = []
    while size := int(stream.readline().partition(b";")[0], 16):
        parts.append(stream.read(size + 2)[:size])
    return b"".join(parts)


class _Exchange:
    """Takes a socket's place for one request, which it sends once all of it has been written."""

    settimeout = setsockopt = shutdown = close = nothing

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._written = bytearray()
        self._response = b""

    def sendall(self, data: bytes) -> None:
        self._written += data
        end = self._written.find(b"\r\n\r\n")
        if end < 0:
            return
        first, *lines = self._written[:end].decode("latin-1").split("\r\n")
        headers = [(name.lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)]
        fields, start = dict(headers), end + 4
        if "transfer-encoding" in fields:
            if self._written.endswith(b"\r\n0\r\n\r\n") and data == b"0\r\n\r\n":
                self._send(first, headers, _unchunked(io.BytesIO(self._written[start:])))
        elif len(self._written) - start >= int(fields.get("content-length", 0)):
            self._send(first, headers, bytes(self._written[start:]))

    def _send(self, first: str, headers: list[tuple[str, str]], body: bytes) -> None:
        method, target, _ = first.split(" ")
        status, fields, content = _send(method, self._origin + target, headers, body)
        lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, 'Unknown')}", "connection: close"]
        lines += [f"{name}: {value}" for name, value in fields]
        self._response = "\r\n".join([*lines, "", ""]).encode() + content

    def makefile(self, *args: object, **options: object) -> io.BytesIO:
        return io.BytesIO(self._response)


def _connect(connection: Any) -> None:
    scheme = "https" if connection.default_port == http.client.HTTPS_PORT else "http"
    name = f"[{connection.host}]" if ":" in connection.host else connection.host
    connection.sock = _Exchange(f"{scheme}://{name}:{connection.port}")
    connection.is_verified = True


def _no_sockets(*args: object, **options: object) -> NoReturn:
    raise OSError("there are no sockets in this sandbox; send HTTP requests with urllib, requests or httpx")


def _install_httpx(httpx: Any) -> None:
    def respond(request: Any, body: bytes) -> Any:
        try:
            status, headers, content = _send(request.method, str(request.url), request.headers.multi_items(), body)
        except OSError as error:
            raise httpx.ConnectError(str(error.strerror), request=request) from None
        return httpx.Response(status, headers=headers, stream=httpx.ByteStream(content))

    def handle(transport: object, request: Any) -> Any:
        return respond(request, request.read())

    async def handle_async(transport: object, request: Any) -> Any:
        return respond(request, await request.aread())

    # The base classes have no connection pool to open or close.
    for transport, base, names in (
        (httpx.HTTPTransport, httpx.BaseTransport, ("__enter__", "__exit__", "close")),
        (httpx.AsyncHTTPTransport, httpx.AsyncBaseTransport, ("__aenter__", "__aexit__", "aclose")),
    ):
        patch(transport, __init__=nothing, **{name: getattr(base, name) for name in names})
    patch(httpx.HTTPTransport, handle_request=handle)
    patch(httpx.AsyncHTTPTransport, handle_async_request=handle_async)


def _install_connections(module: Any) -> None:
    patch(module.HTTPConnection, connect=_connect)
    patch(module.HTTPSConnection, connect=_connect)


class _AfterImport:
    """Changes a library once it has been imported, whichever copy that is."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        change = {"urllib3.connection": _install_connections, "httpx": _install_httpx}.get(name)
        spec = change and PathFinder.find_spec(name, path)
        if not (change and spec and spec.loader):
            return None
        execute = spec.loader.exec_module

        def execute_and_change(module: ModuleType) -> None:
            execute(module)
            change(module)

        patch(spec.loader, exec_module=execute_and_change)
        return spec


def install(send: Send) -> None:
    global _send
    _send = send
    patch(socket.socket, __init__=_no_sockets)
    # So that a script gets as far as the message.
    patch(socket, AF_UNIX=1)
    patch(socket, getaddrinfo=_no_sockets, gethostbyname=_no_sockets)
    patch(socket, gethostname=lambda: "localhost", getfqdn=lambda name="": name or "localhost")
    _install_connections(http.client)
    sys.meta_path.insert(0, _AfterImport())
