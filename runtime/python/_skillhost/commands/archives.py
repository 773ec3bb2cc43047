"""`zip`, `gzip` and `tar`."""

import gzip
import io
import os
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase

from .options import Main, Options, contents, read, write


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _split_exclusions(args: list[str]) -> tuple[list[str], list[str]]:
    at = args.index("-x") if "-x" in args else len(args)
    return args[:at], [pattern for pattern in args[at:] if pattern != "-x"]


def _files(path: str, options: Options) -> Iterator[str]:
    if os.path.isdir(path) and "r" in options:
        for name in sorted(os.listdir(path)):
            yield from _files(os.path.join(path, name), options)
    elif not os.path.isdir(path):
        yield os.path.normpath(path)


def zip_files(args: list[str]) -> int:
    args, excluded = _split_exclusions(args)
    options = Options(args, "-r -q -j -X -D -0 -1 -6 -9")
    name, *paths = options.operands
    name = name if "." in os.path.basename(name) else f"{name}.zip"
    found = [file for path in paths for file in _files(path, options) if not _matches(file, excluded)]
    added = {os.path.basename(file) if "j" in options else file: file for file in found if file != name}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_STORED if "0" in options else zipfile.ZIP_DEFLATED) as archive:
        if os.path.exists(name):
            with zipfile.ZipFile(name) as earlier:
                for entry in earlier.infolist():
                    if entry.filename not in added:
                        archive.writestr(entry, earlier.read(entry))
        for inner, file in added.items():
            archive.write(file, inner)
            if "q" not in options:
                print(f"  adding: {inner}")
    write(name, content.getvalue())
    return 0


def unzip(args: list[str]) -> int:
    args, excluded = _split_exclusions(args)
    options = Options(args, "-o -q -l -p -t -d=")
    name, *wanted = options.operands
    with zipfile.ZipFile(name) as archive:
        for entry in archive.infolist():
            if not _matches(entry.filename, wanted or ["*"]) or _matches(entry.filename, excluded):
                continue
            if "l" in options:
                print(f"{entry.file_size:9}  {entry.filename}")
            elif "p" in options or "t" in options:
                write("-" if "p" in options else os.devnull, archive.read(entry))
            else:
                path = archive.extract(entry, options.get("d") or None)
                if "q" not in options:
                    print(f"  inflating: {os.path.relpath(path)}")
    return 0


def tar(args: list[str]) -> int:
    if args and not args[0].startswith("-"):
        letters = args[0].replace("f", "") + "f" * ("f" in args[0])
        args = [f"-{letters}", *args[1:]]
    options = Options(args, "-c -x -t -v -p -z|--gzip -f|--file= -C|--directory= --exclude= --strip-components=")
    name, folder, excluded = options.get("file", "-"), options.get("directory", "."), options.all("exclude")

    def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if _matches(entry.name, excluded) or _matches(os.path.basename(entry.name), excluded):
            return None
        if "v" in options or "t" in options:
            print(entry.name + "/" * entry.isdir(), file=sys.stderr if name == "-" and "c" in options else sys.stdout)
        return entry

    if "c" in options:
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:gz" if "gzip" in options else "w") as archive:
            for path in options.operands:
                archive.add(os.path.join(folder, path), path, filter=keep)
        write(name, content.getvalue())
        return 0
    wanted = [pattern for path in options.operands for pattern in (path, f"{path.rstrip('/')}/*")] or ["*"]
    with tarfile.open(fileobj=io.BytesIO(read(name))) as archive:
        for entry in archive:
            inner = "/".join(entry.name.split("/")[int(options.get("strip-components", "0")) :])
            if _matches(entry.name, wanted) and keep(entry) and "x" in options and inner:
                archive.extract(entry.replace(name=inner), folder, filter="data")
    return 0


def _gzip(args: list[str]) -> None:
    options = Options(args, "-c|--stdout -d|--decompress -k|--keep -f -n -q -1 -6 -9")
    for path, content in contents(options.operands):
        target = path.removesuffix(".gz") if "decompress" in options else f"{path}.gz"
        if target == path != "-" and "stdout" not in options:
            raise ValueError(f"{path}: unknown suffix")
        is_piped = path == "-" or "stdout" in options
        write(
            "-" if is_piped else target,
            gzip.decompress(content) if "decompress" in options else gzip.compress(content, 6),
        )
        if not (is_piped or "keep" in options):
            os.remove(path)


COMMANDS: dict[str, Main] = {
    "gunzip": lambda args: _gzip(["-d", *args]),
    "gzip": _gzip,
    "tar": tar,
    "unzip": unzip,
    "zcat": lambda args: _gzip(["-dc", *args]),
    "zip": zip_files,
}
