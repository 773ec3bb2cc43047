"""Outside programs against the built binary: the official MCP client, schemathesis and a browser."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TARGET = Path(os.environ["CARGO_TARGET_DIR"])
BINARY = os.environ.get("SKILLHOST_TEST_BINARY", str(TARGET / "debug/skillhost"))


class Home:
    """A home folder that trusts one key, for the publishers acme and examples."""

    root, binary, examples = ROOT, BINARY, TARGET / "debug/examples"

    def __init__(self, folder):
        self.folder, self.path, self.servers = folder, folder / "home", []
        self.run("keygen", "--out", "key")
        for publisher in ("acme", "examples"):
            self.run("trust", "add", publisher, "key.pub")
        # Shared, so that each guest is compiled once.
        (TARGET / "tmp/compiled").mkdir(parents=True, exist_ok=True)
        subprocess.run(["rm", "-rf", self.path / "cache"], check=True)
        (self.path / "cache").symlink_to(TARGET / "tmp/compiled")

    def run(self, *arguments):
        variables = {**os.environ, "CARGO_TARGET_DIR": str(TARGET / "guests")}
        command = [BINARY, "--home", self.path, "--json", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def publish(self, folder, approve=True):
        self.run("pack", folder, "--key", "key", "--out", "package")
        self.run("publish", "package", *["--approve"] * approve)

    def example(self, name):
        self.run("build", ROOT / "skill-examples" / name)
        self.publish(ROOT / "skill-examples" / name)

    def skill(self, name, manifest="", files=None, version="1.0.0", description="For a test.", approve=True):
        """Publishes a prompt skill if `files` has instructions, and otherwise the scripted test guest."""
        folder, files = self.folder / f"{name}-{version}", dict(files or {})
        kind = "kind = 'prompt'\ninstructions = 'instructions.md'"
        if "instructions.md" not in files:
            self.run("build", ROOT / "tests/guests/probe")
            files["skill.wasm"] = (ROOT / "tests/guests/probe/skill.wasm").read_bytes()
            kind = "kind = 'tool'\ncomponent = 'skill.wasm'"
        head = f"id = 'acme/{name}'\nversion = '{version}'\ndescription = {json.dumps(description)}"
        for path, content in {**files, "skill.toml": f"{head}\n{kind}\n{manifest}"}.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
        self.publish(folder, approve)

    def key(self, role, *options):
        return self.run("apikey", "create", "--role", role, *options)["key"]

    def start(self, *command, **options):
        self.servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options))
        return self.servers[-1]

    def serve(self):
        with (self.folder / "log").open("w") as log:
            server = self.start(BINARY, "--home", self.path, "--json", "serve", "--listen", "127.0.0.1:0", stderr=log)
        return "http://" + json.loads(server.stdout.readline())["listening"]


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    yield home
    for server in home.servers:
        server.kill()
        server.wait()


@pytest.fixture
def anyio_backend():
    return "asyncio"
