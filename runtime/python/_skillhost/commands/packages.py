"""`pip` and `venv`, which install nothing but succeed when what they are asked for is here."""

import os
import platform
import re
import sys

from ..streams import read_file

_WITH_VALUE = {"-i", "--index-url", "--extra-index-url", "-t", "--target", "--python"}


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _wanted(args: list[str]) -> list[str]:
    lines = []
    for before, arg in zip(["", *args], args, strict=False):
        if before in ("-r", "--requirement"):
            lines += read_file(arg).decode("utf-8-sig").splitlines()
        elif before not in _WITH_VALUE:
            lines.append(arg)
    return [_normal(found[0]) for line in lines if (found := re.match(r"\w[\w.-]*", line.strip()))]


def pip(args: list[str]) -> int:
    listed = (
        name.removesuffix(".dist-info").rpartition("-")
        for folder in sys.path
        if os.path.isdir(folder)
        for name in os.listdir(folder)
        if name.endswith(".dist-info")
    )
    versions = {_normal(name): version for name, _, version in listed}
    command, *rest = args or ["list"]
    if command in ("-V", "--version"):
        print(f"pip 25.0 (python {platform.python_version()})")
        return 0
    if command not in ("install", "show"):
        print("\n".join(f"{name}=={version}" for name, version in sorted(versions.items())))
        return 0
    wanted = [name for name in _wanted(rest) if name not in ("pip", "setuptools", "wheel")]
    for name in wanted:
        if name in versions:
            print(f"Requirement already satisfied: {name} ({versions[name]})")
    if missing := [name for name in wanted if name not in versions]:
        print(
            f"pip: this sandbox lacks {', '.join(missing)}, and nothing can be installed while a command runs. "
            f"Use the standard library, or one of: {', '.join(sorted(versions))}",
            file=sys.stderr,
        )
    return 1 if missing else 0


def venv(args: list[str]) -> int:
    folder = os.path.join(next((arg for arg in args if not arg.startswith("-")), ".venv"), "bin")
    os.makedirs(folder, exist_ok=True)
    for name in ("activate", "python", "python3", "pip", "pip3"):
        with open(os.path.join(folder, name), "w") as script:
            script.write("" if name == "activate" else f'#!/bin/bash\n/usr/bin/{name} "$@"\n')
    return 0
