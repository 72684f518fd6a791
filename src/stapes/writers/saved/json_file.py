"""Reading the JSON format, and that of openai-whisper and whisperX, which it is a superset of."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from stapes.errors import OptionError
from stapes.languages import language_code
from stapes.results import JSON_FORMAT_VERSION, Result, Segment, Turn, Word, seek_of
from stapes.util.notices import notify
from stapes.writers.options import LATEST_S
from stapes.writers.saved.json_edits import spaced_like, with_edits
from stapes.writers.saved.json_source import JsonSource, Keys, Repeated
from stapes.writers.word_times import retimed

_REQUIRED: Any = object()
_KINDS = {str: "text", list: "a list", dict: "an object", int: "a whole number", bool: "true or false"}
_SCORES = ("avg_logprob", "no_speech_prob", "compression_ratio", "temperature")
_STRAY_S = 1.0  # other programs' words may lie a little outside their segment


class _Fields:
    """An object's values, each checked as it is taken. Those that nobody takes are `extra`."""

    def __init__(self, source: JsonSource, keys: Keys, value: Any) -> None:
        self.source, self.keys = source, keys
        if not isinstance(value, dict):
            raise self.error(None, "must be an object, in { and }")
        if isinstance(value, Repeated):
            raise self.error(None, f"has the key {value.key!r} twice")
        self.left: dict[str, Any] = value

    def take(self, key: str, kind: type, default: Any = None) -> Any:
        value = self.left.pop(key, None)
        if type(value) is kind:
            return value
        return self._default(key, value, _KINDS[kind], default)

    def number(self, key: str, default: Any = math.nan) -> Any:
        value = self.left.pop(key, None)
        if type(value) is float or (type(value) is int and abs(value) <= LATEST_S):
            return float(value)
        return self._default(key, value, "a number", default)

    def seconds(self, key: str, default: Any = _REQUIRED) -> Any:
        value = self.left.pop(key, None)
        if type(value) in (float, int) and 0 <= value <= LATEST_S:
            return float(value)
        return self._default(key, value, "a number of seconds, from 0", default)

    def language(self) -> str | None:
        """Take a code. OpenAI's API gives a name. It may become part of a file's name."""
        text: str | None = self.take("language", str) or None
        if text is not None and not re.fullmatch(r"[^\W\d][\w -]{1,30}", text):
            raise self.error("language", f"must be a code such as en, not {text[:40]!r}")
        with suppress(OptionError):
            return language_code(text) if text and not re.match(r"[a-z]{2}\b", text) else text
        return text

    def objects(self, key: str, values: list[Any]) -> Iterator["_Fields"]:
        return (_Fields(self.source, (*self.keys, key, at), value) for at, value in enumerate(values))

    def error(self, key: str | None, cause: str) -> OptionError:
        return OptionError(self.source.about((*self.keys, *filter(None, [key])), cause))

    def _default(self, key: str, value: Any, wanted: str, default: Any) -> Any:
        if value is not None:
            raise self.error(key, f"must be {wanted}, not {json.dumps(value, ensure_ascii=False)[:40]}")
        if default is _REQUIRED:
            raise self.error(None, f"has no {key!r}")
        return default


def parse_json(text: str, name: str) -> Result:
    """Return the transcript with its edits, wherever in the file they were made. Raises OptionError."""
    source = JsonSource(text, name)
    top = _Fields(source, (), source.value)
    if (version := top.take("format_version", int, 1)) > JSON_FORMAT_VERSION:
        raise OptionError(
            f"{name}: it has format version {version}, and this stapes reads up to version "
            f"{JSON_FORMAT_VERSION}: upgrade stapes"
        )
    segments = [*map(_segment, top.objects("segments", top.take("segments", list, _REQUIRED)))]
    segments = with_edits(segments, top.take("text", str), top.take("checksums", str, "").split(), source)
    _warn_of_stray_words(segments, source)
    if (task := top.take("task", str, "transcribe")) not in ("transcribe", "translate"):
        raise top.error("task", f"must be transcribe or translate, not {task[:40]!r}")
    top.left.pop("text_language", None)  # it follows from the language and the task
    return Result(
        segments=tuple(segments),
        language=top.language(),
        language_probability=top.number("language_probability", None),
        duration=top.seconds("duration", max((segment.end for segment in segments), default=0.0)),
        speakers=(speakers := _speakers(top, segments)),
        turns=_turns(top, speakers),
        task=task,
        made_with=top.take("made_with", dict),
        extra=top.left or None,
    )


