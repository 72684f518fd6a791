"""Measure hallucinations, skipped speech, the cost of silence, long recordings, word times and memory.

`--peer` measures faster-whisper on the same inputs instead: `plain` is its defaults, and `vad` adds its
Silero filter. The exit status is 1 if stapes misses a target.
"""

import argparse
import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import corpora
import numpy as np
from common import HERE, argument_parser, positive
from corpora import SAMPLE_RATE, Recording
from peers import prepare
from processes import LAUNCHER
from scoring import error_percent, word_score

import stapes

WORD_TOLERANCE_S = 0.2


class Hypothesis(NamedTuple):
    text: str
    words: list[tuple[str, float]]
    cpu_s: float = 0.0
    peak_mb: float = 0.0


class Transcriber:
    """Transcribes files with one model, in stapes or in faster-whisper."""

    def __init__(self, args: argparse.Namespace, name: str, scratch: Path) -> None:
        self.args, self.name, self.scratch = args, name, scratch

    @cached_property
    def model(self) -> stapes.Model:
        return stapes.load(self.name, threads=self.args.threads)

    def transcribe(self, files: Sequence[Path], **options: Any) -> list[Hypothesis]:
        if self.args.peer:
            return self._peer(files, options)
        hypotheses, started = [], time.process_time()
        for stream in self.model.stream_many(files, **options):
            result = stream.result()
            words = [(word.word, word.start) for segment in result.segments for word in segment.words or ()]
            hypotheses.append(Hypothesis(result.text, words, time.process_time() - started))
            started = time.process_time()
        return hypotheses

    def transcribe_clips(self, clips: Sequence[Recording], **options: Any) -> list[Hypothesis]:
        """Transcribe clips, giving each its own language."""
        found: dict[str, Hypothesis] = {}
        for language in {clip.language for clip in clips}:
            group = [clip for clip in clips if clip.language == language]
            known = "zh" if language == "yue" else language  # Cantonese has no token before large-v3
            hypotheses = self.transcribe([clip.files[0] for clip in group], language=known, **options)
            found |= zip((clip.name for clip in group), hypotheses, strict=True)
        return [found[clip.name] for clip in clips]

    def write(self, name: str, parts: Iterable[np.ndarray]) -> Path:
        with wave.open(str(path := self.scratch / f"{name}.wav"), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            for part in parts:
                file.writeframes((part * 32768).round().clip(-32768, 32767).astype("<i2").tobytes())
        return path

    def _peer(self, files: Sequence[Path], options: dict[str, Any]) -> list[Hypothesis]:
        engine = prepare("faster-whisper", self.name, self.args.cache)
        unfiltered = options.pop("vad", None) == "off"
        settings = options | {"vad_filter": self.args.peer == "vad" and not unfiltered}
        command = [
            engine.python,
            HERE / "peer_files.py",
            engine.model,
            str(self.args.threads),
            json.dumps(settings),
        ]
        done = subprocess.run(
            [*command, *files], env=os.environ | engine.environment, stdout=subprocess.PIPE, check=True
        )
        return [Hypothesis(**json.loads(line)) for line in done.stdout.splitlines()]


Finding = tuple[str, bool]
"""What was measured, and whether it meets the target."""


def nonspeech(transcriber: Transcriber) -> Finding:
    clips = corpora.clips(transcriber.args.speech, "nonspeech")
    silent = [not hypothesis.text for hypothesis in transcriber.transcribe([clip.files[0] for clip in clips])]
    halves = f"{sum(silent[::2])} of the even-numbered, {sum(silent[1::2])} of the odd"
    return f"no text on {sum(silent)} of {len(clips)} ({halves})", sum(silent) >= 0.97 * len(clips)


def lost(transcriber: Transcriber) -> Finding:
    speech = transcriber.args.speech
    clips = (corpora.clips(speech, "prompts") + corpora.clips(speech, "multilingual"))[
        :: transcriber.args.every
    ]
    empty = [
        clip
        for clip, hypothesis in zip(clips, transcriber.transcribe_clips(clips), strict=True)
        if not hypothesis.text
    ]
    unfiltered = transcriber.transcribe_clips(empty, vad="off")
    names = [clip.name for clip, hypothesis in zip(empty, unfiltered, strict=True) if hypothesis.text]
    total = len(clips) - len(empty) + len(names)
    return f"{len(names)} of {total} clips lose their text: {' '.join(names)}", len(names) <= 0.01 * total


def silence(transcriber: Transcriber) -> Finding:
    clips = [
        clip.samples()
        for clip in corpora.librispeech(transcriber.args.speech)[: 40 // transcriber.args.every]
    ]
    random = np.random.default_rng(0)
    # Each stretch of speech is followed by half its length of faint hiss.
    talks = [np.concatenate(clips[first : first + 3]) for first in range(0, len(clips), 3)]
    gaps = [random.standard_normal(len(talk) // 2) * 10 ** (-70 / 20) for talk in talks]
    files = [
        transcriber.write("cut", talks),
        transcriber.write("gaps", (part for pair in zip(talks, gaps, strict=True) for part in pair)),
    ]
    rounds = [
        [transcriber.transcribe([file], language="en")[0].cpu_s for file in files]
        for _ in range(transcriber.args.rounds)
    ]
    cut_s, gaps_s = np.min(rounds, axis=0)
    return (
        f"{gaps_s:.2f} s of CPU with a third silence, {cut_s:.2f} s without: {gaps_s / cut_s - 1:+.1%}",
        gaps_s <= 1.05 * cut_s,
    )


def chapters(transcriber: Transcriber) -> Finding:
    clips = corpora.librispeech(transcriber.args.speech)
    groups = [
        list(group) for _, group in groupby(clips, lambda clip: Path(clip.name).stem.rpartition("-")[0])
    ]
    groups = groups[:: transcriber.args.every]
    files = [
        transcriber.write(str(index), (clip.samples() for clip in group))
        for index, group in enumerate(groups)
    ]
    joined = [hypothesis.text for hypothesis in transcriber.transcribe(files, language="en")]
    singles = iter(transcriber.transcribe_clips([clip for group in groups for clip in group]))
    apart = [" ".join(next(singles).text for _ in group) for group in groups]
    references = [corpora.join("", group).text for group in groups]
    long, short = (error_percent(list(map(word_score, references, texts))) for texts in (joined, apart))
    return (
        f"word error on {len(groups)} chapters: {long:.2f}% joined, {short:.2f}% one by one",
        long <= short + 0.5,
    )


def word_times(transcriber: Transcriber) -> Finding:
    folder = transcriber.args.speech / "wordtimes"
    rows = corpora.manifest(folder)[:: transcriber.args.every]
    exact = {"exact": True} if transcriber.args.exact else {}
    hypotheses = transcriber.transcribe(
        [folder / row["audio"] for row in rows], language="en", word_timestamps=True, **exact
    )
    offsets = []
    for row, (_, found, *_) in zip(rows, hypotheses, strict=True):
        wanted = [(word["word"], word["start"]) for word in row["words"]]
        ours, theirs = ([re.sub(r"\W", "", word.lower()) for word, _ in words] for words in (found, wanted))
        for at, there, count in difflib.SequenceMatcher(
            None, ours, theirs, autojunk=False
        ).get_matching_blocks():
            offsets += [found[at + n][1] - wanted[there + n][1] for n in range(count)]
    matched, near = (
        len(offsets) / sum(len(row["words"]) for row in rows),
        np.mean(np.abs(offsets) <= WORD_TOLERANCE_S),
    )
    return f"{matched:.1%} of words matched, {near:.1%} of those within {WORD_TOLERANCE_S} s", min(
        matched, near
    ) >= 0.9


def hours(transcriber: Transcriber) -> Finding:
    speech = np.concatenate([clip.samples() for clip in corpora.librispeech(transcriber.args.speech)[:300]])
    half_hour, measured = np.resize(speech, 30 * 60 * SAMPLE_RATE), []
    for count in (1, 10):
        file = transcriber.write("hours", [half_hour] * count)
        if transcriber.args.peer:  # its memory peaks before the first segment
            measured.append(
                (transcriber.transcribe([file], language="en", beam_size=1, first=True)[0].peak_mb, 0.0)
            )
            continue
        flags = [
            "--model",
            transcriber.name,
            "--language",
            "en",
            "--beam-size",
            "1",
            "--threads",
            str(transcriber.args.threads),
        ]
        command = [
            sys.executable,
            "-m",
            "stapes",
            file,
            *flags,
            "--output",
            transcriber.scratch / f"{count}.txt",
        ]
        started = os.times()
        done = subprocess.run(
            [sys.executable, "-IS", "-c", LAUNCHER, *command], stdout=subprocess.PIPE, check=True
        )
        cpu_s = sum(os.times()[2:4]) - sum(started[2:4])
        measured.append((int(done.stdout.split()[1]) * 1024 / 1e6, cpu_s))
    (short_mb, short_s), (long_mb, long_s) = measured
    text = f"peak {short_mb:.0f} MB for 30 minutes, {long_mb:.0f} MB for 5 hours"
    times = f"; {short_s:.1f} s and {long_s:.1f} s of CPU" if short_s else ""
    return text + times, long_mb <= 1.1 * short_mb and long_s <= 11 * short_s


CHECKS: dict[str, Callable[[Transcriber], Finding]] = {
    "nonspeech": nonspeech,
    "lost": lost,
    "silence": silence,
    "chapters": chapters,
    "wordtimes": word_times,
    "hours": hours,
}


def main() -> int:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--checks", nargs="+", choices=CHECKS, default=list(CHECKS), help="default: all")
    add("--peer", choices=["plain", "vad"], help="measure faster-whisper instead")
    add(
        "--every",
        type=positive,
        default=1,
        metavar="N",
        help="take an Nth of lost, silence, chapters and wordtimes",
    )
    add("--exact", action="store_true", help="time words with no approximation, to compare with")
    add("--rounds", type=positive, default=3, metavar="N", help="silence takes the best of N (default: 3)")
    args = parser.parse_args()
    passed = True
    for name in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            transcriber = Transcriber(args, name, Path(scratch))
            for check in args.checks:
                text, met = CHECKS[check](transcriber)
                passed &= met or bool(args.peer)
                engine = f"faster-whisper ({args.peer})" if args.peer else "stapes"
                print(f"{engine}, {name}, {check}: {text}{'' if met or args.peer else ' MISSED'}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
