"""The `torch` engine: the one model on PyTorch's operations, with static caches and batched windows."""

from collections.abc import Generator, Sequence
from functools import partial
from typing import NamedTuple, cast

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from stapes.audio.mel import log_mel
from stapes.checkpoints import Checkpoint, ModelSource, read_checkpoint
from stapes.engines import ModelSpec
from stapes.engines.config import FULL_NAMES, DeviceConfig, EngineFactory
from stapes.engines.gpu_memory import (
    WINDOWS_FOR_EACH_ENCODED,
    is_out_of_memory,
    too_little_memory,
    window_bytes,
    windows_that_fit,
)
from stapes.engines.oom_backoff import OomBackoffEngine
from stapes.engines.runner import CrossAttentionWeights
from stapes.engines.search_engine import SearchEngine
from stapes.engines.static_kv.runner import (
    USUAL_WIDTH,
    Feed,
    PaddedBatch,
    StaticKVRunner,
    host_logits,
    kv_length,
    rounded_width,
)
from stapes.engines.torch.device import CudaGraphs, DeviceLogits, device_log_mel
from stapes.model.dims import Dims
from stapes.model.layout import AudioLayout, lay_out
from stapes.model.weights import FloatStore, Weights, assemble
from stapes.model.whisper import Whisper
from stapes.ops import Cache, DecodeBatch, Floats, Indices, Ops, Tensor
from stapes.ops.torch_ops import TorchOps
from stapes.util.stopwatch import Stopwatch

