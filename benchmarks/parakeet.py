"""Measure Parakeet: its tokens in f32 against Transformers', int8 against f32, and each length of window.

Clips go to the engine whole, with no pipeline. Results are kept in `--cache`; remove them to measure again.
The exit status is 1 if fewer than 98 of 100 clips match, or int8 is outside the accuracy budget.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache

import corpora
from common import argument_parser, positive, read_json, write_json
from corpora import Recording
from scoring import Score, character_score, compare, error_percent, word_score

import stapes
from stapes.checkpoints import locate, read_parakeet
from stapes.engines import run_requests
from stapes.engines.native.engine import NativeConfig
from stapes.engines.parakeet.engine import load
from stapes.engines.transducer import TransduceRequest
from stapes.options import LoadOptions, Options
from stapes.pipeline.transducer.recognizer import TransducerRecognizer
from stapes.util.stopwatch import Stopwatch

MODEL = "nvidia/parakeet-tdt-0.6b-v3"
LANGUAGES = {"de", "es", "fr", "it", "nl", "pl", "pt", "ru"}  # those of `multilingual` that it knows
SHORT_S, ENGLISH_CLIPS, OTHER_CLIPS, LEAST_EQUAL = 5, 60, 40, 98
MOST_POINTS, MOST_PERCENT = 0.2, 5

Tokens = Callable[[Recording], list[int]]


@cache
def transformers(threads: int) -> Tokens:
    import torch
    from transformers import ParakeetFeatureExtractor, ParakeetForTDT

    torch.set_num_threads(threads)
    model = ParakeetForTDT.from_pretrained(MODEL, dtype=torch.float32).eval()
    extractor = ParakeetFeatureExtractor.from_pretrained(MODEL)

    def tokens(clip: Recording) -> list[int]:
        result = model.generate(**extractor(clip.samples(), sampling_rate=16_000, return_tensors="pt"))
        return [token for token in result.sequences[0].tolist() if token != model.config.blank_token_id]

    return tokens


@cache
def native(precision: str, threads: int) -> Tokens:
    engine = load(locate(MODEL), NativeConfig.of(LoadOptions(precision=precision, threads=threads)))(
        Stopwatch()
    )
    window = engine.admit(Options())
    return lambda clip: [
        one.token for one in run_requests(engine, {window: TransduceRequest(clip.samples())})[window]
    ]


def hypotheses(args: argparse.Namespace, runner: str, clips: Sequence[Recording]) -> list[list[int]]:
    """Return each clip's tokens from `transformers`, or from our engine in a precision."""
    known = read_json(path := args.cache / "parakeet" / f"{runner}.json")
    for clip in (clip for clip in clips if clip.name not in known):
        run = transformers(args.threads) if runner == "transformers" else native(runner, args.threads)
        known[clip.name] = run(clip)
        write_json(path, known)
    return [known[clip.name] for clip in clips]


def parity(args: argparse.Namespace, english: list[Recording], others: list[Recording]) -> bool:
    clips = [
        clip
        for corpus, count in ((english, ENGLISH_CLIPS), (others, OTHER_CLIPS))
        for clip in corpora.spread([clip for clip in corpus if clip.duration_s <= SHORT_S], count)
    ]
    pairs = zip(hypotheses(args, "transformers", clips), hypotheses(args, "f32", clips), strict=True)
    equal = sum(theirs == ours for theirs, ours in pairs)
    print(f"In f32, {equal} of {len(clips)} clips have Transformers' tokens.")
    return equal >= LEAST_EQUAL


def rounding(args: argparse.Namespace, corpus: str, clips: list[Recording]) -> bool:
    tokenizer, relative = read_parakeet(locate(MODEL)).tokenizer, corpus == "multilingual"

    def score(clip: Recording, tokens: list[int]) -> Score:
        text = tokenizer.decode(tokens)
        return character_score(clip.text, text, clip.language) if relative else word_score(clip.text, text)

    f32, int8 = (list(map(score, clips, hypotheses(args, runner, clips))) for runner in ("f32", "int8"))
    change = compare(list(zip(f32, int8, strict=True)), relative)
    print(
        f"{corpus}, {len(clips)} clips: f32 {error_percent(f32):.2f}%, int8 {error_percent(int8):.2f}%, "
        f"{change.value:+.2f} ({change.low:+.2f} to {change.high:+.2f}) {'percent' if relative else 'points'}"
    )
    return change.value <= (MOST_PERCENT if relative else MOST_POINTS)


def window_lengths(args: argparse.Namespace) -> bool:
    """Transcribe long recordings with the defaults but for the window's length, and print a row for each."""
    model = stapes.load(MODEL, threads=args.threads)
    sets = {"chapters": corpora.tuning(args.speech), "calls": corpora.calls(args.speech)}
    for length_s in args.windows:
        TransducerRecognizer.window_samples = length_s * corpora.SAMPLE_RATE
        known = read_json(path := args.cache / "parakeet" / f"window-{length_s}.json")
        cells = []
        for name, recordings in sets.items():
            chosen = recordings[:: args.every]
            for one in (one for one in chosen if one.name not in known):
                samples, started = one.samples(), time.process_time()
                known[one.name] = model.transcribe(samples).text, time.process_time() - started
                write_json(path, known)
            scores = [word_score(one.text, known[one.name][0]) for one in chosen]
            cpu_ms = 1000 * sum(known[one.name][1] for one in chosen) / sum(one.duration_s for one in chosen)
            words = sum(score.length for score in scores)
            cells.append(f"{name} {error_percent(scores):.2f}% of {words} words, {cpu_ms:.1f} ms a second")
        print(f"{length_s} s: {'; '.join(cells)}", flush=True)
    return True


def main() -> int:
    parser = argument_parser(__doc__)
    parts = ("parity", "librispeech", "multilingual", "windows")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="default: all")
    parser.add_argument("--every", type=positive, default=1, metavar="N", help="score only every Nth clip")
    parser.add_argument("--windows", nargs="+", type=positive, default=(10, 20, 30, 40), metavar="SECONDS")
    args = parser.parse_args()
    english = corpora.librispeech(args.speech)
    others = [clip for clip in corpora.multilingual(args.speech) if clip.language in LANGUAGES]
    measure = {
        "parity": lambda: parity(args, english, others),
        "librispeech": lambda: rounding(args, "librispeech", english[:: args.every]),
        "multilingual": lambda: rounding(args, "multilingual", others[:: args.every]),
        "windows": lambda: window_lengths(args),
    }
    passed = [measure[part]() for part in args.parts]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
