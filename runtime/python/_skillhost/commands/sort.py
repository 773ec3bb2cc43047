"""`sort` and `uniq`, in the order of code points."""

import itertools
import re
from collections.abc import Callable
from typing import Any

from ..streams import encode
from .options import Options, lines_of, print_lines, write

_NUMBER = re.compile(r"\s*(-?(?:\d+\.?\d*|\.\d+))([KMGT]?)", re.IGNORECASE)
_KEY = re.compile(r"(\d+)(?:\.(\d+))?([a-zA-Z]*)(?:,(\d+)(?:\.\d+)?([a-zA-Z]*))?")
_KNOWN = """--numeric-sort|-g|-n --reverse|-r --ignore-case|-f --version-sort|-V --human-numeric-sort|-h -b --unique|-u
--stable|-s -z --key|-k= --field-separator|-t= -o="""


def _value(letters: str) -> Callable[[str], Any]:
    def number(text: str) -> float:
        found = _NUMBER.match(text)
        return float(found[1]) * 1024.0 ** (" KMGT".index(found[2].upper()) * ("h" in letters)) if found else 0

    if set(letters) & set("ngh"):
        return number
    if "V" in letters:
        return lambda text: [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", text))]
    return str.upper if "f" in letters else str.lstrip if "b" in letters else str


def _key(written: str, options: Options) -> tuple[Callable[[str], Any], bool]:
    if not (found := _KEY.fullmatch(written)):
        raise ValueError(f"invalid key {written}")
    first, offset, last = int(found[1]) - 1, int(found[2] or 1) - 1, int(found[4]) if found[4] else None
    letters = found[3] + (found[5] or "") or "".join(name for name, _ in options.given)
    value, mark = _value(letters), options.get("t")

    def key(line: str) -> Any:
        return value(mark.join((line.split(mark) if mark else re.findall(r"\s*\S+", line))[first:last])[offset:])

    return value if written == "1" else key, "r" in letters


def sort(args: list[str]) -> None:
    options = Options(args, _KNOWN)
    end = "\0" if "z" in options else "\n"
    lines, keys = lines_of(options.operands, end), [_key(written, options) for written in options.all("k") or ["1"]]
    if "s" not in options and "u" not in options:
        lines.sort(reverse="r" in options)
    for key, is_reversed in reversed(keys):
        lines.sort(key=key, reverse=is_reversed)
    if "u" in options:
        lines = [next(group) for _, group in itertools.groupby(lines, lambda line: [key(line) for key, _ in keys])]
    write(options.get("o", "-"), encode(end.join([*lines, ""])))


def uniq(args: list[str]) -> None:
    options = Options(args, "-c|--count -d|--repeated -u|--unique -i|--ignore-case")
    groups = (
        list(it)
        for _, it in itertools.groupby(lines_of(options.operands[:1]), str.lower if "ignore-case" in options else None)
    )
    shown = (it for it in groups if ("unique" if len(it) > 1 else "repeated") not in options)
    print_lines(f"{len(group):7} {group[0]}" if "count" in options else group[0] for group in shown)
