"""awk's values and the functions on them. A number is a float, and text from the input is an `Input`."""

import math
import re
from functools import lru_cache
from typing import Any

from ... import patterns

_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*")
_DIRECTIVE = re.compile(r"%([-+ #0']*)(\*|\d*)(\.\*|\.\d*)?l*([a-zA-Z%])")


class Input(str):
    """It compares as a number if it looks like one."""

    __slots__ = ()


class _Unset(Input):
    __slots__ = ()


Value = float | str
UNSET = _Unset()


class Array(dict[str, Any]):
    def __missing__(self, key: str) -> Value:
        self[key] = UNSET
        return UNSET


def number(value: Value) -> float:
    if not isinstance(value, str):
        return value
    found = _NUMBER.match(value)
    return float(found[0]) if found else 0.0


def text(value: Value) -> str:
    if isinstance(value, str):
        return value
    return str(int(value)) if math.isfinite(value) and value == int(value) else f"{value:.6g}"


def _is_numeric(value: Value) -> bool:
    return not isinstance(value, str) or value is UNSET or (type(value) is Input and bool(_NUMBER.fullmatch(value)))


def truth(value: Value) -> bool:
    return bool(number(value) if _is_numeric(value) else value)


def compare(a: Value, b: Value) -> int:
    left: Any
    right: Any
    left, right = (number(a), number(b)) if _is_numeric(a) and _is_numeric(b) else (text(a), text(b))
    return int(left > right) - int(left < right)


def store(array: Array, key: str, value: Value) -> Value:
    array[key] = value
    return value


@lru_cache(256)
def regex(pattern: str) -> re.Pattern[str]:
    return re.compile(patterns.from_posix(pattern, True, r"\\."), re.DOTALL)


def split_fields(line: str, separator: str | re.Pattern[str]) -> list[str]:
    if separator == " " or not line:
        return line.split()
    if isinstance(separator, str) and len(separator) < 2:
        return line.split(separator) if separator else list(line)
    compiled = regex(separator) if isinstance(separator, str) else separator
    return compiled.split(line)[:: compiled.groups + 1]


def split(line: str, array: Array, separator: str | re.Pattern[str]) -> int:
    array.clear()
    array.update((str(n), Input(field)) for n, field in enumerate(split_fields(line, separator), 1))
    return len(array)


def substr(line: str, start: float, count: float = math.inf) -> str:
    return line[max(round(start), 1) - 1 : max(round(min(start + count, len(line) + 1)) - 1, 0)]


def substitute(pattern: re.Pattern[str], template: str, line: str, count: int) -> tuple[str, int]:
    python = re.sub(r"\\[\\&]|[\\&]", lambda it: {"&": r"\g<0>", "\\&": "&"}.get(it[0], r"\\"), template)
    return pattern.subn(python, line, count)


def sprintf(template: Value, *values: Value) -> str:
    rest = list(reversed(values))

    def take() -> Value:
        return rest.pop() if rest else UNSET

    def directive(found: re.Match[str]) -> str:
        if (kind := found[4]) == "%":
            return "%"
        head = re.sub(
            r"\*", lambda _: text(number(take())), f"%{found[1].replace(chr(39), '')}{found[2]}{found[3] or ''}"
        )
        value = take()
        if kind in "cs":
            return f"{head}s" % (
                text(value) if kind == "s" else value[:1] if isinstance(value, str) else chr(int(value))
            )
        return (head + kind) % (int(number(value)) if kind in "diuxXo" else number(value))

    return _DIRECTIVE.sub(directive, text(template))
