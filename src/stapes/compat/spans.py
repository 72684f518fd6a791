"""Transcribing spans of a recording that is in memory, as both libraries do."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from typing import Any

from stapes.api import Clip, Model
from stapes.audio.chunks import Samples
from stapes.compat.arguments import Span
from stapes.pipeline.stream import Stream
from stapes.pipeline.windows import WindowCutter
from stapes.results import Segment
from stapes.units import SAMPLE_RATE, SAMPLES_PER_FRAME, WINDOW_S

WINDOW_SAMPLES = WINDOW_S * SAMPLE_RATE
WINDOW_FRAMES = WINDOW_SAMPLES // SAMPLES_PER_FRAME
FRAMES_PER_S = SAMPLE_RATE // SAMPLES_PER_FRAME


def windows_of(samples: Samples, spans: Sequence[Span], longest_s: float) -> list[Span]:
    """Divide the spans at pauses into parts of at most `longest_s`."""
    parts: list[Span] = []
    for span in spans:
        cutter = WindowCutter(round(longest_s * SAMPLE_RATE))
        for window in [*cutter.feed(0, part(samples, span)), *cutter.finish()]:
            start_s = span[0] + window.pieces[0].first_sample / SAMPLE_RATE
            parts.append((start_s, start_s + window.duration_s))
    return parts


def part(samples: Samples, span: Span) -> Samples:
    first, last = (None if time is None else max(0, round(time * SAMPLE_RATE)) for time in span)
    return samples[first:last]


def segments_of(
    model: Model, samples: Samples, spans: Sequence[Span], options: dict[str, Any]
) -> Generator[Segment, None, None]:
    """Return the spans' segments, numbered throughout. The work begins with the first `next`."""
    # Both libraries let a span be empty or lie outside the recording, which stapes refuses.
    clips = (
        Clip(samples, start=max(0.0, start_s), end=end_s)
        for start_s, end_s in spans
        if len(part(samples, (start_s, end_s)))
    )
    return _renumbered(model.stream_many(clips, **options))


def _renumbered(streams: Generator[Stream, None, None]) -> Generator[Segment, None, None]:
    numbers = count()
    with closing(streams):
        for stream in streams:
            with stream:
                yield from (replace(segment, id=next(numbers)) for segment in stream)


def with_progress(segments: Iterable[Segment], duration_s: float) -> Iterator[Segment]:
    """Draw the bar that both libraries do, on standard error."""
    from tqdm import tqdm  # type: ignore[import-untyped]

    with tqdm(total=round(duration_s), unit="seconds") as bar:
        for segment in segments:
            bar.update(min(round(segment.end), bar.total) - bar.n)
            yield segment
        bar.update(bar.total - bar.n)
