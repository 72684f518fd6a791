"""Finding speech in a window that its text does not account for."""

from collections.abc import Sequence

import numpy as np

from stapes.pipeline.whisper.phrases import Phrase
from stapes.pipeline.windows import Window
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION
from stapes.vad.masks import bridge, mask_of, runs, widen
from stapes.vad.voice import voice_positions

_PER_SECOND = SAMPLE_RATE // SAMPLES_PER_POSITION
# In positions of 20 ms.
_LEAST_SOUND = 30
_WORD_SLACK, _PHRASE_SLACK = 6, 15
_PAUSE = 5
_LONG_PHRASE = 650  # could hide a sentence and still seem to have enough words
_LONGEST_UNVOICED = 100
# Talk gives about 18 bytes of text a second, not counting pauses, and more in scripts other than Latin.
_SLOWEST_BYTES_PER_S = 11


def may_have_skipped(phrases: Sequence[Phrase], window: Window) -> bool:
    """A cheap look at the model's own times: is there sound outside the phrases, or too much inside one?"""
    loud = window.loud
    spans = [(round(one.start_s * _PER_SECOND), round(one.end_s * _PER_SECOND)) for one in phrases]
    outside = runs(~widen(mask_of(spans, len(loud)), _PHRASE_SLACK))
    spare = [loud[begin:end].sum() for begin, end in outside] + [
        loud[begin:end].sum() - _PER_SECOND * len(phrase.text.encode()) / _SLOWEST_BYTES_PER_S
        for phrase, (begin, end) in zip(phrases, spans, strict=True)
    ]
    return bool(max(spare) >= _LEAST_SOUND) or any(end - begin > _LONG_PHRASE for begin, end in spans)


def unheard_speech(window: Window, heard: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The spans of positions that sound like talk, and lie outside those of the text's tokens."""
    loud = window.loud
    taken = widen(mask_of(heard, len(loud)), _WORD_SLACK)
    # The end of a word that was written must not be heard again as a word of its own.
    for begin, end in runs(bridge(loud, _PAUSE)):
        if (~taken[begin:end]).sum() < _LEAST_SOUND and taken[begin:end].any():
            taken[begin:end] = True
    if np.sum(loud & ~taken) < _LEAST_SOUND:
        return []
    talk = voice_positions(window.samples) & ~taken
    for begin, end in runs(~taken):
        if talk[begin:end].any():  # a whisper or a flat voice nearby belongs to it
            talk[begin:end] = bridge(np.pad(talk[begin:end], 1, constant_values=True), _LONGEST_UNVOICED)[
                1:-1
            ]
    return [(begin, end) for begin, end in runs(talk).tolist() if loud[begin:end].sum() >= _LEAST_SOUND]
