"""One recording's transcription, which is saved in spans as it goes and may follow those of earlier runs."""

import contextvars
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stapes.batch.resume import ROUNDING_S, SpanCutter
from stapes.options import Options
from stapes.pipeline.recipe import chosen_options
from stapes.pipeline.stream import Stream
from stapes.results import Result, Segment
from stapes.util.notices import notify, redirect

if TYPE_CHECKING:
    from stapes.batch.journal import SavedSpan

SpanSaver = Callable[[float, float, str | None, list[Segment], list[str], float | None], None]
"""Takes the fields of a `SavedSpan`."""


class ReplayDiverged(Exception):
    """A replay has no pause where the saved text ends, as after an upgrade. Nothing was passed on yet."""


class Continuation:
    """Open a stream with `overrides`, give each time of its progress to `add_window_end`, and `run` it."""

    def __init__(self, options: Options, saved: "SavedSpan | None", *, replay: bool = False) -> None:
        """With `replay`, one speaker's recording is read from its start, and decoded from the last saved
        window on. The rest is then cut into the windows of an unbroken run, and so has the same words.
        """
        self._options, self._saved = options, saved
        self._replays = replay and not (options.dialogue or options.diarize)
        self._cutter = SpanCutter(saved.to_s if saved else options.start)
        self.add_window_end = self._cutter.add_window_end

    @property
    def overrides(self) -> dict[str, Any]:
        """The options that take the recording up where an earlier run stopped."""
        if (saved := self._saved) is None:
            return {}
        # The speakers of a dialogue need not share a language.
        was_detected = self._options.language is None and not self._options.dialogue
        # State with no probability is from 0.1.0, where a recording kept its language to the end.
        language = saved.language if saved.language_probability is None else f"auto,{saved.language}"
        # Clustering is over the whole recording, and only so does it give the labels that were saved.
        span = {"start": saved.to_s} | (
            {"diarize_from": self._options.start} if self._options.diarize else {}
        )
        return ({} if self._replays else span) | (
            {"language": language} if was_detected and saved.language else {}
        )

    def run(self, stream: Stream, on_segment: Callable[[Segment], None], save: SpanSaver) -> Result:
        """Run a stream to its end, saving it as it goes. The result includes what earlier runs saved."""
        warnings: list[str] = []
        repeated, segment = self._first_new_segment(stream, warnings)
        while segment is not None:
            on_segment(segment)
            if span := self._cutter.add_segment(segment):
                from_s, to_s, segments = span
                save(from_s, to_s, stream.language, segments, warnings, self._probability(stream))
                warnings = []
            segment = _next_segment(stream, warnings)
        result = stream.result()
        if result.made_with:  # the options are the run's, and not those with which the stream was opened
            result = replace(result, made_with={**result.made_with, "options": chosen_options(self._options)})
        if (saved := self._saved) is None:
            return result
        unrepeated = [message for message in saved.warnings if message not in result.warnings]
        for message in unrepeated:
            notify(message)
        joined = [replace(one, id=n) for n, one in enumerate([*saved.segments, *result.segments[repeated:]])]
        if _seconds_in(saved.language, joined) > _seconds_in(result.language, joined):
            result = replace(result, language=saved.language, language_probability=saved.language_probability)
        else:
            result = replace(result, language_probability=self._probability(stream))
        return replace(result, segments=tuple(joined), warnings=(*unrepeated, *result.warnings))

    def _first_new_segment(self, stream: Stream, warnings: list[str]) -> tuple[int, Segment | None]:
        """Return how many segments a replay repeats of those that were saved, and the one after them."""
        if not (self._replays and self._saved):
            return 0, _next_segment(stream, warnings)
        repeated, seam_s = 0, self._saved.to_s
        stream.skip_windows_before(seam_s - ROUNDING_S)
        while (segment := _next_segment(stream, warnings)) and segment.end <= seam_s + ROUNDING_S:
            repeated += 1
        if segment and segment.start < seam_s - ROUNDING_S:
            raise ReplayDiverged
        return repeated, segment

    def _probability(self, stream: Stream) -> float | None:
        """Return the language's probability. A continued recording keeps that of its start."""
        saved = self._saved
        if saved and saved.language_probability is not None and saved.language == stream.language:
            return saved.language_probability
        return stream.language_probability


def _seconds_in(language: str | None, segments: list[Segment]) -> float:
    return sum(one.end - one.start for one in segments if one.language == language)


def _next_segment(stream: Stream, warnings: list[str]) -> Segment | None:
    """Return the next segment, if any, adding to `warnings` those that the stream gives on the way."""
    outside = contextvars.copy_context()

    def keep_and_pass_on(message: str) -> None:
        warnings.append(message)
        outside.run(notify, message)

    with redirect(keep_and_pass_on):
        return next(stream, None)
