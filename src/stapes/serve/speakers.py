"""Speakers on one track, on a server. Only the operator names paths and fetches the networks."""

import base64
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import stapes
from stapes.errors import ModelError
from stapes.options import Options
from stapes.serve.errors import ApiError, log
from stapes.serve.settings import Speakers
from stapes.util import model_store
from stapes.util.voice_samples import voice_bytes

REFERENCES = "known_speaker_references"
MAX_REFERENCE_BYTES, MAX_REFERENCES = 4_000_000, 16
# These two travel with a request's options, which are stored as JSON. The library never sees them.
KNOWN_VOICES = "known_voices"
"""A sample in base64 for each name."""
OR_DIARIZE = "or_diarize"
"""Whether a recording that turns out to be no dialogue is diarized."""

_NOT_OFFERED = (
    "this server cannot tell speakers apart on one track: its operator must start it with --diarize, "
    "or else send a channel, a track or a file for each speaker"
)


def take_known_voices(texts: dict[str, list[str]]) -> dict[str, str]:
    """Remove OpenAI's samples and their names from a form's fields, and return them."""
    if (urls := texts.pop(REFERENCES, None)) is None:
        return {}
    names = texts.pop("known_speaker_names", [])
    if not len(urls) == len(names) == len(set(names)) <= MAX_REFERENCES:
        message = f"send up to {MAX_REFERENCES} of {REFERENCES}, each with its own one of known_speaker_names"
        raise ApiError.invalid(REFERENCES, message)
    return {name: _base64_of(url) for name, url in zip(names, urls, strict=True)}


def without_extras(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in (KNOWN_VOICES, OR_DIARIZE)}


def _base64_of(url: str) -> str:
    head, _, data = url.partition(",")
    try:
        if not (head.startswith("data:") and head.endswith(";base64") and base64.b64decode(data)):
            raise ValueError(head)
    except ValueError:
        message = f"each of {REFERENCES} must be a data URL, such as data:audio/wav;base64,..."
        raise ApiError.invalid(REFERENCES, message) from None
    return data


class Diarization:
    def __init__(self, settings: Speakers) -> None:
        self._settings = settings
        self._voices: dict[str, list[bytes]] = {}

    def prepare(self, model: stapes.Model) -> None:
        """Fetch the networks and hear the operator's samples, if the operator asked for diarization."""
        if self._settings != Speakers():
            from stapes.diarization.finder import keep_voices

            options = Options(**asdict(replace(self._settings, diarize=True)))
            keep_voices(model.diarizer(options.speaker_model), options.voices)
            # Read once, so that no later error can name the operator's files to a client.
            self._voices = voice_bytes(self._settings.voices)

    def options(self, model: stapes.Model, known: Mapping[str, str]) -> dict[str, Any]:
        """Return what a request adds to `diarize`. Raises unless the networks are at hand."""
        from stapes.diarization.finder import keep_voices

        try:
            with model_store.using(model_store.ModelStore(offline=True)):
                diarizer = model.diarizer(self._settings.speaker_model)
        except ModelError as error:
            log.info("%s", error)
            raise ApiError(400, "unsupported_parameter", _NOT_OFFERED, "diarize") from None
        keep_voices(diarizer, self._voices)  # a model that was loaded later has its own networks
        voices = self._voices | {name: [base64.b64decode(data)] for name, data in known.items()}
        return {"speaker_model": self._settings.speaker_model, "voices": voices or None}
