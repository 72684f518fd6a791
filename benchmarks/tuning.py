"""Tune on the Italian prompts with the defaults, and measure what is gained and what is kept.

Each figure is saved as it is made, so the script can be stopped, and several can share the work.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import corpora
import jiwer
import numpy as np
from common import argument_parser, note, read_json, write_json
from corpora import SAMPLE_RATE, Recording

import stapes
from stapes.evaluate.scores import count_errors, normalised_words, rates
from stapes.train.augment import mix
from stapes.vad.energy import loud_positions

SNR_DB = 10
Timed = list[tuple[float, float, str]]


class Bench:
    def __init__(self, speech: Path, folder: Path, threads: int) -> None:
        self.speech, self.folder, self.threads = speech, folder, threads
        rows = zip(corpora.manifest(speech / "prompts"), corpora.clips(speech, "prompts"), strict=True)
        self.test = [clip for row, clip in rows if (row["language"], row["split"]) == ("it", "test")]
        self.english = corpora.librispeech(speech)

    def once(self, name: str, measure: Callable[[], dict[str, Any]]) -> None:
        if not (figures := read_json(path := self.folder / f"{name}.json")):
            note(f"measuring {name}")
            write_json(path, figures := measure())
        print(f"{name:36}", ", ".join(f"{key} {value:.2f}" for key, value in figures.items()), flush=True)

    def tune(self, model: str, output: Path, flags: Sequence[str]) -> dict[str, float]:
        data = ["--data", self.speech / "prompts", "--language", "it", "--threads", str(self.threads)]
        began = os.times()
        command = [sys.executable, "-m", "stapes", "finetune", "--model", model, "--output", output]
        subprocess.run([*command, *data, *flags], check=True, stdout=sys.stderr)
        ended = os.times()
        scores = json.loads((output / "training.json").read_text())["scores"]
        return {
            "cpu minutes": (sum(ended[2:4]) - sum(began[2:4])) / 60,
            **{f"validation {when}": one["wer"] for when, one in scores.items()},
        }

    def italian(self, model: str) -> dict[str, float]:
        return {"wer": _error(self.test, self._transcribe(model, self.test))}

    def noisy(self, model: str) -> dict[str, float]:
        """Measure WER in noise. Of the three kinds, only white noise resembles the augmentation."""
        random, recorded = np.random.default_rng(0), corpora.clips(self.speech, "nonspeech")

        def drawn(clips: Sequence[Recording], count: int) -> np.ndarray:
            samples = clips[random.integers(len(clips))].samples()
            return np.resize(np.roll(samples, random.integers(len(samples))), count)

        noises = {
            "white": lambda count: random.standard_normal(count, np.float32),
            "babble": lambda count: sum(drawn(self.english, count) for _ in range(6)),
            "recorded": lambda count: drawn(recorded, count),
        }
        return {
            name: _error(
                self.test, self._transcribe(model, self.test, lambda x, f=noise: mix(x, f(len(x)), SNR_DB))
            )
            for name, noise in noises.items()
        }

    def kept_english(self, model: str) -> dict[str, float]:
        texts = self._transcribe(model, self.english)
        words = " ".join(texts).split()
        return {
            "wer": _error(self.english, texts),
            "marks per 100 words": 100 * fmean(word[-1] in ".,?!" for word in words),
            "capitals per 100 words": 100 * fmean(word[0].isupper() for word in words),
        }

    def kept_detection(self, model: str) -> dict[str, float]:
        clips = corpora.spread(corpora.multilingual(self.speech), 124)
        sounds = corpora.spread(corpora.clips(self.speech, "nonspeech"), 60)
        loaded = stapes.load(model, threads=self.threads)
        streams = loaded.stream_many((clip.samples() for clip in clips), beam_size=1, temperature=0)
        right = [
            stream.result().language == clip.language for clip, stream in zip(clips, streams, strict=True)
        ]
        hallucinated = [
            bool(stream.result().text) for stream in loaded.stream_many(one.samples() for one in sounds)
        ]
        return {
            "% of languages right": 100 * fmean(right),
            "% of noises given text": 100 * fmean(hallucinated),
        }

    def times(self, model: str) -> dict[str, float]:
        loaded, figures = stapes.load(model, threads=self.threads), {}
        for clips in (self.test, self.english[:30]):
            samples, spans = _join(clips)
            segments = loaded.transcribe(samples, language=clips[0].language).segments
            found = _timing(clips, spans, [(one.start, one.end, one.text) for one in segments])
            figures |= {f"{clips[0].language} {name}": value for name, value in found.items()}
        return figures

    def converted(self, model: str) -> dict[str, float]:
        from faster_whisper import WhisperModel

        name = Path(model).name
        gguf, folder = self.folder / f"{name}.gguf", self.folder / f"{name}-ct2"
        stapes.convert(model, gguf, quantize="q8_0", force=True)
        stapes.convert(model, folder, to="ctranslate2", quantize="int8", force=True)
        peer = WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=self.threads)
        texts = ["".join(one.text for one in peer.transcribe(clip.samples(), "it")[0]) for clip in self.test]
        samples, spans = _join(self.test)
        timed = [(one.start, one.end, one.text) for one in peer.transcribe(samples, "it")[0]]
        return {
            "gguf": self.italian(str(gguf))["wer"],
            "ctranslate2": self.italian(str(folder))["wer"],
            "faster-whisper": _error(self.test, texts),
            **{f"its long {name}": value for name, value in _timing(self.test, spans, timed).items()},
        }

    def _transcribe(
        self, model: str, clips: Sequence[Recording], change: Callable = lambda x: x
    ) -> list[str]:
        sounds = (change(clip.samples()) for clip in clips)
        streams = stapes.load(model, threads=self.threads).stream_many(sounds, language=clips[0].language)
        return [stream.result().text for stream in streams]


def _error(clips: Sequence[Recording], texts: Sequence[str]) -> float:
    return rates(
        [count_errors(one.text, text, one.language) for one, text in zip(clips, texts, strict=True)]
    )[0]


def _join(clips: Sequence[Recording]) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """Join clips with pauses of 0.5 to 2 s. Return the samples and each clip's span of sound."""
    random, parts, spans = np.random.default_rng(0), [], []
    for clip in clips:
        samples = clip.samples()
        loud_s = sum(map(len, parts)) / SAMPLE_RATE + np.flatnonzero(loud_positions(samples)) / 50
        spans.append((loud_s[0], loud_s[-1]))
        parts += [samples, np.zeros(round(random.uniform(0.5, 2) * SAMPLE_RATE), np.float32)]
    return np.concatenate(parts), spans


