"""`curl` and `wget`, for HTTP."""

import base64
import http.client
import mimetypes
import os
import re
import sys
import time
import uuid
from urllib.parse import quote, quote_plus, urljoin, urlsplit

from .. import host
from .options import Options, read, write

_KNOWN = """-X|--request= -H|--header= -d|--data-ascii|--data= --data-raw= --data-binary= --data-urlencode= --json=
-F|--form= --form-string= -G|--get -T|--upload-file= -u|--user= --oauth2-bearer= -A|--user-agent= -e|--referer=
-b|--cookie= -r|--range= --url= -o|--output= -O|--remote-name --create-dirs -D|--dump-header= -I|--head -i|--include
-s|--silent -S|--show-error -f|--fail --fail-with-body -L|--location --max-redirs= -w|--write-out= -V|--version"""
#: These change nothing here: the host holds the connection, and the call's deadline bounds it.
_IGNORED = """-m|--max-time= --connect-timeout= --retry= --retry-delay= --retry-max-time= --retry-all-errors
--retry-connrefused --compressed -k|--insecure -v|--verbose -N|--no-buffer -g|--globoff -#|--progress-bar
--no-progress-meter -4|--ipv4 -6|--ipv6 --http1.1 --http2 --tlsv1.2 --proto= --noproxy= -q|--disable"""
_MAX_REDIRECTS = 5

Headers = list[tuple[str, str]]


