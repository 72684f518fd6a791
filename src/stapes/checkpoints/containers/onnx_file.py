"""The nodes and the float tensors of an ONNX file, read as data and without the `onnx` package."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from stapes.errors import ModelError
from stapes.ops import Floats

# The numbers of the fields in onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_NODE_INPUT, _NODE_OUTPUT, _NODE_OPERATOR, _NODE_ATTRIBUTE = 1, 2, 4, 5
_ATTRIBUTE_TENSOR = 5
_TENSOR_DIMS, _TENSOR_TYPE, _TENSOR_FLOATS, _TENSOR_NAME, _TENSOR_RAW = 1, 2, 4, 8, 9
_FLOAT = 1
_VARINT, _DELIMITED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}

_Message: TypeAlias = dict[int, list[memoryview]]
"""The encoded values of each field."""


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]


def read_onnx_file(path: Path) -> tuple[list[Node], dict[str, Floats]]:
    """Return the main graph's nodes in order, and its float32 tensors under each name that they have."""
    try:
        graph = _parse(_parse(memoryview(path.read_bytes()))[_MODEL_GRAPH][0])
        stored = {_texts(one[_TENSOR_NAME])[0]: one for one in map(_parse, graph[_GRAPH_INITIALIZER])}
        nodes = []
        for fields in map(_parse, graph[_GRAPH_NODE]):
            node = Node(
                _texts(fields[_NODE_OPERATOR])[0], _texts(fields[_NODE_INPUT]), _texts(fields[_NODE_OUTPUT])
            )
            nodes.append(node)
            if node.operator == "Constant" and (
                value := _parse(fields[_NODE_ATTRIBUTE][0])[_ATTRIBUTE_TENSOR]
            ):
                stored[node.outputs[0]] = _parse(value[0])
            elif (
                node.operator == "Identity" and node.inputs[0] in stored
            ):  # PyTorch stores equal tensors once
                stored[node.outputs[0]] = stored[node.inputs[0]]
        tensors = {
            name: _values(one) for name, one in stored.items() if _integers(one[_TENSOR_TYPE]) == [_FLOAT]
        }
    except (IndexError, KeyError, ValueError) as error:
        raise ModelError(
            f"{path}: the ONNX file is cut off or damaged, or keeps its weights in another file"
        ) from error
    if not all(np.isfinite(values).all() for values in tensors.values()):
        raise ModelError(f"{path}: it holds NaN or infinity: the weights are damaged")
    return nodes, tensors


def _values(tensor: _Message) -> Floats:
    data = tensor[_TENSOR_RAW][0] if tensor[_TENSOR_RAW] else b"".join(tensor[_TENSOR_FLOATS])
    return np.frombuffer(data, "<f4").reshape(_integers(tensor[_TENSOR_DIMS])).astype(np.float32)


def _parse(data: memoryview) -> _Message:
    fields, at = defaultdict(list), 0
    while at < len(data):
        key, begin = _varint(data, at)
        if key & 7 == _VARINT:
            at = _varint(data, begin)[1]
        else:
            size, begin = _varint(data, begin) if key & 7 == _DELIMITED else (_FIXED_BYTES[key & 7], begin)
            at = begin + size
        if at > len(data):
            raise IndexError(at)
        fields[key >> 3].append(data[begin:at])
    return fields


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """Return the number that begins here, and where it ends."""
    number = 0
    for index in range(10):
        number |= (data[at + index] & 127) << 7 * index
        if data[at + index] < 128:
            return number, at + index + 1
    raise ValueError(at)


def _integers(values: list[memoryview]) -> list[int]:
    """Decode a repeated field, whether it is packed or not."""
    data, at, numbers = memoryview(b"".join(values)), 0, []
    while at < len(data):
        number, at = _varint(data, at)
        numbers.append(number)
    return numbers


def _texts(values: list[memoryview]) -> list[str]:
    return [str(value, "utf-8") for value in values]
