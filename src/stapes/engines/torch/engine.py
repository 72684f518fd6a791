"""The `torch` engine: the one model on PyTorch's operations, with static caches and batched windows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, cast

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from stapes.audio.mel import log_mel
from stapes.checkpoints import Checkpoint, ModelSource, read_checkpoint
from stapes.engines import ModelSpec
from stapes.engines.config import FULL_NAMES, DeviceConfig, EngineFactory
from stapes.engines.gpu_memory import is_out_of_memory, too_little_memory, window_bytes, windows_that_fit
from stapes.engines.oom_backoff import OomBackoffEngine
from stapes.engines.search_engine import SearchEngine
from stapes.engines.static_kv.runner import (
    USUAL_WIDTH,
    Attention,
    Feed,
    PaddedBatch,
    StaticKVRunner,
    host_logits,
    kv_length,
    rounded_width,
)
from stapes.engines.torch.device import DeviceLogits, Replays, device_log_mel
from stapes.model.dims import Dims
from stapes.model.layout import AudioLayout, lay_out
from stapes.model.weights import FloatStore, Weights, assemble
from stapes.model.whisper import Whisper
from stapes.ops import Cache, DecodeBatch, Floats, Indices, Ops, Tensor
from stapes.ops.torch_ops import TorchOps
from stapes.util.stopwatch import Stopwatch

_MAX_WINDOWS = 64
_MAX_CACHE_BYTES = 8 << 30  # more would gain little, and leave other programs no room
_LEAST_REACH = 128
_ALIGNED_ROWS = 64  # a product with an odd number of outputs misses the GPU's fast kernels
# cuDNN's attention compiles anew for each length.
_ANY_LENGTH = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def load(source: ModelSource, plan: DeviceConfig) -> EngineFactory:
    checkpoint = read_checkpoint(source)
    card = ModelSpec.of(checkpoint)
    refusal = partial(too_little_memory, card.dims, plan)
    useful = max(1, min(_MAX_WINDOWS, _MAX_CACHE_BYTES // window_bytes(card.dims, plan)))
    if not (windows := min(useful, windows_that_fit(card.dims, plan))):
        raise refusal()
    device = torch.device(plan.device.replace("rocm", "cuda"))
    dtype = getattr(torch, FULL_NAMES[plan.precision])
    if device.type == "cpu":
        torch.set_num_threads(plan.threads)
    try:
        weights = assemble(card.dims, _DeviceStore(checkpoint, device, dtype))
    except Exception as error:
        if is_out_of_memory(error):
            raise refusal() from None
        raise

    def make(watch: Stopwatch) -> OomBackoffEngine:
        def engine(count: int) -> SearchEngine:
            stepper = TorchRunner(card.dims, weights, count, as_on_gpu=device.type == "cuda")
            return SearchEngine(card, stepper, None, watch)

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


class _Places(NamedTuple):
    """What stands for `DecodeBatch` here."""

    positions: Tensor
    entries: Tensor
    """(lanes, 1, count, 1): where in its log each token goes."""
    mask: Tensor
    """(lanes, 1, count, reach)"""


class _CachingOps(TorchOps):
    """A cache is (lanes, 2 x heads, positions, size): the keys' heads, and then the values'."""

    def add_positions(self, x: Tensor, sources: Indices, positional: Tensor, positions: Indices) -> Tensor:
        return x + positional

    def embed(self, tokens: Tensor, table: Tensor, positional: Tensor, rows: Tensor) -> Tensor:
        return functional.embedding(tokens, table) + functional.embedding(rows.positions, positional)

    def self_attention(self, qkv: Tensor, heads: int, rows: Tensor, cache: Cache) -> Tensor:
        query, new = _by_head(qkv, 3 * heads).split([heads, 2 * heads], dim=1)
        cache.scatter_(2, rows.entries.expand_as(new), new)
        return _attend(query, cache[:, :, : rows.mask.shape[-1]], rows.mask)

    def store_kv(self, kv: Tensor, heads: int, bias: Floats | None, cache: Cache, slot: int) -> Cache:
        cache[slot : slot + 1] = _by_head(kv, 2 * heads)
        return cache

    def cross_attention(self, query: Tensor, heads: int, rows: Tensor, cache: Cache) -> Tensor:
        return _attend(_by_head(query, heads), cache, None)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def _attend(query: Tensor, kv: Tensor, mask: Tensor | None) -> Tensor:
    keys, values = kv.chunk(2, dim=1)
    return functional.scaled_dot_product_attention(query, keys, values, mask).transpose(1, 2).flatten(2)


class TorchRunner(StaticKVRunner):
    def __init__(self, dims: Dims, weights: Weights, windows: int, *, as_on_gpu: bool) -> None:
        """`as_on_gpu` keeps the spectrum and the logits on the device, and replays steps in a few shapes."""
        super().__init__(dims, windows, DeviceLogits() if as_on_gpu else host_logits())
        self._network = Whisper(dims, weights, cast(Ops, _CachingOps()))
        self._like = weights.token_embedding
        self._replays = Replays(self._like.device) if as_on_gpu else None
        self._layout = lay_out(dims.n_audio_ctx, dims.n_audio_ctx)
        self._audio = [self._zeros(dims.n_audio_ctx) for _ in range(dims.n_text_layer)]
        self._text = [self._zeros(kv_length(dims, USUAL_WIDTH)) for _ in range(dims.n_text_layer)]

    def spectrum(self, samples: Floats, frames: int) -> Tensor:
        n_mels, whole = self.dims.n_mels, 2 * self.dims.n_audio_ctx
        if self._replays:
            return device_log_mel(samples, n_mels, whole, self._like.device).to(self._like)
        return torch.from_numpy(log_mel(samples, n_mels, whole)).to(self._like)

    def encode(
        self, window: int, mel: Tensor, layout: AudioLayout, between_layers: Callable[[], None]
    ) -> None:
        network, whole = self._network, self._layout
        if self._replays:
            between_layers()
            audio = self._replays.run(lambda mel: network.encode(mel, whole), mel[None])
        else:
            audio = network.encode(mel[None], whole, lambda qkv: between_layers())
        network.cross_kv(audio, whole, self._audio, window)

    def _read(self, feed: Feed, wanted: Sequence[int], width: int, attend: bool) -> tuple[Tensor, Attention]:
        self._make_room(kv_length(self.dims, width))
        lane, count = range(feed.window, feed.window + 1), len(feed.tokens)
        queries: list[Tensor] = []
        with sdpa_kernel(_ANY_LENGTH):
            numbers, seen = self._upload(PaddedBatch.of([feed], lane, count, count, count))
            x = self._decode(lane, numbers, seen, queries.append)
        kept = torch.tensor(wanted, device=x.device)

        def attention(layer: int, head: int) -> Floats:
            query = _by_head(queries[layer], self.dims.n_text_head)[0, head, kept].float()
            scores = query @ self._audio[layer][feed.window, head].float().T * query.shape[-1] ** -0.5
            weights: Floats = scores.softmax(-1).cpu().numpy()
            return weights

        return self._logits_of(x[0, kept]), attention

    def _step(self, feeds: Sequence[Feed]) -> Tensor:
        windows, length = [feed.window for feed in feeds], self._text[0].shape[2]
        count, reach = (max(feed.seen.shape[axis] for feed in feeds) for axis in range(2))
        lanes = range(min(windows), max(windows) + 1)
        if self._replays or self._like.is_mps:  # which also compiles each shape
            lanes = range(min(self.windows, _power_of_two(lanes.stop)))
            count, reach = rounded_width(count), min(length, max(_LEAST_REACH, _power_of_two(reach)))
        batch = PaddedBatch.of(feeds, lanes, count, reach, length)
        decode, inputs = partial(self._decode, lanes), self._upload(batch)
        kept = torch.tensor(batch.rows, device=self._like.device)
        x = self._replays.run(decode, *inputs) if self._replays else decode(*inputs)
        return self._logits_of(x.flatten(0, 1)[kept])

    def _upload(self, batch: PaddedBatch) -> list[Tensor]:
        numbers = torch.from_numpy(batch.numbers()).to(self._like.device)
        return [numbers, torch.from_numpy(batch.seen).to(self._like.device)]

    def _decode(
        self,
        lanes: range,
        numbers: Tensor,
        seen: Tensor,
        on_query: Callable[[Tensor], None] = lambda query: None,
    ) -> Tensor:
        tokens, positions, entries = numbers
        mask = self._like.new_zeros(seen.shape).masked_fill_(~seen, -torch.inf)
        places = _Places(positions, entries[:, None, :, None], mask[:, None])
        audio, text = ([one[lanes.start : lanes.stop] for one in kind] for kind in (self._audio, self._text))
        return self._network.decode(tokens, cast(DecodeBatch, places), audio, text, on_query)

    def _logits_of(self, x: Tensor) -> Tensor:
        logits = self._network.logits(x)[:, : self.dims.n_vocab].float().contiguous()
        return logits if self._replays else logits.cpu().numpy()

    def _zeros(self, length: int) -> Tensor:
        heads = self.dims.n_text_head
        return self._like.new_zeros((self.windows, 2 * heads, length, self.dims.n_text_state // heads))

    def _make_room(self, length: int) -> None:
        if (missing := length - self._text[0].shape[2]) > 0:
            if self._replays:
                self._replays.forget()
            self._text = [functional.pad(log, (0, 0, 0, missing)) for log in self._text]


def _power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()
