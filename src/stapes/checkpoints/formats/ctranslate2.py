"""CTranslate2's folders, which faster-whisper runs: model.bin, with JSON files beside it."""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stapes.checkpoints.checks import check_arithmetic, checked_dims, checked_tensors, measure, tie_projection
from stapes.checkpoints.containers.cursor import Cursor
from stapes.checkpoints.folders import CONFIG, CTRANSLATE2_WEIGHTS, read_json
from stapes.checkpoints.formats import companions
from stapes.checkpoints.quantize import encode_tensor, encode_with_scales, row_peaks
from stapes.checkpoints.settings import checked_settings
from stapes.checkpoints.table import STORAGE, Checkpoint, StoredTensor, TensorPart
from stapes.checkpoints.training_record import with_tuned_language
from stapes.checkpoints.vocabulary import find_tokenizer, spell_tokens
from stapes.errors import ModelError
from stapes.model.dims import Shape, tensor_shapes

_BINARY_VERSION, _SPEC, _REVISION = 6, "WhisperSpec", 3
_TYPES = ("f32", "int8", "int16", "int32", "f16", "bf16")
_GELU = 3
_MAX_VARIABLES = 32_768
_LARGEST_LEVEL = {"int8": 127, "int16": 1024}  # ten bits leave its 32-bit sums room
_EMBEDDING, _PROJECTION = "decoder/embeddings/weight", "decoder/projection/weight"
_SETTINGS = {"suppress_tokens": "suppress_ids", "begin_suppress_tokens": "suppress_ids_begin"}
# From our names to theirs, in order. Where several of ours become one, they are joined by rows.
_RENAMING = (
    (r"blocks\.(\d+)", r"layer_\1"),
    (r"(_ln|\.ln|\.ln_post)\.weight", ".layer_norm.gamma"),
    (r"(_ln|\.ln|\.ln_post)\.bias", ".layer_norm.beta"),
    (r"\.attn\.(query|key|value)", ".attn.linear_0"),
    (r"\.attn\.out", ".attn.linear_1"),
    (r"cross_attn\.query", "cross_attn.linear_0"),
    (r"cross_attn\.(key|value)", "cross_attn.linear_1"),
    (r"cross_attn\.out", "cross_attn.linear_2"),
    (r"mlp\.0", "mlp.linear_0"),
    (r"mlp\.2", "mlp.linear_1"),
    (r"\.attn", ".self_attention"),
    ("cross_attn", "attention"),
    ("mlp", "ffn"),
    ("token_embedding", "embeddings"),
    ("positional_embedding", "position_encodings.encodings"),
    (r"\.", "/"),
)


def read_model(name: str, path: Path) -> Checkpoint:
    with path.open("rb") as file:
        variables = _read_variables(Cursor(path, file))
    stored = {
        key: _scaled(variables, key)
        for key in variables
        if re.search("/(weight|bias|gamma|beta|encodings)$", key)
    }
    tie_projection(stored, _EMBEDDING, _PROJECTION)

    def setting(key: str, default: int | None) -> int | None:
        return int(variables[key].read()[0]) if key in variables and variables[key].shape == (1,) else default

    activation = setting("decoder/activation", _GELU)
    check_arithmetic(
        path, "gelu" if activation == _GELU else activation, setting("decoder/scale_embeddings", 0)
    )
    values = measure(stored, _stored_name)
    for side, part in (("audio", "encoder"), ("text", "decoder")):
        values[f"n_{side}_head"] = setting(f"{part}/num_heads", values[f"n_{side}_head"])
    dims = checked_dims(path, values)

    shapes, parts = tensor_shapes(dims), {}
    for joined, members in _variables(shapes).items():
        if joined not in stored:
            raise ModelError(f"{path}: the tensor {joined} is missing")
        whole, first = stored.pop(joined), 0
        if whole.shape != (wanted := _joined_shape(members)):
            raise ModelError(f"{path}: {joined} has shape {whole.shape}, but the model needs {wanted}")
        for member, shape in members.items():
            parts[member], first = replace(whole, shape=shape, first=first), first + shape[0]
    tensors = checked_tensors(path, dims, {key: parts[key] for key in shapes} | stored, str)

    tokenizer = find_tokenizer(path, path.parent, dims.n_vocab)
    config = read_json(path.with_name(CONFIG)) if path.with_name(CONFIG).is_file() else {}
    given = {ours: config.get(theirs) for ours, theirs in _SETTINGS.items()}
    settings = checked_settings(
        path, given | {"alignment_heads": config.get("alignment_heads")}, dims, tokenizer
    )
    return with_tuned_language(Checkpoint(name, dims, tensors, tokenizer, settings, "ctranslate2"), path)


def _read_variables(cursor: Cursor) -> dict[str, StoredTensor]:
    def string() -> str:
        return cursor.text(*cursor.numbers("H")).removesuffix("\0")

    path, (version,), spec = cursor.path, cursor.numbers("I"), string()
    if spec != _SPEC:
        raise ModelError(f"{path}: this CTranslate2 model is a {spec!r:.60}, not Whisper")
    if version != _BINARY_VERSION or cursor.numbers("I")[0] > _REVISION:
        raise ModelError(f"{path}: this version of CTranslate2's format is unknown: use the model's source")
    variables = {}
    for _ in range(cursor.count("I", _MAX_VARIABLES, "variables")):
        name, shape = string(), cursor.numbers(f"{cursor.count('B', 4, 'axes')}I")
        dtype, (n_bytes,) = _TYPES[cursor.count("B", len(_TYPES) - 1, "as a type")], cursor.numbers("I")
        variables[name] = StoredTensor(name, shape or (1,), dtype, path, cursor.offset)
        if variables[name].n_bytes != n_bytes:
            raise ModelError(f"{path}: the file is damaged: the shape of {name!r:.80} does not fit its size")
        cursor.skip(n_bytes)
    for _ in range(cursor.count("I", _MAX_VARIABLES, "aliases")):
        alias, name = string(), string()
        variables |= {alias + end: variables[name + end] for end in ("", "_scale") if name + end in variables}
    return variables


