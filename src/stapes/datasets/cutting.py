"""Cutting rows that are longer than a window, by aligning their text with a model's transcript."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from stapes.datasets.joining import MAX_GAP_S, SourcedCue, join_cues, pause_between
from stapes.datasets.rows import MAX_ROW_S, Cue, Row, misfit
from stapes.errors import AudioError
from stapes.pipeline.text_alignment import UNHEARD
from stapes.results import Progress, Result
from stapes.util.notices import notify, redirect
from stapes.util.sentences import split_sentences

if TYPE_CHECKING:
    from stapes.api import Model

_LONGEST_CUE_S = 12.0
_LONGEST_LINE = 300  # characters: a text without punctuation must also be judged piece by piece


def cut_long_rows(
    rows: Sequence[Row], model: "Model", progress: Callable[[Progress], None] | None = None
) -> list[Row]:
    """Return rows of at most 30 s. `progress` is in seconds.

    Text that cannot be found in the audio is left out, with a warning.
    """
    total_s, done_s = sum(row.duration_s for row in rows if row.duration_s > MAX_ROW_S), 0.0

    def report(within: Progress) -> None:
        if progress:
            progress(Progress(done_s=done_s + within.done_s - row.start_s, total_s=total_s))

    cut: list[Row] = []
    for row in rows:
        if row.duration_s <= MAX_ROW_S:
            cut.append(row)
            continue
        try:
            cut += (
                _cut_by_alignment(row, model, report) if any(map(str.isalnum, row.text)) else _silences(row)
            )
        except AudioError as error:
            notify(f"{row.origin}: left out: {error}")
        done_s += row.duration_s
    return cut


def _silences(row: Row) -> Iterator[Row]:
    """Divide a row that has no words into equal parts."""
    count = int(row.duration_s // MAX_ROW_S) + 1
    each_s = row.duration_s / count
    for start_s in (row.start_s + number * each_s for number in range(count)):
        yield replace(row, text="", start_s=start_s, end_s=start_s + each_s, duration_s=each_s, cues=())


def _cut_by_alignment(row: Row, model: "Model", progress: Callable[[Progress], None]) -> list[Row]:
    """Divide a row at the times that `Model.align` gives its sentences."""
    lines = [
        line
        for sentence in split_sentences(row.text, row.language)
        for line in textwrap.wrap(sentence, _LONGEST_LINE, break_on_hyphens=False)
    ]
    timed = _align(row, model, "\n".join(lines), progress)
    cues, unmatched = [], []
    for segment in timed.segments:
        words = [Cue(word.start, word.end, word.word) for word in segment.words or ()]
        if segment.doubtful:
            unmatched.append(segment.text)
        for cue in [Cue(segment.start, segment.end, "")] if segment.doubtful else _cues(words):
            cues.append(SourcedCue(f"{row.origin} (at {cue.start_s:.0f} s)", cue))
    whole = replace(row, language=row.language or timed.language, end_s=timed.duration)
    parts = []
    for part in join_cues(whole, cues):
        if 0 < part.duration_s <= MAX_ROW_S and not misfit(part):
            parts.append(part)
        else:
            unmatched.append(part.text)
    if unmatched:
        share = sum(map(len, unmatched)) / len(row.text)
        message = (
            f"{share:.0%} of the text was not heard and is left out, such as {unmatched[0].strip()[:60]!r}"
        )
        notify(f"{row.origin}: {message}")
    return parts


def _align(row: Row, model: "Model", script: str, progress: Callable[[Progress], None]) -> Result:
    """Time the script, and pass on every warning but that of doubtful lines, which are left out here."""
    notices: list[str] = []
    try:
        with redirect(notices.append):
            timed = model.align(
                row.audio, script, language=row.language, start=row.start_s, end=row.end_s, progress=progress
            )
        notices = [notice for notice in notices if UNHEARD not in notice]
        return timed
    finally:
        for notice in notices:
            notify(notice)


def _cues(words: Sequence[Cue]) -> Iterator[Cue]:
    """Yield a sentence as cues, halving it at its longest pause while it is too long or has a gap."""
    start_s, end_s = words[0].start_s, words[-1].end_s
    if len(words) > 1:

        def merit(at: int) -> tuple[float, float]:
            return round(pause_between(words[at - 1], words[at]), 1), -abs(at - len(words) / 2)

        at = max(range(1, len(words)), key=merit)
        if end_s - start_s > _LONGEST_CUE_S or words[at].start_s - words[at - 1].end_s > MAX_GAP_S:
            yield from _cues(words[:at])
            yield from _cues(words[at:])
            return
    yield Cue(start_s, end_s, "".join(word.text for word in words).strip())
