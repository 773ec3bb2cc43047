"""Finding and starting a command: a builtin, one of the sandbox's own, or a script."""

import getopt
import os
import re
import sys
from functools import lru_cache

from ..commands import COMMANDS
from ..commands.options import Context, Main, running
from ..streams import Stream, decode, read_file
from .builtins import BUILTINS, Builtin, set_options
from .interpreter import Shell
from .parser import parse
from .state import State, Variable
from .syntax import Node, Simple

_SYSTEM = ("/usr/bin", "/bin", "/usr/local/bin")
_BY_EXTENSION = {".py": "python3", ".js": "node", ".mjs": "node", ".cjs": "node", ".ts": "tsx", ".mts": "tsx"}
_PRESET = {"IFS": " \t\n", "OPTIND": "1", "OSTYPE": "linux-gnu", "BASH_VERSION": "5.2.0", "HOSTNAME": "localhost"}
_PRESET |= {"BASH": "/bin/bash", "UID": "1000", "EUID": "1000", "PPID": "1", "BASHPID": "2"}
_parse = lru_cache(32)(parse)
#: The command that is all of the first shell's script, if it is a plain one.
_whole_script: list[Node] = []


def _new_shell(env: dict[str, str], streams: dict[int, Stream]) -> Shell:
    state = State(dict(streams), ["bash"])
    state.scopes[0] = {name: Variable({0: value}) for name, value in _PRESET.items()}
    state.scopes[0] |= {name: Variable({0: value}, "x") for name, value in (env | {"PWD": os.getcwd()}).items()}
    state.set_array("BASH_VERSINFO", ["5", "2", "0"])
    return Shell(state, _start)


def _bash(parent: Shell, args: list[str]) -> int:
    if args[:1] == ["--version"]:
        parent.state.streams[1].write(f"bash, version {_PRESET['BASH_VERSION']}\n")
        return 0
    shell = _new_shell(parent.state.environment(), parent.state.streams)
    state = shell.state
    rest = set_options(state.options, [arg for arg in args if arg not in ("--login", "--norc", "--noprofile")]) or []
    if "c" in state.options:
        source, state.arguments = rest[0], rest[1:] or ["bash"]
    elif "s" in state.options or not rest:
        source, state.arguments = decode(state.streams[0].buffer.read()), ["bash", *rest]
    elif os.path.isfile(rest[0]):
        source, state.arguments, state.frames = decode(read_file(rest[0])), rest, [("main", rest[0])]
    else:
        parent.complain(f"{rest[0]}: No such file or directory")
        return 127
    # A function is exported whether or not `export -f` asked for it.
    state.functions = dict(parent.state.functions) if "c" in state.options else {}
    return shell.run_to_end(
        lambda: shell.run(_parse(source)) if "noexec" not in state.options else int(not _parse(source))
    )


def _locate(shell: Shell, name: str) -> str | None:
    """The sandbox's own commands are found whatever `PATH` is."""
    folders = [""] if "/" in name else shell.state.get("PATH").split(":")
    for folder in folders:
        if folder not in _SYSTEM and os.path.isfile(path := os.path.join(folder, name)):
            return path
    return f"/usr/bin/{name}" if name in COMMANDS or name in ("bash", "sh") else None


def _interpreter(path: str) -> list[str]:
    with open(path, "rb") as file:
        line = decode(file.readline(256)).removeprefix("\ufeff").strip()
    if line.startswith("\x7fELF") or "\0" in line:
        raise ValueError("a native program cannot run in this sandbox")
    words = re.sub(r"^#!\s*(\S*/env\s+(-S\s*)?)?", "", line).split()
    if not (line.startswith("#!") and words):
        return [_BY_EXTENSION.get(os.path.splitext(path)[1], "bash")]
    return [re.sub(r"^(z|da|k)sh$", "bash", re.sub(r"(?<=^python3)\.\d+$", "", os.path.basename(words[0]))), *words[1:]]


