"""The speed results as Markdown."""

from collections.abc import Iterator
from typing import Any

from rows import QUIET, ROWS, STAPES

Cells = dict[str, dict[str, Any]]

_ORDER = ("tiny", "base", "small", "medium", "turbo", "parakeet")
ACROSS_RUNS = "†"
ACROSS_RUNS_NOTE = f"{ACROSS_RUNS} Compares times from separate runs."


def markdown(results: dict[str, Any]) -> str:
    lines = ["# Speed", "", conditions(results) + "."]
    for name, row in ROWS.items():
        if by_model := cells_by_model(results, name):
            lines += ["", f"## {row.title}", "", *_table(name, by_model)]
    if any(ACROSS_RUNS in line for line in lines):
        lines += ["", ACROSS_RUNS_NOTE]
    lines += ["", "## Versions", "", *_versions(results)]
    if results["limits"]:
        lines += ["", "## Share of the machine's limits", "", *_limits(results["limits"])]
    return "\n".join(lines) + "\n"


def conditions(results: dict[str, Any]) -> str:
    return "{cpu}, {threads} threads, 8-bit weights, greedy unless a beam is named".format_map(
        results["machine"]
    )


def cells_by_model(results: dict[str, Any], row: str) -> dict[str, Cells]:
    cells = {model: entry["cells"] for model, entry in results["rows"].get(row, {}).items()}
    return {model: cells[model] for model in sorted(cells, key=_place) if cells[model]}


def _place(model: str) -> int:
    return _ORDER.index(model) if model in _ORDER else len(_ORDER)


def shown_time(cell: dict[str, Any]) -> str:
    if "failed" in cell:
        return "failed"
    seconds = cell.get("seconds") or cell["more_than_seconds"]
    text = f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.{2 if seconds < 10 else 1}f} s"
    return text if "seconds" in cell else f"more than {text}"


def lead(cells: Cells) -> str:
    """Return stapes's speed-up over the fastest peer as text, which is empty if that is not known."""
    ours = cells.get(STAPES.label, {})
    peers = [cell for label, cell in cells.items() if label != STAPES.label and "failed" not in cell]
    if "seconds" not in ours or not peers:
        return ""
    best = min(
        peers, key=lambda cell: (cell.get("seconds") or cell["more_than_seconds"], "seconds" not in cell)
    )
    ratio = (best.get("seconds") or best["more_than_seconds"]) / ours["seconds"]
    return f"{'' if 'seconds' in best else 'more than '}{ratio:.2f}x{_across_runs(ours, best)}"


def _slowdown(cells: Cells, label: str) -> str:
    cell, quiet = cells.get(label, {}), cells.get(QUIET.label, {})
    if "seconds" not in cell or "seconds" not in quiet:
        return ""
    return f"{cell['seconds'] / quiet['seconds']:.2f}x{_across_runs(cell, quiet)}"


def _across_runs(first: dict[str, Any], second: dict[str, Any]) -> str:
    return "" if first["run"] == second["run"] else ACROSS_RUNS


def _table(name: str, by_model: dict[str, Cells]) -> Iterator[str]:
    def line(title: str, values: Iterator[str]) -> str:
        return f"| {title} | {' | '.join(values)} |"

    columns = by_model.values()
    labels = [c.label for c in ROWS[name].contenders if any(c.label in cells for cells in columns)]
    yield line("Time, word error, peak memory", iter(by_model))
    yield line("---", ("---" for _ in columns))
    for label in labels:
        yield line(label, (_shown(cells[label]) if label in cells else "" for cells in columns))
    if QUIET.label in labels:
        for label in labels[1:]:
            yield line(f"**{label}: time against quiet**", (_slowdown(cells, label) for cells in columns))
    elif len(labels) > 1:
        yield line("**stapes' speed against the fastest peer**", map(lead, columns))


def _limits(by_model: dict[str, Any]) -> Iterator[str]:
    by_model = {model: by_model[model] for model in sorted(by_model, key=_place)}
    reports = by_model.values()
    rows = [["Time, and share of the limit that binds", *by_model], ["---"] * (1 + len(by_model))]
    rows.append(
        ["The limits", *("{arithmetic_gop_s} Gop/s, {memory_gb_s} GB/s".format_map(one) for one in reports)]
    )
    columns = [
        {one["name"]: "{ms:.1f} ms, {share:.0%} of {limit}".format_map(one) for one in report["stages"]}
        for report in reports
    ]
    for name in dict.fromkeys(name for column in columns for name in column):
        rows.append([name, *(column.get(name, "") for column in columns)])
    return (f"| {' | '.join(row)} |" for row in rows)


def _shown(cell: dict[str, Any]) -> str:
    if "seconds" not in cell:
        return shown_time(cell)
    return f"{shown_time(cell)}, {cell['word_error_percent']:.1f}%, {cell['peak_mb']:.0f} MB"


def _versions(results: dict[str, Any]) -> list[str]:
    lines = {
        f"- {label}: {key} {'; '.join(value) if isinstance(value, list) else value}"
        for name in results["rows"]
        for cells in cells_by_model(results, name).values()
        for label, cell in cells.items()
        for key, value in cell.get("about", {}).items()
        if "," not in label and not isinstance(value, dict)  # a comma marks a variant of another engine
    }
    return sorted(lines)