def _segment(fields: _Fields) -> Segment:
    start, end, text = fields.seconds("start"), fields.seconds("end"), fields.take("text", str, _REQUIRED)
    if end < start:
        raise fields.error("end", f"({end:g} s) comes before its start ({start:g} s)")
    tokens = fields.take("tokens", list, [])
    if not all(type(token) is int for token in tokens):
        raise fields.error("tokens", "must be a list of whole numbers")
    if fields.left.get("seek") == seek_of(start):
        del fields.left["seek"]
    words = fields.take("words", list)
    return Segment(
        id=fields.take("id", int, fields.keys[-1]),
        start=start,
        end=end,
        text=text,
        tokens=tuple(tokens),
        **{name: fields.number(name) for name in _SCORES},
        doubtful=fields.take("doubtful", bool, False),
        language=fields.language(),
        speaker=fields.take("speaker", str) or None,
        words=None if words is None else _timed([*map(_word, fields.objects("words", words))], text),
        extra=fields.left or None,
    )


def _word(fields: _Fields) -> Word:
    """Return a word. Its times are NaN if it has none, as a number has in whisperX."""
    start, end = fields.seconds("start", math.nan), fields.seconds("end", math.nan)
    if end < start:
        raise fields.error("end", f"({end:g} s) comes before its start ({start:g} s)")
    return Word(
        word=fields.take("word", str, _REQUIRED),
        start=start,
        end=end,
        probability=fields.number("probability" if "probability" in fields.left else "score"),
        speaker=fields.take("speaker", str) or None,
        extra=fields.left or None,
    )


def _timed(words: list[Word], text: str) -> tuple[Word, ...] | None:
    """Return the words with their spaces. One that has no times gets the pause at its place."""
    words = spaced_like(words, text)
    timed = [word for word in words if not math.isnan(word.start + word.end)]
    if len(timed) == len(words):
        return tuple(words)
    return retimed(timed, "".join(word.word for word in words)) if timed else None


def _speakers(top: _Fields, segments: list[Segment]) -> tuple[str, ...]:
    listed: list[str] = top.take("speakers", list, [])
    if not all(isinstance(name, str) for name in listed):
        raise top.error("speakers", "must be a list of names")
    heard = dict.fromkeys(segment.speaker for segment in segments if segment.speaker)
    if (unlisted := [name for name in heard if name not in listed]) and any(n not in heard for n in listed):
        remark = f"lacks {unlisted[0]!r}, so the names in the segments are taken; `speakers` renames them"
        notify(top.source.about(("speakers",), remark))
        listed = [name for name in listed if name in heard]
    return tuple(dict.fromkeys([*listed, *unlisted]))


def _turns(top: _Fields, speakers: tuple[str, ...]) -> tuple[Turn, ...]:
    """Return the turns, unless the names in the segments were changed. Those then say who spoke when."""
    turns = []
    for fields in top.objects("turns", top.take("turns", list, [])):
        start, end = fields.seconds("start"), fields.seconds("end")
        if end < start:
            raise fields.error("end", f"({end:g} s) comes before its start ({start:g} s)")
        turns.append(Turn(start=start, end=end, speaker=fields.take("speaker", str, _REQUIRED)))
    return tuple(turns) if all(turn.speaker in speakers for turn in turns) else ()


def _warn_of_stray_words(segments: list[Segment], source: JsonSource) -> None:
    for at, one in enumerate(segments):
        if one.words and max(one.start - one.words[0].start, one.words[-1].end - one.end) > _STRAY_S:
            remark = "has words outside its own times; cues and paragraphs go by the times of the words"
            notify(source.about(("segments", at), remark))
            return
