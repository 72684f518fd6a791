"""What a transcription gives back. Times are seconds on the recording's clock."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

JSON_FORMAT_VERSION = 1
_MS_PER_SEEK_FRAME = 10
_SHOWN_CHARACTERS = 60


@dataclass(frozen=True, kw_only=True)
class Word:
    word: str
    """With its leading space and its punctuation, so that a segment's words join into its text."""
    start: float
    end: float
    probability: float
    speaker: str | None = None
    extra: Mapping[str, Any] | None = field(default=None, compare=False)
    """The other keys that it had in a JSON file, which are written back."""

    def __repr__(self) -> str:
        fields = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"Word({', '.join(fields)})"


@dataclass(frozen=True, kw_only=True)
class Segment:
    """A phrase and its time. The scores belong to the window in which it was decoded."""

    id: int
    start: float
    end: float
    text: str
    """As the model wrote it, with its leading space, so that segments join into the whole text."""
    tokens: tuple[int, ...]
    avg_logprob: float
    no_speech_prob: float
    compression_ratio: float
    temperature: float
    doubtful: bool = False
    """No attempt gave text that passed the thresholds, and this is the best of them."""
    language: str | None = None
    """Whisper's code for the language that it was decoded in."""
    speaker: str | None = None
    """With `dialogue` or `diarize`."""
    words: tuple[Word, ...] | None = None
    """With `word_timestamps`."""
    extra: Mapping[str, Any] | None = field(default=None, compare=False)
    """The other keys that it had in a JSON file, which are written back."""

    def __repr__(self) -> str:
        speaker = "" if self.speaker is None else f" {self.speaker}:"
        return f"<Segment {self.id}, {self.start:.2f}-{self.end:.2f} s:{speaker} {_beginning(self.text)}>"


@dataclass(frozen=True, kw_only=True)
class Turn:
    """A stretch of one person's speech, found from the sound alone. It may overlap another's."""

    start: float
    end: float
    speaker: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """A whole transcript."""

    segments: tuple[Segment, ...]
    language: str | None
    """Whisper's code for the spoken language; None if none was given, and none was detected."""
    language_probability: float | None
    """None unless the language was detected."""
    duration: float
    speakers: tuple[str, ...] = ()
    """Everyone's name: in the order of their channels, tracks or files, or else of their first speech."""
    turns: tuple[Turn, ...] = ()
    """With `diarize`."""
    warnings: tuple[str, ...] = ()
    """What was noticed about the recording, such as damage. Each is also a `StapesWarning`."""
    task: str = "transcribe"
    made_with: Mapping[str, Any] | None = field(default=None, compare=False)
    """The version of stapes, the model, and the options that were not defaults."""
    extra: Mapping[str, Any] | None = field(default=None, compare=False)
    """The other keys that it had in a JSON file, which are written back."""

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    @property
    def text_language(self) -> str | None:
        """The code of the language that the text is in: English for a translation."""
        return "en" if self.task == "translate" else self.language

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the JSON format, as plain values."""
        timed_texts = ("".join(word.word for word in one.words or ()) or one.text for one in self.segments)
        fields = {
            "format_version": JSON_FORMAT_VERSION,
            "text": self.text,
            "language": self.language,
            "language_probability": _finite(self.language_probability),
            "task": self.task,
            "text_language": self.text_language,
            "duration": milliseconds(self.duration) / 1000,
            **({"speakers": list(self.speakers)} if self.speakers else {}),
            **({"made_with": _plain(self.made_with)} if self.made_with else {}),
            "segments": [_segment_fields(segment) for segment in self.segments],
            **({"turns": [*map(_turn_fields, self.turns)]} if self.turns else {}),
            "checksums": " ".join(map(checksum, [self.text, *timed_texts])),
        }
        return _with_extra(fields, self.extra)

    def __repr__(self) -> str:
        count = f"{len(self.segments)} segment{'s' * (len(self.segments) != 1)}"
        language = f", {self.text_language}" if self.text_language else ""
        return f"<Result of {self.duration:.1f} s{language}, {count}: {_beginning(self.text)}>"


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How much of one recording has been transcribed."""

    done_s: float
    total_s: float | None
    """None while the length is unknown, as in a pipe."""
    diarized_s: float | None = None
    """With `diarize`, speakers are told apart first. Until that ends, this is how far it has come."""


def checksum(text: str) -> str:
    """Return a text's CRC. The JSON holds each text up to three times, and this tells which was edited."""
    import zlib

    return f"{zlib.crc32(text.strip().encode(errors='surrogatepass')):08x}"


def compression_ratio(text: bytes) -> float:
    """Return openai-whisper's measure of repetition."""
    import zlib

    return len(stripped := text.strip()) / len(zlib.compress(stripped))


def milliseconds(seconds: float) -> int:
    return max(0, round(float(seconds) * 1000))


def seek_of(start_s: float) -> int:
    """Return openai-whisper's `seek`. Windows here are cut at pauses, and readers only need the key."""
    return round(milliseconds(start_s) / _MS_PER_SEEK_FRAME)


def _segment_fields(segment: Segment) -> dict[str, Any]:
    fields = {
        "id": segment.id,
        "seek": _plain((segment.extra or {}).get("seek", seek_of(segment.start))),
        "start": milliseconds(segment.start) / 1000,
        "end": milliseconds(segment.end) / 1000,
        **({} if segment.speaker is None else {"speaker": segment.speaker}),
        "text": segment.text,
        "language": segment.language,
        "tokens": [int(token) for token in segment.tokens],
        "temperature": _finite(segment.temperature),
        "avg_logprob": _finite(segment.avg_logprob),
        "compression_ratio": _finite(segment.compression_ratio),
        "no_speech_prob": _finite(segment.no_speech_prob),
        "doubtful": bool(segment.doubtful),
        **({} if segment.words is None else {"words": [_word_fields(word) for word in segment.words]}),
    }
    return _with_extra(fields, segment.extra)


def _word_fields(word: Word) -> dict[str, Any]:
    fields = {
        "word": word.word,
        "start": milliseconds(word.start) / 1000,
        "end": milliseconds(word.end) / 1000,
        "probability": _finite(word.probability),
        **({} if word.speaker is None else {"speaker": word.speaker}),
    }
    return _with_extra(fields, word.extra)


def _turn_fields(turn: Turn) -> dict[str, Any]:
    start, end = (milliseconds(seconds) / 1000 for seconds in (turn.start, turn.end))
    return {"start": start, "end": end, "speaker": turn.speaker}


def _with_extra(fields: dict[str, Any], extra: Mapping[str, Any] | None) -> dict[str, Any]:
    if not extra:
        return fields
    return fields | {key: _plain(value) for key, value in extra.items() if key not in fields}


def _plain(value: Any) -> Any:
    """Return a copy that JSON can hold."""
    if isinstance(value, Mapping):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    value = value.item() if hasattr(value, "item") else value  # one of NumPy's numbers
    return _finite(value) if isinstance(value, float) else value


def _finite(value: float | None) -> float | None:
    """Return None for NaN and infinity, which JSON lacks."""
    return float(value) if value is not None and math.isfinite(value) else None


def _beginning(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "...")
