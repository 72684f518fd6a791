"""Parakeet as Transformers saves it: safetensors or pickles, with JSON files beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stapes.checkpoints.checks import matched_tensors
from stapes.checkpoints.folders import CONFIG, VOCABULARIES, read_json
from stapes.checkpoints.formats.transformers import read_tensor_file
from stapes.checkpoints.parakeet.table import (
    ParakeetCheckpoint,
    check_settings,
    checked_dims,
    checked_tokenizer,
)
from stapes.checkpoints.signatures import Format, identify
from stapes.checkpoints.table import StoredTensor
from stapes.errors import ModelError
from stapes.model.parakeet.dims import SUBSAMPLING, ParakeetDims, tensor_shapes
from stapes.model.parakeet.tokenizer import PieceTokenizer
from stapes.ops import Floats

_KEYS = {
    "n_mels": "encoder_config.num_mel_bins",
    "n_channels": "encoder_config.subsampling_conv_channels",
    "n_state": "encoder_config.hidden_size",
    "n_head": "encoder_config.num_attention_heads",
    "n_layer": "encoder_config.num_hidden_layers",
    "n_mlp": "encoder_config.intermediate_size",
    "n_taps": "encoder_config.conv_kernel_size",
    "n_vocab": "vocab_size",
    "n_pred_state": "decoder_hidden_size",
    "n_pred_layer": "num_decoder_layers",
    "durations": "durations",
}
_SETTINGS = {
    "hidden_act": "relu",
    "encoder_config.hidden_act": "silu",
    "encoder_config.subsampler_hidden_act": "relu",
    "encoder_config.subsampling_factor": SUBSAMPLING,
    "encoder_config.subsampling_conv_stride": 2,
    "encoder_config.attention_bias": False,
    "encoder_config.convolution_bias": False,
    "encoder_config.scale_input": False,
}
# Where Transformers' default is not what we run. Biases show in the tensors too, and this does not.
_DEFAULTS = {"encoder_config.scale_input": True}


@dataclass(frozen=True)
class _Sum(StoredTensor):
    other: StoredTensor

    def read_rows(self, start: int, stop: int) -> Floats:
        return self.checked(super().read_rows(start, stop) + self.other.read_rows(start, stop))


def read_model(name: str, path: Path, files: Sequence[Path]) -> ParakeetCheckpoint:
    """Read a model from its one file or its shards."""
    config_path = files[0].with_name(CONFIG)
    config = _DEFAULTS | read_json(config_path)
    if isinstance(encoder := config.get("encoder_config"), dict):
        config |= {f"encoder_config.{key}": value for key, value in encoder.items()}
    dims = checked_dims(config_path, config, _KEYS)
    check_settings(config_path, config, _SETTINGS | {"blank_token_id": dims.blank})

    stored: dict[str, StoredTensor] = {}
    for key, tensor in (entry for file in files for entry in read_tensor_file(file).items()):
        if not key.endswith(".num_batches_tracked") and stored.setdefault(key, tensor) is not tensor:
            raise ModelError(f"{tensor.path}: {key!r:.80} is stored twice")
    for layer in range(dims.n_pred_layer):
        _join_biases(path, stored, layer)
    tensors = matched_tensors(path, tensor_shapes(dims), stored, str, "Parakeet")
    tokenizer = _read_tokenizer(files[0].with_name(VOCABULARIES[0]), dims)
    format = "pytorch" if identify(files[0]) is Format.PYTORCH else "safetensors"
    return ParakeetCheckpoint(name, dims, tensors, tokenizer, format)


def _join_biases(path: Path, stored: dict[str, StoredTensor], layer: int) -> None:
    """Replace the two biases of PyTorch's LSTM, which are only ever added, by their sum."""
    names = [f"decoder.lstm.bias_{side}_l{layer}" for side in ("ih", "hh")]
    first, second = (stored.pop(name, None) for name in names)
    if first is None or second is None or first.shape != second.shape:
        raise ModelError(f"{path}: the tensors {' and '.join(names)} are missing or differ in shape")
    stored[f"decoder.lstm.bias_l{layer}"] = _Sum(**vars(first), other=second)


def _read_tokenizer(path: Path, dims: ParakeetDims) -> PieceTokenizer:
    if not path.is_file():
        raise ModelError(f"{path}: this file is missing, and has the model's vocabulary")
    match read_json(path):
        case {"model": {"vocab": dict(tokens)}} if all(type(token) is int for token in tokens.values()):
            pieces = {token: piece for piece, token in tokens.items()}
            return checked_tokenizer(path, [pieces.get(token) for token in range(len(tokens))], dims)
    raise ModelError(f"{path}: the file does not hold a byte-pair vocabulary")
