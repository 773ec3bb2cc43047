"""Prints the declarations in one crate's rustdoc pages: `api_listing.py FOLDER`."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>|<h[34] class="code-header">(.*?)</h[34]>', re.DOTALL)
# These follow from the rest, and change with the compiler and the dependencies.
DERIVED = re.compile(r'id="(?:deref-methods|synthetic-implementations|blanket-implementations)')
# Programs rely on these two all the same.
NOT_THREAD_SAFE = re.compile(r'!<a class="trait"[^>]*>(Send|Sync)</a>')


def declarations(page: str) -> Iterator[str]:
    own, _, traits = DERIVED.split(page)[0].partition('id="trait-implementations"')
    for part, kept in [(own, ""), (traits, "impl")]:
        for found in DECLARATION.finditer(part):
            markup = re.sub(r"<summary.*?</summary>", "", found[1] or found[2]).replace("<div", " <div")
            text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup.replace("</div>", " "))).split())
            if text.startswith(kept) and "StructuralPartialEq" not in text:
                yield text.replace("( ", "(").replace(", )", ")")
    yield from (f"not {marker}" for marker in NOT_THREAD_SAFE.findall(page))


folder = Path(sys.argv[1])
for path in sorted(folder.rglob("*.*.html")):
    if lines := list(declarations(path.read_text())):
        # The prelude's are other crates' items, or listed in their own place.
        lines = [] if path.parent.name == "prelude" else lines
        print("::".join([*path.relative_to(folder.parent).parent.parts, path.name.split(".")[1]]), *lines, sep="\n    ")
