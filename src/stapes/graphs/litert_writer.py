"""LiteRT (TFLite): one file with the signatures `encoder` and `decoder`, and the weights after its graphs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from stapes.checkpoints import Checkpoint
from stapes.checkpoints.folders import EXPORTED_WEIGHTS
from stapes.graphs.nodes import NORM_EPSILON, Graph, Node
from stapes.graphs.tracing import Tracer
from stapes.graphs.weights import WeightFile, aligned
from stapes.model.dims import Shape

_SCHEMA_VERSION = 3
_TYPES = {"float": "FLOAT32", "f32": "FLOAT32", "int": "INT32", "bool": "BOOL", "int8": "INT8"}
_PLAIN = {"add": "ADD", "mul": "MUL", "greater": "GREATER", "where": "SELECT_V2"}
_PLAIN |= {"softmax": "SOFTMAX", "gelu": "GELU"}
_OPTIONS: dict[str, tuple[str, dict[str, object]]] = {
    "ADD": ("Add", {}),
    "SUB": ("Sub", {}),
    "MUL": ("Mul", {}),
    "BATCH_MATMUL": ("BatchMatMul", {}),
    "GATHER": ("Gather", {}),
    "GELU": ("Gelu", {}),
    "SOFTMAX": ("Softmax", {"beta": 1.0}),
    "MEAN": ("Reducer", {"keepDims": True}),
    "PACK": ("Pack", {"valuesCount": 3, "axis": 3}),
    "STRIDED_SLICE": ("StridedSlice", {}),
    "FULLY_CONNECTED": ("FullyConnected", {"keepNumDims": True, "asymmetricQuantizeInputs": True}),
}
_VERSIONS = {"FULLY_CONNECTED": 12}  # the first with a scale for each output


def write_model(checkpoint: Checkpoint, folder: Path, dtype: str) -> None:
    tracer = Tracer(checkpoint.dims)
    write_graphs(checkpoint, folder, dtype, {"encoder": tracer.encoder(), "decoder": tracer.decoder()})


def write_graphs(checkpoint: Checkpoint, folder: Path, dtype: str, graphs: Mapping[str, Graph]) -> None:
    weights = WeightFile(checkpoint, dtype)
    lowering = _LiteRtLowering(weights)
    for name, graph in graphs.items():
        lowering.add(name, graph)
    start = aligned(len(lowering.pack(1 << 40)))  # the length does not depend on where the weights begin
    with (folder / EXPORTED_WEIGHTS["litert"]).open("wb") as file:
        file.write(lowering.pack(start).ljust(start, b"\0"))
        weights.write(file, "litert")


def _make(table: str, **fields: object) -> Any:
    made = getattr(schema, f"{table}T")()
    vars(made).update(fields)
    return made


class _LiteRtLowering:
    """Translates graphs into the signatures of one LiteRT model."""

    def __init__(self, weights: WeightFile) -> None:
        self._weights = weights
        self._model = _make(
            "Model", version=_SCHEMA_VERSION, description="stapes", subgraphs=[], signatureDefs=[]
        )
        self._model.buffers = [_make("Buffer")]  # the first stands for none
        self._external: dict[int, int] = {}
        """The buffer for each offset among the weights."""
        self._codes: dict[str, int] = {}
        self._graph: Any = None

    def add(self, title: str, graph: Graph) -> None:
        self._graph, made = _make("SubGraph", name=title, tensors=[], operators=[]), dict[Node, int]()
        for node in graph.nodes():
            made[node] = self._lower(node, *(made[one] for one in node.inputs))
        sides = {"inputs": {node.detail: node for node in graph.inputs}, "outputs": graph.outputs}
        signature = _make("SignatureDef", signatureKey=title, subgraphIndex=len(self._model.subgraphs))
        for side, nodes in sides.items():
            setattr(self._graph, side, [made[node] for node in nodes.values()])
            setattr(
                signature,
                side,
                [_make("TensorMap", name=name, tensorIndex=made[node]) for name, node in nodes.items()],
            )
        self._model.subgraphs.append(self._graph)
        self._model.signatureDefs.append(signature)

    def pack(self, weights_start: int) -> bytes:
        for offset, buffer in self._external.items():
            self._model.buffers[buffer].offset = weights_start + offset
        codes = {kind: getattr(schema.BuiltinOperator, kind) for kind in self._codes}
        self._model.operatorCodes = [
            _make(
                "OperatorCode",
                builtinCode=code,
                deprecatedBuiltinCode=min(code, 127),
                version=_VERSIONS.get(kind, 1),
            )
            for kind, code in codes.items()
        ]
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _lower(self, node: Node, *inputs: int) -> int:
        op, shape = self._op, node.shape
        match node.kind:
            case "input":
                return self._tensor(shape, node.type)
            case "constant":
                return self._constant(node.detail)
            case "weight":
                return self._weight(node, (shape[0], 3 * shape[1]) if len(shape) == 3 else shape)
            case "reshape":
                return op("RESHAPE", shape, *inputs, self._integers(shape), type=node.type)
            case "transpose":
                return op("TRANSPOSE", shape, *inputs, self._integers(node.detail))
            case "slice":
                return op("SLICE", shape, *inputs, self._integers(node.detail), self._integers(shape))
            case "cast":  # there is only one type of float
                return inputs[0]
            case "matmul":
                return op("BATCH_MATMUL", shape, *inputs, adjY=node.detail)
            case "update":
                begin = op("MUL", (4,), inputs[2], self._integers((0, 0, 1, 0)), type="int")
                return op("DYNAMIC_UPDATE_SLICE", shape, *inputs[:2], begin)
            case "norm":
                return self._norm(shape, *inputs)
            case "conv":
                return op("FULLY_CONNECTED", shape, self._im2col(node, inputs[0]), *inputs[1:])
            case "dense":
                return op("FULLY_CONNECTED", shape, *(*inputs, -1)[:3])
            case "gather":
                return self._gather(node, *inputs)
        return op(_PLAIN[node.kind], shape, *inputs, type=node.type)

    def _norm(self, shape: Shape, x: int, gain: int, bias: int) -> int:
        op, reduced, axis = self._op, (*shape[:-1], 1), self._integers([len(shape) - 1])
        centred = op("SUB", shape, x, op("MEAN", reduced, x, axis))
        variance = op("MEAN", reduced, op("MUL", shape, centred, centred), axis)
        scale = op(
            "RSQRT",
            reduced,
            op("ADD", reduced, variance, self._constant(np.array([NORM_EPSILON], np.float32))),
        )
        return op("ADD", shape, op("MUL", shape, op("MUL", shape, centred, scale), gain), bias)

    def _im2col(self, node: Node, x: int) -> int:
        """Return each output's inputs in a row: every channel's three taps, as a filter is stored."""
        (rows, length, channels), count = node.inputs[0].shape, node.shape[1]
        padded = self._op("PAD", (rows, length + 2, channels), x, self._integers([[0, 0], [1, 1], [0, 0]]))
        bounds = (((0, tap, 0), (rows, tap + length, channels), (1, node.detail, 1)) for tap in range(3))
        taps = (
            self._op("STRIDED_SLICE", (rows, count, channels), padded, *map(self._integers, one))
            for one in bounds
        )
        packed, flat = self._op("PACK", (rows, count, channels, 3), *taps), (rows, count, 3 * channels)
        return self._op("RESHAPE", flat, packed, self._integers(flat))

    def _gather(self, node: Node, table: int, rows: int) -> int:
        source, entry = node.inputs[0], self._weights.entries[node.inputs[0].detail]
        if entry.scales_offset is None:
            return self._op("GATHER", node.shape, table, rows)
        # The same bytes as plain numbers, since rows that each have a scale cannot be gathered.
        levels = self._tensor(source.shape, "int8", buffer=self._buffer(entry.offset, entry.n_bytes))
        count = source.shape[0]
        scales = self._tensor((count, 1), "f32", buffer=self._buffer(entry.scales_offset, 4 * count))
        found = self._op("CAST", node.shape, self._op("GATHER", node.shape, levels, rows, type="int8"))
        return self._op("MUL", node.shape, found, self._op("GATHER", (node.shape[0], 1), scales, rows))

    def _weight(self, node: Node, shape: Shape) -> int:
        entry, quantization = self._weights.entries[node.detail], None
        if entry.scales_offset is not None:
            scales = self._weights.scales(node.detail)
            quantization = _make(
                "QuantizationParameters", scale=scales, zeroPoint=np.zeros(len(scales), np.int64)
            )
        return self._tensor(
            shape, entry.dtype, buffer=self._buffer(entry.offset, entry.n_bytes), quantization=quantization
        )

    def _buffer(self, offset: int, n_bytes: int) -> int:
        if offset not in self._external:
            self._external[offset] = len(self._model.buffers)
            self._model.buffers.append(_make("Buffer", size=n_bytes))
        return self._external[offset]

    def _op(self, kind: str, shape: Shape, *inputs: int, type: str = "float", **options: object) -> int:
        output, code = self._tensor(shape, type), self._codes.setdefault(kind, len(self._codes))
        operator = _make("Operator", opcodeIndex=code, inputs=list(inputs), outputs=[output])
        if kind in _OPTIONS:
            name, fields = _OPTIONS[kind]
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{name}Options")
            operator.builtinOptions = _make(f"{name}Options", **fields, **options)
        self._graph.operators.append(operator)
        return output

    def _integers(self, values: Any) -> int:
        return self._constant(np.array(values, np.int32))

    def _constant(self, values: Any) -> int:
        self._model.buffers.append(_make("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        return self._tensor(
            values.shape, "int" if values.dtype == np.int32 else "float", buffer=len(self._model.buffers) - 1
        )

    def _tensor(self, shape: Shape, type: str, **fields: object) -> int:
        index, code = len(self._graph.tensors), getattr(schema.TensorType, _TYPES[type])
        self._graph.tensors.append(
            _make("Tensor", name=f"{self._graph.name}/{index}", shape=list(shape), type=code, **fields)
        )
        return index
