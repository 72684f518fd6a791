"""The operations that a Conformer and a transducer need. `numpy_conformer` defines what each one computes.

They are a protocol apart from `Ops`, so the back ends that only run Whisper need not have them.
"""

from typing import Literal, NamedTuple, Protocol, TypeAlias

from stapes.ops import Floats, Indices, Linear, Matrix, Norm, TopK
from stapes.ops.spectra import FilterBank

Nonlinearity: TypeAlias = Literal["none", "relu", "silu"]


class Depthwise(NamedTuple):
    filter: Floats
    """(time taps, frequency taps, channels), with odd numbers of taps."""
    bias: Floats


class ConformerOps(Protocol):
    """Activations are (rows, count, width), and rows never affect each other."""

    def dense(
        self,
        x: Floats,
        layer: Linear,
        *,
        norm: Norm | None = None,
        then: Nonlinearity = "none",
        residual: Floats | None = None,
    ) -> Floats:
        """Return `then(norm(x) @ matrix.T + bias) + residual`, without the steps that are not asked for."""

    def norm(self, x: Floats, norm: Norm) -> Floats:
        """Return the layer norm of `x` over its width."""

    def depthwise(
        self, x: Floats, layer: Depthwise, *, stride: int = 1, then: Nonlinearity = "none"
    ) -> Floats:
        """Convolve each channel of one (steps, bins, channels), padded with zeros by half of the filter.

        An input of one channel meets every filter, which makes this a plain convolution.
        """

    def glu(self, x: Floats) -> Floats:
        """Return the first half of the width times the sigmoid of the second."""

    def relative_attention(self, qkv: Floats, heads: int, positions: Linear) -> Floats:
        """Attend from each step of a row to all of them, with Transformer-XL's relative positions.

        `positions` takes one head's query, and has `2 * reach` outputs for each head. Output `reach + j - i`
        is added to the product of query `i` and key `j`. `count` is at most `reach`, a multiple of 64.
        """

    def lookup(self, tokens: Indices, table: Matrix) -> Floats:
        """Return (rows, 1, width): the table's row for each token."""

    def lstm_cell(self, gates: Floats, cell: Floats) -> tuple[Floats, Floats]:
        """Return an LSTM's new hidden state and cell state. The gates are in PyTorch's order: i, f, g, o."""

    def topk_logsumexp(self, values: Floats, spans: Indices, k: int) -> TopK: ...

    def band_powers(self, signal: Floats, bank: FilterBank) -> Floats: ...
