"""`grep`."""

import os
import re
from collections.abc import Iterator

from .. import patterns
from .options import Options, context, lines_of, print_lines, read, split_lines

_KNOWN = """--extended-regexp|-E --fixed-strings|-F --perl-regexp|-P -G --regexp|-e= --file|-f= --ignore-case|-i
--invert-match|-v --word-regexp|-w --line-regexp|-x --count|-c --files-with-matches|-l -L --max-count|-m=
--only-matching|-o --quiet|--silent|-q -s -H --no-filename|-h --line-number|-n -A= -B= -C= --recursive|-R|-r -a -I -z
--null|-Z --include= --exclude= --exclude-dir= --line-buffered"""


def _regex(options: Options) -> re.Pattern[str]:
    written = options.all("e") + (lines_of(options.all("f")) if "f" in options else [])
    written = written if "e" in options or "f" in options else [options.operands.pop(0)]

    def translate(pattern: str) -> str:
        if "P" in options:
            return re.sub(r"\(\?<(?=\w)", "(?P<", pattern).replace("\\K", "(?P<kept>)", 1)
        return re.escape(pattern) if "F" in options else patterns.from_posix(pattern, "E" in options)

    either = "|".join(translate(line) for pattern in written for line in pattern.split("\n")) if written else "(?!)"
    whole = f"^(?:{either})$" if "x" in options else rf"(?<!\w)(?:{either})(?!\w)" if "w" in options else either
    return re.compile(whole, re.IGNORECASE if "i" in options else 0)


def _files(path: str, options: Options) -> Iterator[str]:
    def is_listed(kind: str) -> bool:
        return any(patterns.matches(pattern, os.path.basename(path)) for pattern in options.all(kind))

    if "r" in options and os.path.isdir(path or "."):
        for name in () if is_listed("exclude-dir") else sorted(os.listdir(path or ".")):
            yield from _files(os.path.join(path, name), options)
    elif not is_listed("exclude") and ("include" not in options or is_listed("include")):
        yield path


def _shown(lines: list[str], hits: list[int], label: str, regex: re.Pattern[str], options: Options) -> Iterator[str]:
    def prefix(number: int, mark: str) -> str:
        return (label and label + mark) + (f"{number + 1}{mark}" if "n" in options else "")

    if "o" in options:
        start = "kept" if "kept" in regex.groupindex else 0
        parts = ((n, lines[n][found.start(start) : found.end()]) for n in hits for found in regex.finditer(lines[n]))
        yield from (prefix(number, ":") + part for number, part in parts if part)
        return
    before, after = (int(options.get(name, options.get("C", "0"))) for name in "BA")
    matched, done = set(hits), 0
    for hit in hits:
        if (before or after) and 0 < done < hit - before:
            yield "--"
        for number in range(max(hit - before, done), done := min(hit + after + 1, len(lines))):
            yield prefix(number, ":" if number in matched else "-") + lines[number]


def grep(args: list[str]) -> int:
    options = Options([arg for arg in args if not arg.startswith(("--color", "--colour"))], _KNOWN)
    regex, is_found, end = _regex(options), False, "\0" if "z" in options else "\n"
    roots = options.operands or ["" if "r" in options else "-"]
    names_files = "h" not in options and ("H" in options or len(roots) > 1 or os.path.isdir(roots[0] or "."))
    for path in (file for root in roots for file in _files(root, options)):
        try:
            lines = split_lines(read(path), end)
        except OSError as error:
            if "s" not in options:
                context().fail(error)
            continue
        wanted = "v" not in options
        hits = [n for n, found in enumerate(map(regex.search, lines)) if bool(found) == wanted]
        hits = hits[: int(options.get("m"))] if "m" in options else hits
        is_found |= bool(hits)
        if "q" in options:
            continue
        if "l" in options or "L" in options:
            print_lines([path] * (bool(hits) == ("l" in options)), "\0" if "Z" in options else "\n")
        elif "c" in options:
            print(f"{path}:" * names_files + str(len(hits)))
        else:
            print_lines(_shown(lines, hits, path * names_files, regex, options), end)
    if is_found and "q" in options:
        context().status = 0
    return context().status or int(not is_found)
