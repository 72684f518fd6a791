"""One recording's transcription, which is saved in spans as it goes and may follow those of earlier runs."""

import contextvars
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stapes.batch.resume import ROUNDING_S, SpanCutter
from stapes.options import Options
from stapes.pipeline.recipe import chosen_options
from stapes.pipeline.stream import Stream
from stapes.results import Progress, Result, Segment
from stapes.util.notices import notify, redirect

if TYPE_CHECKING:
    from stapes.batch.journal import SavedSpan

SpanSaver = Callable[[float, float, str | None, list[Segment], list[str], float | None], None]
"""Takes the fields of a `SavedSpan`."""

_SEAM_S = 2.0  # a segment that begins this soon after a window's end may have been joined to its text


class Continuation:
    """Open a stream with `overrides`, pass its progress through `follow`, and `run` it.

    A recording with saved spans is replayed: it is read from its start, and decoded from the last saved
    segment on. The rest is then cut into the windows of an unbroken run, and so has the same words.
    """

    def __init__(self, options: Options, saved: "SavedSpan | None") -> None:
        self._options, self._saved = options, saved
        self._done_s = saved.to_s if saved else options.start
        self._cutter = SpanCutter(self._done_s)

    @property
    def overrides(self) -> dict[str, Any]:
        """The options that carry over what an earlier run detected."""
        saved = self._saved
        # The speakers of a dialogue need not share a language.
        if not (saved and saved.language) or self._options.language or self._options.dialogue:
            return {}
        # State with no probability is from 0.1.0, where a recording kept its language to the end.
        return {
            "language": saved.language if saved.language_probability is None else f"auto,{saved.language}"
        }

    def follow(self, progress: Progress) -> Progress:
        """Note a window's end, and return the progress to show, which does not go back for a replay."""
        self._cutter.add_window_end(progress.done_s)
        self._done_s = max(self._done_s, progress.done_s)
        return replace(progress, done_s=self._done_s)

    def run(
        self,
        stream: Stream,
        reopen: Callable[[dict[str, Any]], Stream],
        on_segment: Callable[[Segment], None],
        save: SpanSaver,
    ) -> Result:
        """Run a stream to its end, saving it as it goes. The result includes what earlier runs saved.

        If the replay does not give the saved text's ending, as after an upgrade, `reopen` is called with the
        options for a stream that starts where that text ends.
        """
        warnings: list[str] = []
        if (saved := self._saved) is None:
            return self._finish(stream, 0, _next_segment(stream, warnings), warnings, on_segment, save)
        if replayed := _replay(stream, saved, warnings):
            return self._finish(stream, *replayed, warnings, on_segment, save)
        stream.close()
        self._cutter, self._done_s = SpanCutter(saved.to_s), saved.to_s
        # Clustering is over the whole recording, and only so does it give the labels that were saved.
        whole = {"diarize_from": self._options.start} if self._options.diarize else {}
        with closing(reopen(self.overrides | {"start": saved.to_s} | whole)) as stream:
            return self._finish(stream, 0, _next_segment(stream, warnings), warnings, on_segment, save)

    def _finish(
        self,
        stream: Stream,
        repeated: int,
        segment: Segment | None,
        warnings: list[str],
        on_segment: Callable[[Segment], None],
        save: SpanSaver,
    ) -> Result:
        """Go on from the first new segment, which comes after `repeated` that were saved."""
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

    def _probability(self, stream: Stream) -> float | None:
        """Return the language's probability. A continued recording keeps that of its start."""
        saved = self._saved
        if saved and saved.language_probability is not None and saved.language == stream.language:
            return saved.language_probability
        return stream.language_probability


def _replay(stream: Stream, saved: "SavedSpan", warnings: list[str]) -> tuple[int, Segment | None] | None:
    """Return how many saved segments a stream repeats, and the next, or None if it ends otherwise."""
    if not saved.segments:
        return None
    stream.skip_windows_before(saved.segments[-1].start - _SEAM_S)
    repeated, end_s = 0, None
    while (segment := _next_segment(stream, warnings)) and segment.end <= saved.to_s + ROUNDING_S:
        repeated, end_s = repeated + 1, segment.end
    crosses = segment is not None and segment.start < saved.to_s - ROUNDING_S
    return None if crosses or end_s != saved.segments[-1].end else (repeated, segment)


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
