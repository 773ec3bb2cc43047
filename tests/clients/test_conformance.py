"""The MCP conformance suite, for each scenario that tests what the server advertises.

The suite sends no key and expects fixed names, so a relay adds the one and translates the others.
"""

import http.client
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCENARIOS = [
    "server-initialize",
    "ping",
    "tools-list",
    "tools-call-simple-text",
    "tools-call-error",
    "server-sse-multiple-streams",
    "resources-list",
    "resources-read-text",
    "resources-read-binary",
    "prompts-list",
    "prompts-get-simple",
    "dns-rebinding-protection",
]

NAMES = {
    b"test_simple_text": b"examples__csv-summary__tables",
    b"test_error_handling": b"acme__probe__run",
    b"test_simple_prompt": b"acme__coach",
    b"test://static-text": b"skill://acme/coach/instructions.md",
    b"test://static-binary": b"skill://acme/coach/references/dot.png",
}


def relay(address, key):
    class Relay(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            for theirs, ours in NAMES.items():
                body = body.replace(theirs, ours)
            headers = {name: value for name, value in self.headers.items() if name.lower() != "content-length"}
            connection = http.client.HTTPConnection(address)
            connection.request(self.command, self.path, body, {**headers, "authorization": f"Bearer {key}"})
            response = connection.getresponse()
            self.send_response(response.status)
            for name, value in response.getheaders():
                if name not in ("content-length", "transfer-encoding"):
                    self.send_header(name, value)
            self.end_headers()
            for line in response:
                for theirs, ours in NAMES.items():
                    line = line.replace(b'"%s"' % ours, b'"%s"' % theirs)
                self.wfile.write(line)

        do_GET = do_POST = do_DELETE = forward

    server = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/mcp"


def test_every_advertised_feature_conforms(home):
    home.skill("probe")
    home.example("csv-summary")
    home.run("grant", "examples/csv-summary", "files:read", "--scope", "system")
    home.skill("coach", files={"instructions.md": "Be kind.", "references/dot.png": b"\x89PNG\r\n\x1a\n\xff"})
    url = relay(home.serve().removeprefix("http://"), home.key("app"))
    for scenario in SCENARIOS:
        command = ["conformance", "server", "--url", url, "--scenario", scenario]
        done = subprocess.run(command, cwd=home.folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and " 0 failed" in done.stdout, done.stdout + done.stderr
