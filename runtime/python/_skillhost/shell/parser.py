"""Reading commands."""

import re
from collections.abc import Callable

from . import syntax
from .conditions import BINARY, UNARY
from .syntax import Assignment, Condition, Node, Parameter, Redirect, Sequence, Text, Word
from .words import BREAKS, WordReader

_END = r"(?=[\s;&|<>()]|\Z)"
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_OPENER = re.compile(rf"(?:if|while|until|for|case|function|\{{|\[\[){_END}")
_CLOSER = re.compile(rf"(?:then|elif|else|fi|do|done|esac|\}}){_END}|\)|;;|;&|\Z")
_BARE_WORD = re.compile(rf"[^\s;&|<>()]+{_END}")
_FUNCTION = re.compile(r"([\w:.@/-]+)[ \t]*\([ \t]*\)")
_REDIRECT = re.compile(r"(\d*)(<<<|<<-|<<|<&|<>|>>|>&|>\||&>>|&>|[<>](?!\())")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?=(?:\[(?:[^\[\]\n]|\[[^\]\n]*\])*\])?\+?=)", re.ASCII)
_KEY = re.compile(r"\[(?=[^\]\n]*\]=)")
_ARM_END = re.compile(r";;&|;;|;&")
_DECLARING = [[Text(name)] for name in ("declare", "export", "local", "readonly", "typeset")]


def parse(source: str) -> Node:
    """A script reads the same however it was saved."""
    parser = Parser(source.removeprefix("\ufeff").replace("\r\n", "\n"))
    tree = parser.commands()
    return tree if parser.position >= len(parser.source) else parser.fail()


