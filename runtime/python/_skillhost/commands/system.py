"""The commands that start others, or tell of the machine."""

import shlex
import time
import uuid

from ..streams import Stream, decode, unescape
from .options import Main, Options, context, print_lines, read, split_lines


def _env(args: list[str]) -> int:
    options = Options(args, "-i -u= -S", mixed=False)
    env = {
        name: value
        for name, value in context().environment().items()
        if "i" not in options and name not in options.all("u")
    }
    words = options.operands
    while words and "=" in words[0]:
        name, _, env[name] = words.pop(0).partition("=")
    if words:
        return context().run(words, env, {})
    print_lines(f"{name}={value}" for name, value in env.items())
    return 0


def _printenv(args: list[str]) -> int:
    env = context().environment()
    print_lines(env[name] for name in args if name in env)
    return int(any(name not in env for name in args)) if args else _env([])


def _xargs(args: list[str]) -> int:
    options = Options(args, "--null|-0 -d= -I= -L= --max-args|-n= -P= --no-run-if-empty|-r", mixed=False)
    command, content, mark = options.operands or ["echo"], read("-"), options.get("I")
    if "0" in options or "d" in options:
        items = split_lines(content, unescape(options.get("d", "\0")))
    elif mark or "L" in options:
        items = [line.lstrip() for line in split_lines(content) if line.strip()]
    else:
        items = shlex.split(decode(content))
    size = 1 if mark else int(options.get("n") or options.get("L") or len(items) or 1)
    groups = [items[start : start + size] for start in range(0, len(items), size)] or [[]] * (
        "r" not in options and not mark
    )
    lines = ([word.replace(mark, group[0]) for word in command] if mark else command + group for group in groups)
    statuses = [context().run(line, None, {0: Stream()}) for line in lines]
    return 123 * any(statuses)


def _timeout(args: list[str]) -> int:
    """Only the call's deadline can stop a command."""
    options = Options(args, "-k|--kill-after= -s|--signal= --foreground --preserve-status", mixed=False)
    return context().run(options.operands[1:], None, {})


def _sleep(args: list[str]) -> None:
    time.sleep(sum(float(arg.rstrip("smh")) * {"m": 60, "h": 3600}.get(arg[-1], 1) for arg in args))


def _uname(args: list[str]) -> None:
    print({"-m": "wasm32", "-n": "localhost", "-r": "6.0.0"}.get("".join(args), "Linux"))


COMMANDS: dict[str, Main] = {
    "env": _env,
    "printenv": _printenv,
    "sleep": _sleep,
    "timeout": _timeout,
    "uname": _uname,
    "xargs": _xargs,
    **dict.fromkeys(("clear", "sync"), lambda args: 0),
    "hostname": lambda args: print("localhost"),
    "id": lambda args: print("user" if "n" in "".join(args) else "1000" if args else "uid=1000(user) gid=1000(user)"),
    "nohup": lambda args: context().run(args, None, {}),
    "nproc": lambda args: print(1),
    "tput": lambda args: print_lines(["80"] * (args == ["cols"])),
    "uuidgen": lambda args: print(uuid.uuid4()),
    "whoami": lambda args: print("user"),
}
