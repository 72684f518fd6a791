"""What a model takes of a GPU's memory, by a generous estimate from its shape, and running out of it."""

import math
import re

from stapes.engines.config import COMPILED_WHOLE, PRECISIONS, DeviceConfig
from stapes.errors import ModelError
from stapes.model.dims import Dims, tensor_shapes
from stapes.model.variants import SUGGESTED, VARIANTS
from stapes.options import Options, Precision

WINDOWS_FOR_EACH_ENCODED = 4
"""Of so many windows in the torch engine's batch, one may be in the encoder at once."""

_RUNTIME_BYTES = 400e6  # the context, its kernels and the libraries' workspaces
_ACTIVATION_WIDTHS = 8  # the encoder's buffers, beside the feed-forward layer's two
_WINDOWS_IF_UNKNOWN = 8
_DECODER_GRAPHS = 4  # the onnx engine's: one window or all, with a beam or without
_WEIGHT_BYTES: dict[Precision, int] = {"int8": 1, "f16": 2, "bf16": 2, "f32": 4}
_OUT_OF_MEMORY = re.compile(
    r"out.?of.?(device.?|host.?)?memory|failed to allocate|can't allocate memory|bad.alloc|ALLOC_FAILED"
    r"|smaller than requested bytes"
    r"|8007000E"  # E_OUTOFMEMORY, from Direct3D
    r"|\[Invalid Buffer|too many storage buffers",  # WebGPU's, when too large a tensor is first used
    re.IGNORECASE,
)


def _value_bytes(config: DeviceConfig) -> int:
    """Return the size of one activation. Only CTranslate2 pairs int8 weights with 16-bit ones."""
    if config.precision == "int8":
        return 2 if config.engine == "ctranslate2" else 4
    return _WEIGHT_BYTES[config.precision]


def _encoder_values(dims: Dims) -> int:
    return dims.n_audio_ctx * (_ACTIVATION_WIDTHS * dims.n_audio_state + 2 * dims.n_audio_mlp)


def fixed_bytes(dims: Dims, config: DeviceConfig) -> int:
    """Return the size of the runtime, the weights, and the encoder's buffers for one window."""
    decoders = _DECODER_GRAPHS if config.backend in COMPILED_WHOLE else 1
    weights = _WEIGHT_BYTES[config.precision] * sum(
        math.prod(shape) * (decoders if name.startswith("decoder.") else 1)
        for name, shape in tensor_shapes(dims).items()
    )
    # Unless attention is fused, a layer's scores are there before and after the softmax.
    scores = 0 if config.engine == "torch" else 2 * dims.n_audio_head * dims.n_audio_ctx**2
    return round(_RUNTIME_BYTES + weights + (_encoder_values(dims) + scores) * _value_bytes(config))


def row_bytes(dims: Dims, config: DeviceConfig) -> int:
    """Return the size of one text's KV cache at full length, and of its logits."""
    cache = 2 * dims.n_text_layer * dims.n_text_ctx * dims.n_text_state
    return cache * _value_bytes(config) + 2 * 4 * dims.n_vocab


def window_bytes(dims: Dims, config: DeviceConfig) -> int:
    """Return the size of one window's cross-attention KV cache, with the rows of the default beam."""
    cross_kv = 2 * dims.n_text_layer * dims.n_audio_ctx * dims.n_text_state
    encoder = _encoder_values(dims) // WINDOWS_FOR_EACH_ENCODED if config.engine == "torch" else 0
    return (cross_kv + encoder) * _value_bytes(config) + Options.beam_size * row_bytes(dims, config)


def windows_that_fit(dims: Dims, config: DeviceConfig) -> int:
    """Return how many windows fit, which may be 0. An engine caps this at what it gains from."""
    if config.free_bytes is None:
        return _WINDOWS_IF_UNKNOWN
    return max(0, (config.free_bytes - fixed_bytes(dims, config)) // window_bytes(dims, config))


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether this error or its cause is any runtime's way to say so. Few have a type for it."""
    return error is not None and (
        isinstance(error, MemoryError)
        or bool(_OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"))
        or is_out_of_memory(error.__cause__)
    )


def too_little_memory(dims: Dims, config: DeviceConfig) -> ModelError:
    """Return the error for when one window does not fit, whether by this estimate or in fact."""
    needed = fixed_bytes(dims, config) + window_bytes(dims, config)
    if config.free_bytes is not None and config.free_bytes < needed:
        cause = f"needs about {needed / 1e9:.1f} GB, and {config.free_bytes / 1e9:.1f} GB are free"
    else:  # it ran out in spite of the estimate, so suggest only what is clearly smaller
        cause, config = "ran out of memory on a single window", config._replace(free_bytes=needed * 3 // 4)
    lower = (
        one for one in PRECISIONS[config.engine] if windows_that_fit(dims, config._replace(precision=one))
    )
    smaller = (name for name in SUGGESTED if windows_that_fit(VARIANTS[name].dims, config))
    fitting = {"precision": next(lower, None), "model": next(smaller, None)}
    remedies = [f"`{argument}` {value}" for argument, value in fitting.items() if value]
    if config.backend != "cpu":
        remedies.append("`device` cpu")
    advice = " or ".join(remedies) or "closing other programs"
    return ModelError(f"on {config.device} in {config.precision}, this model {cause}: try {advice}")
