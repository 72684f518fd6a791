"""The rows of the speed table: which audio, and who runs it how."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import corpora
from corpora import Recording

LONG_MINUTES, NOISY_MINUTES = 10, 2
START_CLIP_S = 6
_BABBLE = f"under babble at {corpora.BABBLE_DB} dB"


@dataclass(frozen=True)
class Contender:
    label: str
    engine: str
    environment: dict[str, str] = field(default_factory=dict)
    thread_factor: int = 1
    busy_core: bool = False


@dataclass(frozen=True)
class Row:
    title: str
    recordings: Callable[[Path, int], list[Recording]]
    """Returns the row's audio, given the speech folder and the number of clips asked for."""
    contenders: tuple[Contender, ...]
    """stapes first, then the peers from the quickest, so that the slow ones can be stopped early."""
    beam_size: int = 1
    rounds: int = 1
    long: bool = False
    whole_process: bool = False


def _clips(speech: Path, count: int) -> list[Recording]:
    return corpora.spread([clip for clip in corpora.librispeech(speech) if 2 <= clip.duration_s <= 20], count)


def _half_the_clips(speech: Path, count: int) -> list[Recording]:
    return _clips(speech, count)[::2]


def _first_minutes(speech: Path, minutes: int) -> Recording:
    parts: list[Recording] = []
    for clip in corpora.librispeech(speech):
        if sum(part.duration_s for part in parts) >= 60 * minutes:
            break
        parts.append(clip)
    return corpora.join("long", parts)


def long_recording(speech: Path, _: int) -> list[Recording]:
    return [_first_minutes(speech, LONG_MINUTES)]


def _noisy_clips(speech: Path, count: int) -> list[Recording]:
    return corpora.under_babble(_clips(speech, count))[::2]


def _noisy_recording(speech: Path, _: int) -> list[Recording]:
    others = corpora.spread(corpora.librispeech(speech), corpora.BABBLE_VOICES + 1)[1:]
    return [replace(_first_minutes(speech, NOISY_MINUTES), babble=tuple(one.files[0] for one in others))]


def short_clip(speech: Path, _: int = 1) -> list[Recording]:
    return [min(corpora.librispeech(speech), key=lambda clip: abs(clip.duration_s - START_CLIP_S))]


STAPES = Contender("stapes", "stapes")
OPENVINO = Contender("OpenVINO GenAI", "openvino")
SEQUENTIAL = Contender("faster-whisper", "faster-whisper")
BATCHED = Contender("faster-whisper, batched", "faster-whisper-batched")
WHISPER_CPP = Contender("whisper.cpp", "whisper.cpp")
ON_PARAKEET = (
    Contender("onnx-asr", "onnx-asr"),
    Contender("sherpa-onnx", "sherpa-onnx"),
    Contender("sherpa-onnx, stock int8", "sherpa-onnx-stock"),
    Contender("transcribe.cpp", "transcribe.cpp"),
)

# CTranslate2 picks its own kernels, and leaves products to oneDNN or, on Intel's CPUs, MKL.
_HELD_TO_AVX2 = dict.fromkeys(("CT2_FORCE_CPU_ISA", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS"), "AVX2")
BATCHED_AVX2 = replace(BATCHED, environment=_HELD_TO_AVX2)
STAPES_AVX2 = replace(STAPES, environment={"STAPES_ISA": "avx2"})

QUIET = Contender("stapes, quiet", "stapes")
BUSY = Contender("stapes, one core busy", "stapes", busy_core=True)
CROWDED = Contender("stapes, two threads a core", "stapes", thread_factor=2)

ROWS = {
    "clips": Row(
        "A clip of 2-20 s, model loaded", _clips, (STAPES, OPENVINO, SEQUENTIAL, WHISPER_CPP, *ON_PARAKEET)
    ),
    "long": Row(
        f"A {LONG_MINUTES}-minute recording",
        long_recording,
        (STAPES, BATCHED, OPENVINO, SEQUENTIAL, WHISPER_CPP, *ON_PARAKEET),
        long=True,
    ),
    "beam": Row(
        f"A {LONG_MINUTES}-minute recording, beam 5",
        long_recording,
        (STAPES, BATCHED, OPENVINO, SEQUENTIAL, WHISPER_CPP),
        beam_size=5,
        long=True,
    ),
    "start": Row(
        f"Whole process, a {START_CLIP_S} s clip",
        short_clip,
        (STAPES, WHISPER_CPP, OPENVINO, SEQUENTIAL, *ON_PARAKEET),
        rounds=3,
        whole_process=True,
    ),
    "noisy-clips": Row(f"A clip of 2-20 s {_BABBLE}", _noisy_clips, (STAPES, OPENVINO, SEQUENTIAL)),
    "noisy": Row(
        f"A {NOISY_MINUTES}-minute recording {_BABBLE}",
        _noisy_recording,
        (STAPES, BATCHED, OPENVINO),
        long=True,
    ),
    "avx2": Row(
        f"A {LONG_MINUTES}-minute recording, held to AVX2",
        long_recording,
        (STAPES_AVX2, BATCHED_AVX2),
        long=True,
    ),
    "contention": Row("A clip of 2-20 s, cores contended", _half_the_clips, (QUIET, BUSY, CROWDED)),
}
ENGINES = tuple(contender.engine for contender in ROWS["long"].contenders)
