"""How the native engine's work divides over more threads than this machine has: work and span.

One core runs and times every task, and each is dealt to the first free one of N threads. That gives the
greatest speed-up that the division allows: barriers cost nothing in it, and memory keeps up. Time outside
the tasks, such as Python's, counts as serial. A model may also be `turbo` or `large-v3`, with random weights.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from common import MODELS, argument_parser, positive
from shapes import random_model

from stapes.checkpoints import locate
from stapes.engines.native.engine import NativeConfig
from stapes.engines.native.runner import NativeRunner
from stapes.model.layout import lay_out
from stapes.options import LoadOptions
from stapes.util.generators import exhaust
from stapes.util.stopwatch import Stopwatch

POSITION = 50


def measure_speed_up(model: NativeRunner, work: Callable[[], object]) -> tuple[float, int, int]:
    """Return the greatest speed-up that the division of `work` allows, its barriers and its tasks."""
    started = time.perf_counter()
    barriers, tasks, work_s, span_s = model.ops.kernels.measure_work_span(work)
    alone_s = time.perf_counter() - started
    return alone_s / (alone_s - work_s + span_s), barriers, tasks


def stages(model: NativeRunner) -> dict[str, Callable[[], object]]:
    dims = model.network.dims
    mel = np.random.default_rng(0).standard_normal((2 * dims.n_audio_ctx, dims.n_mels), np.float32)
    layout = lay_out(dims.n_audio_ctx, dims.n_audio_ctx)
    rows = [(0, POSITION, slot // 5, slot) for slot in range(5 * model.windows)]

    def encode(window: int) -> None:
        exhaust(model.encode(window, mel, layout))

    def prepare() -> None:
        for window in range(model.windows):
            encode(window)
        for _, _, window, slot in rows:
            model.prefill(window, slot, range(POSITION), [0])

    model.ops.kernels.measure_work_span(prepare)
    return {
        "encoder": partial(encode, 0),
        "one token": partial(model.step, rows[:1]),
        f"a step of {model.windows} windows, beam 5": partial(model.step, rows),
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["small", "large-v3"])
    parser.add_argument("--counts", nargs="+", type=positive, default=[8, 16, 32, 64], help="of threads")
    args = parser.parse_args()
    print("| Speed-up (barriers, tasks for each) |", " | ".join(f"{n} threads" for n in args.counts), "|")
    print("| --- " * (1 + len(args.counts)) + "|")
    for name in args.models:
        source = locate(name if name in MODELS else random_model(name, "tiny", args.cache, 100))
        cells: dict[str, list[str]] = {}
        for count in args.counts:
            engine = NativeConfig.of(LoadOptions(threads=count)).load(source)(Stopwatch())
            for stage, work in stages(engine.runner).items():
                rounds = 1 if stage == "encoder" else 9
                measured = sorted(measure_speed_up(engine.runner, work) for _ in range(rounds))
                gain, barriers, tasks = measured[rounds // 2]
                cells.setdefault(stage, []).append(f"{gain:.1f}x ({barriers}, {tasks / barriers:.0f})")
        for stage, row in cells.items():
            print(f"| {name}: {stage} |", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