class Parser(WordReader):
    def __init__(self, source: str) -> None:
        super().__init__(source)
        #: The here-documents that begin on the next line, each with its delimiter and whether that was quoted.
        self._documents: list[tuple[Redirect, str, bool]] = []
        self._counted = (0, 1)

    def _line(self) -> int:
        position, line = self._counted
        self._counted = (self.position, line + self.source.count("\n", position, self.position))
        return self._counted[1]

    def _operator(self, text: str) -> bool:
        self.match(_BLANKS)
        return self.take(text)

    def _keyword(self, text: str) -> bool:
        self.match(_BLANKS)
        found = _BARE_WORD.match(self.source, self.position)
        return found is not None and found[0] == text and self.take(text)

    def _expect(self, keyword: str) -> None:
        if not self._keyword(keyword):
            self.fail(f"`{keyword}' is missing")

    def _newlines(self) -> None:
        while self._operator("\n"):
            documents, self._documents = self._documents, []
            for document in documents:
                self._read_document(*document)

    def _read_document(self, redirect: Redirect, delimiter: str, is_literal: bool) -> None:
        indent = "\t*" if redirect.operator == "<<-" else ""
        end = re.compile(rf"^{indent}{re.escape(delimiter)}(?:\n|\Z|(?=\)))", re.MULTILINE)
        found = end.search(self.source, self.position)
        text = self.source[self.position : found.start() if found else None]
        self.position = found.end() if found else len(self.source)
        text = re.sub(r"(?m)^\t+", "", text) if indent else text
        redirect.target = [Text(text, True)] if is_literal else Parser(text).word("", True, "")

    def _next_word(self) -> Word:
        self.match(_BLANKS)
        return self.word()

    def commands(self) -> Node:
        commands = []
        self._newlines()
        while not _CLOSER.match(self.source, self.position):
            command = self._chain()
            if self._operator("&"):
                command = syntax.Subshell(command, is_background=True)
            elif not (
                _CLOSER.match(self.source, self.position) or self.source[self.position] == "\n" or self.take(";")
            ):
                self.fail()
            commands.append(command)
            self._newlines()
        return commands[0] if len(commands) == 1 else Sequence(commands)

    def _chain(self) -> Node:
        node = self._pipeline()
        while operator := next((it for it in ("&&", "||") if self._operator(it)), None):
            self._newlines()
            node = syntax.Chain(node, operator, self._pipeline())
        return node

    def _pipeline(self) -> Node:
        self._keyword("time")
        if self._keyword("!"):
            return syntax.Negated(self._pipeline())
        commands = [self._command()]
        while self.match(_BLANKS) and not self.source.startswith("||", self.position) and self.take("|"):
            if self.take("&"):
                commands[-1] = syntax.Redirected(commands[-1], [Redirect(2, ">&", [Text("1")])])
            self._newlines()
            commands.append(self._command())
        return commands[0] if len(commands) == 1 else syntax.Pipeline(commands)

    def _command(self) -> Node:
        self.match(_BLANKS)
        start = self.position
        node: Node
        if self.take("((") and (text := self.arithmetic()) is not None:
            node = syntax.Evaluation(self.expression(text))
        elif self.source.startswith("(", start):
            self.position = start + 1
            node = syntax.Subshell(self._inner_commands())
        elif found := self.match(_OPENER):
            node = _COMPOUND[found[0]](self)
        elif found := self.match(_FUNCTION):
            self._newlines()
            return syntax.Function(found[1], self._command())
        else:
            return self._simple()
        redirects = []
        while redirect := self._redirect():
            redirects.append(redirect)
        return syntax.Redirected(node, redirects) if redirects else node

    def _redirect(self) -> Redirect | None:
        self.match(_BLANKS)
        if not (found := self.match(_REDIRECT)):
            return None
        number, operator = found.groups()
        redirect = Redirect(int(number or operator[0] != "<"), operator, self._next_word() or self.fail())
        if operator in ("<<", "<<-"):
            texts = [part for part in redirect.target if isinstance(part, Text)]
            self._documents.append((redirect, "".join(it.value for it in texts), any(it.is_quoted for it in texts)))
        return redirect

    def _assignment(self) -> Assignment | None:
        if not (found := self.match(_ASSIGNMENT)):
            return None
        index = self._subscript() if self.take("[") else None
        assignment = Assignment(found[1], index, self.take("+"), [])
        self.close("=")
        if not self.take("("):
            assignment.value = self.word()
            return assignment
        assignment.elements = []
        self._newlines()
        while not self.take(")"):
            key = self._subscript() if self.match(_KEY) else None
            assignment.elements.append((key, self.word() if key and self.take("=") else self.word() or self.fail()))
            self._newlines()
        return assignment

    def _subscript(self) -> Word:
        index = self.word("]")
        self.close("]")
        return index

    def _simple(self) -> Node:
        command = syntax.Simple(self._line())
        while True:
            if redirect := self._redirect():
                command.redirects.append(redirect)
            elif not command.words and (assignment := self._assignment()):
                command.assignments.append(assignment)
            elif word := (command.words and command.words[0] in _DECLARING and self._assignment()) or self.word():
                command.words.append(word)
            else:
                return command if command.words or command.assignments or command.redirects else self.fail()

    def _until(self, keyword: str) -> Node:
        body = self.commands()
        self._expect(keyword)
        return body

    def _if(self) -> Node:
        condition, body = self._until("then"), self.commands()
        if self._keyword("elif"):
            return syntax.If(condition, body, self._if())
        self._keyword("else")
        return syntax.If(condition, body, self._until("fi"))

    def _loop_body(self) -> Node:
        self._operator(";")
        self._newlines()
        self._expect("do")
        return self._until("done")

    def _for(self) -> Node:
        if self._operator("(("):
            parts = (self.arithmetic() or "").split(";")
            start, test, step = (self.expression(it.strip() or "1") for it in parts) if len(parts) == 3 else self.fail()
            loop = syntax.Loop(syntax.Evaluation(test), self._loop_body(), step)
            return syntax.If(syntax.Evaluation([*start, Text(",1")]), loop, Sequence([]))
        name = (self.match(_BARE_WORD) or self.fail())[0]
        self._newlines()
        words: list[Word] = list(iter(self._next_word, [])) if self._keyword("in") else [[Parameter("@", True)]]
        return syntax.For(name, words, self._loop_body())

    def _case(self) -> Node:
        node = syntax.Case(self._next_word(), [])
        self._newlines()
        self._expect("in")
        self._newlines()
        while not self._keyword("esac"):
            self._operator("(")
            patterns = [self._next_word() or self.fail()]
            while self._operator("|"):
                patterns.append(self._next_word())
            self.close(")")
            body, end = self.commands(), self.match(_ARM_END)
            node.arms.append((patterns, body, end[0] if end else ";;"))
            self._newlines()
        return node

    def _function(self) -> Node:
        self.match(_BLANKS)
        name = self.match(_FUNCTION) or self.match(re.compile(r"([^\s{(]+)")) or self.fail()
        self._newlines()
        return syntax.Function(name[1], self._command())

    def _condition(self, operators: tuple[str, ...] = ("||", "&&")) -> Condition:
        if not operators:
            return self._comparison()
        node = self._condition(operators[1:])
        self._newlines()
        return Condition(operators[0], parts=[node, self._condition(operators)]) if self.take(operators[0]) else node

    def _comparison(self) -> Condition:
        self._newlines()
        if self._keyword("!"):
            return Condition("!", parts=[self._comparison()])
        if self.take("("):
            inner = self._condition()
            self.close(")")
            return inner
        if (found := _BARE_WORD.match(self.source, self.position)) and found[0] in UNARY and self.take(found[0]):
            return Condition(found[0], [self._next_word()])
        left = self.word() or self.fail()
        self.match(_BLANKS)
        found = re.compile(r"[<>]|\S+").match(self.source, self.position)
        if not (found and (found[0] in BINARY or found[0] == "=~") and self.take(found[0])):
            return Condition("-n", [left])
        self.match(_BLANKS)
        return Condition(found[0], [left, self.word(" \t\n)" if found[0] == "=~" else BREAKS) or self.fail()])

    def _test(self) -> Node:
        condition = self._condition()
        self._expect("]]")
        return condition


_COMPOUND: dict[str, Callable[[Parser], Node]] = {
    "if": Parser._if,
    "while": lambda parser: syntax.Loop(parser._until("do"), parser._until("done")),
    "until": lambda parser: syntax.Loop(syntax.Negated(parser._until("do")), parser._until("done")),
    "for": Parser._for,
    "case": Parser._case,
    "function": Parser._function,
    "{": lambda parser: Sequence([parser._until("}")]),
    "[[": Parser._test,
}
