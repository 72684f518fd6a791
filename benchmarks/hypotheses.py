"""Transcribe recordings with a setting, caching each hypothesis so that a killed run resumes."""

import json
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from common import note, read_json, write_json
from corpora import Recording

from stapes.options import LoadOptions, Options

PEERS = ("openvino", "faster-whisper", "faster-whisper-batched")
LOAD_OPTIONS = {field.name for field in fields(LoadOptions)}


@dataclass(frozen=True)
class Setting:
    """An engine and its options, written as `defaults` or as `name=value` pairs joined by commas."""

    text: str
    engine: str
    load_options: dict[str, Any]
    options: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Setting":
        values = {}
        for pair in [] if text == "defaults" else re.split(r",(?=\w+=)", text):
            name, equals, value = pair.partition("=")
            if not equals:
                raise ValueError(f"{pair!r} is not name=value")
            values[name] = _value(value)
        engine = values.pop("engine", "stapes")
        if engine != "stapes":
            if engine not in PEERS or set(values) - {"beam_size"}:
                raise ValueError(f"engine is {' or '.join(PEERS)}, and takes only beam_size")
            beam_size = Options(**values).beam_size
            # Spelt out, as the cache must not outlive a change of stapes' default.
            return cls(f"engine={engine},beam_size={beam_size}", engine, {}, {"beam_size": beam_size})
        load_options = {name: values.pop(name) for name in LOAD_OPTIONS & set(values)}
        LoadOptions(**load_options)  # a typing error should not wait for the reference to finish
        Options(**values)
        return cls(text, engine, load_options, values)


@dataclass(frozen=True)
class Hypothesis:
    text: str
    seconds: float
    """The time since the recording before it finished. Recordings are batched, so only sums mean much."""


def hypotheses(
    model: str, setting: Setting, recordings: Sequence[Recording], *, tag: str, cache: Path, threads: int
) -> list[Hypothesis]:
    # A tag names a state of stapes' code, which a peer does not depend on.
    folder = f"tag-{quote(tag, safe='')}" if setting.engine == "stapes" else "peers"
    path = cache / "hypotheses" / folder / Path(model).name / f"{quote(setting.text, safe='=,')}.json"
    known = read_json(path)
    if missing := [recording for recording in recordings if recording.name not in known]:
        note(f"{model}, {setting.text}: transcribing {len(missing)} of {len(recordings)}")
        if setting.engine == "stapes":
            transcribed = _stapes(model, setting, missing, threads)
        else:
            transcribed = _peer(model, setting, missing, threads, cache)
        for recording, hypothesis in transcribed:
            known[recording.name] = vars(hypothesis)
            write_json(path, read_json(path) | known)
    return [Hypothesis(**known[recording.name]) for recording in recordings]


def _stapes(
    name: str, setting: Setting, recordings: Sequence[Recording], threads: int
) -> Iterator[tuple[Recording, Hypothesis]]:
    import stapes

    load_options: dict[str, Any] = {"threads": threads, **setting.load_options}
    model = stapes.load(name, **load_options)
    by_language = sorted(recordings, key=lambda recording: recording.language)
    for language, members in groupby(by_language, key=lambda recording: recording.language):
        group = list(members)
        samples = [recording.samples() for recording in group]
        started = time.perf_counter()
        streams = model.stream_many(samples, **{"language": language} | setting.options)
        for recording, stream in zip(group, streams, strict=True):
            text = stream.result().text
            yield recording, Hypothesis(text, time.perf_counter() - started)
            started = time.perf_counter()


def _peer(
    model: str, setting: Setting, recordings: Sequence[Recording], threads: int, cache: Path
) -> Iterator[tuple[Recording, Hypothesis]]:
    from peers import prepare
    from processes import Worker

    engine = prepare(setting.engine, model, cache)
    with tempfile.TemporaryDirectory() as scratch, Worker(engine, threads) as worker:
        audio = Path(scratch) / "samples.npy"
        for recording in recordings:
            np.save(audio, recording.samples())
            reply = worker.transcribe(audio, language=recording.language, timestamps=True, **setting.options)
            yield recording, Hypothesis(reply.text, reply.seconds)


def _value(text: str) -> Any:
    try:
        return json.loads({"none": "null", "true": "true", "false": "false"}.get(text.lower(), text))
    except json.JSONDecodeError:
        return text
