"""One HTML page with the figures and the worst utterances, to read and to listen to."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import nlargest
from html import escape
from pathlib import Path

import av

from stapes.audio.chunks import Samples, to_int16
from stapes.datasets.samples import SampleReader
from stapes.errors import AudioError
from stapes.evaluate.evaluation import Evaluation, ScoredRow
from stapes.evaluate.normalise import characters_of
from stapes.evaluate.passages import Passage
from stapes.evaluate.scores import differences
from stapes.evaluate.summary import Table
from stapes.units import SAMPLE_RATE
from stapes.util.files import writing
from stapes.util.output_files import Provenance, open_output
from stapes.writers.escaping import without_controls

_UTTERANCES_SHOWN = 40
_LONGEST_CLIP_S = 60.0
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; media-src data:">
<title>stapes eval</title>
<style>
:root { color-scheme: light dark; --faint: #8884 }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1, h2 { font-weight: 600; margin: 1.6em 0 .4em } h1 { font-size: 1.5rem } h2 { font-size: 1.15rem }
h3 { font-size: .9rem; font-weight: 400; opacity: .75; margin: 0 0 .4rem }
.figures { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { text-align: start; padding: .25rem 1.5rem .25rem 0; border-bottom: 1px solid var(--faint) }
article { border-top: 1px solid var(--faint); padding: 1rem 0 }
p, h3, dl { overflow-wrap: anywhere }
audio { width: 100%; max-width: 28rem; height: 2.2rem }
dl { display: grid; grid-template-columns: min(11rem, 25%) 1fr; gap: .4rem 1rem; margin: .4rem 0 0 }
dt { font-weight: 600 } dt small { display: block; font-weight: 400; opacity: .75 } dd { margin: 0 }
del, ins { border-radius: .2em; padding: 0 .15em }
del { background: #3a63; text-decoration: underline dotted }
ins { background: #e444; text-decoration: line-through }
</style>
<h1>stapes eval</h1>
"""


def write_report(
    path: Path, data: Path, evaluation: Evaluation, notes: Sequence[str], tables: Sequence[Table]
) -> None:
    """Write the page. It replaces an unedited report on the same `data`, and any other file is kept."""
    with writing(path), open_output(path, Provenance(f"a report on {data.resolve()}")) as file:
        file.writelines(part.encode() for part in _page(evaluation, notes, tables))


def _page(evaluation: Evaluation, notes: Sequence[str], tables: Sequence[Table]) -> Iterator[str]:
    yield _HEAD
    yield from (f"<p>{_text(note)}</p>\n" for note in notes)
    for title, (header, *rows) in tables:
        lines = "".join([_table_row("th", header), *(_table_row("td", row) for row in rows)])
        yield f'<h2>{_text(title)}</h2>\n<div class="figures"><table>\n{lines}</table></div>\n'
    candidates = ((one, each) for one in evaluation.scored for each in zip(*one.passages, strict=True))
    worst = nlargest(_UTTERANCES_SHOWN, candidates, key=lambda candidate: _badness(candidate[1]))
    if worst := [(one, passages) for one, passages in worst if _badness(passages)[0]]:
        yield (
            f"<h2>The {len(worst)} worst</h2>\n<p>After normalisation: <del>words that were missed</del>, "
            "and <ins>words that were not said</ins>.</p>\n"
        )
    names = [run.model for run in evaluation.runs]
    with SampleReader() as reader:
        yield from (_article(one, passages, names, reader) for one, passages in worst)
    if evaluation.failed:
        yield "<h2>Rows that failed</h2>\n"
        yield from (f"<p>{_text(str(problem))}</p>\n" for problem in evaluation.failed)
    yield "</html>\n"


def _text(text: str) -> str:
    return escape(without_controls(text))


def _table_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}><bdi>{_text(cell)}</bdi></{tag}>" for cell in cells) + "</tr>\n"


def _badness(passages: Sequence[Passage]) -> tuple[int, int]:
    return max((one.errors.wrong_words, one.errors.wrong_characters) for one in passages)


def _article(
    scored: ScoredRow, passages: Sequence[Passage], names: Sequence[str], reader: SampleReader
) -> str:
    row, is_part = scored.row, len(scored.passages[0]) > 1
    best = min(passages, key=lambda one: one.errors.wrong_words)  # whose times are likeliest to be right
    start_s = row.start_s + best.start_s
    end_s = min(row.start_s + best.end_s, start_s + _LONGEST_CLIP_S)
    clip = replace(row, start_s=start_s, end_s=end_s) if row.duration_s > end_s - start_s + 0.01 else row
    try:
        player = f'<audio controls src="data:audio/flac;base64,{_flac(reader.read(clip))}"></audio>'
    except AudioError as error:
        player = f"<p>{_text(str(error))}</p>"
    span = None if clip.is_whole else f"{start_s:.1f} to {end_s:.1f} s"
    facts = " · ".join(filter(None, (row.origin, row.audio.name, span, scored.language, row.speaker)))
    said = f'<dd dir="auto" lang="{scored.language or ""}">'
    lines = [f"<dt>text</dt>{said}{_text(characters_of(best.reference) if is_part else row.text)}</dd>"]
    for name, passage in zip(names, passages, strict=True):
        count = f"<small>wrong words: {passage.errors.wrong_words} of {passage.errors.words}</small>"
        lines.append(f"<dt>{_text(name)}{count}</dt>{said}{_marked(passage)}</dd>")
    return f"<article><h3>{_text(facts)}</h3>\n{player}\n<dl>{''.join(lines)}</dl></article>\n"


def _marked(passage: Passage) -> str:
    """Return a passage as HTML, with its deletions and insertions marked."""
    parts = []
    for reference, hypothesis in differences(passage.reference, passage.hypothesis):
        if reference == hypothesis:
            parts.append(_text(characters_of(reference)))
        else:
            sides = (("del", reference), ("ins", hypothesis))
            parts += [f"<{tag}>{_text(characters_of(words))}</{tag}>" for tag, words in sides if words]
    return " ".join(parts)


def _flac(samples: Samples) -> str:
    """Return the samples as a FLAC file in base 64."""
    file = io.BytesIO()
    frame = av.AudioFrame.from_ndarray(to_int16(samples)[None], format="s16", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(file, "w", format="flac") as container:
        stream = container.add_stream("flac", rate=SAMPLE_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return base64.b64encode(file.getvalue()).decode()
