"""All that a subshell has a copy of."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from ..streams import Stream
from .syntax import Node, ShellError

Key = int | str


@dataclass
class Variable:
    #: A scalar is at 0. With nothing in it, the variable is declared and not set.
    values: dict[Key, str] = field(default_factory=dict)
    #: Letters as `declare` takes them.
    flags: str = ""

    def ordered_keys(self) -> list[Key]:
        return list(self.values) if "A" in self.flags else sorted(self.values, key=int)


@dataclass
class State:
    streams: dict[int, Stream]
    #: `$0` and the positional parameters.
    arguments: list[str]
    #: The global variables, then the local ones of each function that is running.
    scopes: list[dict[str, Variable]] = field(default_factory=lambda: [{}])
    #: Each with the file that defined it.
    functions: dict[str, tuple[Node, str]] = field(default_factory=dict)
    #: Those of `set -o` and of `shopt` that are on.
    options: set[str] = field(default_factory=set)
    traps: dict[str, str] = field(default_factory=dict)
    #: The name and the file of each function and script that is running, innermost first.
    frames: list[tuple[str, str]] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    status: int = 0
    line: int = 0
    #: How far `getopts` has come within one argument.
    option_offset: int = 0
    started: float = field(default_factory=time.time)

    def copy(self) -> Self:
        scopes = [{name: Variable(dict(it.values), it.flags) for name, it in scope.items()} for scope in self.scopes]
        names = ("streams", "arguments", "functions", "options", "frames", "folders")
        return replace(self, scopes=scopes, traps={}, **{name: getattr(self, name).copy() for name in names})

    def own(self, name: str) -> Variable | None:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        return None

    def target(self, name: str) -> str:
        """The name that a chain of `declare -n` leads to."""
        for _ in range(8):
            if not ((variable := self.own(name)) and "n" in variable.flags and 0 in variable.values):
                break
            name = variable.values[0]
        return name

    def find(self, name: str) -> Variable | None:
        variable = self.own(name)
        if variable:
            return self.own(self.target(name)) if "n" in variable.flags else variable
        if name in ("FUNCNAME", "BASH_SOURCE"):
            return Variable(dict(enumerate(frame[name != "FUNCNAME"] for frame in self.frames)))
        computed: dict[str, Callable[[], object]] = {
            "RANDOM": lambda: random.randrange(32768),
            "SECONDS": lambda: int(time.time() - self.started),
            "EPOCHSECONDS": lambda: int(time.time()),
            "EPOCHREALTIME": lambda: f"{time.time():.6f}",
            "LINENO": lambda: self.line,
        }
        return Variable({0: str(computed[name]())}) if name in computed else None

    def get(self, name: str, default: str = "") -> str:
        variable = self.find(name)
        return variable.values.get(0, default) if variable else default

    def writable(self, name: str) -> Variable:
        name = self.target(name)
        variable = self.own(name) or self.scopes[0].setdefault(name, Variable())
        if "r" in variable.flags:
            raise ShellError(f"{name}: readonly variable")
        if "allexport" in self.options and "x" not in variable.flags:
            variable.flags += "x"
        return variable

    def set(self, name: str, value: str, key: Key = 0) -> None:
        variable = self.writable(name)
        variable.values[key] = (
            value.lower() if "l" in variable.flags else value.upper() if "u" in variable.flags else value
        )

    def set_array(self, name: str, values: list[str]) -> None:
        self.writable(name).values = dict(enumerate(values))

    def environment(self) -> dict[str, str]:
        exported = {name for scope in self.scopes for name, variable in scope.items() if "x" in variable.flags}
        return {name: it.values[0] for name in sorted(exported) if (it := self.find(name)) and 0 in it.values}


class Exit(BaseException):
    def __init__(self, status: int) -> None:
        self.status = status


class Return(BaseException):
    def __init__(self, status: int) -> None:
        self.status = status


class Break(BaseException):
    """Leaves so many loops, or with `continues` goes on with the last of them."""

    def __init__(self, levels: int, continues: bool) -> None:
        self.levels, self.continues = levels, continues
