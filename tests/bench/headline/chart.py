"""Draws figures as bars that start at their targets: to the right is better, for all of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from figures import Figure

WIDTH, MARGIN, TOP, ROW = 800, 20, 84, 20
RATIO_X, TARGET_X, ORIGIN_X = 370, 392, 620
PIXELS_PER_DOUBLING = 48
DOUBLINGS = 3

# It has a ground of its own, since a page's colours need not be those that the viewer prefers.
STYLE = """
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.ground { fill: #fff; stroke: #d1d9e0 }
.title { font-size: 16px; font-weight: 600 }
.strong { font-weight: 600 }
.faint { fill: #59636e; font-size: 12px }
.grid { stroke: #e4e8ec }
.origin { stroke: #59636e }
.met { fill: #0969da }
.missed { fill: #bc4c00 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .ground { fill: #0d1117; stroke: #3d444d }
  .faint { fill: #9198a1 }
  .grid { stroke: #262c36 }
  .origin { stroke: #9198a1 }
  .met { fill: #4493f8 }
  .missed { fill: #f0883e }
}
"""


def text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" class="{style}" text-anchor="{anchor}">{escape(words)}</text>'


def axis(bottom: int) -> Iterator[str]:
    yield text(ORIGIN_X - 30, TOP - 30, "← times worse", "faint", "end")
    yield text(ORIGIN_X + 30, TOP - 30, "times better →", "faint")
    for step in range(-DOUBLINGS, DOUBLINGS + 1):
        x, style = ORIGIN_X + step * PIXELS_PER_DOUBLING, "grid" if step else "origin"
        yield f'<line x1="{x}" x2="{x}" y1="{TOP - 6}" y2="{bottom}" class="{style}"/>'
        yield text(x, TOP - 12, str(2 ** abs(step)) if step else "target", "faint", "middle")


def row(figure: Figure, y: int) -> Iterator[str]:
    """A bar that would leave the axis ends in a point."""
    headline, style = figure.headline, "met" if figure.is_met else "missed"
    doublings = abs(math.log2(figure.margin))
    side = 1 if figure.is_met else -1
    length = side * max(2, round(min(doublings, DOUBLINGS) * PIXELS_PER_DOUBLING))
    point = side * 8 * (doublings > DOUBLINGS)
    yield text(MARGIN + 12, y, headline.title)
    yield text(RATIO_X, y, format_ratio(figure.ratio), f"strong {style}", "end")
    yield text(TARGET_X, y, f"{headline.bound.value} {headline.target:g}", "faint")
    outline = f"M{ORIGIN_X} {y - 10}h{length}l{point} 6l{-point} 6H{ORIGIN_X}z"
    yield f'<path d="{outline}" class="{style}"/>'


def format_ratio(ratio: float) -> str:
    """With a third decimal only where it is needed, so that no miss is rounded into a hit."""
    return f"{ratio:.3f}".removesuffix("0")


def draw(groups: Mapping[str, Sequence[Figure]], machine: str) -> str:
    figures = [figure for group in groups.values() for figure in group]
    title = (
        f"{sum(figure.is_met for figure in figures)} of {len(figures)} ratios meet their targets"
    )
    rows, y = [], TOP - ROW // 2
    for name, group in groups.items():
        if group:
            y += ROW + 6
            rows.append(text(MARGIN, y, name, "strong"))
        for figure in group:
            y += ROW
            rows.extend(row(figure, y))
    height = y + 44
    footer = f"Each ratio is to a baseline from the same run. {machine}"
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    inner_size = f'width="{WIDTH - 1}" height="{height - 1}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">',
            f"<title>{title}</title>",
            f"<style>{STYLE}</style>",
            f'<rect x=".5" y=".5" {inner_size} rx="6" class="ground"/>',
            text(MARGIN, 32, title, "title"),
            text(RATIO_X, TOP - 12, "ratio", "faint", "end"),
            text(TARGET_X, TOP - 12, "target", "faint"),
            *axis(y + 8),
            *rows,
            text(MARGIN, height - 14, footer, "faint"),
            "</svg>\n",
        ]
    )
