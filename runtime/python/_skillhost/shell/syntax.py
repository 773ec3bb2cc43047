"""The tree that a script is parsed into."""

from __future__ import annotations

from dataclasses import dataclass, field


class ShellError(Exception):
    """Ends the script, or the subshell that it happens in."""


class ParseError(ShellError):
    pass


@dataclass
class Text:
    value: str
    is_quoted: bool = False


@dataclass
class Parameter:
    """`${PREFIX NAME[INDEX] OPERATOR ARGUMENTS}`."""

    name: str
    is_quoted: bool
    prefix: str = ""
    index: Word | None = None
    operator: str = ""
    arguments: list[Word] = field(default_factory=list)


@dataclass
class Substitution:
    """`$(BODY)`, or with another mark `<(BODY)` or `>(BODY)`."""

    body: Node
    is_quoted: bool
    mark: str = "$"


@dataclass
class Arithmetic:
    expression: Word
    is_quoted: bool


Part = Text | Parameter | Substitution | Arithmetic
Word = list[Part]


@dataclass
class Assignment:
    name: str
    index: Word | None
    appends: bool
    value: Word
    #: Of `NAME=(...)`, each with its key if it has one.
    elements: list[tuple[Word | None, Word]] | None = None


@dataclass
class Redirect:
    descriptor: int
    operator: str
    target: Word


@dataclass
class Simple:
    line: int
    assignments: list[Assignment] = field(default_factory=list)
    #: An assignment among them is an argument of `local` or its like.
    words: list[Word | Assignment] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)


@dataclass
class Redirected:
    body: Node
    redirects: list[Redirect]


@dataclass
class Pipeline:
    commands: list[Node]


@dataclass
class Negated:
    body: Node


@dataclass
class Chain:
    """`LEFT && RIGHT` or `LEFT || RIGHT`."""

    left: Node
    operator: str
    right: Node


@dataclass
class Sequence:
    commands: list[Node]


@dataclass
class Subshell:
    body: Node
    is_background: bool = False


@dataclass
class If:
    condition: Node
    body: Node
    otherwise: Node


@dataclass
class Loop:
    condition: Node
    body: Node
    #: The third part of `for ((;;))`.
    step: Word | None = None


@dataclass
class For:
    name: str
    words: list[Word]
    body: Node


@dataclass
class Case:
    subject: Word
    #: Each has its patterns, its body, and the `;;`, `;&` or `;;&` that ends it.
    arms: list[tuple[list[Word], Node, str]]


@dataclass
class Function:
    name: str
    body: Node


@dataclass
class Evaluation:
    """`(( EXPRESSION ))`."""

    expression: Word


@dataclass
class Condition:
    """What is in `[[ ]]`: an operator of `test` on words, or `!`, `&&` or `||` on conditions."""

    operator: str
    words: list[Word] = field(default_factory=list)
    parts: list[Condition] = field(default_factory=list)


Node = (Simple | Redirected | Pipeline | Negated | Chain | Sequence | Subshell | If | Loop | For | Case | Function) | (
    Evaluation | Condition
)