def _describe(shell: Shell, args: list[str]) -> int:
    """For `type`, `hash` and `command -v`, whose option is the first argument."""
    names, status = [arg for arg in args if not arg.startswith("-")], 0
    for name in names:
        is_path_only = "-P" in args or "-p" in args
        kind = (
            ""
            if is_path_only
            else "function"
            if name in shell.state.functions
            else "builtin"
            if name in _BUILTINS
            else ""
        )
        if not (found := name if kind else _locate(shell, name)):
            status = 1
        elif "-t" in args:
            shell.state.streams[1].write(f"{kind or 'file'}\n")
        elif "-q" not in args:
            shell.state.streams[1].write(
                f"{found}\n" if "-v" in args or is_path_only else f"{name} is {kind or found}\n"
            )
    return status


def _command(shell: Shell, args: list[str]) -> int:
    if args[:1] in (["-v"], ["-V"]):
        return _describe(shell, args)
    args = args[args[:1] in (["-p"], ["--"]) :]
    return _start(shell, args) if args else 0


def _run(shell: Shell, name: str, main: Main, args: list[str]) -> int:
    def run_other(args: list[str], env: dict[str, str] | None, streams: dict[int, Stream]) -> int:
        child = _new_shell(shell.state.environment() if env is None else env, shell.state.streams | streams)
        child.state.functions = dict(shell.state.functions)
        return child.run_to_end(lambda: _start(child, args))

    is_last = any(shell.command is it for it in _whole_script)
    context = Context(name, shell.state.environment, run_other, is_last)
    before = sys.stdin, sys.stdout, sys.stderr
    vars(sys).update(zip(("stdin", "stdout", "stderr"), map(shell.state.streams.get, range(3)), strict=True))
    running.append(context)
    try:
        return main(args) or context.status
    except getopt.GetoptError as error:
        context.fail(f"{error} in this sandbox")
        return 2
    except Exception as error:
        context.fail(error)
        return context.status
    finally:
        running.pop()
        sys.stdin, sys.stdout, sys.stderr = before


def _start(shell: Shell, args: list[str]) -> int:
    name, *rest = args
    folder, _, base = name.rpartition("/")
    name = base if folder in _SYSTEM else name
    try:
        if name in _BUILTINS:
            return _BUILTINS[name](shell, rest)
        if not (path := _locate(shell, name)):
            advice = "No program can be installed in this sandbox; `ls /usr/bin` shows those that it has"
            shell.complain(
                f"{name}: No such file or directory" if "/" in name else f"{name}: command not found. {advice}"
            )
            return 127
        if not path.startswith("/usr/bin/"):
            program, *options = _interpreter(path)
            return _start(shell, [f"/usr/bin/{program}", *options, path, *rest])
        return _bash(shell, rest) if name in ("bash", "sh") else _run(shell, name, COMMANDS[name], rest)
    except BrokenPipeError:
        raise
    except IndexError:
        shell.complain(f"{name}: an argument is missing")
    except (OSError, ValueError, getopt.GetoptError) as error:
        shell.complain(
            f"{name}: {error.filename}: {error.strerror}"
            if isinstance(error, OSError) and error.filename
            else f"{name}: {error}"
        )
    return 1


_BUILTINS: dict[str, Builtin] = BUILTINS | {
    "builtin": _command,
    "command": _command,
    "hash": lambda shell, args: _describe(shell, ["-q", *args]),
    "type": _describe,
    "which": lambda shell, args: _describe(shell, ["-P", *args]),
}


def main(args: list[str]) -> int:
    """Runs a command line."""
    stdin = Stream(sys.stdin.buffer.read())
    shell = _new_shell(dict(os.environ), {0: stdin, 1: Stream(sys.stdout.buffer), 2: Stream(sys.stderr.buffer)})

    def run() -> int:
        tree = parse(args[0])
        # Python could not read an input that the shell has taken.
        is_plain = isinstance(tree, Simple) and not (tree.redirects or stdin.content())
        stdin.buffer.seek(0)
        _whole_script[:] = [tree] * is_plain
        return shell.run(tree)

    try:
        return shell.run_to_end(run)
    except RecursionError:
        shell.complain("commands are nested too deeply")
        return 1
