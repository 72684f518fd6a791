"""The `ctranslate2` engine: checking its device, converting the model and loading it."""

import ctypes
import os
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

import ctranslate2

from stapes.checkpoints import Checkpoint, ModelSource, read_checkpoint
from stapes.checkpoints.folders import CONFIG, read_json
from stapes.devices.routes import Route
from stapes.engines import ModelSpec
from stapes.engines.cache.converted import converted
from stapes.engines.config import FULL_NAMES, DeviceConfig, EngineFactory
from stapes.engines.ctranslate2.batches import CTranslate2Engine
from stapes.engines.gpu_memory import is_out_of_memory, too_little_memory, windows_that_fit
from stapes.engines.oom_backoff import OomBackoffEngine
from stapes.errors import ModelError
from stapes.hardware import nvidia
from stapes.util.stopwatch import Stopwatch
from stapes.util.threads import in_thread

_MAX_WINDOWS = 16
_MAX_LANES = 4
_CUBLAS = 12


def load(source: ModelSource, plan: DeviceConfig) -> EngineFactory:
    check_device(plan)
    checkpoint = read_checkpoint(source)
    card = ModelSpec.of(checkpoint)
    refusal = partial(too_little_memory, card.dims, plan)
    if not (windows := min(_MAX_WINDOWS, windows_that_fit(card.dims, plan))):
        raise refusal()
    stored = "f16" if plan.precision == "bf16" else plan.precision
    folder = _as_it_is(source, checkpoint) or converted(source, "ctranslate2", stored, lambda _: checkpoint)

    @cache
    def whisper(process: int, lanes: int) -> Any:
        """Its threads do not survive a fork, and nor would OpenMP's if it were loaded on the caller's."""
        ctranslate2.set_random_seed(0)
        settings = {"device_index": plan.index, "compute_type": FULL_NAMES[plan.precision]}
        settings |= {"inter_threads": lanes, "intra_threads": plan.threads // lanes}
        try:
            return in_thread(
                "ctranslate2", partial(ctranslate2.models.Whisper, str(folder), _device(plan), **settings)
            ).result()
        except (RuntimeError, ValueError, MemoryError) as error:
            if is_out_of_memory(error):
                raise refusal() from None
            raise ModelError(f"{source.name}: CTranslate2 cannot load it: {error}") from error

    def make(watch: Stopwatch) -> OomBackoffEngine:
        engine = partial(CTranslate2Engine, card, partial(whisper, os.getpid()), _lanes(plan), watch)
        return OomBackoffEngine(engine, windows, refusal)

    whisper(os.getpid(), 1)
    return make


def _lanes(plan: DeviceConfig) -> int:
    """Its threads share one window badly, so on a CPU groups of them each take windows of their own."""
    counts = range(min(_MAX_LANES, plan.threads) if plan.backend == "cpu" else 1, 1, -1)
    return min(counts, key=lambda lanes: plan.threads % lanes, default=1)


def check_device(plan: DeviceConfig) -> None:
    """Raise now what it would otherwise raise in the first window, or hide by changing the precision."""
    if plan.backend != "cpu":
        seen = ctranslate2.get_cuda_device_count()
        # Its ROCm build calls its devices cuda too. Elsewhere than on Linux, only the count tells them apart.
        fits = (plan.backend == "rocm") == _is_rocm_build() if sys.platform == "linux" else seen > 0
        if not fits:
            command = Route(plan.engine, plan.backend).install_command
            raise ModelError(f"this build of CTranslate2 does not find it; for one that does: {command}")
        if plan.index >= seen:
            raise ModelError(f"CTranslate2 sees {seen} such GPUs")
        if plan.backend == "cuda" and nvidia.open_library("cublas", _CUBLAS) is None:
            raise ModelError(f"cuBLAS {_CUBLAS} is missing: pip install nvidia-cublas-cu{_CUBLAS}")
    offered = ctranslate2.get_supported_compute_types(_device(plan), plan.index)
    if FULL_NAMES[plan.precision] not in offered:
        others = " or ".join(ours for ours, theirs in FULL_NAMES.items() if theirs in offered)
        raise ModelError(f"CTranslate2 has no precision {plan.precision} on {plan.device}: use {others}")


def _is_rocm_build() -> bool:
    return hasattr(ctypes.CDLL(ctranslate2._ext.__file__), "hipGetDeviceCount")


def _device(plan: DeviceConfig) -> str:
    return "cpu" if plan.backend == "cpu" else "cuda"


def _as_it_is(source: ModelSource, checkpoint: Checkpoint) -> Path | None:
    """A folder of faster-whisper's needs no converting, unless it is too old to time words."""
    folder = source.path
    whole = checkpoint.format == "ctranslate2" and source.base is None and (folder / CONFIG).is_file()
    if not whole or not any(folder.glob("vocabulary.*")):
        return None
    return folder if read_json(folder / CONFIG).get("alignment_heads") else None
