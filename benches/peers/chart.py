"""Draws docs/performance.svg from the tables of docs/performance.md: a dot for each query's lead."""

import math
import re
import statistics
from html import escape
from pathlib import Path

DOCS = Path(__file__).absolute().parents[2] / "docs"
TICKS = [0.5, 1, 2, 5, 10, 20]
LEFT, RIGHT, TOP, ROW = 110, 690, 48, 38
INK, FAINT, MARK = "#24292f", "#d0d7de", "#0b62a4"


def leads(page: str) -> dict[str, list[float]]:
    """The last column of the table under each workload's heading."""
    tables = re.findall(r"^### `(\w+)`\n\n((?:\|.*\n)+)", page, re.MULTILINE)
    return {name: [float(row.split("|")[-2]) for row in table.splitlines()[2:]] for name, table in tables}


def across(lead: float) -> float:
    return round(LEFT + (RIGHT - LEFT) * math.log(lead / TICKS[0]) / math.log(1.6 * TICKS[-1] / TICKS[0]), 1)


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def draw(workloads: dict[str, list[float]]) -> str:
    bottom = TOP + ROW * len(workloads)
    title = "Times faster than the fastest peer: a dot for each query, and a bar at the geometric mean"
    shapes = ['<rect width="100%" height="100%" fill="white"/>', text(16, 26, title, "start")]
    for tick in TICKS:
        shapes += [upright(across(tick), TOP, bottom, INK if tick == 1 else FAINT)]
        shapes += [text(across(tick), bottom + 18, f"{tick:g}x")]
    for row, (name, ratios) in enumerate(workloads.items()):
        y = TOP + ROW * (row + 0.5)
        shapes += [text(LEFT - 14, y + 5, name, "end")]
        shapes += [f'<circle cx="{across(it)}" cy="{y}" r="5" fill="{MARK}" fill-opacity="0.55"/>' for it in ratios]
        shapes += [upright(across(statistics.geometric_mean(ratios)), y - 12, y + 12, INK, 3)]
    size = f'width="{RIGHT + 20}" height="{bottom + 32}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(draw(leads((DOCS / "performance.md").read_text())))
