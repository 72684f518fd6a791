"""The `ctranslate2` engine: checking its device, converting the model and loading it."""

import ctypes
import inspect
import os
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

import ctranslate2

from stapes.checkpoints import Checkpoint, ModelSource, read_checkpoint
from stapes.checkpoints.folders import CONFIG, read_json
from stapes.engines import ModelSpec
from stapes.engines.cache.converted import converted
from stapes.engines.config import FULL_NAMES, DeviceConfig, EngineFactory
from stapes.engines.ctranslate2.batches import CTranslate2Engine
from stapes.engines.gpu_memory import is_out_of_memory, too_little_memory, windows_that_fit
from stapes.engines.oom_backoff import OomBackoffEngine
from stapes.errors import ModelError
from stapes.hardware import nvidia
from stapes.installation import pip
from stapes.util.stopwatch import Stopwatch
from stapes.util.threads import in_thread

_MAX_WINDOWS = 16
_MAX_LANES = 4
_CUBLAS = 12


class WrongBuildError(ModelError):
    """The installed CTranslate2 was built for another vendor's GPUs, or for none."""


def load(source: ModelSource, config: DeviceConfig) -> EngineFactory:
    check_device(config)
    checkpoint = read_checkpoint(source)
    spec = ModelSpec.of(checkpoint)
    out_of_memory = partial(too_little_memory, spec.dims, config)
    if not (windows := min(_MAX_WINDOWS, windows_that_fit(spec.dims, config))):
        raise out_of_memory()
    stored = "f16" if config.precision == "bf16" else config.precision
    folder = _usable_as_is(source, checkpoint) or converted(
        source, "ctranslate2", stored, lambda _: checkpoint
    )

    @cache
    def whisper(process: int, lanes: int) -> Any:
        """Load the model once in each process, as CTranslate2's threads do not survive a fork.

        Nor would OpenMP's on the caller's thread, so another thread does the loading.
        """
        ctranslate2.set_random_seed(0)
        settings = {"device_index": config.index, "compute_type": FULL_NAMES[config.precision]}
        settings |= {"inter_threads": lanes, "intra_threads": config.threads // lanes}
        try:
            return in_thread(
                "ctranslate2", partial(ctranslate2.models.Whisper, str(folder), _device(config), **settings)
            ).result()
        except (RuntimeError, ValueError, MemoryError) as error:
            if is_out_of_memory(error):
                raise out_of_memory() from None
            raise ModelError(f"{source.name}: CTranslate2 cannot load it: {error}") from error

    def make(stopwatch: Stopwatch) -> OomBackoffEngine:
        engine = partial(CTranslate2Engine, spec, partial(whisper, os.getpid()), _lanes(config), stopwatch)
        return OomBackoffEngine(engine, windows, out_of_memory)

    whisper(os.getpid(), 1)
    return make


def _lanes(config: DeviceConfig) -> int:
    """Return how many replicas (`inter_threads`) divide the CPU: threads share one window badly."""
    counts = range(min(_MAX_LANES, config.threads) if config.backend == "cpu" else 1, 1, -1)
    return min(counts, key=lambda lanes: config.threads % lanes, default=1)


def check_device(config: DeviceConfig) -> None:
    """Raise now what CTranslate2 would raise in the first window, or hide by changing the precision."""
    if config.backend != "cpu":
        seen = ctranslate2.get_cuda_device_count()
        # Its ROCm build calls its devices cuda too. Elsewhere than on Linux, only the count tells them apart.
        fits = (config.backend == "rocm") == _is_rocm_build() if sys.platform == "linux" else seen > 0
        if not fits:
            raise WrongBuildError("this build of CTranslate2 does not find it")
        if config.index >= seen:
            raise ModelError(f"CTranslate2 sees {seen} such GPUs")
        if config.backend == "cuda" and nvidia.open_library("cublas", _CUBLAS) is None:
            raise ModelError(f"cuBLAS {_CUBLAS} is missing: {pip('install')} nvidia-cublas-cu{_CUBLAS}")
    offered = ctranslate2.get_supported_compute_types(_device(config), config.index)
    if FULL_NAMES[config.precision] not in offered:
        others = " or ".join(ours for ours, theirs in FULL_NAMES.items() if theirs in offered)
        raise ModelError(f"CTranslate2 has no precision {config.precision} on {config.device}: use {others}")


def _is_rocm_build() -> bool:
    """Return whether the extension module that defines CTranslate2's classes links to HIP."""
    return hasattr(ctypes.CDLL(inspect.getfile(ctranslate2.StorageView)), "hipGetDeviceCount")


def _device(config: DeviceConfig) -> str:
    return "cpu" if config.backend == "cpu" else "cuda"


def _usable_as_is(source: ModelSource, checkpoint: Checkpoint) -> Path | None:
    """Return the model's own folder if it is faster-whisper's, and new enough to time words."""
    folder = source.path
    whole = checkpoint.format == "ctranslate2" and source.base is None and (folder / CONFIG).is_file()
    if not whole or not any(folder.glob("vocabulary.*")):
        return None
    return folder if read_json(folder / CONFIG).get("alignment_heads") else None
