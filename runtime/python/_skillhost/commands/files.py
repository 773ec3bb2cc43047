"""The commands on files and their names. Files have no modes, owners or links."""

import mimetypes
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable

from ..streams import unescape
from .options import Main, Options, each, for_each, print_lines, read, write


def _human(size: float) -> str:
    unit = next((unit for unit in range(3) if size < 1024 ** (unit + 1)), 3)
    scaled = size / 1024**unit
    return f"{scaled:.{int(0 < unit and scaled < 10)}f}{' KMG'[unit]}".strip()


def _ls(args: list[str]) -> None:
    options = Options([it for it in args if not it.startswith("--color")], "-1 -a -A -d -F -h -l -p -r -R -S -t")

    def show(folder: str, names: list[str]) -> None:
        entries = [
            (name, os.stat(os.path.join(folder, name)), os.path.isdir(os.path.join(folder, name)))
            for name in sorted(names)
        ]
        entries.sort(key=lambda it: -it[1].st_mtime if "t" in options else -it[1].st_size if "S" in options else 0)
        for name, status, is_folder in entries[:: -1 if "r" in options else 1]:
            size, when = (
                _human(status.st_size) if "h" in options else status.st_size,
                time.strftime("%b %e %H:%M", time.gmtime(status.st_mtime)),
            )
            details = f"{'-d'[is_folder]}rwxr-xr-x 1 user user {size:>8} {when} " * ("l" in options)
            print(details + name + "/" * (is_folder and ("F" in options or "p" in options)))

    paths = [path for path, _ in each(options.operands or ["."], os.stat)]
    folders = [path for path in paths if os.path.isdir(path) and "d" not in options]
    show("", [path for path in paths if path not in folders])
    for folder in folders:
        names = [name for name in os.listdir(folder) if name[0] != "." or "a" in options or "A" in options]
        if len(options.operands) > 1 or "R" in options:
            print("\n" * (folder != paths[0]) + f"{folder}:")
        if "l" in options:
            print(f"total {len(names)}")
        show(folder, names + [".", ".."] * ("a" in options))
        inner = (os.path.join(folder, name) for name in sorted(names) if "R" in options)
        folders += filter(os.path.isdir, inner)


def _transfer(work: Callable[[str, str, Options], object]) -> Main:
    def transfer(args: list[str]) -> None:
        options = Options(args, "--recursive|-a|-R|-r --force|-f -n -p -u -v -L -T -t=")
        *sources, target = options.operands + options.all("t")
        if not sources or (len(sources) > 1 and not os.path.isdir(target)):
            raise ValueError(f"{target}: Not a directory" if sources else "the destination is missing")

        def one(source: str) -> None:
            is_inside = os.path.isdir(target) and "T" not in options
            path = os.path.join(target, os.path.basename(source.rstrip("/"))) if is_inside else target
            if not ("n" in options and os.path.exists(path)):
                work(source, path, options)

        for_each(sources, one)

    return transfer


def _copy(source: str, target: str, options: Options) -> None:
    if not (os.path.isdir(source) and "r" in options):
        write(target, read(source))
        return
    names = os.listdir(source)
    os.makedirs(target, exist_ok=True)
    for name in names:
        _copy(os.path.join(source, name), os.path.join(target, name), options)


def _rm(args: list[str]) -> None:
    options = Options(args, "--recursive|-R|-r --force|-f -v")
    paths = (path for path in options.operands if os.path.exists(path) or "f" not in options)
    for_each(paths, lambda path: shutil.rmtree(path) if os.path.isdir(path) and "r" in options else os.remove(path))


def _mkdir(args: list[str]) -> None:
    options = Options(args, "--parents|-p -m= -v")
    for_each(options.operands, lambda path: os.makedirs(path, exist_ok=True) if "p" in options else os.mkdir(path))


def _touch(args: list[str]) -> None:
    def touch(path: str) -> None:
        write(path, b"", "ab")
        os.utime(path)

    for_each(Options(args, "-a -m").operands, touch)


