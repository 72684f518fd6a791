"""Graphs of a few simple kinds of node, which each format's writer translates."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from stapes.model.dims import Shape

NORM_EPSILON = 1e-5

Type = Literal["float", "f32", "int", "bool"]
"""A "float" has the model's precision, and an "f32" is what the host gives or takes whatever that is."""


@dataclass(eq=False)
class Node:
    """One operation of a graph, and the tensor that it gives. Its kind says what `detail` is:

    input: its name. constant: an array. weight: the canonical tensors that are joined in it.
    transpose: the order of the axes. slice: where it begins on each axis. conv: the stride.
    matmul: whether the second input is transposed. attention (queries, keys, values): the heads.
    The other kinds are add, mul, greater, where (all of which broadcast), softmax, gelu, reshape, cast,
    concat (along the first axis), norm (x, gain, bias), dense (x, matrix, perhaps a bias),
    gather (table, rows) and update (cache, entries, offset), which writes the entries into a KV cache from
    that offset on the third axis.
    """

    kind: str
    inputs: tuple["Node", ...]
    shape: Shape
    detail: Any = None
    type: Type = "float"


class Graph(NamedTuple):
    inputs: list[Node]
    outputs: dict[str, Node]

    def nodes(self) -> list[Node]:
        """Return the nodes in topological order: each after its inputs."""
        ordered, pending = dict.fromkeys(self.inputs), [*self.outputs.values()][::-1]
        while pending:
            if missing := [node for node in pending[-1].inputs if node not in ordered]:
                pending += missing
            else:
                ordered[pending.pop()] = None
        return list(ordered)


def elementwise(kind: str, *inputs: Node) -> Node:
    shape = np.broadcast_shapes(*(node.shape for node in inputs))
    return Node(kind, inputs, shape, type="bool" if kind == "greater" else "float")


def reshape(x: Node, *shape: int) -> Node:
    return x if shape == x.shape else Node("reshape", (x,), shape, type=x.type)


def transpose(x: Node, *order: int) -> Node:
    return Node("transpose", (x,), tuple(x.shape[axis] for axis in order), order)


def split(x: Node, parts: int, axis: int) -> list[Node]:
    size = x.shape[axis] // parts
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    begins = ([part * size * (one == axis) for one in range(len(shape))] for part in range(parts))
    return [x] if parts == 1 else [Node("slice", (x,), shape, begin) for begin in begins]


def concat(parts: list[Node]) -> Node:
    return parts[0] if len(parts) == 1 else Node("concat", tuple(parts), (len(parts), *parts[0].shape[1:]))


def convert(x: Node, type: Type) -> Node:
    return Node("cast", (x,), x.shape, type=type)


def constant(values: Any) -> Node:
    array = np.atleast_1d(values)
    return Node("constant", (), array.shape, array, "int" if array.dtype == np.int32 else "float")
