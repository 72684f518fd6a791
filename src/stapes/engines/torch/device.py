"""What keeps a GPU busy under PyTorch: replayed graphs, and the spectrum and the logits on the device."""

import gc
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from stapes.audio.mel import DYNAMIC_RANGE, POWER_FLOOR, mel_filters
from stapes.engines.gpu_memory import is_out_of_memory
from stapes.ops import Floats, Indices, Tensor, TopK
from stapes.search.logits import LogitBias
from stapes.units import FRAME_WIDTH, SAMPLES_PER_FRAME
from stapes.util.notices import notify

_CAPTURING = threading.Lock()
"""A process may capture one graph at a time. A capture also waits for the GPU and frees cached memory, and
either would spoil another. Ordinary work on other threads does not, in the mode `thread_local`."""


class _CapturedGraph(NamedTuple):
    inputs: list[Tensor]
    run: Callable[[], Tensor]


class CudaGraphs:
    """A CUDA graph for each shape of inputs, which launches a whole pass at the cost of one kernel."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graphs: dict[tuple[Any, ...], _CapturedGraph] = {}
        self._pool: Any = None
        self._stream: Any = None
        """One for every capture, since graphs share memory only within a stream."""
        self._has_failed = False

    def run(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Replay the graph for these inputs' shapes, or capture it. The result lasts until the next run."""
        if (key := tuple(one.shape for one in inputs)) not in self._graphs:
            kept = [one.clone() for one in inputs]
            self._graphs[key] = _CapturedGraph(kept, self._capture(lambda: function(*kept)))
        replay = self._graphs[key]
        for place, value in zip(replay.inputs, inputs, strict=True):
            place.copy_(value)
        return replay.run()

    def forget(self) -> None:
        """Drop the graphs, as a tensor that they use has moved."""
        with _CAPTURING:
            self._graphs, self._pool = {}, None

    def _capture(self, function: Callable[[], Tensor]) -> Callable[[], Tensor]:
        if self._device.type != "cuda" or self._has_failed:
            return function
        try:
            with _CAPTURING:
                return self._record(function)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self._has_failed = True
            cause = str(error).strip().partition("\n")[0]
            notify(f"going on more slowly, as PyTorch could not capture a CUDA graph: {cause}")
            return function

    def _record(self, function: Callable[[], Tensor]) -> Callable[[], Tensor]:
        # A capture that fails stays on its own stream, so this restores the caller's.
        with torch.cuda.device(self._device), torch.cuda.stream(torch.cuda.current_stream(self._device)):
            stream = self._stream = self._stream or torch.cuda.Stream()  # type: ignore[no-untyped-call]
            graph = torch.cuda.CUDAGraph()
            # The libraries set themselves up on their first call, which a capture does not allow.
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                function()
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
                result = function()
        self._pool = graph.pool()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay


def release_cached_memory() -> None:
    """Give the driver back what closed models left in PyTorch's allocator, which it counts as used."""
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        with _CAPTURING:
            gc.collect()
            torch.cuda.empty_cache()


class DeviceLogits:
    """Logits that stay on the device. Only a few numbers for each row come to the host."""

    def add_biases(self, logits: Tensor, biases: Sequence[LogitBias]) -> None:
        places = [
            (np.arange(rows.start, rows.stop)[:, None] * logits.shape[1] + tokens).ravel()
            for rows, tokens, _ in biases
        ]
        amounts = np.repeat(np.array([one.amount for one in biases], np.float32), list(map(len, places)))
        index, source = (torch.from_numpy(one).to(logits.device) for one in (np.concatenate(places), amounts))
        logits.view(-1).index_add_(0, index, source)

    def topk_logsumexp(self, logits: Tensor, spans: Indices, best: int) -> TopK:
        bounds, parts = torch.from_numpy(spans).to(logits.device), []
        for span, (begins, ends) in enumerate(spans.transpose(1, 2, 0)):
            # Only the columns that some row's span covers.
            low, high = int(begins[begins < ends].min(initial=logits.shape[1] - 1)), int(ends.max())
            columns = torch.arange(low, max(high, low + 1), device=logits.device)
            outside = (columns < bounds[:, span, :1]) | (columns >= bounds[:, span, 1:])
            values = logits[:, low : low + len(columns)].masked_fill(outside, -torch.inf)
            top, places = functional.pad(values, (0, best), value=-torch.inf).topk(best)
            found = (places + low).masked_fill(top == -torch.inf, -1)
            parts.append(torch.cat([values.logsumexp(1, keepdim=True), top, found], dim=1))
        table = torch.stack(parts, dim=1).cpu().numpy()
        return TopK(table[..., 0], table[..., 1 : 1 + best], table[..., 1 + best :].astype(np.int32))

    def fetch(self, logits: Tensor) -> Floats:
        values: Floats = logits.cpu().numpy()
        return values

    def gather(self, logits: Tensor, tokens: NDArray[np.intp]) -> Floats:
        return self.fetch(logits.index_select(1, torch.from_numpy(tokens).to(logits.device)))


def device_log_mel(samples: Floats, n_mels: int, frames: int, device: torch.device) -> Tensor:
    """Compute `audio.mel.log_mel`, which on the host takes longer than a large GPU needs for the encoder."""
    signal = functional.pad(
        torch.tensor(samples, device=device), (0, frames * SAMPLES_PER_FRAME - len(samples))
    )
    hann, filters = _mel_constants(n_mels, device)
    spectrum = torch.stft(signal, FRAME_WIDTH, SAMPLES_PER_FRAME, window=hann, return_complex=True)
    power = torch.view_as_real(spectrum[:, :frames]).square().sum(-1)
    mel = (filters @ power).clamp(min=POWER_FLOOR).log10()
    return (mel.maximum(mel.max() - DYNAMIC_RANGE).T + 4) / 4


@cache
def _mel_constants(n_mels: int, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.hann_window(FRAME_WIDTH, device=device), torch.tensor(mel_filters(n_mels), device=device)