_MAX_WINDOWS = 64
_MAX_ENCODED = 8
_MAX_CACHE_BYTES = 8 << 30  # more would gain little, and leave other programs no room
_LEAST_REACH = 128
_ALIGNED_ROWS = 64  # a product with an odd number of outputs misses the GPU's fast kernels
# cuDNN's attention compiles anew for each length.
_ANY_LENGTH = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def load(source: ModelSource, config: DeviceConfig) -> EngineFactory:
    checkpoint = read_checkpoint(source)
    spec = ModelSpec.of(checkpoint)
    refusal = partial(too_little_memory, spec.dims, config)
    useful = max(1, min(_MAX_WINDOWS, _MAX_CACHE_BYTES // window_bytes(spec.dims, config)))
    if not (windows := min(useful, windows_that_fit(spec.dims, config))):
        raise refusal()
    device = torch.device(config.device.replace("rocm", "cuda"))
    dtype = getattr(torch, FULL_NAMES[config.precision])
    if device.type == "cpu":
        torch.set_num_threads(config.threads)
    try:
        weights = assemble(spec.dims, _DeviceStore(checkpoint, device, dtype))
    except Exception as error:
        if is_out_of_memory(error):
            raise refusal() from None
        raise

    def make(watch: Stopwatch) -> OomBackoffEngine:
        def engine(count: int) -> SearchEngine:
            runner = TorchRunner(spec.dims, weights, count, as_on_gpu=device.type == "cuda")
            return SearchEngine(spec, runner, None, watch, runner.encode_batch)

        return OomBackoffEngine(engine, windows, refusal)

    return make


class _DeviceStore:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        self._floats = FloatStore(checkpoint.dims, lambda name: checkpoint.tensors[name].read())
        self._device, self._dtype = device, dtype

    def tensor(self, *names: str) -> Tensor:
        return torch.from_numpy(self._floats.tensor(*names)).to(self._device, self._dtype)

    def matrix(self, *names: str) -> Tensor:
        matrix = torch.from_numpy(self._floats.matrix(*names)).to(self._device, self._dtype)
        if "token_embedding" in names[0]:
            return functional.pad(matrix, (0, 0, 0, -len(matrix) % _ALIGNED_ROWS))
        return matrix


class _MaskedBatch(NamedTuple):
    """What stands for `DecodeBatch` here."""

    positions: Tensor
    entries: Tensor
    """(lanes, 1, count, 1): where in its cache each token goes."""
    mask: Tensor
    """(lanes, 1, count, reach)"""


class _CachingOps(TorchOps):
    """A cache is (lanes, 2 x heads, positions, size): the keys' heads, and then the values'."""

    def add_positions(self, x: Tensor, sources: Indices, positional: Tensor, positions: Indices) -> Tensor:
        return x + positional

    def embed(self, tokens: Tensor, table: Tensor, positional: Tensor, batch: Tensor) -> Tensor:
        return functional.embedding(tokens, table) + functional.embedding(batch.positions, positional)

    def self_attention(self, qkv: Tensor, heads: int, batch: Tensor, cache: Cache) -> Tensor:
        query, new = _by_head(qkv, 3 * heads).split([heads, 2 * heads], dim=1)
        cache.scatter_(2, batch.entries.expand_as(new), new)
        return _attend(query, cache[:, :, : batch.mask.shape[-1]], batch.mask)

    def store_kv(self, kv: Tensor, heads: int, bias: Floats | None, cache: Cache, window: int) -> Cache:
        cache[window : window + 1] = _by_head(kv, 2 * heads)
        return cache

    def cross_attention(self, query: Tensor, heads: int, batch: Tensor, cache: Cache) -> Tensor:
        return _attend(_by_head(query, heads), cache, None)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def _attend(query: Tensor, kv: Tensor, mask: Tensor | None) -> Tensor:
    keys, values = kv.chunk(2, dim=1)
    return functional.scaled_dot_product_attention(query, keys, values, mask).transpose(1, 2).flatten(2)


class TorchRunner(StaticKVRunner):
    def __init__(self, dims: Dims, weights: Weights, windows: int, *, as_on_gpu: bool) -> None:
        """`as_on_gpu` keeps the spectrum and the logits on the device, and replays batches in few shapes."""
        super().__init__(dims, windows, DeviceLogits() if as_on_gpu else host_logits())
        self._network = Whisper(dims, weights, cast(Ops, _CachingOps()))
        self._like = weights.token_embedding
        self._graphs = CudaGraphs(self._like.device) if as_on_gpu else None
        self._encoder_graphs = CudaGraphs(self._like.device) if as_on_gpu else None
        """Apart from the steps', which are dropped when the caches grow."""
        self.encode_batch = min(_MAX_ENCODED, max(1, windows // WINDOWS_FOR_EACH_ENCODED)) if as_on_gpu else 1
        self._unencoded: dict[int, Tensor] = {}
        self._layout = lay_out(dims.n_audio_ctx, dims.n_audio_ctx)
        self._cross_kv = [self._zeros(dims.n_audio_ctx) for _ in range(dims.n_text_layer)]
        self._self_kv = [self._zeros(kv_length(dims, USUAL_WIDTH)) for _ in range(dims.n_text_layer)]

    def log_mel(self, samples: Floats, frames: int) -> Tensor:
        n_mels, whole = self.dims.n_mels, 2 * self.dims.n_audio_ctx
        if self._graphs:
            return device_log_mel(samples, n_mels, whole, self._like.device).to(self._like)
        return torch.from_numpy(log_mel(samples, n_mels, whole)).to(self._like)

    def encode(self, window: int, mel: Tensor, layout: AudioLayout) -> Generator[object, None, None]:
        if self._encoder_graphs is None:
            return self._encode_by_layer(window, mel)
        self._unencoded[window] = mel
        return self._encode_waiting(window, self._encoder_graphs)

    def _encode_by_layer(self, window: int, mel: Tensor) -> Generator[object, None, None]:
        self._keep(window, (yield from self._network.encode_layers(mel[None], self._layout)))

    def _encode_waiting(self, window: int, graphs: CudaGraphs) -> Generator[object, None, None]:
        """Encode the window with those that wait beside it, unless it has gone with an earlier one."""
        while window in self._unencoded:
            most = min(len(self._unencoded), self.encode_batch)
            windows = list(self._unencoded)[: _power_of_two(most + 1) // 2]  # so that there are few shapes
            mels = torch.stack([self._unencoded[one] for one in windows])
            audio = graphs.run(partial(self._network.encode, layout=self._layout), mels)
            for one, row in zip(windows, audio.split(1), strict=True):
                self._keep(one, row)
                del self._unencoded[one]
        yield from ()

    def _keep(self, window: int, audio: Tensor) -> None:
        self._grow(window + 1, 0)
        for layer, kv_cache in enumerate(self._cross_kv):
            self._network.layer_cross_kv(layer, audio, self._layout, kv_cache, window)

    def _prefill(
        self, feed: Feed, logits_at: Sequence[int], width: int, attend: bool
    ) -> tuple[Tensor, CrossAttentionWeights]:
        self._grow(0, kv_length(self.dims, width))
        lane, count = range(feed.window, feed.window + 1), len(feed.tokens)
        queries: list[Tensor] = []
        with sdpa_kernel(_ANY_LENGTH):
            numbers, seen = self._upload(PaddedBatch.of([feed], lane, count, count, count))
            x = self._decode(lane, numbers, seen, queries)
        kept = torch.tensor(logits_at, device=x.device)

        def attention(layer: int, head: int) -> Floats:
            query = _by_head(queries[layer], self.dims.n_text_head)[0, head, kept].float()
            scores = query @ self._cross_kv[layer][feed.window, head].float().T * query.shape[-1] ** -0.5
            weights: Floats = scores.softmax(-1).cpu().numpy()
            return weights

        return self._logits_of(x[0, kept]), attention

    def _step(self, feeds: Sequence[Feed]) -> Tensor:
        windows, length = [feed.window for feed in feeds], self._self_kv[0].shape[2]
        count, reach = (max(feed.mask.shape[axis] for feed in feeds) for axis in range(2))
        lanes = range(min(windows), max(windows) + 1)
        if self._graphs or self._like.is_mps:  # which also compiles each shape
            lanes = range(self._rounded_lanes(lanes.stop))
            count, reach = rounded_width(count), min(length, max(_LEAST_REACH, _power_of_two(reach)))
        batch = PaddedBatch.of(feeds, lanes, count, reach, length)
        decode, inputs = partial(self._decode, lanes), self._upload(batch)
        kept = torch.tensor(batch.rows, device=self._like.device)
        x = self._graphs.run(decode, *inputs) if self._graphs else decode(*inputs)
        return self._logits_of(x.flatten(0, 1)[kept])

    def _upload(self, batch: PaddedBatch) -> list[Tensor]:
        numbers = torch.from_numpy(batch.numbers()).to(self._like.device)
        return [numbers, torch.from_numpy(batch.mask).to(self._like.device)]

    def _decode(
        self,
        lanes: range,
        numbers: Tensor,
        seen: Tensor,
        queries: list[Tensor] | None = None,
    ) -> Tensor:
        tokens, positions, entries = numbers
        mask = self._like.new_zeros(seen.shape).masked_fill_(~seen, -torch.inf)
        batch = _MaskedBatch(positions, entries[:, None, :, None], mask[:, None])
        audio, text = (
            [one[lanes.start : lanes.stop] for one in kind] for kind in (self._cross_kv, self._self_kv)
        )
        return self._network.decode(tokens, cast(DecodeBatch, batch), audio, text, queries)

    def _logits_of(self, x: Tensor) -> Tensor:
        logits = self._network.logits(x)[:, : self.dims.n_vocab].float().contiguous()
        return logits if self._graphs else logits.cpu().numpy()

    def _zeros(self, length: int) -> Tensor:
        heads = self.dims.n_text_head
        return self._like.new_zeros((1, 2 * heads, length, self.dims.n_text_state // heads))

    def _grow(self, windows: int, length: int) -> None:
        """Make room for so many windows and entries. The caches start small, to leave other models room."""
        lanes, _, entries, _ = self._self_kv[0].shape
        more_lanes = self._rounded_lanes(windows) - lanes if windows > lanes else 0
        if not more_lanes and length <= entries:
            return
        if self._graphs:
            self._graphs.forget()
        for caches, more_entries in ((self._cross_kv, 0), (self._self_kv, max(0, length - entries))):
            for layer in range(len(caches)) if more_lanes or more_entries else ():  # one copy at a time
                caches[layer] = functional.pad(caches[layer], (0, 0, 0, more_entries, 0, 0, 0, more_lanes))

    def _rounded_lanes(self, windows: int) -> int:
        return min(self.windows, _power_of_two(windows))


def _power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()
