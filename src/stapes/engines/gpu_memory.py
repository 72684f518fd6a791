"""What a model takes of a GPU's memory, by a generous estimate from its shape, and running out of it."""

import math
import re

from stapes.engines.config import PRECISIONS, DeviceConfig
from stapes.errors import ModelError
from stapes.model.dims import Dims, tensor_shapes
from stapes.options import Options, Precision

_RUNTIME_BYTES = 400e6  # the context, its kernels and the libraries' workspaces
_ACTIVATION_WIDTHS = 8  # the encoder's buffers, beside the feed-forward layer's two
_WINDOWS_IF_UNKNOWN = 8
_WEIGHT_BYTES: dict[Precision, int] = {"int8": 1, "f16": 2, "bf16": 2, "f32": 4}
_OUT_OF_MEMORY = re.compile(
    r"out.?of.?(device.?|host.?)?memory|failed to allocate|can't allocate memory|bad.alloc|ALLOC_FAILED"
    r"|smaller than requested bytes"
    r"|8007000E"  # E_OUTOFMEMORY, from Direct3D
    r"|\[Invalid Buffer|too many storage buffers",  # WebGPU's, when too large a tensor is first used
    re.IGNORECASE,
)


def whisper_shape(width: int, encoder_layers: int, decoder_layers: int, n_mels: int = 80) -> Dims:
    return Dims(
        n_mels=n_mels,
        n_audio_ctx=1500,
        n_audio_state=width,
        n_audio_head=width // 64,
        n_audio_layer=encoder_layers,
        n_audio_mlp=4 * width,
        n_vocab=51866,
        n_text_ctx=448,
        n_text_state=width,
        n_text_head=width // 64,
        n_text_layer=decoder_layers,
        n_text_mlp=4 * width,
    )


MODEL_SHAPES = {
    "large-v3": whisper_shape(1280, 32, 32, 128),
    "turbo": whisper_shape(1280, 32, 4, 128),
    "medium": whisper_shape(1024, 24, 24),
    "small": whisper_shape(768, 12, 12),
    "base": whisper_shape(512, 6, 6),
    "tiny": whisper_shape(384, 4, 4),
}
"""The most accurate comes first."""


def _value_bytes(plan: DeviceConfig) -> int:
    """Of one activation or cached value. Only CTranslate2 pairs int8 weights with 16-bit ones."""
    if plan.precision == "int8":
        return 2 if plan.engine == "ctranslate2" else 4
    return _WEIGHT_BYTES[plan.precision]


def fixed_bytes(dims: Dims, plan: DeviceConfig) -> int:
    """The runtime, the weights, and the encoder's buffers for one window."""
    weights = sum(map(math.prod, tensor_shapes(dims).values())) * _WEIGHT_BYTES[plan.precision]
    buffers = dims.n_audio_ctx * (_ACTIVATION_WIDTHS * dims.n_audio_state + 2 * dims.n_audio_mlp)
    # Unless attention is fused, a layer's scores are there before and after the softmax.
    scores = 0 if plan.engine == "torch" else 2 * dims.n_audio_head * dims.n_audio_ctx**2
    return round(_RUNTIME_BYTES + weights + (buffers + scores) * _value_bytes(plan))


def row_bytes(dims: Dims, plan: DeviceConfig) -> int:
    """One text's keys and values at full length, and its logits."""
    cache = 2 * dims.n_text_layer * dims.n_text_ctx * dims.n_text_state
    return cache * _value_bytes(plan) + 2 * 4 * dims.n_vocab


def window_bytes(dims: Dims, plan: DeviceConfig) -> int:
    """One window's keys and values, with the rows of the default beam."""
    heard = 2 * dims.n_text_layer * dims.n_audio_ctx * dims.n_text_state
    return heard * _value_bytes(plan) + Options.beam_size * row_bytes(dims, plan)


def windows_that_fit(dims: Dims, plan: DeviceConfig) -> int:
    """0 if not even one does. An engine caps this at what it gains from."""
    if plan.free_bytes is None:
        return _WINDOWS_IF_UNKNOWN
    return max(0, (plan.free_bytes - fixed_bytes(dims, plan)) // window_bytes(dims, plan))


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether this error, or one that caused it, is any runtime's way to say so. Few have a type for it."""
    return error is not None and (
        isinstance(error, MemoryError)
        or bool(_OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"))
        or is_out_of_memory(error.__cause__)
    )


def too_little_memory(dims: Dims, plan: DeviceConfig) -> ModelError:
    """The refusal when one window does not fit, whether by this estimate or in fact."""
    needed = fixed_bytes(dims, plan) + window_bytes(dims, plan)
    if plan.free_bytes is not None and plan.free_bytes < needed:
        cause = f"needs about {needed / 1e9:.1f} GB, and {plan.free_bytes / 1e9:.1f} GB are free"
    else:  # it ran out in spite of the estimate, so suggest only what is clearly smaller
        cause, plan = "ran out of memory on a single window", plan._replace(free_bytes=needed * 3 // 4)
    lower = (one for one in PRECISIONS[plan.engine] if windows_that_fit(dims, plan._replace(precision=one)))
    smaller = (name for name, shape in MODEL_SHAPES.items() if windows_that_fit(shape, plan))
    fitting = {"--precision": next(lower, None), "--model": next(smaller, None)}
    remedies = [f"{flag} {value}" for flag, value in fitting.items() if value]
    if plan.backend != "cpu":
        remedies.append("--device cpu")
    advice = " or ".join(remedies) or "closing other programs"
    return ModelError(f"on {plan.device} in {plan.precision}, this model {cause}: try {advice}")
