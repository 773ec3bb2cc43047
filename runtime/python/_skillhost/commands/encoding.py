"""Checksums, and bytes as text."""

import base64
import hashlib
import re

from .options import Main, Options, contents, print_lines, read, write


def _checksum(algorithm: str) -> Main:
    def checksum(args: list[str]) -> None:
        options = Options(args, "-a= -b -t")
        name = f"sha{options.get('a')}" if "a" in options else algorithm
        print_lines(f"{hashlib.new(name, content).hexdigest()}  {path}" for path, content in contents(options.operands))

    return checksum


def _base64(args: list[str]) -> None:
    options = Options(args, "-D|-d|--decode -i -w|--wrap=")
    content = read([*options.operands, "-"][0])
    if "decode" in options:
        write("-", base64.b64decode(content + b"=="))
    elif (width := int(options.get("wrap", "76"))) == 0:
        write("-", base64.b64encode(content))
    else:
        text = base64.b64encode(content).decode()
        print_lines(text[start : start + width] for start in range(0, len(text), width))


def _od(args: list[str]) -> None:
    options = Options(args, "-A= -t= -N= -v")
    if options.get("A") != "n" or not re.fullmatch("[xu][1248]", options.get("t")):
        raise ValueError("only -An with -tx1 to -tu8 works in this sandbox; use xxd")
    content = read([*options.operands, "-"][0])[: int(options.get("N")) if "N" in options else None]
    size, form = int(options.get("t")[1]), options.get("t")[0]
    numbers = [int.from_bytes(content[start : start + size], "little") for start in range(0, len(content), size)]
    texts = [f" {number:0{2 * size}x}" if form == "x" else f" {number}" for number in numbers]
    print_lines("".join(texts[start : start + 16 // size]) for start in range(0, len(texts), 16 // size))


def _xxd(args: list[str]) -> int:
    options = Options(args, "-p -r -c= -l=")
    content = read([*options.operands, "-"][0])
    if "r" in options:
        write("-", bytes.fromhex(content.decode()))
        return 0
    content = content[: int(options.get("l", str(len(content))))]
    width = int(options.get("c", "30" if "p" in options else "16")) or len(content) or 1
    for offset in range(0, len(content), width):
        row = content[offset : offset + width]
        text = re.sub(rb"[^ -~]", b".", row).decode()
        print(row.hex() if "p" in options else f"{offset:08x}: {row.hex(' ', -2):{width * 5 // 2}} {text}")
    return 0


COMMANDS: dict[str, Main] = {
    **{f"{name}sum": _checksum(name) for name in ("md5", "sha1", "sha256", "sha512")},
    "base64": _base64,
    "od": _od,
    "shasum": _checksum("sha1"),
    "xxd": _xxd,
}
