"""The speed results as an SVG chart: a panel of bars for each row and model."""

from collections.abc import Iterator
from html import escape
from typing import Any

from report import ACROSS_RUNS, ACROSS_RUNS_NOTE, Cells, cells_by_model, conditions, lead, shown_time
from rows import ROWS, STAPES

CHARTED = ("clips", "long")
COLUMNS, MARGIN, NAMES_WIDTH, PANEL_WIDTH, BAR_WIDTH, LINE = 3, 16, 146, 314, 96, 18
# The chart brings its own background, as a page's theme need not be the one that the browser reports.
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.page { fill: #ffffff; stroke: #d0d7de }
.title { font-size: 14px; font-weight: 600 } .ours { font-weight: 600 }
.faint { fill: #59636e } rect.ours { fill: #0969da } rect.peer { fill: #9aa4af }
rect.stopped { fill: none; stroke: #9aa4af; stroke-dasharray: 3 2 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117; stroke: #3d444d } .faint { fill: #9198a1 }
  rect.ours { fill: #4493f8 } rect.peer { fill: #656c76 }
}
"""


def chart(results: dict[str, Any]) -> str:
    shapes, y = [], MARGIN
    for name in CHARTED:
        if panels := list(cells_by_model(results, name).items()):
            shapes.append(_text(MARGIN, y + 14, ROWS[name].title, "title"))
            y += 2 * LINE
        for first in range(0, len(panels), COLUMNS):
            abreast = panels[first : first + COLUMNS]
            for column, (model, cells) in enumerate(abreast):
                shapes += _panel(MARGIN + column * PANEL_WIDTH, y, model, cells)
            y += (max(len(cells) for _, cells in abreast) + 1) * LINE + LINE // 2
    shapes.append(_text(MARGIN, y + 14, f"{conditions(results)}.", "faint"))
    key = "Shorter is better. A dashed bar was stopped early."
    if any(ACROSS_RUNS in shape for shape in shapes):
        key += f" {ACROSS_RUNS_NOTE}"
    shapes.append(_text(MARGIN, y + 14 + LINE, key, "faint"))
    width, height = 2 * MARGIN + COLUMNS * PANEL_WIDTH, y + 2 * LINE + MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img">',
            f"<title>Time taken by stapes and other engines</title><style>{STYLE}</style>",
            f'<rect class="page" x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(x: float, y: float, model: str, cells: Cells) -> Iterator[str]:
    ratio = lead(cells)
    yield _text(x, y, f"{model}: {ratio} the best peer's speed" if ratio else model, "ours")
    seconds = {
        label: cell.get("seconds") or cell.get("more_than_seconds", 0) for label, cell in cells.items()
    }
    for index, label in enumerate(sorted(cells, key=lambda label: seconds[label]), 1):
        width = BAR_WIDTH * seconds[label] / (max(seconds.values()) or 1)
        kind = "ours" if label == STAPES.label else "peer" if "seconds" in cells[label] else "stopped"
        left, line = x + NAMES_WIDTH, y + index * LINE
        yield _text(x, line, label, "faint")
        yield f'<rect class="{kind}" x="{left}" y="{line - 11}" width="{width:.1f}" height="14" rx="2"/>'
        yield _text(left + width + 6, line, shown_time(cells[label]).replace("more than", ">"), kind)


def _text(x: float, y: float, text: str, kind: str) -> str:
    return f'<text class="{kind}" x="{x:.0f}" y="{y:.0f}">{escape(text)}</text>'
