"""The programs in `/usr/bin`. All but the interpreters run within the shell's own process."""

from . import (
    archives,
    curl,
    date,
    encoding,
    files,
    find,
    grep,
    interpreters,
    jq,
    numbers,
    packages,
    sed,
    sort,
    system,
    text,
)
from .awk import main as awk
from .options import Main

COMMANDS: dict[str, Main] = {
    **archives.COMMANDS,
    **encoding.COMMANDS,
    **files.COMMANDS,
    **interpreters.COMMANDS,
    **numbers.COMMANDS,
    **system.COMMANDS,
    **text.COMMANDS,
    **dict.fromkeys(("awk", "gawk"), awk.awk),
    **dict.fromkeys(("pip", "pip3"), packages.pip),
    "curl": curl.curl,
    "date": date.date,
    "egrep": lambda args: grep.grep(["-E", *args]),
    "fgrep": lambda args: grep.grep(["-F", *args]),
    "find": find.find,
    "grep": grep.grep,
    "jq": jq.jq,
    "sed": sed.sed,
    "sort": sort.sort,
    "uniq": sort.uniq,
    "wget": curl.wget,
}
