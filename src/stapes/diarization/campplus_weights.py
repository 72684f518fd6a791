"""The weights of CAM++, from its makers' PyTorch checkpoint or from an ONNX export of it."""

from collections import defaultdict, deque
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from stapes.checkpoints.signatures import Format, identify, reading, refusal
from stapes.errors import ModelError
from stapes.model.dims import Shape
from stapes.ops import Floats, Norm

_BATCH_NORM = ("weight", "bias", "running_mean", "running_var")
_EPSILON = 1e-5
_MAX_BYTES = 256 << 20  # the file has 28 MB


class ConvWeights(NamedTuple):
    """A convolution, with the batch norm after it folded in."""

    weight: Floats
    bias: Floats
    norm: Norm | None
    """The batch norm before it, which a ReLU follows."""


class WeightSource(Protocol):
    def conv(self, name: str, shape: Shape, before: str | None, after: str | None) -> ConvWeights:
        """Return a convolution by the makers' names for it and its batch norms. Ask in their order."""


def open_weights(path: Path) -> WeightSource:
    with reading(path):
        if path.is_dir():
            raise _not_campplus(path, "it is a folder")
        size, kind = path.stat().st_size, identify(path)
        if kind in (Format.EMPTY, Format.LFS_POINTER):
            raise refusal(path, kind)
        if kind not in (Format.PYTORCH, Format.ONNX):
            raise _not_campplus(path, "it is neither a PyTorch checkpoint nor an ONNX file")
        if size > _MAX_BYTES:
            raise _not_campplus(path, "it is far too large")
        return _Checkpoint(path) if kind == Format.PYTORCH else _Export(path)


class _Checkpoint:
    def __init__(self, path: Path) -> None:
        from stapes.checkpoints.containers.torch_file import read_torch_file

        self._path, self._tensors = path, read_torch_file(path)[0]

    def conv(self, name: str, shape: Shape, before: str | None, after: str | None) -> ConvWeights:
        weight = self._read(f"{name}.weight", shape)
        bias = self._read(f"{name}.bias", shape[:1], default=0)
        return _fold(self._path, weight, bias, self._norm(before, shape[1]), self._norm(after, shape[0]))

    def _norm(self, name: str | None, size: int) -> list[Floats]:
        # The last one has no weight or bias.
        parts = zip(_BATCH_NORM, (1, 0, None, None), strict=True)
        return [self._read(f"{name}.{part}", (size,), default) for part, default in parts] if name else []

    def _read(self, name: str, shape: Shape, default: float | None = None) -> Floats:
        if (tensor := self._tensors.get(name)) is None:
            if default is None:
                raise _not_campplus(self._path, f"it has no {name}")
            return np.full(shape, default, np.float32)
        if tensor.shape != shape:
            raise _not_campplus(self._path, f"{name} has the shape {tensor.shape}, not {shape}")
        return tensor.read()


class _Export:
    """An exporter renames the tensors that it folds, so they are found by their place in the graph.

    Convolutions of one shape depend on each other, and so come in the network's order in any export.
    """

    def __init__(self, path: Path) -> None:
        from stapes.checkpoints.containers.onnx_file import Node, read_onnx_file

        self._path = path
        nodes, self._tensors = read_onnx_file(path)
        self._producers = {name: node for node in nodes for name in node.outputs}
        self._convs: dict[Shape, deque[Node]] = defaultdict(deque)
        self._norms: dict[str, Node] = {}
        """Each batch norm, by the value that it takes."""
        last_output, consumed = "", {name for node in nodes for name in node.inputs}
        for node in nodes:
            if (
                node.operator == "Conv"
                and node.outputs
                and node.inputs[1:]
                and node.inputs[1] in self._tensors
            ):
                self._convs[self._tensors[node.inputs[1]].shape].append(node)
                last_output = node.outputs[0]
            elif node.operator == "BatchNormalization" and len(node.inputs) == 1 + len(_BATCH_NORM):
                # The embedding's own takes the last convolution's output only after it is squeezed.
                is_last = consumed.isdisjoint(node.outputs)
                self._norms[last_output if is_last else node.inputs[0]] = node

    def conv(self, name: str, shape: Shape, before: str | None, after: str | None) -> ConvWeights:
        try:
            node = self._convs[shape].popleft()
            bias = self._vectors(node.inputs[2:], shape[0]) or [np.zeros(shape[0], np.float32)]
            earlier, later = [], []
            if before:
                relu = self._producers[node.inputs[0]]
                earlier = self._vectors(self._producers[relu.inputs[0]].inputs[1:], shape[1])
                if len(earlier) != len(_BATCH_NORM):
                    raise LookupError(before)
            if after and (norm := self._norms.get(node.outputs[0])):  # or else it is folded already
                later = self._vectors(norm.inputs[1:], shape[0])
        except (LookupError, ValueError) as error:
            raise _not_campplus(self._path, f"it has no layer like {name}") from error
        return _fold(self._path, self._tensors[node.inputs[1]], bias[0], earlier, later)

    def _vectors(self, names: list[str], size: int) -> list[Floats]:
        return [self._tensors[name].reshape(size) for name in names]


def _fold(path: Path, weight: Floats, bias: Floats, before: list[Floats], after: list[Floats]) -> ConvWeights:
    def affine(gain: Floats, shift: Floats, mean: Floats, variance: Floats) -> Norm:
        if (variance < 0).any():
            raise ModelError(f"{path}: it holds a negative variance: the weights are damaged")
        scale = gain / np.sqrt(variance + _EPSILON)
        return Norm(scale, shift - mean * scale)

    if after:
        scale, shift = affine(*after)
        weight, bias = (weight.T * scale).T, bias * scale + shift
    return ConvWeights(weight, bias, affine(*before) if before else None)


def _not_campplus(path: Path, cause: str) -> ModelError:
    return ModelError(
        f"{path}: this is not the speaker model, as {cause}; "
        "give 3D-Speaker's campplus_cn_en_common.pt, or an ONNX export of it"
    )
