"""The numbers that define a Parakeet model, and the tensors that they imply."""

from dataclasses import dataclass

from stapes.model.dims import Shape
from stapes.units import SAMPLE_RATE, SAMPLES_PER_FRAME

SUBSAMPLING = 8
SAMPLES_PER_STEP = SUBSAMPLING * SAMPLES_PER_FRAME
"""One position of the encoder's output, and the unit of a token's start and duration: 80 ms."""
SECONDS_PER_STEP = SAMPLES_PER_STEP / SAMPLE_RATE
MAX_WINDOW_S = 40
"""The most audio that one request may hold. The relative positions are tabulated that far."""
MAX_STEPS = MAX_WINDOW_S * SAMPLE_RATE // SAMPLES_PER_STEP


@dataclass(frozen=True, kw_only=True)
class ParakeetDims:
    n_mels: int
    n_channels: int
    """Of the convolutions that subsample."""
    n_state: int
    n_head: int
    n_layer: int
    n_mlp: int
    n_taps: int
    """Of each layer's depthwise convolution."""
    n_vocab: int
    """With the blank, which is the last."""
    n_pred_state: int
    """The width of the prediction network and of the joint network."""
    n_pred_layer: int
    n_durations: int
    """A token lasts from 0 to `n_durations - 1` steps."""

    @property
    def blank(self) -> int:
        return self.n_vocab - 1


TDT_0_6B_V3 = ParakeetDims(
    n_mels=128,
    n_channels=256,
    n_state=1024,
    n_head=8,
    n_layer=24,
    n_mlp=4096,
    n_taps=9,
    n_vocab=8193,
    n_pred_state=640,
    n_pred_layer=2,
    n_durations=5,
)


def tensor_shapes(dims: ParakeetDims) -> dict[str, Shape]:
    """Return the canonical tensor table, which is Transformers' but for the LSTM's one bias a layer."""
    width, channels, pred = dims.n_state, dims.n_channels, dims.n_pred_state
    shapes: dict[str, Shape] = {}

    def add(name: str, *shape: int, bias: bool = True) -> None:
        shapes[f"{name}.weight"] = shape
        if bias:
            shapes[f"{name}.bias"] = shape[:1]

    for index in (0, 2, 5):
        add(f"encoder.subsampling.layers.{index}", channels, 1, 3, 3)
    for index in (3, 6):
        add(f"encoder.subsampling.layers.{index}", channels, channels, 1, 1)
    add("encoder.subsampling.linear", width, channels * dims.n_mels // SUBSAMPLING)
    for layer in (f"encoder.layers.{index}" for index in range(dims.n_layer)):
        for norm in ("feed_forward1", "self_att", "conv", "feed_forward2", "out"):
            add(f"{layer}.norm_{norm}", width)
        for half in (1, 2):
            add(f"{layer}.feed_forward{half}.linear1", dims.n_mlp, width, bias=False)
            add(f"{layer}.feed_forward{half}.linear2", width, dims.n_mlp, bias=False)
        for part in ("q", "k", "v", "o", "relative_k"):
            add(f"{layer}.self_attn.{part}_proj", width, width, bias=False)
        for part in "uv":
            shapes[f"{layer}.self_attn.bias_{part}"] = (dims.n_head, width // dims.n_head)
        add(f"{layer}.conv.pointwise_conv1", 2 * width, width, 1, bias=False)
        add(f"{layer}.conv.depthwise_conv", width, 1, dims.n_taps, bias=False)
        add(f"{layer}.conv.norm", width)
        shapes[f"{layer}.conv.norm.running_mean"] = shapes[f"{layer}.conv.norm.running_var"] = (width,)
        add(f"{layer}.conv.pointwise_conv2", width, width, 1, bias=False)
    add("encoder_projector", pred, width)
    add("decoder.embedding", dims.n_vocab, pred, bias=False)
    for index in range(dims.n_pred_layer):
        for side in ("ih", "hh"):
            shapes[f"decoder.lstm.weight_{side}_l{index}"] = (4 * pred, pred)
        shapes[f"decoder.lstm.bias_l{index}"] = (4 * pred,)
    add("decoder.decoder_projector", pred, pred)
    add("joint.head", dims.n_vocab + dims.n_durations, pred)
    return shapes
