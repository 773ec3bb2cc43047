"""The standard library and the built-in packages, as bytecode in the interpreter's memory."""

import marshal
import os
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, ModuleType

STANDARD = "/python"
PACKAGES = "/usr/lib/python/site-packages"
#: The wheels that an operator has added. They are ordinary files.
ADDED = "/usr/lib/python/added"
#: Where the packages are while the snapshot is made: the second of the builder's search paths.
_BUILDING = "/1"
_LEFT_OUT = {"ensurepip", "idlelib", "pydoc_data", "test", "tkinter", "turtledemo"}
#: Imported once in the snapshot, so that no process pays for them.
_PRELOADED = """argparse asyncio base64 calendar collections configparser copy csv dataclasses datetime decimal difflib
email.message email.utils encodings.cp437 encodings.idna encodings.latin_1 encodings.ascii encodings.utf_8_sig enum
fnmatch fractions glob gzip hashlib hmac html.parser logging math mimetypes pathlib platform pprint random runpy
secrets shlex shutil sqlite3 statistics string tempfile textwrap traceback typing unicodedata urllib.request uuid
xml.dom.minidom xml.etree.ElementTree zipfile zoneinfo _strptime _colorize"""

_code: dict[str, bytes] = {}


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        code: CodeType = marshal.loads(_code[self.path])
        return code


class _Finder:
    """Stands for one folder of `sys.path`, so a script's own modules still come first."""

    def __init__(self, folder: str) -> None:
        if not f"{folder}/".startswith((f"{STANDARD}/", f"{PACKAGES}/")):
            raise ImportError(folder)
        self.folder = folder

    def find_spec(self, fullname: str, target: ModuleType | None = None, /) -> ModuleSpec | None:
        base = f"{self.folder}/{fullname.rpartition('.')[2]}"
        for path, inner in ((f"{base}/__init__.py", [base]), (f"{base}.py", None)):
            if path in _code:
                loader = _Loader(fullname, path)
                return spec_from_file_location(fullname, path, loader=loader, submodule_search_locations=inner)
        return None


def _sources(root: str) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if folder != root or name not in _LEFT_OUT]
        yield from (f"{folder}/{name}" for name in names if name.endswith(".py"))


def compile_libraries() -> None:
    with warnings.catch_warnings(action="ignore"):
        for source, folder in ((STANDARD, STANDARD), (_BUILDING, PACKAGES)):
            for file in _sources(source):
                path = folder + file.removeprefix(source)
                with open(file, "rb") as text:
                    _code[path] = marshal.dumps(compile(text.read(), path, "exec", dont_inherit=True))
    sys.path_hooks.insert(0, _Finder)
    sys.path_importer_cache.clear()
    sys.path[:0] = [STANDARD, PACKAGES]
    sys.dont_write_bytecode = True


def preload(modules: str, path: list[str]) -> None:
    """Imports these too, and then sets where the rest is looked for."""
    for name in f"{_PRELOADED} {modules}".split():
        import_module(name)
    sys.path[:] = path
    sys.path_importer_cache.clear()