def _timing(
    clips: Sequence[Recording], spans: Sequence[tuple[float, float]], segments: Timed
) -> dict[str, float]:
    """Measure the errors of segment times, pairing segments with clips through their correct words."""
    language = clips[0].language

    def words(texts: Sequence[str]) -> list[tuple[str, int, bool, bool]]:
        split = [normalised_words(text, "", language)[0] for text in texts]
        return [
            (word, n, at == 0, at == len(one) - 1)
            for n, one in enumerate(split)
            for at, word in enumerate(one)
        ]

    reference, hypothesis = words([clip.text for clip in clips]), words([text for _, _, text in segments])
    edits = jiwer.process_words(*(" ".join(word[0] for word in side) for side in (reference, hypothesis)))
    inside, errors_s = [], []
    for chunk in (chunk for chunk in edits.alignments[0] if chunk.type == "equal"):
        pairs = zip(
            reference[chunk.ref_start_idx : chunk.ref_end_idx],
            hypothesis[chunk.hyp_start_idx :],
            strict=False,
        )
        for (_, clip, *edges), (_, segment, *own_edges) in pairs:
            inside.append(segments[segment][0] < spans[clip][1] and spans[clip][0] < segments[segment][1])
            errors_s += [
                abs(segments[segment][n] - spans[clip][n]) for n in (0, 1) if edges[n] and own_edges[n]
            ]
    return {
        "wer": 100 * edits.wer,
        "segments": len(segments),
        "% in place": 100 * fmean(inside),
        "median edge error s": median(errors_s),
        "% of edges within 0.5 s": 100 * fmean(error <= 0.5 for error in errors_s),
    }


def _runs(model: str, wanted: Sequence[str]) -> Iterator[tuple[str, list[str] | None]]:
    for run in wanted if model != "small" else set(wanted) & {"stock"}:
        flags = None if run == "stock" else ["--no-augment"] if run == "plain" else ["--seed", run]
        yield f"{model}-{run}", flags


def main() -> None:
    measures = ("italian", "noisy", "kept_english", "kept_detection", "times", "converted")
    parser = argument_parser(__doc__)
    runs = ("stock", "0", "1", "2", "plain")
    parser.add_argument("--runs", nargs="+", default=runs, help="stock, seeds, or plain for no augmentation")
    parser.add_argument("--measures", nargs="*", default=measures, choices=measures)
    arguments = parser.parse_args()
    bench = Bench(arguments.speech, arguments.cache / "tuning", arguments.threads)
    for model in arguments.models:
        for name, flags in _runs(model, arguments.runs):
            path = model if flags is None else str(bench.folder / name)
            if flags is not None:
                bench.once(name, lambda: bench.tune(model, Path(path), flags))  # noqa: B023 (called at once)
            for measure in arguments.measures:
                bench.once(f"{name}-{measure}", lambda: getattr(bench, measure)(path))  # noqa: B023


if __name__ == "__main__":
    main()
