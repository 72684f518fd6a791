"""whisper.cpp's own format: eleven numbers, the mel filters, the vocabulary, and then each tensor in turn."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from stapes.checkpoints.checks import checked_dims, checked_tensors
from stapes.checkpoints.containers.cursor import Cursor
from stapes.checkpoints.containers.gguf_file import TENSOR_TYPES, tensor_type
from stapes.checkpoints.quantize import NEAREST_PLAIN_TYPE, encode_tensor, fits
from stapes.checkpoints.settings import checked_settings
from stapes.checkpoints.table import Checkpoint, StoredTensor
from stapes.checkpoints.training_record import with_tuned_language
from stapes.checkpoints.vocabulary import ordinary_tokens, spell
from stapes.errors import ModelError
from stapes.model.dims import Dims
from stapes.util.notices import notify

_HEADER = (
    *("n_vocab", "n_audio_ctx", "n_audio_state", "n_audio_head", "n_audio_layer"),
    *("n_text_ctx", "n_text_state", "n_text_head", "n_text_layer", "n_mels"),
)
_FILE_TYPES = {"f16": 1, "q4_0": 2, "q8_0": 7, "q5_0": 8, "q4_k": 12, "q5_k": 13, "q6_k": 14}
_QUANTIZATION_VERSION = 2  # in the thousands of the file's type
_MLP_FACTOR = 4
_MAX_TENSORS = 16_384


def read_model(name: str, path: Path) -> Checkpoint:
    with path.open("rb") as file:
        cursor = Cursor(path, file)
        _, *sizes, file_type = cursor.numbers("12i")
        values = dict(zip(_HEADER, sizes, strict=True))
        values |= {f"n_{side}_mlp": _MLP_FACTOR * values[f"n_{side}_state"] for side in ("audio", "text")}
        dims = checked_dims(path, values)
        if file_type not in (0, 1) and file_type // 1000 != _QUANTIZATION_VERSION:
            raise ModelError(
                f"{path}: it was quantised before May 2023, in a layout that is gone: get it again"
            )
        rows, columns = cursor.numbers("2I")
        cursor.skip(4 * rows * columns)  # the mel filters, which are the same in every model
        count = cursor.count("I", dims.n_vocab, "tokens")
        spellings = [spell(cursor.take(cursor.count("I", 1024, "bytes in a token"))) for _ in range(count)]
        stored = {tensor.name: tensor for tensor in _read_tensors(cursor)}
    tokenizer = ordinary_tokens(path, spellings, dims.n_vocab)
    tensors = checked_tensors(path, dims, stored, str)
    settings = checked_settings(path, {}, dims, tokenizer)
    return with_tuned_language(Checkpoint(name, dims, tensors, tokenizer, settings, "ggml"), path)


def _read_tensors(cursor: Cursor) -> Iterator[StoredTensor]:
    for _ in range(_MAX_TENSORS):
        if cursor.at_end:
            return
        rank, length, code = (
            cursor.count("I", 4, "axes"),
            cursor.count("I", 256, "bytes in a name"),
            *cursor.numbers("I"),
        )
        shape, name = cursor.numbers(f"{rank}I")[::-1], cursor.text(length)
        tensor = StoredTensor(
            name, shape, tensor_type(cursor.path, name, code, shape), cursor.path, cursor.offset
        )
        cursor.skip(tensor.n_bytes)
        yield replace(tensor, shape=shape[:1]) if _is_column(name) and shape[1:] == (1,) else tensor


def write_model(checkpoint: Checkpoint, file: BinaryIO, dtype: str) -> None:
    from stapes.audio.mel import mel_filters

    dims, tokenizer = checkpoint.dims, checkpoint.tokenizer
    dtype = _type_that_fits(checkpoint.name, dims, dtype)
    file_type = _FILE_TYPES[dtype] + 1000 * _QUANTIZATION_VERSION * dtype.startswith("q")
    filters = mel_filters(dims.n_mels)
    file.write(
        b"lmgg" + struct.pack("<13i", *(getattr(dims, key) for key in _HEADER), file_type, *filters.shape)
    )
    file.write(filters.astype("<f4").tobytes() + struct.pack("<I", tokenizer.eot))
    for start, stop in pairwise(tokenizer.offsets.tolist()):
        file.write(struct.pack("<I", stop - start) + tokenizer.pieces[start:stop])
    for name, tensor in checkpoint.tensors.items():
        # whisper.cpp works out each tensor's type from the file's, so there is no choice.
        if len(tensor.shape) == 1 or name.endswith("positional_embedding"):
            kind = "f32"
        else:
            kind = dtype if len(tensor.shape) == 2 else "f16"
        shape = (*tensor.shape, 1) if _is_column(name) else tensor.shape
        numbers = (len(shape), len(name), TENSOR_TYPES[kind], *shape[::-1])
        file.write(struct.pack(f"<{len(numbers)}I", *numbers) + name.encode())
        file.writelines(encode_tensor(tensor, kind))


def _is_column(name: str) -> bool:
    return name in ("encoder.conv1.bias", "encoder.conv2.bias")


def _type_that_fits(name: str, dims: Dims, dtype: str) -> str:
    widths = (dims.n_audio_state, dims.n_text_state)
    if (dims.n_audio_mlp, dims.n_text_mlp) != tuple(_MLP_FACTOR * width for width in widths):
        raise ModelError(f"{name}: GGML holds only feed-forward layers of four times the width: use GGUF")
    for choice in (dtype, NEAREST_PLAIN_TYPE.get(dtype, dtype)):
        if all(fits(choice, width) for width in widths):
            if choice != dtype:
                message = (
                    f"{dtype} needs rows in multiples of 256, and GGML has one type for all: using {choice}"
                )
                notify(f"{name}: {message}")
            return choice
    raise ModelError(f"{name}: {dtype} needs rows in multiples of 32, and these have {widths[0]}: use f16")
