"""A checked Parakeet, and the checks that its readers share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stapes.checkpoints.checks import checked_sizes
from stapes.checkpoints.table import StoredTensor
from stapes.errors import ModelError
from stapes.model.parakeet.dims import SUBSAMPLING, ParakeetDims
from stapes.model.parakeet.tokenizer import PieceTokenizer
from stapes.ops import Floats

_MAX_HEAD_WIDTH = 512  # the relative positions of a head are packed as one group
_ALLOWED: dict[str, range | tuple[int, ...]] = {
    "n_mels": (80, 128),
    "n_channels": range(1, 32768 * SUBSAMPLING // 128 + 1),
    "n_state": range(2, 8193),
    "n_head": range(1, 257),
    "n_layer": range(1, 257),
    "n_mlp": range(1, 32769),
    "n_taps": range(1, 256),
    "n_vocab": range(2, 262144),
    "n_pred_state": range(1, 8193),
    "n_pred_layer": range(1, 17),
}


@dataclass(frozen=True, repr=False, eq=False)
class ParakeetCheckpoint:
    """`tensors` has exactly the names and shapes of `tensor_shapes(dims)`."""

    name: str
    dims: ParakeetDims
    tensors: Mapping[str, StoredTensor]
    tokenizer: PieceTokenizer
    format: str

    def read(self, name: str) -> Floats:
        return self.tensors[name].read()


def checked_dims(path: Path, values: Mapping[str, object], keys: Mapping[str, str]) -> ParakeetDims:
    """Build the dimensions from a file's values. `keys` has the file's name for each, and for `durations`."""
    durations = values.get(keys["durations"])
    if not isinstance(durations, list) or len(durations) < 2 or durations != list(range(len(durations))):
        raise ModelError(f"{path}: {keys['durations']} is {durations!r:.40}, where it must count up from 0")
    dims = ParakeetDims(**checked_sizes(path, values, keys, _ALLOWED), n_durations=len(durations))
    if dims.n_state % dims.n_head or dims.n_state % 2 or dims.n_state > _MAX_HEAD_WIDTH * dims.n_head:
        raise ModelError(f"{path}: {dims.n_head} attention heads do not suit a width of {dims.n_state}")
    if dims.n_taps % 2 == 0:
        raise ModelError(f"{path}: {keys['n_taps']} is {dims.n_taps}, where it must be odd")
    return dims


def check_settings(path: Path, values: Mapping[str, object], wanted: Mapping[str, object]) -> None:
    """Refuse a relative of Parakeet that computes something else. A setting may be left out."""
    for key, value in wanted.items():
        if (found := values.get(key, value)) != value:
            raise ModelError(f"{path}: {key} is {found!r:.40}, and stapes runs Parakeet only with {value!r}")


def checked_tokenizer(path: Path, pieces: object, dims: ParakeetDims) -> PieceTokenizer:
    """Build a tokenizer from a list of pieces, which may end with the blank."""
    if not isinstance(pieces, Sequence) or not all(isinstance(one, str) and one for one in pieces):
        raise ModelError(f"{path}: the vocabulary is missing or damaged")
    if len(pieces) not in (dims.blank, dims.n_vocab):
        raise ModelError(f"{path}: the vocabulary has {len(pieces)} tokens, and the model {dims.blank}")
    return PieceTokenizer(list(pieces[: dims.blank]))
