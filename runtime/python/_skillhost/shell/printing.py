"""`echo` and `printf`."""

import re
import time

from ..streams import unescape
from .arithmetic import place_of
from .interpreter import Shell

_DIRECTIVE = re.compile(r"%([-+ #0']*)(\*|\d*)(?:\.(\*|\d*))?l*(\(.*?\)T|.)|[^%]+|%", re.DOTALL)
_ECHO_OCTAL = "0[0-7]{0,3}"


def echo(shell: Shell, args: list[str]) -> int:
    letters = ""
    while args and re.fullmatch("-[neE]+", args[0]):
        letters += args.pop(0)
    text = " ".join(args) + "\n" * ("n" not in letters)
    shell.state.streams[1].write(unescape(text.partition("\\c")[0], _ECHO_OCTAL, "") if "e" in letters else text)
    return 0


def _quoted(text: str) -> str:
    if "\n" in text:
        return "$'" + re.sub(r"[\\']", r"\\\g<0>", text).replace("\n", "\\n") + "'"
    return re.sub(r"[^\w@%+=:./-]", r"\\\g<0>", text) or "''"


class _Formatter:
    def __init__(self, shell: Shell, args: list[str]) -> None:
        self.shell, self.args, self.status = shell, args[::-1], 0

    def _next(self) -> str:
        return self.args.pop() if self.args else ""

    def _number(self, kind: str) -> float:
        text = self._next().strip()
        try:
            if text[:1] in ("'", '"'):
                return ord(text[1:2] or "\0")
            return float(text or 0) if kind in "eEfFgG" else int(text or "0", 8 if re.match(r"0\d", text) else 0)
        except ValueError:
            self.shell.complain(f"printf: {text}: invalid number")
            self.status = 1
            return int(found[0]) if (found := re.match(r"-?\d+", text)) else 0

    def directive(self, found: re.Match[str]) -> str:
        flags, width, precision, kind = found.groups()
        if kind in (None, "%"):
            return kind or unescape(found[0])
        width, precision = (self._next() if it == "*" else it for it in (width, precision))
        head = f"%{flags.replace(chr(39), '')}{width}{'' if precision is None else f'.{precision}'}"
        if kind in "diuxXoeEfFgG":
            return (head + kind) % self._number(kind)
        text = self._next()
        if kind.endswith(")T"):
            text = time.strftime(kind[1:-2], time.gmtime(None if text in ("", "-1") else int(text)))
        elif kind not in "sbqc":
            raise ValueError(f"%{kind}: invalid format character")
        text = (
            unescape(text, f"{_ECHO_OCTAL}|[0-7]{{1,3}}", "") if kind == "b" else _quoted(text) if kind == "q" else text
        )
        return f"{head}s" % (text[:1] if kind == "c" else text)


def printf(shell: Shell, args: list[str]) -> int:
    target, args = (args[1], args[2:]) if args[:1] == ["-v"] else ("", args)
    template, *args = args[args[:1] == ["--"] :]
    formatter, parts = _Formatter(shell, args), []
    while True:
        left = len(formatter.args)
        parts.append(_DIRECTIVE.sub(formatter.directive, template))
        if len(formatter.args) in (0, left):
            break
    if target:
        name, key = place_of(shell.state, target)
        shell.state.set(name, "".join(parts), key)
    else:
        shell.state.streams[1].write("".join(parts))
    return formatter.status
