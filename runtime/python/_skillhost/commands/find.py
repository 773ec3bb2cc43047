"""`find`."""

import itertools
import math
import os
import re
import sys
import time
from collections.abc import Callable

from .. import patterns
from ..streams import unescape
from .options import context, for_each

_Test = Callable[[str], object]
_SIZES = {"c": 1, "k": 2**10, "M": 2**20, "G": 2**30}


def _compared(written: str, measure: Callable[[str], int]) -> _Test:
    bound, sign = abs(int(written)), {"+": 1, "-": -1}.get(written[0], 0)
    return lambda path: (measure(path) > bound) - (measure(path) < bound) == sign


def _printed(template: str, path: str) -> bool:
    status = os.stat(path)
    facts = {"%p": path, "%f": os.path.basename(path), "%h": os.path.dirname(path), "%P": path.partition("/")[2]}
    facts |= {"%s": str(status.st_size), "%T@": f"{status.st_mtime:.10f}", "%y": "fd"[os.path.isdir(path)], "%%": "%"}
    sys.stdout.write(re.sub("%T@|%.", lambda found: facts.get(found[0], found[0]), template))
    return True


class _Search:
    def __init__(self, words: list[str]) -> None:
        self._words = ["", *reversed(words)]
        self._depths = {"-mindepth": 0, "-maxdepth": sys.maxsize}
        self._pruned: set[str] = set()
        self._has_action = self._is_depth_first = self._has_quit = False
        #: The commands of `-exec ... +`, which grow by each path.
        self.batches: list[tuple[list[str], list[str]]] = []
        self._test = self._either()

    def _either(self) -> _Test:
        tests = []
        while self._words[-1] not in ("", ")", "-o", "-or"):
            tests.append(self._primary(self._words.pop()))
        other = self._either() if self._words[-1] in ("-o", "-or") and self._words.pop() else None
        return lambda path: all(test(path) for test in tests) or (other and other(path))

    def _execution(self) -> _Test:
        words = []
        while (word := self._words.pop()) not in (";", "+"):
            words.append(word)
        if word == ";":
            return lambda path: context().run([it.replace("{}", path) for it in words], None, {}) == 0
        self.batches.append((words[:-1], []))
        add = self.batches[-1][1].append
        return lambda path: not add(path)

    def _prune(self, path: str) -> bool:
        self._pruned.add(path)
        return True

    def _primary(self, word: str) -> _Test:
        self._has_action |= word in ("-print", "-print0", "-printf", "-exec", "-delete")
        self._is_depth_first |= word in ("-depth", "-delete")
        plain: dict[str, _Test] = {
            **dict.fromkeys(("-a", "-and", "-depth", "-readable", "-executable", "-true"), bool),
            "-print": lambda path: _printed("%p\n", path),
            "-print0": lambda path: _printed("%p\0", path),
            "-empty": lambda path: not (os.listdir(path) if os.path.isdir(path) else os.path.getsize(path)),
            "-delete": lambda path: (os.rmdir if os.path.isdir(path) else os.remove)(path) is None,
            "-prune": self._prune,
            "-quit": lambda path: vars(self).update(_has_quit=True),
        }
        if word in plain:
            return plain[word]
        if word in ("!", "-not"):
            inner = self._primary(self._words.pop())
            return lambda path: not inner(path)
        if word == "(":
            return (self._either(), self._words.pop())[0]
        return self._execution() if word == "-exec" else self._with_value(word, self._words.pop())

    def _with_value(self, word: str, value: str) -> _Test:
        flags = re.IGNORECASE if word.startswith("-i") else 0
        match word:
            case "-name" | "-iname":
                return lambda path: patterns.matches(value, os.path.basename(path), flags)
            case "-path" | "-ipath" | "-wholename":
                return lambda path: patterns.matches(value, path, flags)
            case "-type":
                return lambda path: "fd"[os.path.isdir(path)] in value
            case "-newer":
                return lambda path: os.path.getmtime(path) > os.path.getmtime(value)
            case "-mtime" | "-mmin":
                return _compared(
                    value, lambda path: int(time.time() - os.path.getmtime(path)) // (60 if word == "-mmin" else 86400)
                )
            case "-size":
                return _compared(
                    value.rstrip("ckMG"), lambda path: math.ceil(os.path.getsize(path) / _SIZES.get(value[-1], 512))
                )
            case "-printf":
                return lambda path: _printed(unescape(value), path)
            case "-mindepth" | "-maxdepth":
                self._depths[word] = int(value)
                return bool
        raise ValueError(f"{word} does not work in this sandbox")

    def _visit(self, path: str, depth: int) -> None:
        if not self._has_quit and depth >= self._depths["-mindepth"] and self._test(path) and not self._has_action:
            print(path)

    def walk(self, path: str, depth: int = 0) -> None:
        os.stat(path)
        if not self._is_depth_first:
            self._visit(path, depth)
        if os.path.isdir(path) and path not in self._pruned and depth < self._depths["-maxdepth"]:
            for name in sorted(os.listdir(path)):
                self.walk(os.path.join(path, name), depth + 1)
        if self._is_depth_first:
            self._visit(path, depth)


def find(args: list[str]) -> int:
    args = args[args[:1] in (["-L"], ["-P"], ["-H"]) :]
    roots = list(itertools.takewhile(lambda arg: arg[:1] not in ("-", "(", "!"), args))
    search = _Search(args[len(roots) :])
    for_each(roots or ["."], search.walk)
    statuses = [context().run(command + paths, None, {}) for command, paths in search.batches if paths]
    return int(any(statuses))
