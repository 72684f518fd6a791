"""The ONNX folders that Optimum exports. Their weights are read out, to run in graphs of fixed shapes."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.checkpoints.folders import companion_files, usual_weights
from stapes.checkpoints.sources import ModelSource, fingerprint
from stapes.checkpoints.table import Checkpoint, StoredTensor
from stapes.errors import ModelError
from stapes.model.dims import Dims

_ENCODER = "encoder_model"
_DECODERS = ("decoder_model", "decoder_model_merged")
_VARIANTS = ("", "_fp16", "_quantized", "_int8", "_uint8", "_q4", "_q4f16")  # the most exact first
_PRODUCTS = ("MatMul", "FusedMatMul", "MatMulInteger", "MatMulNBits")
_PARAMETER = re.compile(
    r"(?:model\.)?(?:encoder\.|decoder\.)?((?:layers|layer_norm|conv\d|embed_\w+)\b[\w.]*?\.(?:weight|bias))"
    r"(?:_merged_\d+)?(?:_quantized)?"
)
_MODULE = re.compile(r"/(layers\.\d+/(?:\w+/)?\w+)/MatMul")
_POSITIONS = 1500

_Values = Callable[[], NDArray[Any]]


def find(model: str | os.PathLike[str]) -> ModelSource | None:
    """Return the model if it is an Optimum folder with no other weights in it, or one of its graphs."""
    path = Path(os.path.expanduser(model))  # noqa: PTH111 (Path's version raises for an unknown user)
    try:
        if not (graphs := _graphs(path)):
            return None
        files = [*graphs, *companion_files(_config_folder(graphs[0]))]
        return ModelSource(
            os.fspath(model), path.absolute(), fingerprint(files), tuple(map(Path.absolute, files))
        )
    except (OSError, ValueError):
        return None  # locating it in the usual way will name the cause


def _graphs(path: Path) -> tuple[Path, Path] | None:
    if path.is_dir():
        places = () if usual_weights(path) else (path, path / "onnx")
        encoders = [place / f"{_ENCODER}{variant}.onnx" for variant in _VARIANTS for place in places]
    elif named := re.fullmatch(r"(?:en|de)coder_(?:with_past_)?model(?:_merged)?(\w*)\.onnx", path.name):
        encoders = [path.with_name(f"{_ENCODER}{named[1]}.onnx")]
    else:
        return None
    pairs = ((one, one.with_name(one.name.replace(_ENCODER, stem))) for one in encoders for stem in _DECODERS)
    return next((pair for pair in pairs if all(file.is_file() for file in pair)), None)


def _config_folder(graph: Path) -> Path:
    """Return the folder of the configuration. On the hub, the graphs lie one folder down."""
    return graph.parent if companion_files(graph.parent) else graph.absolute().parent.parent


@dataclass(frozen=True)
class _Initializer(StoredTensor):
    values: _Values

    def read_rows(self, start: int, stop: int) -> NDArray[np.float32]:
        return self.checked(self.values()[start:stop].astype(np.float32))

    def stored_rows(self, start: int, stop: int) -> NDArray[np.float32]:
        return self.read_rows(start, stop).ravel()


def read_dims(source: ModelSource) -> Dims:
    """Return the model's shape, from its configuration if possible: parsing the graphs takes seconds."""
    from stapes.checkpoints.formats.transformers import stated_dims

    if graphs := _graphs(source.path):
        with suppress(ModelError, OSError):
            return stated_dims(_config_folder(graphs[0]))
    return read_model(source).dims


