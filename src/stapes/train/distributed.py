"""The training device, and data parallelism over the processes that `torchrun` started."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar, cast

import torch
from torch import distributed

from stapes.errors import OptionError, StapesError
from stapes.ops.machine import kernel_sets, usable_cores
from stapes.options import EngineChoice, LoadOptions

_Value = TypeVar("_Value")
_DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
_LONGEST_WAIT = timedelta(days=2)  # the first process checks and transcribes the data alone
_AMPERE = 8  # the first of NVIDIA's generations that multiplies bfloat16


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among those that train together. Without `torchrun` it is the only one."""

    device: torch.device
    threads: int
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which alone reads the manifests, reports, and writes files."""
        return self.rank == 0

    @property
    def name(self) -> str:
        """The device's name, as the option `device` takes it."""
        return str(self.device).replace("cuda", "rocm" if torch.version.hip else "cuda")

    @property
    def load_options(self) -> LoadOptions:
        """The options that load a model for transcribing on this device."""
        engine: EngineChoice = "auto" if self.device.type == "cpu" else "torch"
        return LoadOptions(engine=engine, device=self.name, threads=self.threads)

    @property
    def share(self) -> slice:
        """This process's part of any list of work."""
        return slice(self.rank, None, self.world_size)

    def from_main(self, work: Callable[[], _Value]) -> _Value:
        """Do the work in the main process, and broadcast its result or its error."""
        if self.world_size == 1:
            return work()
        outcome: list[object] = [None]
        try:
            outcome = [work()] if self.is_main else outcome
        except StapesError as error:
            outcome = [error]
        distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], StapesError):
            raise outcome[0]
        return cast(_Value, outcome[0])

    def all_sum(self, *values: float) -> list[float]:
        """Return each value summed over the processes (an all-reduce)."""
        sums = torch.tensor(values, dtype=torch.float64)
        if self.world_size > 1:
            distributed.all_reduce(sums)
        return sums.tolist()

    def sum_gradients(self, parameters: Sequence[torch.Tensor]) -> None:
        if self.world_size == 1:
            return
        # A process may have had no window in this step.
        gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in parameters]
        joined = torch.cat([gradient.ravel() for gradient in gradients])
        distributed.all_reduce(joined)
        for one, part in zip(
            parameters, torch.split(joined, [one.numel() for one in parameters]), strict=True
        ):
            one.grad = part.view_as(one)


@contextmanager
def join_process_group(options: LoadOptions) -> Iterator[ProcessGroup]:
    world_size, rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
    device = choose_device(options, int(os.environ.get("LOCAL_RANK", 0)))
    threads = options.threads or max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if world_size == 1:
        yield ProcessGroup(device, threads)
        return
    if device.type == "mps" or options.device_number is not None:
        raise OptionError(
            f"under torchrun each process takes its own device, so it cannot be {options.device}"
        )
    fast = device.type == "cuda" and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if fast else "gloo", timeout=_LONGEST_WAIT)
    try:
        yield ProcessGroup(device, threads, rank, world_size)
    finally:
        distributed.destroy_process_group()


def choose_device(options: LoadOptions, local_rank: int) -> torch.device:
    found = {"rocm" if torch.version.hip else "cuda": torch.cuda.device_count()}
    found |= {"mps": int(torch.backends.mps.is_available()), "cpu": 1}
    offered = [kind for kind, count in found.items() if count]
    kind = offered[0] if options.device_kind in ("auto", "gpu") else options.device_kind
    if kind not in offered or (kind == "cpu" and options.device_kind == "gpu"):
        raise OptionError(
            f"PyTorch {torch.__version__} cannot train on {options.device}, only on {', '.join(offered)}"
        )
    if kind == "cpu":
        return torch.device("cpu")
    if (index := options.device_number or local_rank) >= found[kind]:
        raise OptionError(f"there is no {kind}:{index}: PyTorch finds {found[kind]}, counted from 0")
    return torch.device("mps") if kind == "mps" else torch.device("cuda", index)


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return the type for products. `auto` is 16 bits only in hardware that has it: emulation is slow."""
    if precision != "auto":
        return _DTYPES[precision]
    if device.type == "cuda":
        if torch.version.hip:
            return torch.float16
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= _AMPERE else torch.float16
    has_bf16 = device.type == "cpu" and any("bf16" in precisions for precisions in kernel_sets().values())
    has_onednn = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    return torch.bfloat16 if has_bf16 and has_onednn else torch.float32


def dtype_name(dtype: torch.dtype) -> str:
    return next(name for name, one in _DTYPES.items() if one == dtype)
