"""Check and time this machine's GPU, given the folder or the file of any multilingual Whisper model.

It runs the engines' contract on that model, alone and beside a second copy. It times a turbo shape at 100
tokens a window, there and on 1 to 16 cores with the native engine, and holds a large-v3 shape to 8 GB. Those
two are 4.7 GB of random weights. It needs no network, and gpu.sh runs it where stapes is not installed.
"""

import argparse
import gc
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent))

import numpy as np
from common import argument_parser, positive
from shapes import random_model

import stapes
from stapes.ops.machine import usable_cores
from stapes.units import SAMPLE_RATE
from tests.support import engine_contract as contract

TOKENS, WINDOW_S = 100, 30
REAL_TIME_GOAL, MEMORY_GOAL = 2000, 8e9
CORES = (1, 2, 4, 8, 16)
_CONTEXT_BYTES = 0.6e9  # what CUDA takes beside PyTorch's allocator


def load(model: str | Path, args: argparse.Namespace) -> stapes.Model:
    return stapes.load(model, engine=args.engine, device=args.device, precision=args.precision)


def check_contract(args: argparse.Namespace) -> None:
    with load(args.folder, args) as model:
        print(f"  {model.placement}")
        failed = [check.__name__ for check in contract.CHECKS if not passes(check, model)]
    assert not failed, failed


def check_two_models(args: argparse.Namespace) -> None:
    """Each is new, so it captures its graphs while the other works."""
    with load(args.folder, args) as one, load(args.folder, args) as other, ThreadPoolExecutor(2) as pool:
        orders = (contract.CHECKS, contract.CHECKS[::-1])
        list(pool.map(lambda model, checks: [check(model) for check in checks], (one, other), orders))


def passes(work: Callable[[Any], None], argument: Any) -> bool:
    """Do the work and say how it went. A failure must not cost the other figures, as a GPU's time is dear."""
    started = time.perf_counter()
    try:
        work(argument)
    except Exception:
        print(f"{work.__name__}: FAILED\n{traceback.format_exc(limit=-4)}")
        return False
    print(f"{work.__name__}: passed in {time.perf_counter() - started:.0f} s")
    return True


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
        raise ValueError(f"the windows gave {counts} tokens, and not {tokens}")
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


def report_native_speed(args: argparse.Namespace) -> None:
    folder = random_model(args.speed_shape, args.folder, args.cache, TOKENS)
    for cores in (one for one in CORES if one <= usable_cores()):
        with stapes.load(folder, engine="native", threads=cores) as model:
            windows = min(cores, args.windows)
            seconds_for(model, 1, 1, TOKENS)  # reads the weights in
            speed = windows * WINDOW_S / seconds_for(model, windows, 1, TOKENS)
            print(f"{args.speed_shape}, beam 1: {speed:.1f} times real time ({model.placement})")


def report_memory(args: argparse.Namespace) -> None:
    with load(args.folder, args) as model:
        device = model.device.replace("rocm", "cuda")
    if args.engine != "torch" or not device.startswith("cuda"):
        print("memory is measured only with PyTorch on CUDA or ROCm")
        return
    import torch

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
    parser.add_argument("folder", metavar="MODEL")
    parser.add_argument("--engine", default="torch", help="default: torch")
    parser.add_argument("--device", default="gpu", help="default: gpu")
    parser.add_argument("--precision", help="default: the engine's own")
    parser.add_argument("--speed-shape", default="turbo", metavar="NAME", help="default: turbo")
    parser.add_argument("--windows", type=positive, default=256, metavar="N", help="default: 256")
    args = parser.parse_args()
    warnings.simplefilter("always", stapes.StapesWarning)
    warnings.filterwarnings("error", ".*could not capture a CUDA graph")
    stages = (check_contract, check_two_models, report_speed, report_native_speed, report_memory)
    return int(not all([passes(stage, args) for stage in stages]))  # noqa: C419 (each must run)


if __name__ == "__main__":
    raise SystemExit(main())
