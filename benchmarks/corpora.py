"""The test recordings, read from the manifests in the speech folder."""

import json
import wave
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import av
import numpy as np
import soxr
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
MIN_CLIPS_PER_LANGUAGE = 25
PACKED_S = 26
BABBLE_DB, BABBLE_VOICES = 5, 6

T = TypeVar("T")


@dataclass(frozen=True)
class Recording:
    """One file, or several to be joined with no silence added, and the reference transcript."""

    name: str
    files: tuple[Path, ...]
    text: str
    language: str
    duration_s: float
    babble: tuple[Path, ...] = ()
    """Other voices, which all talk over it."""

    def samples(self) -> NDArray[np.float32]:
        speech = np.concatenate([_decode(file) for file in self.files])
        if not self.babble:
            return speech
        voices = [np.resize(_decode(file), len(speech)) for file in self.babble]
        noise = np.sum([voice / voice.std() for voice in voices], axis=0)
        return np.asarray(speech + noise * speech.std() / noise.std() / 10 ** (BABBLE_DB / 20), np.float32)

    def write_wav(self, path: Path) -> Path:
        return write_wav(self.samples(), path)


def write_wav(samples: NDArray[np.float32], path: Path) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples * 32768).round().clip(-32768, 32767).astype("<i2").tobytes())
    return path


def clips(speech: Path, corpus: str) -> list[Recording]:
    return [_recording(speech / corpus, row) for row in manifest(speech / corpus)]


def librispeech(speech: Path) -> list[Recording]:
    return clips(speech, "librispeech")


def multilingual(speech: Path) -> list[Recording]:
    every = clips(speech, "multilingual")
    counts = Counter(clip.language for clip in every)
    return [clip for clip in every if counts[clip.language] >= MIN_CLIPS_PER_LANGUAGE]


def calls(speech: Path) -> list[Recording]:
    """Return the calls, mixed to one channel."""
    return clips(speech, "calls")


def packed(recordings: Sequence[Recording]) -> list[Recording]:
    """Join each chapter's or language's clips into windows. A reference costs as much for one clip."""
    groups: list[list[Recording]] = []
    for _, members in groupby(recordings, key=lambda clip: (clip.language, clip.files[0].parent)):
        groups.append([])
        for clip in members:
            if groups[-1] and sum(one.duration_s for one in groups[-1]) + clip.duration_s > PACKED_S:
                groups.append([])
            groups[-1].append(clip)
    windows = [join(f"{group[0].name}+{len(group) - 1}", group) for group in groups]
    return [window for window in windows if PACKED_S / 1.5 < window.duration_s <= PACKED_S]


def under_babble(recordings: Sequence[Recording]) -> list[Recording]:
    """Have each recording talked over by others that are far from it in the list."""

    def voices(at: int) -> tuple[Path, ...]:
        others = [*recordings[at:], *recordings[:at]]
        return tuple(one.files[0] for one in spread(others, BABBLE_VOICES + 1)[1:])

    return [replace(one, name=f"{one.name}, babble", babble=voices(at)) for at, one in enumerate(recordings)]


def long(speech: Path) -> list[Recording]:
    return clips(speech, "longform") + _joined_chapters(speech)


def tuning(speech: Path) -> list[Recording]:
    """Return every third chapter. The rules for seams were tuned on these."""
    return _joined_chapters(speech)[2::3]


def chapters(speech: Path) -> list[Recording]:
    """Return the other chapters, on which seams are reported."""
    return [chapter for at, chapter in enumerate(_joined_chapters(speech)) if at % 3 != 2]


def _joined_chapters(speech: Path) -> list[Recording]:
    folder = speech / "librispeech"
    by_chapter = groupby(manifest(folder), key=lambda row: row["chapter"])
    return [join(name, [_recording(folder, row) for row in rows]) for name, rows in by_chapter]


def join(name: str, parts: Sequence[Recording]) -> Recording:
    return Recording(
        name=name,
        files=tuple(file for part in parts for file in part.files),
        text=" ".join(part.text for part in parts),
        language=parts[0].language,
        duration_s=sum(part.duration_s for part in parts),
    )


def spread(items: Sequence[T], count: int) -> list[T]:
    """Take `count` items at even steps, so that every speaker is included."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def manifest(folder: Path) -> list[dict[str, Any]]:
    path = folder / "manifest.jsonl"
    if not path.is_file():
        raise SystemExit(f"{path} is missing; name the recordings' folder with --speech")
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _recording(folder: Path, row: dict[str, Any]) -> Recording:
    return Recording(row["audio"], (folder / row["audio"],), row["text"], row["language"], row["duration"])


def _decode(file: Path) -> NDArray[np.float32]:
    # Not stapes' own reader: cached references must not go stale when that one changes.
    with av.open(str(file)) as container:
        stream = container.streams.audio[0]
        planar = av.AudioResampler(format="fltp")
        blocks = [part.to_ndarray() for frame in container.decode(stream) for part in planar.resample(frame)]
        rate = stream.rate
    mono = np.concatenate(blocks, axis=1).mean(axis=0)
    return np.asarray(mono if rate == SAMPLE_RATE else soxr.resample(mono, rate, SAMPLE_RATE), np.float32)
