"""An evaluation in figures: the document that `--json` prints, and the tables that show it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from stapes.evaluate.evaluation import Evaluation, ScoredRow
from stapes.evaluate.scores import FEWEST_FOR_INTERVAL, ErrorCounts, bootstrap_interval, total

FORMAT_VERSION = 1
_MOST_GROUPS_SHOWN = 20
_LONGEST_NAME = 24  # Common Voice names a speaker with 128 digits

Document = dict[str, Any]


class Table(NamedTuple):
    title: str
    rows: list[list[str]]
    """The first is the header."""


def summarise(evaluation: Evaluation) -> Document:
    """Return the JSON document. The first model's figures also stand at its top, for tests of one model."""
    runs, scored, failed, audio_s = evaluation
    languages, speakers = (
        _groups(scored, lambda one: one.language),
        _groups(scored, lambda one: one.row.speaker),
    )
    models = [
        {
            "model": run.model,
            "engine": run.engine,
            **_figures(scored, at),
            "real_time_factor": run.seconds / audio_s,
            "languages": {name: _figures(group, at) for name, group in languages.items()},
            "speakers": {name: _figures(group, at) for name, group in speakers.items()},
        }
        for at, run in enumerate(runs)
    ]
    comparisons = [
        {"first": runs[first].model, "second": runs[second].model, **_change(scored, first, second)}
        for first, second in combinations(range(len(runs)), 2)
    ]
    return {
        "format_version": FORMAT_VERSION,
        **models[0],
        "models": models,
        "comparisons": comparisons,
        "failed": [problem._asdict() for problem in failed],
        "utterances": [_utterance(one) for one in scored],
    }


def tables(document: Document) -> list[Table]:
    models = document["models"]
    header = ["model", "word error", "character error", "real-time factor"]
    rows = [
        [one["model"], _rate(one, "wer"), _rate(one, "cer"), f"{one['real_time_factor']:.3g}"]
        for one in models
    ]
    found = [Table("Error, with 95% intervals", [header, *rows])]
    if document["comparisons"]:
        rows = [
            [one["first"], one["second"], _rate(one, "wer", "+"), _rate(one, "cer", "+"), _verdict(one)]
            for one in document["comparisons"]
        ]
        header = ["from", "to", "word error", "character error", "verdict"]
        found.append(Table("Change in points, row by row", [header, *rows]))
    return found + [_by(kind, models) for kind in ("language", "speaker") if len(document[kind + "s"]) > 1]


def _groups(
    scored: Sequence[ScoredRow], key: Callable[[ScoredRow], str | None]
) -> dict[str, list[ScoredRow]]:
    """Group the rows by `key`, the largest group first."""
    groups = defaultdict[str, list[ScoredRow]](list)
    for one in scored:
        if name := key(one):
            groups[name].append(one)
    return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


def _errors(scored: Sequence[ScoredRow], run: int) -> list[ErrorCounts]:
    return [passage.errors for one in scored for passage in one.passages[run]]


def _figures(scored: Sequence[ScoredRow], run: int) -> Document:
    errors = _errors(scored, run)
    return {
        **_rates(errors),
        "rows": len(scored),
        "audio_seconds": round(sum(one.row.duration_s for one in scored), 3),
        **total(errors)._asdict(),
    }


def _change(scored: Sequence[ScoredRow], first: int, second: int) -> Document:
    """Return the second run's WER and CER less the first's, with paired bootstrap intervals."""
    return _rates(
        [
            old._replace(
                wrong_words=new.wrong_words - old.wrong_words,
                wrong_characters=new.wrong_characters - old.wrong_characters,
            )
            for old, new in zip(_errors(scored, first), _errors(scored, second), strict=True)
        ]
    )


def _rates(errors: Sequence[ErrorCounts]) -> Document:
    """Return WER and CER with their intervals. An empty reference has no rate, only inserted words."""
    wrong_words, words, wrong_characters, characters = zip(*errors, strict=True)
    figures: Document = {}
    for name, parts, wholes in (("wer", wrong_words, words), ("cer", wrong_characters, characters)):
        enough = sum(map(bool, wholes)) >= FEWEST_FOR_INTERVAL
        figures[name] = 100 * sum(parts) / sum(wholes) if any(wholes) else None
        figures[f"{name}_interval"] = bootstrap_interval(parts, wholes) if enough else None
    return figures


def _utterance(one: ScoredRow) -> Document:
    row, totals = one.row, [total([passage.errors for passage in run]) for run in one.passages]
    return {
        "origin": row.origin,
        "audio": str(row.audio),
        "start": round(row.start_s, 3),
        "end": round(row.start_s + row.duration_s, 3),
        "language": one.language,
        "speaker": row.speaker,
        "text": row.text,
        "heard": [{"text": text, **errors._asdict()} for text, errors in zip(one.texts, totals, strict=True)],
    }


def _by(kind: str, models: Sequence[Document]) -> Table:
    """Return the table of each language's or each speaker's rates."""
    groups, several = models[0][kind + "s"], len(models) > 1
    rows = [[kind, "rows", "words", *["model"] * several, "word error", "character error"]]
    for name in list(groups)[:_MOST_GROUPS_SHOWN]:
        short = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."
        lead = [short, str(groups[name]["rows"]), str(groups[name]["words"])]
        for model in models:
            figures = model[kind + "s"][name]
            rows.append([*lead, *[model["model"]] * several, _rate(figures, "wer"), _rate(figures, "cer")])
            lead = [""] * len(lead)
    more = f": the {_MOST_GROUPS_SHOWN} with most rows, of {len(groups)}" * (len(groups) > _MOST_GROUPS_SHOWN)
    return Table(f"By {kind}{more}", rows)


def _rate(figures: Document, name: str, sign: str = "") -> str:
    if figures[name] is None:
        return f"{figures['wrong_words']} words invented" if name == "wer" and not sign else "-"
    bounds = figures[f"{name}_interval"]
    within = f" ({bounds[0]:{sign}.2f} to {bounds[1]:{sign}.2f})" if bounds else ""
    return f"{figures[name]:{sign}.2f}{'' if sign else '%'}{within}"


def _verdict(change: Document) -> str:
    if change["wer_interval"] is None:
        return "too few rows to tell"
    low, high = change["wer_interval"]
    return "better" if high < 0 else "worse" if low > 0 else "no clear difference"
