"""The `awk` command, with the input and output of a running program."""

import math
import random
import re
import sys
import time
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from ...streams import Stream, decode, encode, unescape
from ..options import Options, context, read, split_lines, write
from . import values
from .translator import Translator
from .values import UNSET, Array, Input, Value, number, text

_PRESET = {
    "FS": " ",
    "OFS": " ",
    "RS": "\n",
    "ORS": "\n",
    "SUBSEP": "\x1c",
    "NR": 0,
    "FNR": 0,
    "RSTART": 0,
    "RLENGTH": -1,
}


class Exit(Exception):
    pass


class Machine:
    def __init__(self, variables: dict[str, Any], operands: list[str]) -> None:
        self._variables = variables
        self._line: str | None = ""
        self._fields: list[Any] | None = None
        self._separator: Value = " "
        self._sources: dict[str, Iterator[Input] | None] = {}
        self._targets: dict[str, tuple[str, list[str]]] = {}
        self.output: list[str] = []
        self.records = self._read(operands)

    def assign(self, written: str) -> None:
        name, _, value = written.partition("=")
        self._variables[f"v_{name}"] = Input(unescape(value))

    def _split(self, content: bytes) -> list[str]:
        if len(end := text(self._variables["v_RS"])) == 1:
            return split_lines(content, end)
        return [record for record in values.split_fields(decode(content).strip("\n"), end or "\n\n+") if record]

    def _read(self, operands: list[str]) -> Iterator[Input]:
        variables, is_assignment = self._variables, re.compile(r"[A-Za-z_]\w*=").match
        for operand in operands + ["-"] * all(map(is_assignment, operands)):
            if is_assignment(operand):
                self.assign(operand)
                continue
            variables["v_FILENAME"] = operand
            for variables["v_FNR"], record in enumerate(self._split(read(operand)), 1):
                variables["v_NR"] += 1
                yield Input(record)

    def fields(self) -> list[Any]:
        if self._fields is None:
            self._fields = values.split_fields(self._line or "", text(self._separator))
        return self._fields

    def field(self, position: float) -> Value:
        if position:
            fields = self.fields()
            return Input(fields[int(position) - 1]) if position <= len(fields) else UNSET
        if self._line is None:
            self._line = Input(text(self._variables["v_OFS"]).join(self.fields()))
        return self._line

    def set_field(self, position: float, value: Value) -> Value:
        if position:
            self.set_count(max(position, len(self.fields())))
            self.fields()[int(position) - 1] = text(value)
        else:
            self._line, self._fields, self._separator = text(value), None, self._variables["v_FS"]
        return value

    def set_count(self, count: Value) -> Value:
        size = int(number(count))
        self._fields, self._line = (self.fields() + [""] * size)[:size], None
        return count

    def match(self, line: str, regex: re.Pattern[str], groups: Array | None = None) -> int:
        found = regex.search(line)
        start = found.start() + 1 if found else 0
        self._variables.update(v_RSTART=start, v_RLENGTH=len(found[0]) if found else -1)
        if groups is not None:
            groups.clear()
            groups.update(
                (str(n), Input(part)) for n, part in enumerate([found[0], *found.groups("")] if found else [])
            )
        return start

    @staticmethod
    def length(value: Value | Array) -> int:
        return len(value if isinstance(value, Array) else text(value))

    @staticmethod
    def now() -> int:
        return int(time.time())

    @staticmethod
    def strftime(template: str = "%c", seconds: float | None = None) -> str:
        return time.strftime(template, time.gmtime(seconds))

    @staticmethod
    def missing(source: object) -> int:
        return -(source is None)

    def lines_of(self, path: str) -> Iterator[Input] | None:
        if path not in self._sources:
            try:
                self._sources[path] = map(Input, self._split(read(path)))
            except OSError:
                return None
        return self._sources[path]

    def output_of(self, line: str) -> Iterator[Input] | None:
        if line not in self._sources:
            self.system(line, {1: (output := Stream())})
            self._sources[line] = map(Input, self._split(output.content()))
        return self._sources[line]

    def system(self, line: str, streams: dict[int, Stream] | None = None) -> int:
        self.flush()
        return context().run(["sh", "-c", line], None, streams or {})

    def target(self, mode: str, name: str) -> list[str]:
        return self.output if name == "/dev/stdout" else self._targets.setdefault(name, (mode, []))[1]

    def close(self, name: str) -> None:
        self._sources.pop(name, None)
        mode, parts = self._targets.pop(name, ("", []))
        if mode == "|":
            self.system(name, {0: Stream(encode("".join(parts)))})
        elif mode:
            write(name, encode("".join(parts)), "wb" if mode == ">" else "ab")

    def flush(self) -> None:
        sys.stdout.write("".join(self.output))
        self.output.clear()

    def finish(self) -> None:
        self.flush()
        for name in list(self._targets):
            self.close(name)


@lru_cache(64)
def _compile(source: str) -> tuple[CodeType, set[str], set[str]]:
    translator = Translator(source)
    return compile(translator.program(), "awk", "exec"), translator.names, translator.arrays


def awk(args: list[str]) -> int:
    options = Options(args, "-F= -v= -f=", mixed=False)
    operands = options.operands
    code, names, arrays = _compile("\n".join(decode(read(path)) for path in options.all("f")) or operands.pop(0))
    variables: dict[str, Any] = {**vars(values), "math": math, "random": random, "Exit": Exit}
    variables |= {name: Array() if name in arrays else UNSET for name in names}
    variables |= {f"v_{name}": value for name, value in _PRESET.items()}
    variables["v_ENVIRON"] = Array({name: Input(value) for name, value in context().environment().items()})
    variables["v_ARGV"] = Array({str(n): Input(arg) for n, arg in enumerate(["awk", *operands])})
    variables["v_ARGC"] = len(operands) + 1
    machine = variables["r"] = Machine(variables, operands)
    for written in [f"FS={it}" for it in options.all("F")] + options.all("v"):
        machine.assign(written)
    exec(code, variables)

    def read_all() -> None:
        variables.get("begin", int)()
        rules = variables.get("rules", int)
        for record in machine.records if "rules" in variables or "end" in variables else ():
            machine.set_field(0, record)
            rules()

    status = 0
    try:
        for part in (read_all, variables.get("end", int)):
            try:
                part()
            except Exit as ending:
                status = status if ending.args[0] is UNSET else int(number(ending.args[0]))
    finally:
        machine.finish()
    return status
