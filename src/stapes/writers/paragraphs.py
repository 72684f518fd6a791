"""A transcript as a document: a title, and paragraphs that each have a time and a speaker."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from stapes.results import Result, Segment, milliseconds
from stapes.util.scripts import is_right_to_left
from stapes.util.sentences import ends_sentence, split_sentences
from stapes.writers import breaks, escaping
from stapes.writers.offset import warn_if_early
from stapes.writers.options import FormatOptions
from stapes.writers.word_times import matching_words

DEFAULT_TITLE = "Transcript"
# A sentence ends its paragraph before a pause this long, and before ever shorter ones as that grows full.
_LONG_PAUSE_MS = 2000
_SHORT, _FULL = 250, 700  # characters
# Within a sentence, only a silence does. Text with no stops is divided between segments, or else anywhere.
_SILENCE_MS = 5000
_OVERFULL, _LONGEST = 1200, 2000
_DENSE_WEIGHT = 2.5  # a Chinese or Japanese character says as much as this many letters
_CONTEXT_SPANS = 4
_WEB_CODES = {"jw": "jv"}  # Whisper's codes that are not those of BCP 47


class Paragraph(NamedTuple):
    time: str
    name: str | None
    """The speaker's, if it is to be shown."""
    text: str
    language: str | None
    is_right_to_left: bool


class Document(NamedTuple):
    """Every text is one line with no control characters, and is not yet escaped."""

    title: str
    summary: str
    """The length and the speakers."""
    language: str | None
    paragraphs: list[Paragraph]


class _Span(NamedTuple):
    """A word, or a sentence of a segment that has no words."""

    text: str
    start_ms: int
    end_ms: int
    segment: Segment


def make_document(result: Result, options: FormatOptions) -> Document:
    paragraphs, previous, early = [], None, 0
    for spans in _divided(result):
        first, text = spans[0], " ".join(filter(None, "".join(span.text for span in spans).split(" ")))
        speaker = first.segment.speaker
        name = escaping.one_line(speaker or "") if options.shows_name(speaker, previous) else None
        start_ms, previous = first.start_ms + options.offset_ms, speaker
        early += start_ms < 0
        language = _web_code(_language_of(first.segment, result))
        paragraphs.append(Paragraph(_clock(start_ms), name or None, text, language, is_right_to_left(text)))
    warn_if_early(early, "paragraph")
    names = dict.fromkeys(paragraph.name for paragraph in paragraphs if paragraph.name)
    summary = " · ".join(filter(None, (_clock(milliseconds(result.duration)), ", ".join(names))))
    title = escaping.one_line(options.title or "") or DEFAULT_TITLE
    return Document(title, summary, _web_code(result.text_language), paragraphs)


def _divided(result: Result) -> Iterator[list[_Span]]:
    paragraph: list[_Span] = []
    size = 0.0
    for segment in result.segments:
        language = _language_of(segment, result)
        weight = _DENSE_WEIGHT if breaks.is_dense(segment.text) else 1
        for span in _spans(segment, language):
            if paragraph and _ends_before(span, paragraph, size, result):
                yield paragraph
                paragraph, size = [], 0.0
            if paragraph or span.text.strip():
                paragraph.append(span)
                size += weight * len(span.text)
    if paragraph:
        yield paragraph


def _ends_before(span: _Span, paragraph: list[_Span], size: float, result: Result) -> bool:
    last, language = paragraph[-1], _language_of(span.segment, result)
    is_seam = span.segment is not last.segment
    if is_seam and (span.segment.speaker, language) != (
        last.segment.speaker,
        _language_of(last.segment, result),
    ):
        return True
    if not (text := span.text.strip()) or breaks.closes(text[0]):
        return False
    pause_ms = span.start_ms - last.end_ms
    if pause_ms >= _SILENCE_MS or size >= (_OVERFULL if is_seam else _LONGEST):
        return True
    if max(pause_ms, 0) < _LONG_PAUSE_MS * min(1.0, (_FULL - size) / (_FULL - _SHORT)):
        return False
    return ends_sentence("".join(one.text for one in paragraph[-_CONTEXT_SPANS:]), span.text, language)


def _spans(segment: Segment, language: str | None) -> Iterator[_Span]:
    if not segment.text.strip():
        return
    if words := matching_words(segment):
        for word in words:
            text = escaping.without_controls(word.word)
            yield _Span(text, milliseconds(word.start), milliseconds(word.end), segment)
        return
    text, start_ms = escaping.without_controls(segment.text), milliseconds(segment.start)
    sentences = split_sentences(text, language)
    edges = [*accumulate(sentences, lambda at, one: text.index(one, at) + len(one), initial=0)]
    ms_per_character = (milliseconds(segment.end) - start_ms) / max(edges[-1], 1)
    for begin, end in pairwise(edges):
        times = (start_ms + round(at * ms_per_character) for at in (begin, end))
        yield _Span(text[begin:end], next(times), next(times), segment)


def _language_of(segment: Segment, result: Result) -> str | None:
    return result.text_language if result.task == "translate" else segment.language or result.language


def _web_code(language: str | None) -> str | None:
    return language and _WEB_CODES.get(language, escaping.one_line(language))


def _clock(ms: int) -> str:
    minutes, seconds = divmod(max(ms, 0) // 1000, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
