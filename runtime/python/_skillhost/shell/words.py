"""Reading words: quotes, and everything that begins with `$`."""

import re
from abc import ABC, abstractmethod
from typing import NoReturn

from ..streams import unescape
from .syntax import Arithmetic, Node, Parameter, ParseError, Substitution, Text, Word

#: What ends a word outside quotes.
BREAKS = " \t\n;&|<>()"
_NAME = r"[A-Za-z_]\w*"
_BRACED = re.compile(rf"([#!](?![}}:]))?({_NAME}|\d+|[-@*#?$!])", re.ASCII)
_BARE = re.compile(rf"{_NAME}|[-@*#?$!\d]", re.ASCII)
_OPERATOR = re.compile(r":?[-=?+]|##?|%%?|/[/#%]?|\^\^?|,,?|[@:*]")
_ORDINARY = re.compile(r"[^\\'\"`$ \t\n;&|<>(){}/:\[\]]+")
_ANSI = re.compile(r"\$'((?:\\.|[^'\\])*)'", re.DOTALL)
_BACKQUOTED = re.compile(r"`((?:\\.|[^`\\])*)`", re.DOTALL)


class WordReader(ABC):
    def __init__(self, source: str) -> None:
        self.source, self.position = source, 0

    @abstractmethod
    def commands(self) -> Node:
        """Reads commands for as long as there are any."""

    def fail(self, problem: str = "") -> NoReturn:
        near = self.source[self.position :].partition("\n")[0][:30]
        problem = problem or (f"near `{near}'" if near else "unexpected end of file")
        raise ParseError(f"line {self.source.count(chr(10), 0, self.position) + 1}: syntax error: {problem}")

    def take(self, text: str) -> bool:
        found = self.source.startswith(text, self.position)
        self.position += len(text) * found
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.source, self.position):
            self.position = found.end()
        return found

    def close(self, text: str) -> None:
        if not self.take(text):
            self.fail(f"`{text}' is missing")

    def word(self, stops: str = BREAKS, is_quoted: bool = False, quotes: str = "'\"") -> Word:
        """Reads up to one of `stops`. `quotes` are those that still quote."""
        parts: Word = []
        depth = 0

        def add(text: str, quoted: bool) -> None:
            if parts and isinstance(last := parts[-1], Text) and last.is_quoted == quoted:
                last.value += text
            else:
                parts.append(Text(text, quoted))

        while letter := self.source[self.position : self.position + 1]:
            after = self.source[self.position + 1 : self.position + 2]
            if found := self.match(_ORDINARY):
                add(found[0], is_quoted)
            elif letter in "<>" and after == "(" and stops == BREAKS:
                self.position += 2
                parts.append(Substitution(self._inner_commands(), True, letter))
            elif self._opens_group(letter, stops, parts) or (depth and letter in ")]" and letter in f"){stops}"):
                depth += 1 if letter in "([" else -1
                self.position += 1
                add(letter, is_quoted)
            elif letter in stops and not depth:
                break
            elif letter == "\\":
                self.position += 2
                is_escape = not is_quoted or after in f"$`\\{stops}{quotes}"
                if after != "\n":
                    add(after if is_escape else letter + after, True)
            elif letter == "'" and letter in quotes:
                end = self.source.find("'", self.position + 1)
                if end < 0:
                    self.fail("a ' is not closed")
                add(self.source[self.position + 1 : end], True)
                self.position = end + 1
            elif '"' in quotes and (self.take('"') or self.take('$"')):
                parts += self.word('"', True, "") or [Text("", True)]
                self.close('"')
            elif "'" in quotes and (found := self.match(_ANSI)):
                add(unescape(found[1]), True)
            elif letter == "`":
                inner = (self.match(_BACKQUOTED) or self.fail("a ` is not closed"))[1]
                inner = re.sub(r'\\([$`\\"])' if is_quoted else r"\\([$`\\])", r"\1", inner)
                parts.append(Substitution(type(self)(inner).commands(), is_quoted))
            else:
                self.position += 1
                if letter == "$" and (part := self._expansion(is_quoted)):
                    parts.append(part)
                else:
                    add(letter, is_quoted)
        return parts

    @staticmethod
    def _opens_group(letter: str, stops: str, parts: Word) -> bool:
        """Whether it begins an inner subscript, a group of a regular expression, or one of an extended pattern."""
        if letter != "(":
            return letter == "[" and stops == "]"
        last = parts[-1] if parts else None
        is_marked = isinstance(last, Text) and not last.is_quoted and last.value[-1] in "?*+@!"
        return " " in stops and (is_marked or "(" not in stops)

    def _inner_commands(self) -> Node:
        body = self.commands()
        self.close(")")
        return body

    def arithmetic(self) -> str | None:
        """Reads what follows `((` up to its `))`, unless those turn out to be two subshells."""
        depth = 0
        for found in re.compile("[()]").finditer(self.source, self.position):
            depth += 1 if found[0] == "(" else -1
            if depth < 0:
                if not self.source.startswith("))", found.start()):
                    return None
                text, self.position = self.source[self.position : found.start()], found.start() + 2
                return text
        return None

    def expression(self, text: str) -> Word:
        return type(self)(text).word("", True, '"')

    def _expansion(self, is_quoted: bool) -> Parameter | Substitution | Arithmetic | None:
        start = self.position
        if self.take("((") and (text := self.arithmetic()) is not None:
            return Arithmetic(self.expression(text), is_quoted)
        self.position = start
        if self.take("("):
            return Substitution(self._inner_commands(), is_quoted)
        if self.take("{"):
            return self._parameter(is_quoted)
        found = self.match(_BARE)
        return Parameter(found[0], is_quoted) if found else None

    def _parameter(self, is_quoted: bool) -> Parameter:
        found = self.match(_BRACED)
        parameter = Parameter(found[2], is_quoted, found[1] or "") if found else Parameter("", is_quoted)
        if self.take("["):
            parameter.index = self.word("]")
            self.close("]")
        if found := self.match(_OPERATOR):
            operator = parameter.operator = found[0]
            separator = operator[0] if operator == ":" or operator[0] == "/" else ""
            is_value = is_quoted and operator[-1] in "-=?+"
            parameter.arguments = [self.word("}" + separator, is_value, '"' if is_value else "'\"")]
            if separator and self.take(separator):
                parameter.arguments.append(self.word("}"))
        # Bash reports a bad one only if it is reached, and scripts keep zsh's forms behind a test.
        if self.word("}"):
            parameter.name = ""
        self.close("}")
        return parameter
