"""`bc`, `expr` and `seq`."""

import ast
import decimal
import itertools
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from .. import patterns
from .options import Main, Options, print_lines, read

_EXACT: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTIONS: dict[str, Callable[[Decimal], Decimal | float]] = {
    "sqrt": Decimal.sqrt,
    "l": Decimal.ln,
    "e": Decimal.exp,
    "s": math.sin,
    "c": math.cos,
    "a": math.atan,
}


def _scale(number: Decimal) -> int:
    return max(-int(number.as_tuple().exponent), 0)


def _evaluate(node: ast.expr, source: str, names: dict[str, Decimal]) -> Decimal:
    """By bc's rules for how many decimals each result keeps."""
    scale = int(names["scale"])

    def value(inner: ast.expr) -> Decimal:
        return _evaluate(inner, source, names)

    def cut(number: Decimal | float, decimals: int = scale) -> Decimal:
        return Decimal(number).quantize(Decimal(1).scaleb(-decimals), decimal.ROUND_DOWN)

    match node:
        case ast.Constant():
            return Decimal(source[node.col_offset : node.end_col_offset])
        case ast.Name(name):
            return names.get(name, Decimal(0))
        case ast.UnaryOp(ast.USub(), inner):
            return -value(inner)
        case ast.BoolOp(kind, parts):
            return Decimal((all if isinstance(kind, ast.And) else any)(map(value, parts)))
        case ast.Call(ast.Name(name), [inner]) if name in _FUNCTIONS:
            return cut(_FUNCTIONS[name](value(inner)))
        case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
            a, b = value(left), value(right)
            match kind:
                case ast.Mult():
                    return cut(a * b, min(_scale(a) + _scale(b), max(scale, _scale(a), _scale(b))))
                case ast.Div():
                    return cut(a / b)
                case ast.Mod():
                    return a - cut(a / b) * b
                case ast.Pow():
                    return cut(a ** int(b), min(_scale(a) * int(b), max(scale, _scale(a))) if b >= 0 else scale)
                case _ if type(kind) in _EXACT:
                    return Decimal(_EXACT[type(kind)](a, b))
    raise ValueError("this bc has only arithmetic, comparisons and variables; use python3 for more")


def bc(args: list[str]) -> int:
    decimal.getcontext().prec = 1000
    names = {"scale": Decimal(20 if "mathlib" in Options(args, "-l|--mathlib -q|--quiet") else 0)}
    for statement in filter(str.strip, re.split("[;\n]", read("-").decode())):
        assigned = re.match(r"\s*([a-z]\w*)\s*=(?!=)", statement)
        source = re.sub(r"(?<![\d.])0+(?=\d)", "", statement[assigned.end() if assigned else 0 :]).strip()
        source = source.replace("^", "**").replace("&&", " and ").replace("||", " or ")
        number = _evaluate(ast.parse(source, mode="eval").body, source, names)
        if assigned and assigned[1] in ("ibase", "obase"):
            raise ValueError("this bc has only base 10; use printf or python3")
        if assigned:
            names[assigned[1]] = number
        else:
            print(re.sub(r"^(-?)0\.", r"\1.", f"{number:f}") if number else 0)
    return 0


def expr(args: list[str]) -> int:
    result: object
    if len(args) == 2 and args[0] == "length":
        result = len(args[1])
    elif len(args) == 3 and args[1] == ":":
        regex = re.compile(patterns.from_posix(args[2], False))
        found = regex.match(args[0])
        result = (found[1] if found else "") if regex.groups else found.end() if found else 0
    elif len(args) == 3 and args[1] in ("=", "!="):
        result = int((args[0] == args[2]) == (args[1] == "="))
    else:
        source = " ".join(args)
        result = _evaluate(ast.parse(source, mode="eval").body, source, {"scale": Decimal(0)})
    print(result)
    return int(not result)


def seq(args: list[str]) -> None:
    count = sum(1 for _ in itertools.takewhile(re.compile(r"-?[\d.]+$").match, reversed(args)))
    options = Options([*args[: len(args) - count], "--", *args[len(args) - count :]], "-s= -w -f=")
    *others, last = map(Decimal, options.operands)
    first, step = [*others, Decimal(1), Decimal(1)][:2]
    numbers = [first + step * n for n in range(math.floor((last - first) / step) + 1)]
    width = max(len(str(first)), len(str(last))) if "w" in options else 0
    texts = [options.get("f") % number if "f" in options else str(number).zfill(width) for number in numbers]
    print_lines([options.get("s", "\n").join(texts)] if texts else [])


COMMANDS: dict[str, Main] = {"bc": bc, "expr": expr, "seq": seq}
