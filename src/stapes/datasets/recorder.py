"""The takes of `stapes record`: judging one, and the folder that keeps them."""

import itertools
import json
import re
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from filelock import FileLock, Timeout

from stapes.audio import read_audio
from stapes.audio.chunks import to_int16
from stapes.desktop.microphone import as_wav
from stapes.errors import OptionError, OutputError
from stapes.ops import Floats
from stapes.units import SAMPLE_RATE, WINDOW_S
from stapes.util.output_files import Provenance, digest_of, write_bytes
from stapes.util.text_files import read_text, split_lines
from stapes.vad.energy import FRAME, EnergyDetector, levels_db
from stapes.vad.regions import kept

_SHORTEST_S, _LONGEST_S = 0.2, WINDOW_S
# A sound server's resampling rounds off a clipped wave, so near the top counts too.
_FULL_SCALE, _MOST_CLIPPED = 32000, 0.0005
_SILENT_DB, _QUIET_DB = -55.0, -38.0  # of the loudest tenth of a second or so
_LEAST_RANGE_DB = 10.0  # from there down to the noise
_FASTEST_LETTERS_PER_S = 25
_MAX_MANIFEST_BYTES = 1 << 28


class Take(NamedTuple):
    samples: Floats | None
    """At 16 kHz, without a long silence at either end. None if it is of no use."""
    problem: str | None = None


def judge(pcm: bytes, rate: int, sentence: str) -> Take:
    """Trim a take of 16-bit PCM, and check its length and level."""
    recorded = np.frombuffer(pcm, "<i2")
    if len(recorded) < _SHORTEST_S * rate:
        return Take(None, "that take was ended at once")
    samples = read_audio(recorded, sample_rate=rate)
    levels = levels_db(samples, FRAME)
    speech, ranked = np.flatnonzero(kept(EnergyDetector(0).sounding_live(levels))), np.sort(levels)
    peak_db = ranked[max(0, len(ranked) - 4)]  # a key's click is shorter
    if not len(speech) or peak_db < _SILENT_DB or peak_db - ranked[len(ranked) // 20] < _LEAST_RANGE_DB:
        return Take(None, "that take is silent, or only noise")
    samples = samples[speech[0] * FRAME : (speech[-1] + 1) * FRAME]
    seconds = len(samples) / SAMPLE_RATE
    if seconds > _LONGEST_S:
        return Take(
            None, f"that take lasts {seconds:.0f} s, and the model learns from {_LONGEST_S} s at most"
        )
    if np.sum(np.abs(recorded.astype(np.int32)) >= _FULL_SCALE) > _MOST_CLIPPED * seconds * rate:
        return Take(samples, "that take is clipped: lower the input volume, or move back")
    if peak_db < _QUIET_DB:
        return Take(samples, "that take is very quiet: raise the input volume, or move closer")
    if sum(map(str.isalnum, sentence)) > _FASTEST_LETTERS_PER_S * seconds:
        return Take(samples, "that take seems too short for its sentence")
    return Take(samples)


class Takes:
    """A recorded dataset: a WAV file for each sentence, and a manifest that is whole after every take."""

    def __init__(self, folder: Path, language: str | None) -> None:
        self.manifest = folder / "manifest.jsonl"
        self._folder, self._language = folder, language
        self._lock = FileLock(folder / ".stapes-record.lock", mode=0o600)
        self._rows: list[dict[str, Any]] = []
        self._by_text: dict[str, dict[str, Any]] = {}
        self._manifest_digest: str | None = None

    def __enter__(self) -> Self:
        if self._folder.exists() and not self._folder.is_dir():
            raise OutputError(f"{self._folder}: cannot write: it is not a folder")
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise OutputError(f"{self._folder}: another stapes record is writing there") from None
        try:
            self._rows = self._read() if self.manifest.exists() else []
        except OptionError:
            self._lock.release()
            raise
        self._by_text = {row["text"]: row for row in self._rows}
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def has(self, sentence: str) -> bool:
        return sentence in self._by_text and (self._folder / self._by_text[sentence]["audio"]).is_file()

    def add(self, sentence: str, samples: Floats) -> None:
        """Save a take, in the place of any earlier one of the sentence."""
        row = self._by_text.get(sentence, {"audio": "", "text": sentence})
        if not re.fullmatch(r"\d+\.wav", row["audio"]):  # never write over somebody else's file
            used = {one["audio"] for one in self._rows}
            names = (f"{number:04}.wav" for number in itertools.count(len(self._rows) + 1))
            row["audio"] = next(one for one in names if one not in used and not (self._folder / one).exists())
        row["duration"] = round(len(samples) / SAMPLE_RATE, 3)
        if self._language is not None:
            row["language"] = self._language
        take = as_wav(to_int16(samples).tobytes(), SAMPLE_RATE)
        write_bytes(self._folder / row["audio"], take, Provenance(f"a take of {sentence}"))
        rows = self._rows if sentence in self._by_text else [*self._rows, row]
        lines = "".join(f"{json.dumps(one, ensure_ascii=False)}\n" for one in rows).encode()
        self._manifest_digest = write_bytes(self.manifest, lines, Provenance(previous=self._manifest_digest))
        self._rows, self._by_text[sentence] = rows, row

    def _read(self) -> list[dict[str, Any]]:
        """Return the manifest's rows as they are, with whatever the user has added to them."""
        text, rows = read_text(self.manifest, "the manifest", "save it as UTF-8", _MAX_MANIFEST_BYTES), []
        self._manifest_digest = digest_of(self.manifest.read_bytes())
        for number, line in enumerate(split_lines(text), 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except ValueError:
                row = None
            if not (
                isinstance(row, dict) and all(isinstance(row.get(key), str) for key in ("audio", "text"))
            ):
                raise OptionError(f"{self.manifest}: line {number} is not a JSON object with audio and text")
            rows.append(row)
        return rows
