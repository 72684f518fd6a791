"""Time the large shapes, with random weights, against CTranslate2. Both write a fixed number of tokens."""

import time
from collections.abc import Callable
from pathlib import Path

import ctranslate2
import numpy as np
from common import argument_parser, positive
from shapes import random_model

import stapes
from stapes.audio.mel import log_mel
from stapes.units import SAMPLE_RATE

Work = Callable[[list[np.ndarray]], list[int]]
"""Decodes windows of 30 s, and returns the number of tokens written for each."""


def ours(folder: Path, threads: int) -> Work:
    model = stapes.load(folder, device="cpu", threads=threads)
    options = {
        "language": "en",
        "beam_size": 1,
        "temperature": 0,
        "timestamps": False,
        "vad": "off",
        "compression_ratio_threshold": None,
        "no_speech_threshold": None,
        "suppress_tokens": [model.spec.tokenizer.eot],
    }

    def work(windows: list[np.ndarray]) -> list[int]:
        return [
            sum(len(segment.tokens) for segment in stream) for stream in model.stream_many(windows, **options)
        ]

    return work


def theirs(folder: Path, threads: int, tokens: int) -> Work:
    if not (converted := folder.with_name(f"{folder.name}-ctranslate2")).exists():
        stapes.convert(folder, converted, to="ctranslate2", quantize="int8")
    model = ctranslate2.models.Whisper(str(converted), compute_type="int8", intra_threads=threads)
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    end_of_text = 50257

    def work(windows: list[np.ndarray]) -> list[int]:
        mels = np.ascontiguousarray([log_mel(window, model.n_mels, 3000).T for window in windows])
        results = model.generate(
            ctranslate2.StorageView.from_array(mels),
            [prompt] * len(windows),
            beam_size=1,
            max_length=2 * tokens,  # it writes half of this
            suppress_tokens=[end_of_text],
        )
        return [len(result.sequences_ids[0]) for result in results]

    return work


def seconds(work: Work, windows: list[np.ndarray], tokens: int) -> float:
    started = time.perf_counter()
    written = work(windows)
    if set(written) != {tokens}:
        raise SystemExit(f"wrote {written} tokens, not {tokens} for each window")
    return time.perf_counter() - started


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["turbo", "large-v3"])
    parser.add_argument("--tokens", type=positive, default=100, metavar="N", help="default: 100")
    parser.add_argument("--windows", nargs="+", type=positive, default=[1, 4], help="default: 1 4")
    args = parser.parse_args()
    noise = np.random.default_rng(0).standard_normal((max(args.windows), 30 * SAMPLE_RATE), np.float32) / 10
    print("| Shape | Windows | stapes | CTranslate2 | Ratio |\n" + "| --- " * 5 + "|")
    for shape in args.models:
        folder = random_model(shape, "tiny", args.cache, args.tokens)
        engines = ours(folder, args.threads), theirs(folder, args.threads, args.tokens)
        for work in engines:
            work([noise[0]])
        for count in args.windows:
            own, peer = (seconds(work, list(noise[:count]), args.tokens) for work in engines)
            print(f"| {shape} | {count} | {own:.1f} s | {peer:.1f} s | {peer / own:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
