"""What every command has: options, files, and the shell that runs it."""

import getopt
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ..streams import Stream, decode, read_file

Main = Callable[[list[str]], int | None]


@dataclass
class Context:
    name: str
    environment: Callable[[], dict[str, str]]
    #: Runs another command, with this environment unless it is given one, and with any streams replaced.
    run: Callable[[list[str], dict[str, str] | None, dict[int, Stream]], int]
    #: Whether nothing in this process runs after it.
    is_last: bool
    status: int = 0

    def fail(self, problem: object) -> None:
        """Reports a problem, after which the command may go on."""
        if isinstance(problem, OSError) and problem.filename is not None:
            problem = f"{problem.filename}: {problem.strerror}"
        print(
            f"{self.name}: {'an argument is missing' if isinstance(problem, IndexError) else problem}", file=sys.stderr
        )
        self.status = 2 if self.name.endswith("grep") or self.name in ("ls", "awk", "sed", "jq", "diff") else 1


#: The commands that have begun, innermost last.
running: list[Context] = []


def context() -> Context:
    return running[-1]


@lru_cache
def _table(known: str) -> tuple[str, list[str], dict[str, str]]:
    short, long, canonical = "", [], {}
    for spec in known.split():
        names = spec.rstrip("=").split("|")
        for name in names:
            canonical[name] = names[-1].lstrip("-")
            if name.startswith("--"):
                long.append(name[2:] + "=" * spec.endswith("="))
            else:
                short += name[1] + ":" * spec.endswith("=")
    return short, long, canonical


class Options:
    """`known` lists each option's names, as in `-o|--output=`. One that ends with `=` takes a value."""

    def __init__(self, args: list[str], known: str, mixed: bool = True) -> None:
        """Unless they are `mixed`, the first operand ends the options."""
        short, long, canonical = _table(known)
        given, self.operands = (getopt.gnu_getopt if mixed else getopt.getopt)(args, short, long)
        #: In the order in which they were given, each under its last name.
        self.given = [(canonical[name], value) for name, value in given]
        self._last = dict(self.given)

    def __contains__(self, name: str) -> bool:
        return name in self._last

    def all(self, name: str) -> list[str]:
        return [value for given, value in self.given if given == name]

    def get(self, name: str, default: str = "") -> str:
        return self._last.get(name, default)


def read(path: str) -> bytes:
    return sys.stdin.buffer.read() if path in ("-", "/dev/stdin") else read_file(path)


def write(path: str, content: bytes, mode: str = "wb") -> None:
    if path in ("-", "/dev/stdout", "/dev/stderr"):
        (sys.stderr if path == "/dev/stderr" else sys.stdout).buffer.write(content)
    else:
        with open(path, mode) as file:
            file.write(content)


def each[T](paths: Iterable[str], work: Callable[[str], T]) -> Iterator[tuple[str, T]]:
    """A path that fails is reported and left out."""
    for path in paths:
        try:
            yield path, work(path)
        except OSError as error:
            context().fail(error)


def for_each(paths: Iterable[str], work: Callable[[str], object]) -> None:
    list(each(paths, work))


def contents(paths: list[str]) -> Iterator[tuple[str, bytes]]:
    return each(paths or ["-"], read)


def split_lines(content: bytes, end: str = "\n") -> list[str]:
    lines = decode(content).split(end)
    return lines if lines[-1] else lines[:-1]


def lines_of(paths: list[str], end: str = "\n") -> list[str]:
    return [line for _, content in contents(paths) for line in split_lines(content, end)]


def print_lines(lines: Iterable[str], end: str = "\n") -> None:
    sys.stdout.write(end.join([*lines, ""]))
