"""What the native engine keeps in memory for a model, and the peak of a process that runs it."""

import math
from collections.abc import Mapping

from stapes.checkpoints import StoredTensor
from stapes.engines.native.quantization import kept_bits, screens_vocabulary
from stapes.model.dims import Dims
from stapes.ops.machine import free_memory
from stapes.options import Options, Precision
from stapes.units import SAMPLES_PER_POSITION

ITEM_BYTES: dict[Precision, int] = {"int8": 1, "bf16": 2, "f32": 4}

# A step reads the weights once and each window's keys once. Past this many windows the keys are nearly
# all of that, so more would only take memory.
_MAX_WINDOWS = 8
_MIN_WINDOWS = 2
# A decoder with an eighth of the encoder's layers is under a tenth of the work, so its batch matters less.
_MAX_WINDOWS_IF_PRUNED, _PRUNED_BY = 6, 8
# For the windows' keys and values, and as much again for those of their texts.
_LEAST_CACHE_BYTES, _MOST_CACHE_BYTES, _SHARE_OF_FREE_MEMORY = 512 << 20, 1536 << 20, 1 / 8

_PROGRAM_BYTES = 50e6  # Python, NumPy and stapes
_ACTIVATION_WIDTHS = 8  # the encoder's buffers, beside the feed-forward layer's
_USUAL_TOKENS = 120  # in the longest window that a slot has held
_LOGIT_COPIES = 2  # steps of different sizes have buffers of their own
_SAMPLE_COPIES = 3  # a window in flight, one read ahead, and what cutting them holds


def windows_in_flight(dims: Dims, window_bytes: int) -> int:
    longest_texts = Options.beam_size * _text_bytes(dims, dims.n_text_ctx // 2, "bf16")
    each = max(window_bytes, longest_texts)
    most = _MAX_WINDOWS_IF_PRUNED if _PRUNED_BY * dims.n_text_layer <= dims.n_audio_layer else _MAX_WINDOWS
    if most * each <= _LEAST_CACHE_BYTES:
        return most
    room = min(_MOST_CACHE_BYTES, max(_LEAST_CACHE_BYTES, int(free_memory() * _SHARE_OF_FREE_MEMORY)))
    return max(_MIN_WINDOWS, min(most, room // each))


def peak_bytes(
    dims: Dims, tensors: Mapping[str, StoredTensor], precision: Precision, beam_size: int, *, long: bool
) -> int:
    """Predict a process's peak memory for many windows if `long`, and otherwise for one full window."""
    item = ITEM_BYTES[precision]
    weights = 0.0
    for name, tensor in tensors.items():
        if bits := kept_bits(tensors, name, precision):
            weights += math.prod(tensor.shape) * (bits + 1) / 8  # a block's factors take a bit for each value
        elif name == "decoder.token_embedding.weight" and screens_vocabulary(dims, precision, bits):
            weights += math.prod(tensor.shape) * (8 + 2) / 8
        else:
            weights += math.prod(tensor.shape) * (
                item if len(tensor.shape) > 1 and "positional" not in name else 4
            )
    # Each key has a scale and a bias for each head, and a block of values has scales too.
    window = dims.n_text_layer * dims.n_audio_ctx * (2 * dims.n_text_state * item + 10 * dims.n_text_head)
    row = _text_bytes(dims, _USUAL_TOKENS, precision) + _LOGIT_COPIES * 4 * dims.n_vocab
    samples = _SAMPLE_COPIES * 4 * dims.n_audio_ctx * SAMPLES_PER_POSITION
    windows = windows_in_flight(dims, window) if long else 1
    encoder = 4 * dims.n_audio_ctx * (_ACTIVATION_WIDTHS * dims.n_audio_state + dims.n_audio_mlp)
    # Windows of other lengths need buffers of other sizes.
    return round(
        _PROGRAM_BYTES
        + weights
        + encoder * (1.5 if long else 1)
        + windows * (window + beam_size * row + samples)
    )


def _text_bytes(dims: Dims, tokens: int, precision: Precision) -> int:
    return dims.n_text_layer * tokens * 2 * dims.n_text_state * max(ITEM_BYTES[precision], 2)
