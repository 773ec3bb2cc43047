"""The `python3` command: its options, and how a program starts and ends."""

import atexit
import builtins
import contextlib
import gc
import io
import os
import platform
import random
import runpy
import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from types import ModuleType, TracebackType
from typing import Any

from . import threads

#: What CPython has imported before it reads a script, so that no module of the script's can take its place.
_AT_START = {"abc", "codecs", "encodings", "io", "os", "site", "stat", *sys.builtin_module_names}


def enter(env: dict[str, str], cwd: str) -> None:
    """Replaces what the snapshot remembers of the machine that made it."""
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    random.seed()
    # Standard output is a pipe.
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=False)


def _search_first(folder: str) -> None:
    folders = [folder, *filter(None, os.environ.get("PYTHONPATH", "").split(":"))]
    sys.path[:0] = folders
    # Agents often run a script that imports from its bundle's root.
    sys.path.append("/workspace")
    own = {name.removesuffix(".py") for folder in folders if os.path.isdir(folder or ".") for name in _modules(folder)}
    shadowed = (own & sys.modules.keys()) - _AT_START - {"__main__"}
    for name in [name for name in sys.modules if name.partition(".")[0] in shadowed] if shadowed else ():
        del sys.modules[name]


def _modules(folder: str) -> list[str]:
    def is_module(name: str) -> bool:
        return name.endswith(".py") or (
            name in sys.modules and os.path.exists(os.path.join(folder, name, "__init__.py"))
        )

    return list(filter(is_module, os.listdir(folder or ".")))


def _execute(source: bytes | str, name: str) -> None:
    exec(compile(source, name, "exec", dont_inherit=True), vars(sys.modules["__main__"]))


def python(args: list[str]) -> int:
    sys.modules["__main__"] = main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    while args and args[0].startswith("-") and args[0] != "-":
        option = args.pop(0)
        if option in ("-V", "--version"):
            print("Python", platform.python_version())
            return 0
        letters = option[1:].lstrip("bBEIOPqsSuv")
        if letters[:1] not in ("", "c", "m", "W", "X") or (letters in ("c", "m", "W", "X") and not args):
            print(f"python3: {option} is not an option here, or lacks its value; use -c, -m or a file", file=sys.stderr)
            return 2
        value = letters and (letters[1:] or args.pop(0))
        if letters[:1] in ("c", "m"):
            sys.argv = [f"-{letters[0]}", *args]
            return _run_code(value) if letters[0] == "c" else _run_module(value)
    sys.argv = args or [""]
    return _run_code(sys.stdin.buffer.read(), "<stdin>") if sys.argv[0] in ("", "-") else _run_file(sys.argv[0])


def _run_code(source: bytes | str, name: str = "<string>") -> int:
    _search_first("")
    _execute(source, name)
    return 0


def _run_module(name: str) -> int:
    if name in ("pip", "venv"):
        main: Callable[[list[str]], int] = getattr(import_module("_skillhost.commands.packages"), name)
        return main(sys.argv[1:])
    _search_first(os.getcwd())
    vars(runpy)["_run_module_as_main"](name)
    return 0


def _run_file(typed: str) -> int:
    path = os.path.abspath(typed)
    if os.path.isdir(path):
        _search_first(path)
        path += "/__main__.py"
    else:
        _search_first(os.path.dirname(path))
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        print(f"python3: can't open file {path!r}: {error.strerror}", file=sys.stderr)
        return 2
    sys.modules["__main__"].__file__ = path
    _execute(source, path)
    return 0


def _own_frames(frames: TracebackType | None) -> TracebackType | None:
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(("_skillhost", "python_entry")):
        frames = frames.tb_next
    return frames


def _report(error: BaseException) -> int:
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return error.code or 0
        print(error.code, file=sys.stderr)
        return 1
    error = error.with_traceback(_own_frames(error.__traceback__))
    if sys.excepthook is sys.__excepthook__:
        traceback.print_exception(error)
    else:
        sys.excepthook(type(error), error, error.__traceback__)
    if isinstance(error, ModuleNotFoundError):
        print("Packages cannot be installed in this sandbox. `pip list` shows those that it has.", file=sys.stderr)
    return 1


def run_to_end(main: Callable[[], int]) -> int:
    """Does what CPython does after a program, so that files which it left open are written."""
    try:
        code = main()
    except BaseException as error:
        code = _report(error)
    threads.join_all()
    atexit._run_exitfuncs()
    vars(sys.modules["__main__"]).clear()
    left_open = [file for file in gc.get_objects() if type(file) in (io.TextIOWrapper, io.BufferedWriter)]
    for file in filter(None, (*left_open, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
        try:
            with contextlib.suppress(ValueError, AttributeError):
                file.flush()
        except OSError as error:
            os.write(2, f"python3: cannot write all output: {error}\n".encode())
            code = code or 120
    return code & 0xFF