class _Failure(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def _data(kind: str, value: str) -> bytes:
    if kind == "data-urlencode":
        name, mark, rest = re.split("([=@])", value if re.search("[=@]", value) else f"={value}", maxsplit=1)
        encoded = quote_plus(read(rest) if mark == "@" else rest.encode())
        return (f"{name}={encoded}" if name else encoded).encode()
    if kind == "data-raw" or not value.startswith("@"):
        return value.encode()
    return re.sub(b"[\r\n]", b"", read(value[1:])) if kind == "data" else read(value[1:])


def _form_part(kind: str, field: str) -> bytes:
    name, _, value = field.partition("=")
    head, content = f'Content-Disposition: form-data; name="{name}"', value.encode()
    if kind == "form" and value[:1] in ("@", "<"):
        path, *rest = value[1:].split(";")
        extra = dict(part.strip().split("=", 1) for part in rest)
        content = read(path.strip('"'))
        if value[0] == "@":
            media_type = extra.get("type") or mimetypes.guess_type(path)[0] or "application/octet-stream"
            head += f'; filename="{extra.get("filename", os.path.basename(path))}"\r\nContent-Type: {media_type}'
    return f"{head}\r\n\r\n".encode() + content


def _body(options: Options) -> tuple[bytes | None, dict[str, str]]:
    if "upload-file" in options:
        return read(options.get("upload-file")), {}
    if parts := [_form_part(*given) for given in options.given if given[0].startswith("form")]:
        boundary = uuid.uuid4().hex
        body = b"".join(f"--{boundary}\r\n".encode() + part + b"\r\n" for part in parts)
        return body + f"--{boundary}--\r\n".encode(), {"content-type": f"multipart/form-data; boundary={boundary}"}
    if "json" in options:
        body = b"".join(_data("json", value) for value in options.all("json"))
        return body, dict.fromkeys(("content-type", "accept"), "application/json")
    data = [_data(*given) for given in options.given if given[0].startswith("data")]
    return (b"&".join(data), {"content-type": "application/x-www-form-urlencoded"}) if data else (None, {})


def _headers(options: Options, implied: dict[str, str]) -> Headers:
    fields = {"user-agent": "curl/8.0.0", "accept": "*/*", **implied}
    fields |= {name: options.get(name) for name in ("user-agent", "referer", "cookie") if name in options}
    if "range" in options:
        fields["range"] = f"bytes={options.get('range')}"
    if "user" in options:
        fields["authorization"] = f"Basic {base64.b64encode(options.get('user').encode()).decode()}"
    if "oauth2-bearer" in options:
        fields["authorization"] = f"Bearer {options.get('oauth2-bearer')}"
    lines = [
        line for it in options.all("header") for line in (read(it[1:]).decode() if it[:1] == "@" else it).splitlines()
    ]
    own = [(name.strip().lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)]
    return [field for field in fields.items() if field[0] not in dict(own)] + [field for field in own if field[1]]


def _fetch(method: str, url: str, headers: Headers, body: bytes, follows: bool) -> tuple[str, bytes, host.Response]:
    """Returns the last URL, the heads of all responses, and the last response."""
    heads = ""
    for _ in range(_MAX_REDIRECTS + 1):
        try:
            response = host.send(method, url, headers, body)
        except OSError as error:
            raise _Failure(7, str(error.strerror)) from None
        heads += f"HTTP/1.1 {response.status} {http.client.responses.get(response.status, '')}\r\n"
        heads += "".join(f"{name}: {value}\r\n" for name, value in response.headers) + "\r\n"
        location = dict(response.headers).get("location")
        if not (follows and location and response.status in (301, 302, 303, 307, 308)):
            return url, heads.encode(), response
        target = urljoin(url, location)
        if urlsplit(target)[:2] != urlsplit(url)[:2]:
            headers = [field for field in headers if field[0] not in ("authorization", "cookie")]
        if response.status < 307 and method == "POST" or response.status == 303 and method != "HEAD":
            method, body = "GET", b""
        url = target
    raise _Failure(47, f"Maximum ({_MAX_REDIRECTS}) redirects followed")


def _transfer(options: Options, url: str, output: str, facts: dict[str, object]) -> None:
    url = url if "://" in url else f"http://{url}"
    body, implied = _body(options)
    if "get" in options and body is not None:
        url, body, implied = f"{url}{'&' if '?' in url else '?'}{quote(body, safe='%&=+,:/@')}", None, {}
    usual = "HEAD" if "head" in options else "PUT" if "upload-file" in options else "GET" if body is None else "POST"
    method, follows = options.get("request", usual), "location" in options
    last, heads, (status, headers, content) = _fetch(method, url, _headers(options, implied), body or b"", follows)
    facts |= {"http_code": status, "response_code": status, "url_effective": last, "size_download": len(content)}
    facts |= {"content_type": dict(headers).get("content-type", ""), "redirect_url": dict(headers).get("location", "")}
    if "dump-header" in options:
        write(options.get("dump-header"), heads)
    if status < 400 or "fail" not in options:
        if "remote-name" in options:
            output = os.path.basename(urlsplit(url).path)
        if "create-dirs" in options:
            os.makedirs(os.path.dirname(output) or ".", exist_ok=True)
        write(output, (heads if "include" in options or "head" in options else b"") + content)
    if status >= 400 and ("fail" in options or "fail-with-body" in options):
        raise _Failure(22, f"The requested URL returned error: {status}")


def _write_out(template: str, facts: dict[str, object], seconds: float) -> None:
    def fill(found: re.Match[str]) -> str:
        if not found[1]:
            return {"\\n": "\n", "\\r": "\r", "\\t": "\t", "%%": "%"}[found[0]]
        return f"{seconds:.6f}" if found[1].startswith("time_") else str(facts.get(found[1], ""))

    write("-", re.sub(r"%\{(\w+)\}|\\[nrt]|%%", fill, template).encode())


def curl(args: list[str]) -> int:
    options = Options(args, f"{_KNOWN} {_IGNORED}")
    if "version" in options:
        print("curl 8.0.0\nProtocols: http https")
        return 0
    urls, code = options.operands + options.all("url"), 0
    if not urls:
        raise ValueError("no URL specified")
    for url, output in zip(urls, options.all("output") + ["-"] * len(urls), strict=False):
        facts: dict[str, object] = {"http_code": "000", "response_code": "000"}
        started = time.monotonic()
        try:
            _transfer(options, url, output, facts)
        except _Failure as failure:
            code = failure.code
            # Even -s does not hide a refusal, as nothing else would tell the model why.
            if code == 7 or "silent" not in options or "show-error" in options:
                print(f"curl: ({code}) {failure}", file=sys.stderr)
        _write_out(options.get("write-out"), facts, time.monotonic() - started)
    return code


def wget(args: list[str]) -> int:
    options = Options(args, "-O|--output-document= -q|--quiet --header= --post-data= -T|--timeout= -t|--tries=")
    names = {"output-document": "--output", "header": "--header", "post-data": "--data-raw"}
    translated = [word for name, value in options.given if name in names for word in (names[name], value)]
    return curl(["-fL", *translated, *([] if "output-document" in options else ["-O"]), *options.operands])
