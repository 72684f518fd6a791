"""ONNX: an encoder and a decoder in the standard operators, which share one file of weights."""

import math
from collections.abc import Mapping
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from stapes.checkpoints import Checkpoint
from stapes.checkpoints.folders import EXPORTED_WEIGHTS
from stapes.checkpoints.table import stored_bytes
from stapes.graphs.nodes import NORM_EPSILON, Graph, Node
from stapes.graphs.tracing import Tracer
from stapes.graphs.weights import Names, WeightEntry, WeightFile
from stapes.model.dims import Shape

_OPSET, _IR_VERSION = 17, 8  # the first with LayerNormalization
_RUNTIME_DOMAIN = "com.microsoft"
_TYPES = {"f32": TensorProto.FLOAT, "f16": TensorProto.FLOAT16, "int8": TensorProto.INT8}
_TYPES |= {"int": TensorProto.INT32}
_PLAIN = {"add": "Add", "mul": "Mul", "greater": "Greater", "where": "Where", "softmax": "Softmax"}


class ExternalTensor(NamedTuple):
    """Says where one array lies in the file of weights."""

    dtype: str
    shape: Shape
    offset: int


def write_model(checkpoint: Checkpoint, folder: Path, dtype: str) -> None:
    tracer, weights = Tracer(checkpoint.dims), WeightFile(checkpoint, dtype)
    with (folder / EXPORTED_WEIGHTS["onnx"]).open("wb") as file:
        weights.write(file, "onnx")
    for name, graph in (("encoder", tracer.encoder()), ("decoder", tracer.decoder())):
        (folder / f"{name}.onnx").write_bytes(OnnxLowering(graph, weights.entries, dtype).model(name))


