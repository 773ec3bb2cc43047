"""Python and Node, and the tools that scripts start them with."""

import contextlib
import json
import os
import re
import sys

from .. import host
from . import packages
from .options import Main, context, read, write

_NODE_PACKAGES = "/usr/lib/node_modules"
_UV_VALUED = ["--with", "--with-requirements", "--python", "-p", "--project", "--extra", "--env-file", "--directory"]


class Replace(BaseException):
    """Ends a shell whose last command is Python, which then needs no process of its own."""

    def __init__(self, arguments: list[str], env: dict[str, str]) -> None:
        self.arguments, self.env = arguments, env


def _spawn(interpreter: str, args: list[str]) -> int:
    """A child gets all the input at once. The part that it does not read stays, for a loop around it."""
    stdin = read("-")
    outcome = host.spawn(interpreter, args, stdin, ".", context().environment())
    if stdin and not outcome.has_read:
        sys.stdin.buffer.seek(-len(stdin), os.SEEK_CUR)
    write("-", outcome.stdout)
    write("/dev/stderr", outcome.stderr)
    return outcome.exit_code


def _python(args: list[str]) -> int:
    if context().is_last:
        raise Replace(args, context().environment())
    return _spawn("python", args)


def _node(name: str) -> Main:
    return lambda args: (
        _npm(args) if name == "bun" and args[:1] in (["install"], ["add"]) else _spawn("node", [name, *args])
    )


def _after_options(args: list[str], valued: list[str]) -> list[str]:
    first = next(
        (n for n, arg in enumerate(args) if not arg.startswith("-") and [*args, ""][n - 1] not in valued), len(args)
    )
    return args[first:]


def _uv(args: list[str]) -> int:
    match _after_options(args, _UV_VALUED):
        case []:
            print("uv 0.9.0")
        case ["pip", *rest]:
            return packages.pip(rest)
        case ["add", *rest]:
            return packages.pip(["install", *rest])
        case ["venv", *rest]:
            return packages.venv(rest)
        case ["run", *rest]:
            words = _after_options(rest, _UV_VALUED)
            options = args[: len(args) - len(words)]
            with contextlib.chdir(options[options.index("--directory") + 1] if "--directory" in options else "."):
                if "-m" in options or "--module" in options:
                    return _spawn("python", ["-m", *words])
                is_script = not words or words[0].endswith(".py") or "--script" in options
                return _spawn("python", words) if is_script else context().run(words, None, {})
        case [command, *_] if command != "sync":
            raise ValueError("only `uv run` and `uv pip` work in this sandbox")
    return 0


def _npx(args: list[str]) -> int:
    name, *rest = _after_options(args, ["-p", "--package"]) or ["npm"]
    if (runner := name.partition("@")[0]) not in ("bun", "node", "ts-node", "tsx"):
        raise ValueError(f"{name} is not in this sandbox, and nothing can be downloaded. npx runs bun, tsx and ts-node")
    return _spawn("node", [runner, *rest])


def _npm(args: list[str]) -> int:
    command, *rest = _after_options(args, []) or ["version"]
    if command == "version":
        print("10.0.0")
        return 0
    manifest = json.loads(read("package.json")) if os.path.exists("package.json") else {}
    name, *rest = rest if command in ("run", "run-script") else [command, *rest]
    if script := manifest.get("scripts", {}).get(name):
        return context().run(["bash", "-c", f'{script} "$@"', "npm", *(arg for arg in rest if arg != "--")], None, {})
    if command not in ("install", "i", "ci", "add"):
        raise ValueError(f"package.json has no script {name}")
    wanted = [re.sub("(?<=.)@.*", "", arg) for arg in rest if not arg.startswith("-")] or manifest.get(
        "dependencies", {}
    )
    present = sorted(os.listdir(_NODE_PACKAGES))
    if missing := [name for name in wanted if name not in present]:
        raise ValueError(
            f"this sandbox lacks {', '.join(missing)}, and nothing can be installed while a command runs. "
            f"Use Node's own modules, or one of: {', '.join(present)}"
        )
    return 0


COMMANDS: dict[str, Main] = {
    **{name: _node(name) for name in ("bun", "node", "ts-node", "tsx")},
    "python": _python,
    "python3": _python,
    "uv": _uv,
    "npx": _npx,
    "bunx": _npx,
    "npm": _npm,
}
