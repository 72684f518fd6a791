"""A session's settings, as the two versions of the protocol spell them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from stapes.serve.errors import ApiError
from stapes.serve.params import keyword_terms

PROVISIONAL = "stapes.provisional"
"""Our one addition to the protocol: an event with the words that may still change, if it is included."""

_T = TypeVar("_T")
_PCM, _PCM_RATE, _PHONE_RATE = "audio/pcm", 24000, 8000
_BETA_FORMATS = {"pcm16": _PCM, "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_LOWEST_RATE, _HIGHEST_RATE = 8000, 192_000
_PAUSE_MS, _SHORTEST_PAUSE_MS, _LONGEST_PAUSE_MS = 700, 100, 5000
_SEMANTIC_PAUSES_MS = {"low": 2000, "high": _PAUSE_MS}
_SEMANTIC_PAUSE_MS = 1200
_LEAD_IN_MS = 300
# At OpenAI, choosing one of these leaves the turns to the client.
_WITHOUT_TURNS = ("gpt-live-transcribe", "gpt-realtime-whisper")
_KINDS = {dict: "an object", list: "a list", str: "text", int: "a whole number"}


@dataclass(frozen=True, kw_only=True)
class SessionConfig:
    model: str
    encoding: str = _PCM
    rate: int = _PCM_RATE
    languages: tuple[str, ...] = ()
    prompt: str = ""
    keywords: tuple[str, ...] = ()
    pause_ms: int | None = _PAUSE_MS
    """The quiet that ends a turn; None if the client ends each turn itself."""
    provisional: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """Return the library's options that the client has set."""
        options = {"language": ",".join(self.languages), "prompt": self.prompt, "glossary": self.keywords}
        return {name: value for name, value in options.items() if value}

    def updated(self, session: Mapping[str, Any]) -> "SessionConfig":
        """Apply a client's update. What is left out keeps its value, and unknown fields are ignored."""
        audio = _field(_field(session, "audio", dict) or {}, "input", dict) or {}
        flat = {key.removeprefix("input_audio_"): value for key, value in session.items()}
        given = flat | audio
        config = self._with_transcription(_field(given, "transcription", dict) or {})
        if given.get("format") is not None:
            config = config._with_format(given["format"])
        if "turn_detection" in given:
            config = replace(config, pause_ms=_pause_ms(_field(given, "turn_detection", dict)))
        if "include" in session:
            config = replace(config, provisional=PROVISIONAL in _texts(session, "include"))
        return config

    def describe(self, beta: bool) -> dict[str, Any]:
        """Return the settings in force, as the protocol's session object."""
        transcription: dict[str, Any] = {"model": self.model, "prompt": self.prompt}
        if len(self.languages) == 1:
            transcription["language"] = self.languages[0]
        turns = self.pause_ms and {
            "type": "server_vad",
            "prefix_padding_ms": _LEAD_IN_MS,
            "silence_duration_ms": self.pause_ms,
        }
        common = {"object": "realtime.transcription_session", "include": [PROVISIONAL] * self.provisional}
        if beta:
            return common | {
                "input_audio_format": next(old for old, new in _BETA_FORMATS.items() if new == self.encoding),
                "input_audio_transcription": transcription,
                "input_audio_noise_reduction": None,
                "turn_detection": turns,
            }
        audio = {
            "format": {"type": self.encoding} | ({"rate": self.rate} if self.encoding == _PCM else {}),
            "transcription": transcription | {"languages": self.languages, "keywords": self.keywords},
            "noise_reduction": None,
            "turn_detection": turns,
        }
        return common | {"type": "transcription", "audio": {"input": audio}}

    def _with_transcription(self, given: Mapping[str, Any]) -> "SessionConfig":
        changes: dict[str, Any] = {}
        if model := _field(given, "model", str):
            changes |= {"model": model} | ({"pause_ms": None} if model in _WITHOUT_TURNS else {})
        if "language" in given or "languages" in given:
            language = _field(given, "language", str)
            changes["languages"] = _texts(given, "languages") or ((language,) if language else ())
        if "prompt" in given:
            changes["prompt"] = _field(given, "prompt", str) or ""
        if "keywords" in given:
            changes["keywords"] = keyword_terms("keywords", _texts(given, "keywords"))
        return replace(self, **changes)

    def _with_format(self, given: object) -> "SessionConfig":
        format: dict[str, Any] = (
            given if isinstance(given, dict) else {"type": _BETA_FORMATS.get(str(given), given)}
        )
        if (encoding := format.get("type", _PCM)) not in _BETA_FORMATS.values():
            known = ", ".join(_BETA_FORMATS.values() if isinstance(given, dict) else _BETA_FORMATS)
            raise ApiError.invalid(
                "format", f"the audio's format must be one of {known}, not {encoding!r:.40}"
            )
        rate = (_field(format, "rate", int) or _PCM_RATE) if encoding == _PCM else _PHONE_RATE
        if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
            raise ApiError.invalid("rate", f"rate must be from {_LOWEST_RATE} to {_HIGHEST_RATE}, not {rate}")
        return replace(self, encoding=encoding, rate=rate)


def _pause_ms(detection: Mapping[str, Any] | None) -> int | None:
    if detection is None:
        return None
    if (kind := detection.get("type", "server_vad")) == "semantic_vad":  # a longer pause stands in for it
        return _SEMANTIC_PAUSES_MS.get(str(detection.get("eagerness")), _SEMANTIC_PAUSE_MS)
    if kind != "server_vad":
        message = f"turn_detection must be server_vad, semantic_vad or null, not {kind!r:.40}"
        raise ApiError.invalid("turn_detection", message)
    asked = _field(detection, "silence_duration_ms", int)
    return _PAUSE_MS if asked is None else min(max(asked, _SHORTEST_PAUSE_MS), _LONGEST_PAUSE_MS)


def _field(parent: Mapping[str, Any], key: str, kind: type[_T]) -> _T | None:
    if (value := parent.get(key)) is None or isinstance(value, kind):
        return value
    raise ApiError.invalid(key, f"{key} must be {_KINDS[kind]}, not {value!r:.40}")


def _texts(parent: Mapping[str, Any], key: str) -> tuple[str, ...]:
    if not all(isinstance(one, str) for one in _field(parent, key, list) or ()):
        raise ApiError.invalid(key, f"{key} must be a list of texts")
    return tuple(parent.get(key) or ())
