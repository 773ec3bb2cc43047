"""The small commands on lines and bytes."""

import difflib
import itertools
import re
import string
import sys
import textwrap

from ..streams import decode, encode, unescape
from .options import Main, Options, contents, for_each, lines_of, print_lines, read, split_lines, write

_CLASSES = {
    "alnum": string.digits + string.ascii_letters,
    "alpha": string.ascii_letters,
    "digit": string.digits,
    "lower": string.ascii_lowercase,
    "upper": string.ascii_uppercase,
    "punct": string.punctuation,
    "space": string.whitespace,
    "blank": " \t",
    "xdigit": string.hexdigits,
    "print": "".join(map(chr, range(32, 127))),
    "graph": "".join(map(chr, range(33, 127))),
    "cntrl": "".join(map(chr, [*range(32), 127])),
}


def _cat(args: list[str]) -> None:
    options = Options(args, "-n -u")
    content = b"".join(content for _, content in contents(options.operands))
    if "n" in options:
        print_lines(f"{number:6}\t{line}" for number, line in enumerate(split_lines(content), 1))
    else:
        write("-", content)


def _ends(is_head: bool) -> Main:
    def ends(args: list[str]) -> None:
        is_count = [
            re.fullmatch(r"-\d+", arg) and before not in ("-n", "-c")
            for before, arg in zip(["", *args], args, strict=False)
        ]
        args = [f"-n{arg[1:]}" if count else arg for arg, count in zip(args, is_count, strict=True)]
        options = Options(args, "-n|--lines= -c|--bytes= -q")
        written = options.get("bytes") or options.get("lines", "10")
        count = int(written.rstrip("kKM")) * {"k": 2**10, "K": 2**10, "M": 2**20}.get(written[-1], 1)
        part = (
            slice(count)
            if is_head
            else slice(max(count - 1, 0), None)
            if written[0] == "+"
            else slice(-abs(count), None if count else 0)
        )
        for number, (path, content) in enumerate(contents(options.operands)):
            if len(options.operands) > 1 and "q" not in options:
                print("\n" * bool(number) + f"==> {path} <==")
            write("-", content[part] if "bytes" in options else b"".join(re.findall(b"[^\n]*\n|[^\n]+", content)[part]))

    return ends


def _wc(args: list[str]) -> None:
    options = Options(args, "-l|--lines -w|--words -m|--chars -c|--bytes")
    counters = {
        "lines": lambda it: it.count(b"\n"),
        "words": lambda it: len(it.split()),
        "chars": lambda it: len(decode(it)),
        "bytes": len,
    }
    chosen = [name for name in counters if name in options] or ["lines", "words", "bytes"]
    rows = [([counters[name](content) for name in chosen], path) for path, content in contents(options.operands)]
    if len(rows) > 1:
        rows.append(([sum(column) for column in zip(*(counts for counts, _ in rows), strict=True)], "total"))
    width = max((len(str(count)) for counts, _ in rows for count in counts), default=0)
    print_lines(" ".join([*(f"{count:{width}}" for count in counts), *[path] * (path != "-")]) for counts, path in rows)


def _cut(args: list[str]) -> None:
    options = Options(args, "-d|--delimiter= -f|--fields= -b|-c|--characters= -s --complement --output-delimiter=")
    bounds = [part.partition("-") for part in (options.get("fields") or options.get("characters")).split(",")]
    spans = [range(int(low or 1) - 1, int(high or sys.maxsize) if dash else int(low)) for low, dash, high in bounds]
    kept: dict[int, list[int]] = {}

    def pick(parts: list[str]) -> list[str]:
        if len(parts) not in kept:
            kept[len(parts)] = [
                n for n in range(len(parts)) if any(n in span for span in spans) != ("complement" in options)
            ]
        return [parts[n] for n in kept[len(parts)]]

    delimiter, lines = options.get("delimiter", "\t"), lines_of(options.operands)
    if "fields" not in options:
        print_lines("".join(pick(list(line))) for line in lines)
        return
    joiner, lines = (
        options.get("output-delimiter", delimiter),
        [it for it in lines if delimiter in it] if "s" in options else lines,
    )
    print_lines(joiner.join(pick(line.split(delimiter))) if delimiter in line else line for line in lines)


def _letters(written: str) -> bytes:
    """A dash that was escaped stands for itself."""
    text = encode(unescape(written.replace("\\-", "\0-\0"), plain=string.punctuation))
    text = re.sub(rb"\[:(\w+):\]", lambda found: _CLASSES[found[1].decode()].encode().replace(b"-", b"\0-\0"), text)
    return re.sub(
        rb"\0-\0|(.)-(.)", lambda it: bytes(range(it[1][0], it[2][0] + 1)) if it[1] else b"-", text, flags=re.DOTALL
    )


