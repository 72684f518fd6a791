"""Core ML: the encoder alone, as whisper.cpp takes it."""

import contextlib
import io
import logging
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from stapes.checkpoints import Checkpoint
from stapes.graphs.nodes import NORM_EPSILON, Graph, Node
from stapes.graphs.tracing import Tracer
from stapes.model.weights import FloatStore

# Away from a Mac, the import lists all that it lacks in order to run a model.
logging.getLogger("coremltools").setLevel(logging.ERROR)
import coremltools  # noqa: E402
from coremltools.converters.mil import Builder as ops  # noqa: E402


def write_model(checkpoint: Checkpoint, folder: Path, dtype: str) -> None:
    mel, audio = Tracer(checkpoint.dims).audio_features("logmel_data")
    store = FloatStore(checkpoint.dims, lambda name: checkpoint.tensors[name].read())

    def encoder(logmel_data: Any) -> Any:
        lowered = {mel: logmel_data}
        for node in Graph([mel], {"output": audio}).nodes()[1:]:
            lowered[node] = (
                store.tensor(*node.detail)
                if node.kind == "weight"
                else _lower(node, *(lowered[one] for one in node.inputs))
            )
        return ops.identity(x=lowered[audio], name="output")

    program = ops.program(input_specs=[ops.TensorSpec(mel.shape)])(encoder)
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stderr(io.StringIO()),
    ):  # its progress bars
        model = coremltools.convert(
            program,
            convert_to="mlprogram",
            compute_precision=coremltools.precision.FLOAT16,
            skip_model_load=True,
        )
    package = folder / "encoder.mlpackage"  # it saves only under such a name
    model.save(str(package))
    for part in package.iterdir():
        shutil.move(part, folder)
    package.rmdir()


def _lower(node: Node, *inputs: Any) -> Any:
    match node.kind, *inputs:
        case ("constant",):
            return np.asarray(node.detail)
        case "reshape", x:
            return ops.reshape(x=x, shape=node.shape)
        case "transpose", x:
            return ops.transpose(x=x, perm=node.detail)
        case "slice", x:
            return ops.slice_by_size(x=x, begin=node.detail, size=node.shape)
        case "matmul", x, y:
            return ops.matmul(x=x, y=y, transpose_y=node.detail)
        case "norm", x, gain, bias:
            return ops.layer_norm(x=x, axes=[-1], gamma=gain, beta=bias, epsilon=NORM_EPSILON)
        case "dense", x, matrix, bias:
            return ops.linear(x=x, weight=matrix, bias=bias)
        case "conv", x, filters, bias:
            x = ops.transpose(x=x, perm=(0, 2, 1))
            y = ops.conv(x=x, weight=filters, bias=bias, strides=[node.detail], pad_type="custom", pad=[1, 1])
            return ops.transpose(x=y, perm=(0, 2, 1))
    # The other kinds in an encoder have the same names there.
    return getattr(ops, node.kind)(**dict(zip("xy", inputs, strict=False)))
