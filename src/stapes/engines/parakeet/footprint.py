"""The peak memory of a process that runs Parakeet."""

from stapes.engines.native.footprint import ITEM_BYTES
from stapes.engines.parakeet.work import encoder_weights, step_weights
from stapes.model.parakeet.dims import SECONDS_PER_STEP, ParakeetDims
from stapes.model.parakeet.weights import REACH
from stapes.options import Precision
from stapes.units import SAMPLE_RATE, WINDOW_S

_PROGRAM_BYTES = 70e6  # Python, NumPy, stapes, and the buffers of one piece of subsampling
_ACTIVATION_WIDTHS = 12  # the encoder's buffers, beside the feed-forward layer's
_WINDOWS_OF_SAMPLES = 20  # in flight, read ahead, and what cutting them holds


def peak_bytes(dims: ParakeetDims, precision: Precision, *, long: bool) -> int:
    """Predict it for many windows if `long`, and otherwise for one full window."""
    tables = dims.n_layer * 2 * REACH * dims.n_state + dims.n_vocab * dims.n_pred_state
    weights = (encoder_weights(dims) + step_weights(dims) + tables) * ITEM_BYTES[precision]
    encoder = 4 * WINDOW_S / SECONDS_PER_STEP * (_ACTIVATION_WIDTHS * dims.n_state + dims.n_mlp)
    samples = 4 * WINDOW_S * SAMPLE_RATE * (_WINDOWS_OF_SAMPLES if long else 3)
    # Windows of other lengths need buffers of other sizes.
    return round(_PROGRAM_BYTES + weights + encoder * (2 if long else 1) + samples)
