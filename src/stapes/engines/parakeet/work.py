"""How much arithmetic and memory traffic Parakeet takes, for a roofline analysis."""

from typing import NamedTuple

from stapes.engines.native.footprint import ITEM_BYTES
from stapes.model.parakeet.dims import SUBSAMPLING, ParakeetDims
from stapes.options import Precision


class EncoderOperations(NamedTuple):
    """The multiplications and additions in the encoder's matrix products."""

    linear: int
    attention: int


def encoder_weights(dims: ParakeetDims) -> int:
    """Return the number of weights that the encoder multiplies each step by, once it has subsampled."""
    layer = 4 * dims.n_mlp + 7 * dims.n_state
    return dims.n_state * (
        dims.n_channels * dims.n_mels // SUBSAMPLING + dims.n_layer * layer + dims.n_pred_state
    )


def encoder_operations(dims: ParakeetDims, steps: int) -> EncoderOperations:
    # The pointwise convolutions see 4 and then 1 times a step's bins.
    pointwise = 5 * dims.n_mels // SUBSAMPLING * dims.n_channels**2
    # A query meets each key, its distance and its value.
    attention = 3 * dims.n_layer * steps * dims.n_state
    return EncoderOperations(2 * steps * (pointwise + encoder_weights(dims)), 2 * steps * attention)


def step_weights(dims: ParakeetDims) -> int:
    """Return the number of weights that the prediction and joint networks read for one token."""
    width = dims.n_pred_state
    return width * ((8 * dims.n_pred_layer + 1) * width + dims.n_vocab + dims.n_durations)


def step_bytes(dims: ParakeetDims, precision: Precision) -> int:
    return step_weights(dims) * ITEM_BYTES[precision]
