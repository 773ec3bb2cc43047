"""The operators of `test` and `[[ ]]`."""

import operator
import os
from collections.abc import Callable
from typing import Any

from .arithmetic import place_of
from .state import State


def _modified(path: str) -> float:
    return os.path.getmtime(path) if os.path.exists(path) else -1


def _is_set(state: State, written: str) -> bool:
    name, key = place_of(state, written)
    variable = state.find(name)
    return variable is not None and key in variable.values


_FILES: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("-e", "-a", "-r", "-w", "-x", "-O", "-G"), os.path.exists),
    **dict.fromkeys(("-t", "-L", "-h", "-p", "-S", "-b", "-c", "-k", "-u", "-g"), lambda path: False),
    "-f": os.path.isfile,
    "-d": os.path.isdir,
    "-s": lambda path: os.path.isdir(path) or (os.path.exists(path) and os.path.getsize(path)),
}
UNARY = {"-n", "-z", "-v", "-o", *_FILES}
NUMERIC: dict[str, Callable[[Any, Any], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
BINARY: dict[str, Callable[[Any, Any], bool]] = {
    **NUMERIC,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "-nt": lambda a, b: _modified(a) > _modified(b),
    "-ot": lambda a, b: _modified(a) < _modified(b),
    "-ef": lambda a, b: os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b),
}


def unary(state: State, symbol: str, text: str) -> bool:
    if symbol in _FILES:
        return bool(text and _FILES[symbol](text))
    return (
        _is_set(state, text)
        if symbol == "-v"
        else text in state.options
        if symbol == "-o"
        else bool(text) == (symbol == "-n")
    )


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text}: integer expression expected") from None


def test(state: State, args: list[str]) -> bool:
    match args:
        case [] | [_]:
            return any(args)
        case [left, symbol, right] if symbol in BINARY:
            return (
                NUMERIC[symbol](_integer(left), _integer(right)) if symbol in NUMERIC else BINARY[symbol](left, right)
            )
        case [symbol, text] if symbol in UNARY:
            return unary(state, symbol, text)
    for joiner in ("-o", "-a"):
        for at in range(1, len(args) - 1):
            is_outside = args[:at].count("(") == args[:at].count(")")
            if args[at] == joiner and is_outside and args[at - 1] not in (*BINARY, "!", "-n", "-z"):
                return (any if joiner == "-o" else all)(test(state, part) for part in (args[:at], args[at + 1 :]))
    if args[0] == "!":
        return not test(state, args[1:])
    if (args[0], args[-1]) == ("(", ")"):
        return test(state, args[1:-1])
    raise ValueError("too many arguments" if len(args) > 3 else "an operator is missing")
