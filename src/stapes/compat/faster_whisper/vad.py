"""Silero VAD on a whole recording, for programs that call it themselves."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from stapes.audio.chunks import Samples
from stapes.compat.arguments import warn_ignored
from stapes.compat.faster_whisper.records import VadOptions
from stapes.compat.spans import WINDOW_SAMPLES
from stapes.units import SAMPLE_RATE
from stapes.vad.masks import bridge, mask_of, runs

__all__ = ["VadOptions", "collect_chunks", "get_speech_timestamps"]

Chunk = dict[str, int]
"""The `start` and the `end`, in samples."""

_HYSTERESIS = 0.15


def get_speech_timestamps(
    audio: Samples, vad_options: VadOptions | None = None, sampling_rate: int = SAMPLE_RATE, **kwargs: Any
) -> list[Chunk]:
    """Return the chunks that hold speech. This needs the `silero` extra."""
    from stapes.vad.silero import FRAME, SileroDetector

    options, detector = vad_options or VadOptions(**kwargs), SileroDetector(0)
    if sampling_rate != SAMPLE_RATE:
        warn_ignored("sampling_rate", sampling_rate, f"the samples are taken to be at {SAMPLE_RATE} Hz")
    audio, step = np.asarray(audio, np.float32), WINDOW_SAMPLES // FRAME * FRAME
    if not len(audio):
        return []
    scores = np.concatenate([detector.score(audio[at : at + step]) for at in range(0, len(audio), step)])
    frames_per_ms, padding = SAMPLE_RATE / FRAME / 1000, options.speech_pad_ms * SAMPLE_RATE // 1000
    longest = (options.max_speech_duration_s * SAMPLE_RATE - 2 * padding) / FRAME
    spans = [
        (first * FRAME, min(last * FRAME, len(audio)))
        for begin, end in _speech(scores, options, math.ceil(options.min_silence_duration_ms * frames_per_ms))
        if end - begin > options.min_speech_duration_ms * frames_per_ms
        for first, last in _divided(scores, begin, end, max(2, longest))
    ]
    # Neighbours share the gap between them, so that no padding overlaps.
    middles = [(end + start) // 2 for (_, end), (start, _) in pairwise(spans)]
    return [
        {"start": int(max(start - padding, low)), "end": int(min(end + padding, high))}
        for (start, end), low, high in zip(spans, [0, *middles], [*middles, len(audio)], strict=False)
    ]


def _speech(scores: Samples, options: VadOptions, longest_pause: int) -> list[list[int]]:
    """Return the runs of frames with speech, by hysteresis: from `threshold` to a pause below the lower."""
    low = (
        max(options.threshold - _HYSTERESIS, 0.01) if options.neg_threshold is None else options.neg_threshold
    )
    sure = scores >= options.threshold
    spells = [(a + sure[a:b].argmax(), b) for a, b in runs(sure | (scores >= low)) if sure[a:b].any()]
    # A pause that the recording's end cuts short has not ended the speech.
    speech = bridge(np.append(mask_of(spells, len(scores)), True), longest_pause)[:-1]
    found: list[list[int]] = runs(speech).tolist()
    return found


def _divided(scores: Samples, begin: int, end: int, longest: float) -> list[tuple[int, int]]:
    """Cut a run that is longer than `longest` at its frames that are least like speech."""
    spans = []
    while end - begin > longest:
        earliest = begin + int(longest) // 2
        cut = earliest + int(scores[earliest : begin + int(longest)].argmin())
        spans.append((begin, cut))
        begin = cut
    return [*spans, (begin, end)]


def collect_chunks(
    audio: Samples, chunks: list[Chunk], sampling_rate: int = SAMPLE_RATE, max_duration: float = math.inf
) -> tuple[list[Samples], list[dict[str, Any]]]:
    """Return the chunks' samples, joined into arrays of up to `max_duration` s, and what is in each."""
    groups: list[list[Chunk]] = [[]]
    held = 0
    for chunk in chunks:
        length = chunk["end"] - chunk["start"]
        if held and held + length > max_duration * sampling_rate:
            groups.append([])
            held = 0
        groups[-1].append(chunk)
        held += length
    arrays = [np.concatenate([audio[:0], *(audio[c["start"] : c["end"]] for c in group)]) for group in groups]
    offsets = np.cumsum([0, *map(len, arrays)]).tolist()
    return arrays, [
        {"offset": offset / sampling_rate, "duration": len(array) / sampling_rate, "segments": group}
        for offset, array, group in zip(offsets, arrays, groups, strict=False)
    ]
