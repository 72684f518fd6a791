"""Skipped-speech recovery: finding speech in a window that its text does not account for."""

from collections.abc import Sequence

import numpy as np

from stapes.pipeline.checks.loops import halves
from stapes.pipeline.windows import Window
from stapes.units import POSITIONS_PER_SECOND
from stapes.util.spelling import are_alike, bare_letters
from stapes.vad.masks import bridge, mask_of, runs, widen
from stapes.vad.voice import voice_positions

MOST_RETRIES = 2
"""The times that one stretch of sound may be decoded again."""
RETRY_LOGPROB = -0.7
"""The least mean log-probability of recovered text. The model has passed over that sound once already."""

_LONGEST_ECHO = 2  # words

# In positions of 20 ms.
_LEAST_SOUND = 30
_WORD_SLACK, _PHRASE_SLACK = 6, 15
_PAUSE, _UTTERANCE_PAUSE = 5, 25
_LONG_PHRASE = 650  # could hide a sentence and still seem to have enough words
_LONGEST_UNVOICED = 100
_LEAST_CHANGE = 100  # a part of a window is worth another try only if it leaves this much out
# Speech gives about 18 bytes of text a second, not counting pauses, and more in scripts other than Latin.
_SLOWEST_BYTES_PER_S = 11


def may_have_skipped(phrases: Sequence[tuple[tuple[int, int], str]], window: Window) -> bool:
    """Return whether there is sound outside the phrases, or too much inside one, by the model's own times.

    A phrase is a span of positions and its text. This is cheap, and saves most windows an alignment.
    """
    loud, rate = window.loud, POSITIONS_PER_SECOND
    spans = [span for span, _ in phrases]
    outside = runs(~widen(mask_of([(0, window.lead_positions), *spans], len(loud)), _PHRASE_SLACK))
    spare = [loud[begin:end].sum() for begin, end in outside] + [
        loud[begin:end].sum() - rate * len(text.encode()) / _SLOWEST_BYTES_PER_S
        for (begin, end), text in phrases
    ]
    return bool(max(spare) >= _LEAST_SOUND) or any(end - begin > _LONG_PHRASE for begin, end in spans)


def skipped_spans(window: Window, transcribed: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the spans of positions that sound like speech, and lie outside the transcribed ones."""
    loud = window.loud
    taken = widen(mask_of(transcribed, len(loud)), _WORD_SLACK)
    taken[: window.lead_positions] = True  # the window before has that text
    # The end of a word that was written must not come back as a word of its own.
    for begin, end in runs(bridge(loud, _PAUSE)):
        if (~taken[begin:end]).sum() < _LEAST_SOUND and taken[begin:end].any():
            taken[begin:end] = True
    if np.sum(loud & ~taken) < _LEAST_SOUND:
        return []
    voiced = voice_positions(window.samples) & ~taken
    for begin, end in runs(~taken):
        if voiced[begin:end].any():  # a whisper or a flat voice nearby belongs to it
            edged = np.pad(voiced[begin:end], 1, constant_values=True)
            voiced[begin:end] = bridge(edged, _LONGEST_UNVOICED)[1:-1]
    return [(begin, end) for begin, end in runs(voiced).tolist() if loud[begin:end].sum() >= _LEAST_SOUND]


def is_echo(
    text: str, gap: tuple[int, int], written: Sequence[tuple[bytes, tuple[int, int]]], window: Window
) -> bool:
    """Return whether a gap's text is only part of a written word beside it, with no pause between them."""
    (begin, end), sound, found = gap, bridge(window.loud, _PAUSE), bare_letters(text)
    before = bare_letters(
        b"".join(token for token, span in written if span[0] < begin).decode(errors="replace")
    )
    after = bare_letters(
        b"".join(token for token, span in written if span[0] >= begin).decode(errors="replace")
    )
    follows = sound[max(0, begin - _WORD_SLACK) : begin + 1].all() and are_alike(found, before[-len(found) :])
    precedes = sound[end - 1 : end + _WORD_SLACK].all() and are_alike(found, after[: len(found)])
    return len(text.split()) <= _LONGEST_ECHO and bool(follows or precedes)


def utterances_under(window: Window, spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the stretches of sound, from one long pause to the next, on which any of the spans lies."""
    covered = mask_of(spans, window.positions) & window.loud
    utterances = runs(bridge(window.loud, _UTTERANCE_PAUSE)).tolist()
    return [(begin, end) for begin, end in utterances if covered[begin:end].any()]


def parts_to_retry(window: Window) -> Sequence[Window]:
    """Return the voiced parts of a window that gave no text, or its halves if it is long and all voiced."""
    spans = skipped_spans(window, [])
    if len(spans) == 1 and spans[0][1] - spans[0][0] > window.positions - _LEAST_CHANGE:
        return halves(window) if window.positions > 4 * _LEAST_CHANGE else ()
    return [window.part(*span) for span in spans]