def read_model(source: ModelSource) -> Checkpoint:
    from stapes.checkpoints.formats.transformers import checkpoint_of

    if not (graphs := _graphs(source.path)):
        raise ModelError(f"{source.path}: its encoder or decoder is missing")
    latest = lru_cache(1)(lambda values: values())  # a tensor is read in pieces, and then the next
    stored: dict[str, StoredTensor] = {}
    for side, path in zip(("encoder", "decoder"), graphs, strict=True):
        try:
            for name, values in _OnnxWeights(path).parameters():
                key = f"{side}.{name}"
                stored[key] = _Initializer(key, values().shape, "f32", path, 0, partial(latest, values))
        except (ValueError, KeyError, IndexError, TypeError) as error:
            raise ModelError(
                f"{path}: its weights are damaged, or stored in an unknown way: {error}"
            ) from error
        if f"{side}.layers.0.self_attn.k_proj.weight" not in stored:
            raise ModelError(
                f"{path}: its layers are fused or renamed, so that their weights cannot be told apart: "
                "export it without --optimize, or use the model that it was exported from"
            )
    return checkpoint_of(source.name, _config_folder(graphs[0]), stored, "optimum")


class _OnnxWeights:
    def __init__(self, path: Path) -> None:
        import onnx

        try:
            graph = onnx.load(path, load_external_data=False).graph
        except Exception as error:  # protobuf's errors share no other base
            raise ModelError(f"{path}: this is not a whole ONNX model: {error}") from error
        # A merged decoder has a branch for the first token, which alone has every layer.
        branches = (one.g for node in graph.node for one in node.attribute if one.name == "else_branch")
        graphs = [graph, *branches]
        self._folder = str(path.parent)
        self._nodes = [node for one in graphs for node in one.node]
        self._tensors = {tensor.name: tensor for one in graphs for tensor in one.initializer}
        for node in self._nodes:  # tensors that are equal are stored once
            if node.op_type == "Identity" and node.input[0] in self._tensors:
                self._tensors[node.output[0]] = self._tensors[node.input[0]]

    def parameters(self) -> Iterator[tuple[str, _Values]]:
        """Yield the weights under Transformers' names. A matrix's name survives only in its node."""
        for name, tensor in self._tensors.items():
            if found := _PARAMETER.fullmatch(name):
                yield found[1], partial(self._floats, name)
            elif name.startswith("onnx::Add") and tensor.dims[-2:-1] == [_POSITIONS]:
                yield (
                    "embed_positions.weight",
                    partial(lambda name: self._floats(name).reshape(_POSITIONS, -1), name),
                )
        for node in self._nodes:
            module = _MODULE.search(node.name)
            if module and node.op_type in _PRODUCTS and node.input[1] in self._tensors:
                yield f"{module[1].replace('/', '.')}.weight", partial(self._matrix, node)

    def _array(self, name: str) -> NDArray[Any]:
        from onnx import TensorProto, checker, numpy_helper

        copy = TensorProto()  # reading fills it in, and the graph should not keep all that
        copy.CopyFrom(self._tensors[name])
        try:
            return np.asarray(numpy_helper.to_array(copy, self._folder))
        except (OSError, checker.ValidationError) as error:
            raise ModelError(f"{self._folder}: the data of {name!r:.80} cannot be read: {error}") from error

    def _floats(self, name: str) -> NDArray[Any]:
        if (stem := name.removesuffix("_quantized")) == name:
            return self._array(name)
        levels = self._array(name).astype(np.float32) - self._array(f"{stem}_zero_point")
        return np.asarray(levels * self._array(f"{stem}_scale"))

    def _matrix(self, node: Any) -> NDArray[Any]:
        """Return the weights of a product's node, as (outputs, inputs)."""
        if node.op_type != "MatMulNBits":
            return self._floats(node.input[1]).T
        sizes = {one.name: one.i for one in node.attribute}
        bits, outputs, blocks = sizes.get("bits", 4), sizes["N"], math.ceil(sizes["K"] / sizes["block_size"])

        def unpacked(name: str) -> NDArray[np.float32]:
            shifted = self._array(name)[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)
            return np.asarray(shifted & (1 << bits) - 1, np.float32).reshape(outputs, -1)

        zeros = unpacked(node.input[3])[:, :blocks, None] if any(node.input[3:4]) else 1 << bits - 1
        levels = unpacked(node.input[1]).reshape(outputs, blocks, -1) - zeros
        scaled = levels * self._array(node.input[2]).reshape(outputs, blocks, 1)
        return np.asarray(scaled.reshape(outputs, -1)[:, : sizes["K"]])
