"""Writing a transcript for a client, on a thread: hours of subtitles would hold up the live sessions."""

import asyncio
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

from pydantic import FailFast, TypeAdapter, ValidationError
from starlette.requests import Request

import stapes
from stapes.errors import CancelledError
from stapes.results import Result, Segment, Turn, Word
from stapes.serve.errors import ApiError
from stapes.serve.service import Service
from stapes.util import notices
from stapes.writers import DOCUMENT_FORMATS, SUBTITLE_FORMATS

_LATEST_S = 1e9
_PIECE = 1500
"""Characters, more than a model writes in a window. A segment's cues are laid out at once, in memory."""
_RUN = re.compile(rf".{{1,{_PIECE}}}(?=\s|\Z)|.{{1,{_PIECE}}}", re.DOTALL)
_MAX_SPEAKER = 200  # characters; a name is written again with each cue

_Value = TypeVar("_Value")


# Without FailFast, each of a million bad items would get its own errors.
@dataclass(frozen=True, kw_only=True)
class _SentSegment(Segment):
    tokens: Annotated[tuple[int, ...], FailFast()]
    words: Annotated[tuple[Word, ...] | None, FailFast()] = None


@dataclass(frozen=True, kw_only=True)
class _SentResult(Result):
    segments: Annotated[tuple[_SentSegment, ...], FailFast()]
    speakers: Annotated[tuple[str, ...], FailFast()] = ()
    turns: Annotated[tuple[Turn, ...], FailFast()] = ()
    warnings: Annotated[tuple[str, ...], FailFast()] = ()


_TRANSCRIPT = TypeAdapter(_SentResult)


def parse_transcript(document: bytes) -> Result:
    """Return the transcript that a client sent, in the fields of `Result`."""
    try:
        result = _TRANSCRIPT.validate_json(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"])) or "the body"
        raise ApiError.invalid(None, f"this is no transcript: {place}: {first['msg']}") from None
    _check_times(result.duration, *(time for turn in result.turns for time in (turn.start, turn.end)))
    for segment in result.segments:
        _check_times(segment.start, segment.end)
        for word in segment.words or ():
            _check_times(word.start, word.end)
        if len(segment.speaker or "") > _MAX_SPEAKER:
            raise ApiError.invalid(None, f"a speaker's name may have {_MAX_SPEAKER} characters at most")
    return result


def _check_times(*times: float) -> None:
    if not all(0 <= time <= _LATEST_S for time in times):
        raise ApiError.invalid(None, "the transcript has a time that no recording could have")


def render(
    result: Result,
    format: str,
    cancel: threading.Event,
    warn: notices.Handler = lambda _: None,
    **layout: Any,
) -> str | bytes:
    """Return what `stapes.render` does, or raise CancelledError at the segment after `cancel` is set."""
    segments = result.segments
    if format in SUBTITLE_FORMATS + DOCUMENT_FORMATS:
        segments = tuple(piece for segment in segments for piece in _pieces(segment))
    watched = _WatchedSegments(segments)
    watched.cancel = cancel
    with notices.redirect(warn):  # they may quote the text, so they must not reach the log
        return stapes.render(replace(result, segments=watched), format, **layout)


class _WatchedSegments(tuple[Segment, ...]):
    """Stops whoever goes through them, once `cancel` is set. Documents do that within their writer's end."""

    cancel: threading.Event

    def __iter__(self) -> Iterator[Segment]:
        for segment in super().__iter__():
            if self.cancel.is_set():
                raise CancelledError
            yield segment


def _pieces(segment: Segment) -> Iterator[Segment]:
    """Yield a segment whole, or a very long one in pieces. A cue or a paragraph may still span them."""
    if len(segment.text) <= _PIECE:
        yield segment
        return
    words = segment.words or ()
    if "".join(word.word for word in words).strip() != segment.text.strip():
        words = (Word(word=segment.text, start=segment.start, end=segment.end, probability=1),)
    held: list[Word] = []
    length = 0
    for run in (run for word in words for run in _runs(word)):
        if length + len(run.word) > _PIECE:
            yield _holding(segment, held)
            held, length = [], 0
        held.append(run)
        length += len(run.word)
    if held:
        yield _holding(segment, held)


def _runs(word: Word) -> Iterator[Word]:
    """Yield runs of a word that each fit in a piece, with their shares of its time."""
    pace_s = (word.end - word.start) / (len(word.word) or 1)
    for run in _RUN.finditer(word.word):
        start, end = (word.start + pace_s * at for at in run.span())
        yield replace(word, word=run[0], start=start, end=end)


def _holding(segment: Segment, words: list[Word]) -> Segment:
    text = "".join(word.word for word in words)
    return replace(
        segment, text=text, start=words[0].start, end=words[-1].end, words=tuple(words), extra=None
    )


async def while_connected(
    service: Service, request: Request, work: Callable[[threading.Event], _Value]
) -> _Value:
    """Run `work` on a thread, with an event that is set if the client leaves. Read the body first."""
    cancel = threading.Event()
    with on_disconnect(request, cancel.set):
        return await asyncio.wrap_future(service.threads.submit(work, cancel))


@contextmanager
def on_disconnect(request: Request, callback: Callable[[], object]) -> Iterator[None]:
    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        callback()

    watching = asyncio.create_task(watch())
    try:
        yield
    finally:
        watching.cancel()
