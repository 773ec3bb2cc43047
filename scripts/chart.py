"""Draws docs/performance.svg from the table of workloads in docs/performance.md."""

import math
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
COLOURS = ["#8a94a0", "#0b6bcb", "#c2410c", "#f0a868"]
LEFT, DECADE, BAR = 150, 105, 15

lines = DOCS.joinpath("performance.md").read_text().split("| p50, µs |")[1].split("\n\n")[0].splitlines()
hosts, _, *workloads = [[cell.strip() for cell in line.strip("| ").split("|")] for line in lines]
height = 50 + len(workloads) * (len(hosts) + 1) * BAR
parts = [
    f'<rect width="100%" height="100%" fill="#fff"/><text x="10" y="{height - 8}">p50 in µs, on a log scale</text>'
]
for column, (host, colour) in enumerate(zip(hosts, COLOURS, strict=True)):
    x = LEFT + column * 140
    parts.append(f'<rect x="{x}" y="8" width="12" height="12" fill="{colour}"/><text x="{x + 17}" y="18">{host}</text>')
for row, (name, *times) in enumerate(workloads):
    top = 34 + row * (len(hosts) + 1) * BAR
    parts.append(f'<text x="10" y="{top + 2 * BAR + 4}">{name}</text>')
    for column, (time, colour) in enumerate(zip(times, COLOURS, strict=True)):
        y, width = top + column * BAR, round(DECADE * math.log10(float(time.replace(",", ""))))
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{width}" height="{BAR - 2}" fill="{colour}"/>')
        parts.append(f'<text x="{LEFT + width + 5}" y="{y + 11}">{time}</text>')
head = f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{height}" font-family="sans-serif" font-size="12">'
DOCS.joinpath("performance.svg").write_text("\n".join([head, *parts, "</svg>\n"]))