def _mktemp(args: list[str]) -> None:
    options = Options([it for it in args if it != "--tmpdir"], "--directory|-d -t -q -u --tmpdir|-p= --suffix=")
    template = [*options.operands, "tmp.XXXXXXXXXX"][0]
    is_plain = options.operands and not ("t" in options or "p" in options or "--tmpdir" in args)
    name = re.sub(
        "XXX+",
        lambda found: secrets.token_hex(32)[: len(found[0])],
        template if "XXX" in template else f"{template}.XXXXXX",
    )
    path = os.path.join("" if is_plain else options.get("p", "/tmp"), name + options.get("suffix"))
    if "d" in options:
        os.mkdir(path)
    elif "u" not in options:
        write(path, b"", "xb")
    print(path)


def _stat(args: list[str]) -> None:
    options = Options(args, "--format|-c= --printf= -L")
    template = unescape(options.get("printf")) or options.get("c", "%n: %s bytes, %F, modified %y") + "\n"
    for path, status in each(options.operands, os.stat):
        facts = {
            "n": path,
            "s": status.st_size,
            "i": status.st_ino,
            "a": 755,
            "U": "user",
            "G": "user",
            "u": 1000,
            "%": "%",
        }
        facts |= dict.fromkeys("WXYZ", int(status.st_mtime)) | {
            "F": "directory" if os.path.isdir(path) else "regular file"
        }
        facts |= dict.fromkeys("wxyz", time.strftime("%F %T.000000000 +0000", time.gmtime(status.st_mtime)))
        print(
            "".join(str(facts.get(it[1], "?")) if it[0] == "%" else it for it in re.findall("%.|[^%]+", template)),
            end="",
        )


def _du(args: list[str]) -> None:
    """It lists only what it is given, as with `-s`."""
    options = Options(args, "-s -h -k -m -b")

    def size(path: str) -> int:
        return (
            sum(size(os.path.join(path, name)) for name in os.listdir(path))
            if os.path.isdir(path)
            else os.path.getsize(path)
        )

    unit = 1 if "b" in options else 2**20 if "m" in options else 2**10
    print_lines(
        f"{_human(total) if 'h' in options else -(-total // unit)}\t{path}"
        for path, total in each(options.operands or ["."], size)
    )


def _file(args: list[str]) -> None:
    """It goes by the name."""
    options = Options(args, "--brief|-b -i|--mime|--mime-type")
    for path, _ in each(options.operands, os.stat):
        print(f"{path}: " * ("b" not in options) + (mimetypes.guess_type(path)[0] or "application/octet-stream"))


def _basename(args: list[str]) -> None:
    options = Options(args, "-a -s=")
    paths, suffix = (
        (options.operands, options.get("s")) if options.given else (options.operands[:1], "".join(options.operands[1:]))
    )
    names = (os.path.basename(path.rstrip("/")) or path[:1] for path in paths)
    print_lines(name.removesuffix(suffix) or name for name in names)


def _realpath(args: list[str]) -> None:
    options = Options(args, "-e -m -s -f -q --relative-to=")
    paths = (path for path, _ in each(options.operands, os.stat if "e" in options else str))
    print_lines(
        os.path.relpath(path, options.get("relative-to")) if "relative-to" in options else os.path.abspath(path)
        for path in paths
    )


def _ln(args: list[str]) -> None:
    raise ValueError("this sandbox has no links; use cp")


COMMANDS: dict[str, Main] = {
    "basename": _basename,
    "du": _du,
    "file": _file,
    "ln": _ln,
    "ls": _ls,
    "mkdir": _mkdir,
    "mktemp": _mktemp,
    "realpath": _realpath,
    "rm": _rm,
    "stat": _stat,
    "touch": _touch,
    **dict.fromkeys(("chmod", "chown"), lambda args: for_each([it for it in args[1:] if it[0] != "-"][-1:], os.stat)),
    "cp": _transfer(_copy),
    "dirname": lambda args: print_lines(
        os.path.dirname(it.rstrip("/") or it) or "." for it in Options(args, "").operands
    ),
    "mv": _transfer(lambda source, target, _: os.replace(source, target)),
    "readlink": lambda args: _realpath(args) if args[0] in ("-f", "-e", "-m") else 1,
    "rmdir": lambda args: for_each(Options(args, "").operands, os.rmdir),
}