def _tr(args: list[str]) -> None:
    options = Options(args, "-C|-c|--complement -d|--delete -s|--squeeze-repeats", mixed=False)
    sets, content = list(map(_letters, options.operands)), read("-")
    if "complement" in options:
        sets[0] = bytes(byte for byte in range(256) if byte not in sets[0])
    if "delete" in options:
        content = content.translate(None, sets[0])
    elif len(sets) > 1:
        content = content.translate(bytes.maketrans(sets[0], sets[1].ljust(len(sets[0]), sets[1][-1:])[: len(sets[0])]))
    if "squeeze-repeats" in options:
        content = re.sub(b"([%s])\\1+" % re.escape(sets[-1]), rb"\1", content)
    write("-", content)


def _tee(args: list[str]) -> None:
    options, content = Options(args, "-a|--append"), read("-")
    for_each([*options.operands, "-"], lambda path: write(path, content, "ab" if "append" in options else "wb"))


def _paste(args: list[str]) -> None:
    options = Options(args, "-s -d=")
    paths, marks = options.operands or ["-"], unescape(options.get("d", "\t")) or [""]
    piped = lines_of([]) if "-" in paths else []
    shares = (piped[start :: paths.count("-")] for start in itertools.count())
    columns = [next(shares) if path == "-" else lines_of([path]) for path in paths]
    for row in columns if "s" in options else itertools.zip_longest(*columns, fillvalue=""):
        print(
            "".join(mark + cell for mark, cell in zip(itertools.chain([""], itertools.cycle(marks)), row, strict=False))
        )


def _nl(args: list[str]) -> None:
    options, numbers = Options(args, "-b= -s= -w="), itertools.count(1)
    width, mark = int(options.get("w", "6")), options.get("s", "\t")
    is_all = options.get("b") == "a"
    print_lines(f"{next(numbers):{width}}{mark}{line}" if line or is_all else "" for line in lines_of(options.operands))


def _fold(args: list[str]) -> None:
    options = Options(args, "-s -w=")
    width = int(options.get("w", "80"))
    for line in lines_of(options.operands):
        parts = (
            textwrap.wrap(line, width)
            if "s" in options
            else [line[at : at + width] for at in range(0, len(line), width)]
        )
        print_lines(parts or [""])


def _column(args: list[str]) -> None:
    options = Options(args, "-t -s=")
    rows = [line.split(options.get("s") or None) for line in lines_of(options.operands) if line]
    widths = [max(map(len, column)) for column in itertools.zip_longest(*rows, fillvalue="")]
    print_lines("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _comm(args: list[str]) -> None:
    options = Options(args, "-1 -2 -3")
    first, second = (set(lines_of([path])) for path in options.operands)
    shown = [column for column in "123" if column not in options]
    columns = ((line, str((line in first) + 2 * (line in second))) for line in sorted(first | second))
    print_lines("\t" * shown.index(column) + line for line, column in columns if column in shown)


def _diff(args: list[str]) -> int:
    """It always writes the unified form."""
    options = Options(args, "-u -U= -q|--brief")
    names = options.operands
    first, second = (decode(read(path)).splitlines(keepends=True) for path in names)
    if first != second and "brief" in options:
        print(f"Files {names[0]} and {names[1]} differ")
    elif first != second:
        print_lines(
            line.removesuffix("\n")
            for line in difflib.unified_diff(first, second, names[0], names[1], n=int(options.get("U", "3")))
        )
    return int(first != second)


def _cmp(args: list[str]) -> int:
    options = Options(args, "-s|--quiet|--silent")
    first, second = options.operands
    differ = read(first) != read(second)
    if differ and "silent" not in options:
        print(f"{first} {second} differ")
    return int(differ)


COMMANDS: dict[str, Main] = {
    "cat": _cat,
    "cmp": _cmp,
    "column": _column,
    "comm": _comm,
    "cut": _cut,
    "diff": _diff,
    "fold": _fold,
    "head": _ends(True),
    "tail": _ends(False),
    "nl": _nl,
    "paste": _paste,
    "tee": _tee,
    "tr": _tr,
    "wc": _wc,
    "rev": lambda args: print_lines(line[::-1] for line in lines_of(args)),
    "tac": lambda args: print_lines(lines_of(args)[::-1]),
    # The next command of a pipeline starts only when this has ended.
    "yes": lambda args: print_lines([" ".join(args) or "y"] * 10_000),
}
