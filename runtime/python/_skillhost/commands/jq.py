"""`jq`'s command line. The language is purejq's."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any

from ..streams import decode
from .options import Options, contents, context, lines_of, read

_KNOWN = """--null-input|-n --raw-output|-r --join-output|-j --compact-output|-c --slurp|-s --raw-input|-R --sort-keys|-S
--ascii-output|-a --exit-status|-e --from-file|-f --tab --indent= --args --jsonargs --monochrome-output|-M
--color-output|-C --unbuffered --version"""
_BLANKS = re.compile(r"[\s\ufeff]*")
_library: Any = import_module("purejq")
_compile = lru_cache(128)(_library.compile)


def _values(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(strict=False), 0
    while (blanks := _BLANKS.match(text, position)) and blanks.end() < len(text):
        value, position = decoder.raw_decode(text, blanks.end())
        yield value


def _named(args: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Takes out the options that have two values."""
    readers: dict[str, Callable[[str], Any]] = {
        "--arg": str,
        "--argjson": json.loads,
        "--rawfile": lambda path: decode(read(path)),
        "--slurpfile": lambda path: list(_values(decode(read(path)))),
    }
    named, rest, words = {}, [], iter(args)
    for word in words:
        if word in readers:
            name = next(words)
            named[name] = readers[word](next(words))
        else:
            rest.append(word)
    return named, rest


def _inputs(paths: list[str], options: Options) -> Iterator[Any]:
    if "R" in options and "s" not in options:
        yield from lines_of(paths)
        return
    texts = [decode(content) for _, content in contents(paths)]
    values = (value for text in texts for value in _values(text))
    yield from ["".join(texts) if "R" in options else list(values)] if "s" in options else values


def _text(value: Any, options: Options) -> str:
    style, indent = {"sort_keys": "S" in options, "ascii": "a" in options}, int(options.get("indent", "2"))
    if isinstance(value, str) and ("r" in options or "j" in options):
        return value
    if "c" in options or not indent:
        return str(_library.encode(value, **style))
    return str(_library.encode_pretty(value, indent=indent, tab="tab" in options, **style))


def jq(args: list[str]) -> int:
    named, args = _named(args)
    options = Options(args, _KNOWN)
    if "version" in options:
        print("jq-1.7.1")
        return 0
    source, *paths = options.operands or ["."]
    positional = paths if "args" in options else list(map(json.loads, paths)) if "jsonargs" in options else []
    inputs, env = _inputs([] if positional else paths, options), context().environment()
    variables = {**named, "ENV": env, "ARGS": {"named": named, "positional": positional}}
    status, last, own_env = 0, [], os.environ
    try:
        program = _compile(decode(read(source)) if "f" in options else source)
        vars(os)["environ"] = env
        for value in [None] if "n" in options else inputs:
            try:
                for result in program.run(value, inputs=inputs, vars=variables):
                    sys.stdout.write(_text(result, options) + "\n" * ("j" not in options))
                    last = [result]
            except _library.JqError as error:
                print(f"jq: error: {error}", file=sys.stderr)
                status = 5
    except _library.Halt as halt:
        sys.stderr.write(
            halt.payload
            if isinstance(halt.payload, str)
            else ""
            if halt.payload is None
            else f"{_library.encode(halt.payload)}\n"
        )
        return int(halt.code)
    except (_library.JqParseError, json.JSONDecodeError) as error:
        is_input = isinstance(error, json.JSONDecodeError)
        print(f"jq: {'parse error' if is_input else 'error'}: {error}", file=sys.stderr)
        return 5 if is_input else 3
    finally:
        vars(os)["environ"] = own_env
    return status or ((int(last[0] is None or last[0] is False) if last else 4) if "e" in options else 0)
