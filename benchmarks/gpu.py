"""Check and time this machine's GPU, given the folder of any multilingual Whisper model.

It runs from a clone with only NumPy and PyTorch: the engines' contract on that model, the speed of a turbo
shape at 100 tokens a window, and a large-v3 shape within 8 GB. Those two are 4.7 GB of random weights.
"""

import argparse
import gc
import sys
import time
import traceback
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path += [str(ROOT), *([] if find_spec("stapes") else [str(ROOT / "src")])]

import numpy as np  # noqa: E402
from common import argument_parser, positive  # noqa: E402
from shapes import random_model  # noqa: E402

import stapes  # noqa: E402
from stapes.units import SAMPLE_RATE  # noqa: E402
from tests.support import engine_contract as contract  # noqa: E402

TOKENS, WINDOW_S = 100, 30
REAL_TIME_GOAL, MEMORY_GOAL = 2000, 8e9
_CONTEXT_BYTES = 0.6e9  # what CUDA takes beside PyTorch's allocator


def load(model: str | Path, args: argparse.Namespace) -> stapes.Model:
    return stapes.load(model, engine=args.engine, device=args.device, precision=args.precision)


def keeps_the_contract(args: argparse.Namespace) -> bool:
    model, failures = load(args.folder, args), 0
    print(f"{model.engine} on {model.device} in {model.precision}")
    for check in contract.CHECKS:
        try:
            check(model)
            print(f"  {check.__name__}: passed")
        except AssertionError:
            failures += 1
            print(f"  {check.__name__}: FAILED\n{traceback.format_exc(limit=-1)}")
    return not failures


def seconds_for(model: stapes.Model, windows: int, beam_size: int, tokens: int) -> float:
    noise = np.random.default_rng(0).normal(0, 0.1, WINDOW_S * SAMPLE_RATE).astype(np.float32)
    options = {"language": "en", "beam_size": beam_size, "vad": "off", "timestamps": False, "temperature": 0}
    options |= dict.fromkeys(("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold"))
    endless = (-1, model.spec.tokenizer.eot)
    started = time.perf_counter()
    results = [
        one.result() for one in model.stream_many([noise] * windows, suppress_tokens=endless, **options)
    ]
    seconds = time.perf_counter() - started
    if (counts := {sum(len(one.tokens) for one in result.segments) for result in results}) != {tokens}:
        raise SystemExit(f"the windows gave {counts} tokens, and not {tokens}")
    return seconds


def report_speed(args: argparse.Namespace) -> None:
    model = load(random_model(args.speed_shape, args.folder, args.cache, TOKENS), args)
    for beam_size in (1, 5):
        seconds_for(model, args.windows, beam_size, TOKENS)  # captures the graphs
        before, seconds = model.stage_seconds, seconds_for(model, args.windows, beam_size, TOKENS)
        stages = ", ".join(
            f"{name} {total - before[name]:.2f} s" for name, total in model.stage_seconds.items()
        )
        speed = args.windows * WINDOW_S / seconds
        print(f"{args.speed_shape}, beam {beam_size}: {speed:.0f} times real time ({stages})")
    print(f"  the goal on an H100 is {REAL_TIME_GOAL}. A GPU's work counts in the stage that waits for it.")


def report_memory(args: argparse.Namespace, device: str) -> None:
    import torch

    device = device.replace("rocm", "cuda")
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(device)
    total = torch.cuda.get_device_properties(device).total_memory
    torch.cuda.set_per_process_memory_fraction(min(1.0, (MEMORY_GOAL - _CONTEXT_BYTES) / total), device)
    seconds = seconds_for(load(random_model("large-v3", args.folder, args.cache), args), 16, 5, 224)
    peak = torch.cuda.max_memory_reserved(device) + _CONTEXT_BYTES
    print(
        f"large-v3, held to {MEMORY_GOAL / 1e9:.0f} GB: {peak / 1e9:.1f} GB, {seconds:.1f} s for 16 windows"
    )


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--engine", default="torch", help="default: torch")
    parser.add_argument("--device", default="gpu", help="default: gpu")
    parser.add_argument("--precision", help="default: the engine's own")
    parser.add_argument("--speed-shape", default="turbo", metavar="NAME", help="default: turbo")
    parser.add_argument("--windows", type=positive, default=256, metavar="N", help="default: 256")
    args = parser.parse_args()
    try:
        kept = keeps_the_contract(args)
        report_speed(args)
        device = load(args.folder, args).device
        if args.engine == "torch" and device.startswith(("cuda", "rocm")):
            report_memory(args, device)
    except stapes.StapesError as error:
        raise SystemExit(str(error)) from None
    return int(not kept)


if __name__ == "__main__":
    raise SystemExit(main())