def _scaled(variables: Mapping[str, StoredTensor], name: str) -> TensorPart:
    whole, scale = variables[name], None
    if whole.dtype.startswith("int"):
        scale = variables.get(name + "_scale")
        if scale is None or scale.shape not in ((1,), whole.shape[:1]):
            raise ModelError(f"{whole.path}: the file is damaged: {name!r:.80} has no scale that fits it")
    return TensorPart.of(whole, scale, np.divide)


def _stored_name(name: str) -> str:
    for pattern, replacement in _RENAMING:
        name = re.sub(pattern, replacement, name)
    return name


def _variables(shapes: Mapping[str, Shape]) -> dict[str, dict[str, Shape]]:
    """Map each CTranslate2 variable to our tensors that make it up. Theirs have room for a key's bias."""
    variables: defaultdict[str, dict[str, Shape]] = defaultdict(dict)
    for name, shape in shapes.items():
        variables[_stored_name(name)][name] = shape
        if name.endswith(".key.weight"):
            bias = name.replace(".weight", ".bias")
            variables[_stored_name(bias)][bias] = shape[:1]
    return variables


def _joined_shape(members: Mapping[str, Shape]) -> Shape:
    shapes = list(members.values())
    return (sum(shape[0] for shape in shapes), *shapes[0][1:])


def write_model(checkpoint: Checkpoint, folder: Path, dtype: str) -> None:
    dims, tokenizer, settings = checkpoint.dims, checkpoint.tokenizer, checkpoint.settings
    switches = {"activation": _GELU, "pre_norm": 1, "scale_embeddings": 0, "start_from_zero_embedding": 0}
    scalars = {f"decoder/{key}": ("int8", value) for key, value in switches.items()}
    scalars |= {"decoder/alignment_layer": ("int16", -1), "decoder/alignment_heads": ("int16", 1)}
    scalars |= {
        "encoder/num_heads": ("int16", dims.n_audio_head),
        "decoder/num_heads": ("int16", dims.n_text_head),
    }
    with (folder / CTRANSLATE2_WEIGHTS).open("wb") as file:
        file.write(struct.pack("<I", _BINARY_VERSION) + _string(_SPEC) + struct.pack("<II", _REVISION, 0))
        count_at, count = file.tell() - 4, len(scalars)
        for name, (kind, value) in scalars.items():
            _write_variable(file, name, (), kind, [np.array(value, STORAGE[kind]).tobytes()])
        for name, members in _variables(tensor_shapes(dims)).items():
            count += _write_weights(file, name, members, checkpoint.tensors, dtype)
        file.write(struct.pack("<I", 1) + _string(_PROJECTION) + _string(_EMBEDDING))
        file.seek(count_at)
        file.write(struct.pack("<I", count))
    config = {theirs: getattr(settings, ours) for ours, theirs in _SETTINGS.items()}
    config |= {"alignment_heads": settings.alignment_heads}
    config |= {"lang_ids": [tokenizer.language_token(code) for code in tokenizer.languages]}
    companions.write_json(folder / CONFIG, config)
    companions.write_json(folder / "vocabulary.json", spell_tokens(tokenizer))
    companions.write_processor(checkpoint, folder)


def _write_weights(
    file: BinaryIO, name: str, members: Mapping[str, Shape], tensors: Mapping[str, StoredTensor], dtype: str
) -> int:
    """Write one variable, with its scales if it is quantized, and return how many variables that took."""
    shape = _joined_shape(members)
    if dtype in _LARGEST_LEVEL and len(shape) == 2 and name.endswith("/weight"):
        _write_quantized(file, name, shape, [tensors[member] for member in members], dtype)
        return 2
    kind = "f16" if dtype == "f16" else "f32"
    pieces = (
        piece
        for member, size in members.items()
        for piece in (
            encode_tensor(tensors[member], kind)
            if member in tensors
            else [np.zeros(size, STORAGE[kind]).data]
        )
    )
    _write_variable(file, name, shape, kind, pieces)
    return 1


def _write_quantized(
    file: BinaryIO, name: str, shape: Shape, parts: Sequence[StoredTensor], dtype: str
) -> None:
    peaks = row_peaks(parts)
    if dtype == "int16":
        peaks[:] = peaks.max()
    scales = (_LARGEST_LEVEL[dtype] / peaks).astype("<f4")
    _write_variable(file, name, shape, dtype, encode_with_scales(parts, scales, dtype))
    kept = scales if dtype == "int8" else np.array(scales[0])
    _write_variable(file, name + "_scale", kept.shape, "f32", [kept.tobytes()])


def _write_variable(
    file: BinaryIO, name: str, shape: Shape, dtype: str, pieces: Iterable[bytes | memoryview]
) -> None:
    n_bytes = math.prod(shape) * STORAGE[dtype].itemsize
    file.write(
        _string(name) + struct.pack(f"<B{len(shape)}IBI", len(shape), *shape, _TYPES.index(dtype), n_bytes)
    )
    file.writelines(pieces)


def _string(text: str) -> bytes:
    return struct.pack("<H", len(text) + 1) + text.encode() + b"\0"
