"""The commands that are part of the shell."""

import os
from collections.abc import Callable

from ..streams import decode, read_file
from . import conditions, printing, variables
from .arithmetic import evaluate
from .expansion import FLAGS
from .interpreter import Shell
from .parser import parse
from .state import Break, Exit, Return

Builtin = Callable[[Shell, list[str]], int]


def _say(shell: Shell, text: str) -> int:
    shell.state.streams[1].write(f"{text}\n")
    return 0


def _cd(shell: Shell, args: list[str]) -> int:
    state = shell.state
    target = next((arg for arg in args if arg not in ("-P", "-L", "--")), state.get("HOME"))
    before = os.getcwd()
    os.chdir(os.path.abspath(state.get("OLDPWD") if target == "-" else target))
    state.set("OLDPWD", before)
    state.set("PWD", os.getcwd())
    return _say(shell, os.getcwd()) if target == "-" else 0


def _pushd(shell: Shell, args: list[str]) -> int:
    _cd(shell, args)
    shell.state.folders.insert(0, shell.state.get("OLDPWD"))
    return _say(shell, " ".join([os.getcwd(), *shell.state.folders]))


def _popd(shell: Shell, args: list[str]) -> int:
    _cd(shell, [shell.state.folders.pop(0)])
    return _say(shell, " ".join([os.getcwd(), *shell.state.folders]))


def set_options(options: set[str], args: list[str]) -> list[str] | None:
    """Returns the arguments after the options, unless there are none and no `--`."""
    while args and args[0][:1] in ("-", "+"):
        sign, letters = args[0][0], args.pop(0)[1:]
        if letters in ("", "-"):
            return args
        for letter in letters:
            (options.add if sign == "-" else options.discard)(
                args.pop(0) if letter == "o" and args else FLAGS.get(letter, letter)
            )
    return args or None


def _set(shell: Shell, args: list[str]) -> int:
    if not args:
        return _say(shell, "\n".join(f"{name}={shell.state.get(name)}" for name in sorted(shell.state.scopes[0])))
    if (rest := set_options(shell.state.options, args)) is not None:
        shell.state.arguments = [shell.state.arguments[0], *rest]
    return 0


def _shopt(shell: Shell, args: list[str]) -> int:
    names = {arg for arg in args if not arg.startswith("-")}
    if "-s" in args:
        shell.state.options |= names
    elif "-u" in args:
        shell.state.options -= names
    else:
        return int(not names <= shell.state.options)
    return 0


def _shift(shell: Shell, args: list[str]) -> int:
    count, arguments = int(args[0]) if args else 1, shell.state.arguments
    if count < len(arguments):
        shell.state.arguments = [arguments[0], *arguments[count + 1 :]]
    return int(count >= len(arguments))


def _ending(kind: type[Exit | Return]) -> Builtin:
    def end(shell: Shell, args: list[str]) -> int:
        raise kind(int(args[0]) & 0xFF if args else shell.state.status)

    return end


def _leaving(continues: bool) -> Builtin:
    def leave(shell: Shell, args: list[str]) -> int:
        raise Break(int(args[0]) if args else 1, continues)

    return leave


def _source(shell: Shell, args: list[str]) -> int:
    tree = parse(decode(shell.state.streams[0].buffer.read() if args[0] == "/dev/stdin" else read_file(args[0])))
    try:
        with shell.frame("source", args[0], args[1:] or None):
            return shell.run(tree)
    except Return as ending:
        return ending.status


def _trap(shell: Shell, args: list[str]) -> int:
    action, *signals = args[args[:1] == ["--"] :] or [""]
    for signal in signals:
        shell.state.traps["EXIT" if signal == "0" else signal.upper()] = "" if action == "-" else action
    return 0


def _exec(shell: Shell, args: list[str]) -> int:
    if args:
        shell.state.traps.clear()
        raise Exit(shell.start(shell, args))
    return 0


def _test(shell: Shell, args: list[str]) -> int:
    try:
        return int(not conditions.test(shell.state, args))
    except ValueError as error:
        shell.complain(f"test: {error}")
        return 2


def _wait(shell: Shell, args: list[str]) -> int:
    return (int(args[-1]) - 1000) & 0xFF if args and args[-1].isdigit() else 0


BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys((":", "true", "alias", "unalias", "disown", "jobs", "ulimit", "umask"), lambda shell, args: 0),
    # No other process is alive to be signalled.
    **dict.fromkeys(("false", "kill"), lambda shell, args: 1),
    **dict.fromkeys(("declare", "local", "typeset"), variables.declare),
    **dict.fromkeys(("mapfile", "readarray"), variables.mapfile),
    **dict.fromkeys((".", "source"), _source),
    "[": lambda shell, args: _test(shell, args[:-1] if args[-1:] == ["]"] else ["", "", "", ""]),
    "break": _leaving(False),
    "cd": _cd,
    "continue": _leaving(True),
    "echo": printing.echo,
    "eval": lambda shell, args: shell.run(parse(" ".join(args))),
    "exec": _exec,
    "exit": _ending(Exit),
    "export": lambda shell, args: variables.declare(shell, args, "x", is_local=False),
    "getopts": variables.getopts,
    "let": lambda shell, args: int(not [evaluate(shell.state, arg) for arg in args][-1]),
    "popd": _popd,
    "printf": printing.printf,
    "pushd": _pushd,
    "pwd": lambda shell, args: _say(shell, os.getcwd()),
    "read": variables.read,
    "readonly": lambda shell, args: variables.declare(shell, args, "r", is_local=False),
    "return": _ending(Return),
    "set": _set,
    "shift": _shift,
    "shopt": _shopt,
    "test": _test,
    "trap": _trap,
    "unset": variables.unset,
    "wait": _wait,
}