class OnnxLowering:
    """Translates a graph into ONNX operators."""

    def __init__(self, graph: Graph, entries: Mapping[Names, WeightEntry], dtype: str) -> None:
        self.weights: dict[str, ExternalTensor] = {}
        self._graph, self._entries = graph, entries
        self._types = _TYPES | {"float": _TYPES["f16" if dtype == "f16" else "f32"]}
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []
        self._numbers = count()
        self._integers, self._scatter_indices = cache(self._new_integers), cache(self._new_scatter_indices)
        # A result is written straight to its output, since a copy would undo an update in place.
        outputs, names = {node: name for name, node in graph.outputs.items()}, dict[Node, str]()
        for node in graph.nodes():
            names[node] = self._lower(node, *(names[one] for one in node.inputs))
            if node in outputs:
                names[node] = self._nodes[-1].output[0] = outputs[node]

    def model(self, title: str, *, weights_as_inputs: bool = False) -> bytes:
        """Serialize the model. With weights as inputs, one copy on a device can serve several sessions."""

        def value_info(name: str, type: str, shape: Shape) -> Any:
            return helper.make_tensor_value_info(name, self._types[type], shape)

        inputs = [value_info(node.detail, node.type, node.shape) for node in self._graph.inputs]
        outputs = [value_info(name, node.type, node.shape) for name, node in self._graph.outputs.items()]
        tensors = list(self._constants)
        if weights_as_inputs:
            inputs += [value_info(name, stored.dtype, stored.shape) for name, stored in self.weights.items()]
        else:
            tensors += [_external(name, stored) for name, stored in self.weights.items()]
        domains = sorted({node.domain for node in self._nodes})
        model = helper.make_model(
            helper.make_graph(self._nodes, title, inputs, outputs, tensors),
            ir_version=_IR_VERSION,
            producer_name="stapes",
            opset_imports=[helper.make_opsetid(domain, 1 if domain else _OPSET) for domain in domains],
        )
        return bytes(model.SerializeToString())

    def _lower(self, node: Node, *inputs: str) -> str:
        op = self._op
        match node.kind:
            case "input":
                return str(node.detail)
            case "constant":
                return (
                    self._constant(node.detail) if node.type == "int" else self._float_constant(node.detail)
                )
            case "weight":
                return self._weight(node)
            case "reshape":
                return self._reshape(inputs[0], node.shape)
            case "transpose":
                return op("Transpose", *inputs, perm=node.detail)
            case "slice":
                ends = np.add(node.detail, node.shape).tolist()
                return op("Slice", *inputs, self._integers(*node.detail), self._integers(*ends))
            case "concat":
                return op("Concat", *inputs, axis=0)
            case "cast":
                return op("Cast", *inputs, to=self._types[node.type])
            case "norm":
                return op("LayerNormalization", *inputs, epsilon=NORM_EPSILON)
            case "gelu":  # in the order that runtimes know to fuse
                one_plus_erf = op(
                    "Add",
                    op("Erf", op("Div", *inputs, self._float_constant(2**0.5))),
                    self._float_constant(1),
                )
                return op("Mul", op("Mul", *inputs, one_plus_erf), self._float_constant(0.5))
            case "conv":
                x = op("Transpose", inputs[0], perm=(0, 2, 1))
                y = op("Conv", x, *inputs[1:], pads=(1, 1), strides=(node.detail,))
                return op("Transpose", y, perm=(0, 2, 1))
            case "matmul":
                return op(
                    "MatMul",
                    inputs[0],
                    op("Transpose", inputs[1], perm=(0, 1, 3, 2)) if node.detail else inputs[1],
                )
            case "attention":
                return op("MultiHeadAttention", *inputs, num_heads=node.detail, domain=_RUNTIME_DOMAIN)
            case "update":
                kv, added, offset = inputs
                return op("ScatterND", kv, self._scatter_indices(offset, node.inputs[1].shape[:3]), added)
            case "dense":
                return self._dense(node, *inputs)
            case "gather" if self._is_quantized(node.inputs[0]):
                # Second names for the same bytes, as a table with two uses is never packed for its product.
                (table, rows), scales_name = inputs, f"{inputs[0]}.scales"
                self.weights |= {f"{name}.again": self.weights[name] for name in (table, scales_name)}
                levels = op("Cast", op("Gather", f"{table}.again", rows), to=self._types["float"])
                scales = self._reshape(op("Gather", f"{scales_name}.again", rows), (*node.shape[:-1], 1))
                return op("Mul", levels, scales)
            case "gather":
                return op("Gather", *inputs)
        return op(_PLAIN[node.kind], *inputs)

    def _dense(self, node: Node, x: str, matrix: str, *bias: str) -> str:
        if self._is_quantized(node.inputs[1]):
            # Only in this order does ONNX Runtime multiply the bytes as they are.
            transposed = self._op(
                "DequantizeLinear", self._op("Transpose", matrix), f"{matrix}.scales", axis=1
            )
            y = self._op("MatMul", x, transposed)
            return self._op("Add", y, *bias) if bias else y
        x = self._reshape(x, (math.prod(node.shape[:-1]), node.inputs[0].shape[-1]))
        return self._reshape(self._op("Gemm", x, matrix, *bias, transB=1), node.shape)

    def _new_scatter_indices(self, offset: str, shape: Shape) -> str:
        """Return the index of each new entry of a KV cache. Not every GPU can add 64-bit integers."""
        from_start = np.moveaxis(np.indices(shape, np.int32), 0, -1)
        is_along_cache = self._constant(np.array([0, 0, 1], np.int32))
        indices = self._op("Add", self._constant(from_start), self._op("Mul", offset, is_along_cache))
        return self._op("Cast", indices, to=TensorProto.INT64)

    def _is_quantized(self, node: Node) -> bool:
        return self._entries[node.detail].scales_offset is not None

    def _weight(self, node: Node) -> str:
        name, entry = str(node.detail[0]), self._entries[node.detail]
        self.weights[name] = ExternalTensor(entry.dtype, entry.shape, entry.offset)
        if entry.scales_offset is not None:
            self.weights[f"{name}.scales"] = ExternalTensor("f32", entry.shape[:1], entry.scales_offset)
        return name

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{next(self._numbers)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def _reshape(self, x: str, shape: Shape) -> str:
        return self._op("Reshape", x, self._integers(*shape))

    def _new_integers(self, *values: int) -> str:
        return self._constant(np.array(values, np.int64))

    def _float_constant(self, values: Any) -> str:
        return self._constant(np.asarray(values, helper.tensor_dtype_to_np_dtype(self._types["float"])))

    def _constant(self, values: Any) -> str:
        self._constants.append(numpy_helper.from_array(values, f"constant_{next(self._numbers)}"))
        return str(self._constants[-1].name)


def _external(name: str, stored: ExternalTensor) -> TensorProto:
    tensor = TensorProto(
        name=name, data_type=_TYPES[stored.dtype], dims=stored.shape, data_location=TensorProto.EXTERNAL
    )
    length = stored_bytes(stored.shape, stored.dtype)
    for key, value in (("location", EXPORTED_WEIGHTS["onnx"]), ("offset", stored.offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor
