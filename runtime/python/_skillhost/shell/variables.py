"""The builtins that declare, read into and remove variables."""

import getopt
import re
import shlex

from ..streams import decode, encode
from .arithmetic import place_of
from .expansion import separator
from .interpreter import Declaration, Shell
from .state import Variable
from .syntax import Assignment, Parameter


def _show(shell: Shell, names: list[str], flags: str) -> int:
    state = shell.state
    if "f" in flags.lower():
        known = [name for name in names or state.functions if name in state.functions]
        state.streams[1].write("".join(f"{'declare -f ' * (not names)}{name}\n" for name in known))
        return int(len(known) < len(names))
    for name in names or state.environment():
        if not (variable := state.find(name)):
            raise ValueError(f"{name}: not found")
        pairs = " ".join(f"[{key}]={shlex.quote(value)}" for key, value in variable.values.items())
        value = shlex.quote(variable.values[0]) if list(variable.values) == [0] else f"({pairs})"
        state.streams[1].write(f"declare -{variable.flags or '-'} {name}={value}\n")
    return 0


def declare(shell: Shell, args: list[str], flags: str = "", is_local: bool = True) -> int:
    state, removed = shell.state, ""
    while args and args[0][:1] in ("-", "+"):
        sign, letters = args[0][0], args.pop(0)[1:]
        flags, removed = (flags + letters, removed) if sign == "-" else (flags, removed + letters)
    if not args or set(flags) & set("pfF"):
        return 0 if "x" in flags and "f" in flags else _show(shell, args, flags)
    if not is_local and flags == "xn":
        flags, removed = "", "x"
    for arg in args:
        name, equals, text = arg.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError(f"`{arg}': not a valid identifier")
        assignment = (
            arg.assignment if isinstance(arg, Declaration) else Assignment(name, None, False, []) if equals else None
        )
        # Before the new variable hides one that the value may read.
        value = shell.text(arg.assignment.value) if isinstance(arg, Declaration) else text
        scope = state.scopes[-1 if is_local and "g" not in flags else 0]
        earlier = state.own(name)
        if is_local or not earlier:
            is_copied = assignment and any(
                isinstance(it, Parameter) for _, word in assignment.elements or [] for it in word
            )
            earlier = scope.setdefault(name, Variable(dict(earlier.values) if earlier and is_copied else {}))
        earlier.flags = "".join({*earlier.flags, *flags} & (set("Ailnux") - set(removed) | set(earlier.flags) & {"r"}))
        if assignment and "n" in flags:
            earlier.values = {0: value}
        elif assignment:
            shell.assign(assignment, value)
        earlier.flags += "r" * ("r" in flags)
    return 0


def unset(shell: Shell, args: list[str]) -> int:
    state = shell.state
    for written in (arg for arg in args if not arg.startswith("-")):
        name, key = place_of(state, written)
        if "-f" in args or not state.own(name):
            state.functions.pop(name, None)
        elif "[" in written:
            state.writable(name).values.pop(key, None)
        else:
            state.writable(name)
            next(scope for scope in reversed(state.scopes) if name in scope).pop(name)
    return 0


def _record(shell: Shell, options: dict[str, str]) -> tuple[str, bool]:
    """The text up to the delimiter, and whether that or the count was reached."""
    source = shell.state.streams[int(options.get("-u", 0))].buffer
    delimiter, count = encode(options.get("-d", "\n"))[:1] or b"\0", int(options.get("-n", options.get("-N", -1)))
    if delimiter == b"\n":
        record = source.readline(count)
    else:
        record = b""
        while len(record) != count and not record.endswith(delimiter) and (byte := source.read(1)):
            record += byte
    return decode(record.removesuffix(delimiter)), record.endswith(delimiter) or len(record) == count


def read(shell: Shell, args: list[str]) -> int:
    given, names = getopt.getopt(args, "rsea:d:i:n:N:p:t:u:")
    options, state = dict(given), shell.state
    text, is_whole = _record(shell, options)
    while "-r" not in options and is_whole and text.endswith("\\"):
        more, is_whole = _record(shell, options)
        text = text[:-1] + more
    text = text if "-r" in options else re.sub(r"\\(.)", r"\1", text)
    if not names and "-a" not in options:
        state.set("REPLY", text)
        return int(not is_whole)
    text = text.strip("".join(letter for letter in state.get("IFS", " \t\n") if letter in " \t\n"))
    fields = [text] if len(names) == 1 else separator(state).split(text, max(len(names) - 1, 0))[::2]
    if "-a" in options:
        state.set_array(options["-a"], fields if fields[-1] else fields[:-1])
    for name, field in zip(names, fields + [""] * len(names), strict=False):
        state.set(name, field)
    return int(not is_whole)


def mapfile(shell: Shell, args: list[str]) -> int:
    given, names = getopt.getopt(args, "td:")
    options = dict(given)
    delimiter = options.get("-d", "\n")[:1] or "\0"
    *lines, rest = decode(shell.state.streams[0].buffer.read()).split(delimiter)
    lines = [line + delimiter * ("-t" not in options) for line in lines] + [rest] * bool(rest)
    shell.state.set_array([*names, "MAPFILE"][0], lines)
    return 0


def getopts(shell: Shell, args: list[str]) -> int:
    (known, name, *words), state = args, shell.state
    words, index = words or state.arguments[1:], int(state.get("OPTIND", "1"))
    word = words[index - 1] if index <= len(words) else ""
    if word in ("-", "--") or not word.startswith("-"):
        state.set("OPTIND", str(index + (word == "--")))
        state.set(name, "?")
        return 1
    letter, rest, value = word[state.option_offset + 1], word[state.option_offset + 2 :], ""
    is_silent, takes_value = known.startswith(":"), f"{letter}:" in known
    state.option_offset = state.option_offset + 1 if rest and not takes_value else 0
    index += not state.option_offset
    if takes_value and (rest or index <= len(words)):
        value, index = (rest, index) if rest else (words[index - 1], index + 1)
    elif takes_value or letter not in known.replace(":", ""):
        if not is_silent:
            shell.complain(f"{'option requires an argument' if takes_value else 'illegal option'} -- {letter}")
        letter, value = ":" if takes_value and is_silent else "?", letter * is_silent
    for variable, text in ((name, letter), ("OPTARG", value), ("OPTIND", str(index))):
        state.set(variable, text)
    return 0
