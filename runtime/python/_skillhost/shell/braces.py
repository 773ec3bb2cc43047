"""Brace expansion: `a{b,c}` and `{1..9}`."""

import re

from .syntax import Text, Word

_RANGE = re.compile(r"(-?\d+|[a-zA-Z])\.\.(-?\d+|[a-zA-Z])(?:\.\.-?(\d+))?")
_OPEN, _COMMA, _CLOSE = Text("{"), Text(","), Text("}")


def _range(inner: Word) -> list[Word]:
    found = len(inner) == 1 and isinstance(inner[0], Text) and _RANGE.fullmatch(inner[0].value)
    if not found or found[1].isalpha() != found[2].isalpha():
        return []
    ends = found[1], found[2]
    first, last = map(ord if found[1].isalpha() else int, ends)
    step = (int(found[3] or 1) or 1) * (1 if first <= last else -1)
    width = max(map(len, ends)) if any(re.match(r"-?0\d", end) for end in ends) else 0
    numbers = range(first, last + (1 if step > 0 else -1), step)
    return [[Text(chr(number) if found[1].isalpha() else f"{number:0{width}}")] for number in numbers]


def _expand(parts: Word) -> list[Word]:
    for start in (at for at, part in enumerate(parts) if part == _OPEN):
        depth = 0
        choices: list[Word] = [[]]
        for end, part in enumerate(parts[start + 1 :], start + 1):
            depth += (part == _OPEN) - (part == _CLOSE)
            if depth < 0:
                if choices := choices if len(choices) > 1 else _range(choices[0]):
                    return [parts[:start] + word for choice in choices for word in _expand(choice + parts[end + 1 :])]
                break
            if part == _COMMA and depth == 0:
                choices.append([])
            else:
                choices[-1].append(part)
    return [parts]


def expand_braces(word: Word) -> list[Word]:
    parts: Word = []
    for part in word:
        is_open = isinstance(part, Text) and not part.is_quoted and "{" in part.value
        if isinstance(part, Text) and not part.is_quoted and (is_open or _OPEN in parts):
            parts += [Text(piece) for piece in re.split("([{,}])", part.value) if piece]
        else:
            parts.append(part)
    return _expand(parts) if len(parts) > len(word) else [word]
