"""CAM++, 3D-Speaker's network that turns a stretch of one person's speech into a speaker embedding."""

from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stapes.diarization.campplus_weights import open_weights
from stapes.diarization.fbank import N_MELS
from stapes.model.dims import Shape
from stapes.ops import Floats, Norm
from stapes.ops.sequences import Conv, SequenceOps, Sequences, conv_layer

EMBEDDING_SIZE = 192

_HEAD_CHANNELS, _HEAD_BINS = 32, N_MELS // 8
_TDNN_CHANNELS, _BOTTLENECK, _GROWTH = 128, 128, 32
_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers and dilation
_CONTEXT_STEPS = 100


class Layer(NamedTuple):
    conv: Conv
    norm: Norm | None


class ResBlock(NamedTuple):
    conv1: Conv
    conv2: Conv
    shortcut: Conv | None


class DenseLayer(NamedTuple):
    bottleneck: Layer
    local: Conv
    squeeze: Conv
    excite: Conv


class DenseBlock(NamedTuple):
    layers: list[DenseLayer]
    transit: Layer


class CamPlusPlus(NamedTuple):
    conv1: Conv
    res_blocks: list[ResBlock]
    conv2: Conv
    tdnn: Conv
    dense_blocks: list[DenseBlock]
    dense: Conv


def embed(ops: SequenceOps, network: CamPlusPlus, features: list[Floats], parts: list[int]) -> Floats:
    """Return an embedding for each of the equal `parts` of each filter bank of (frames, bins).

    One part gives the makers' embedding. More are pooled from the same pass. Each needs four frames or more.
    """
    x = Sequences.join([_head(ops, network, one - one.mean(axis=0)) for one in features])
    x = ops.conv(x, network.tdnn, activation="relu")
    for block in network.dense_blocks:
        x = _dense_layers(ops, block.layers, x)
        is_last = block is network.dense_blocks[-1]
        x = ops.conv(
            x, block.transit.conv, norm=block.transit.norm, activation="relu" if is_last else "identity"
        )
    starts = [
        begin + (end - begin) * np.arange(count) // count
        for (begin, end), count in zip(pairwise(x.bounds), parts, strict=True)
    ]
    x = Sequences(x.values, np.concatenate([*starts, x.bounds[-1:]], dtype=np.int32))
    steps = np.diff(x.bounds)[:, None].astype(np.float32)
    statistics = np.hstack([ops.pool(x, "mean"), np.sqrt(ops.pool(x, "variance") * steps / (steps - 1))])
    return ops.conv(Sequences.split(statistics), network.dense).values.copy()


def _head(ops: SequenceOps, network: CamPlusPlus, features: Floats) -> Floats:
    """Run the two-dimensional layers. They take one sequence, as a batch would outgrow the cache."""
    x = ops.conv(Sequences.split(features), network.conv1, activation="relu")
    for conv1, conv2, shortcut in network.res_blocks:
        residual = ops.conv(x, shortcut) if shortcut else x
        x = ops.conv(ops.conv(x, conv1, activation="relu"), conv2, residual=residual, activation="relu")
    return ops.conv(x, network.conv2, activation="relu").values


def _dense_layers(ops: SequenceOps, layers: list[DenseLayer], x: Sequences) -> Sequences:
    """Append each layer's channels, masked by their context: the means of the sequence and of the segment."""
    starts = [np.arange(begin, end, _CONTEXT_STEPS) for begin, end in pairwise(x.bounds)]
    segments = np.concatenate([*starts, x.bounds[-1:]], dtype=np.int32)
    segments_each = [len(one) for one in starts]
    width = x.values.shape[1]
    channels = np.empty((len(x.values), width + _GROWTH * len(layers)), x.values.dtype)
    channels[:, :width] = x.values
    for (bottleneck, norm), local, squeeze, excite in layers:
        y = ops.conv(Sequences(channels[:, :width], x.bounds), bottleneck, norm=norm, activation="relu")
        context = ops.pool(y, "mean").repeat(segments_each, axis=0) + ops.pool(
            Sequences(y.values, segments), "mean"
        )
        mask = ops.conv(
            ops.conv(Sequences.split(context), squeeze, activation="relu"), excite, activation="sigmoid"
        )
        ops.scale(
            Sequences(ops.conv(y, local).values, segments),
            mask.values,
            out=channels[:, width : width + _GROWTH],
        )
        width += _GROWTH
    return Sequences(channels, x.bounds)


def read_campplus(ops: SequenceOps, path: Path) -> CamPlusPlus:
    source = open_weights(path)

    def layer(
        name: str, shape: Shape, before: str | None = None, after: str | None = None, **options: Any
    ) -> Layer:
        weight, bias, norm = source.conv(name, shape, before, after)
        return Layer(conv_layer(ops, weight, bias, padded=True, **options), norm)

    def image(name: str, norm: str, stride: int = 1, taps: int = 3, inputs: int = _HEAD_CHANNELS) -> Conv:
        shape = (_HEAD_CHANNELS, inputs, taps, taps)
        return layer(f"head.{name}", shape, after=f"head.{norm}", stride=(1, stride)).conv

    def res_block(name: str, stride: int) -> ResBlock:
        return ResBlock(
            image(f"{name}.conv1", f"{name}.bn1", stride),
            image(f"{name}.conv2", f"{name}.bn2"),
            image(f"{name}.shortcut.0", f"{name}.shortcut.1", stride, taps=1) if stride > 1 else None,
        )

    def dense_layer(name: str, inputs: int, dilation: int) -> DenseLayer:
        norms = (f"{name}.nonlinear{number}.batchnorm" for number in (1, 2))
        return DenseLayer(
            layer(f"{name}.linear1", (_BOTTLENECK, inputs, 1), *norms),
            layer(f"{name}.cam_layer.linear_local", (_GROWTH, _BOTTLENECK, 3), dilation=dilation).conv,
            layer(f"{name}.cam_layer.linear1", (_BOTTLENECK // 2, _BOTTLENECK, 1)).conv,
            layer(f"{name}.cam_layer.linear2", (_GROWTH, _BOTTLENECK // 2, 1)).conv,
        )

    conv1 = image("conv1", "bn1", inputs=1)
    res_blocks = [res_block(f"layer{stage}.{index}", 2 - index) for stage in (1, 2) for index in (0, 1)]
    conv2 = image("conv2", "bn2", 2)

    shape = (_TDNN_CHANNELS, _HEAD_CHANNELS * _HEAD_BINS, 5)
    weight, bias, _ = source.conv("xvector.tdnn.linear", shape, None, "xvector.tdnn.nonlinear.batchnorm")
    # The makers flatten the head's output as (channels, bins), and here it lies as (bins, channels).
    weight = weight.reshape(_TDNN_CHANNELS, _HEAD_CHANNELS, _HEAD_BINS, -1).swapaxes(1, 2).reshape(shape)
    tdnn = conv_layer(ops, weight, bias, stride=(2, 1), padded=True)

    width, dense_blocks = _TDNN_CHANNELS, []
    for number, (count, dilation) in enumerate(_BLOCKS, 1):
        layers = [
            dense_layer(f"xvector.block{number}.tdnnd{index + 1}", width + index * _GROWTH, dilation)
            for index in range(count)
        ]
        width, name = (width + count * _GROWTH) // 2, f"xvector.transit{number}"
        after = "xvector.out_nonlinear.batchnorm" if number == len(_BLOCKS) else None
        transit = layer(f"{name}.linear", (width, 2 * width, 1), f"{name}.nonlinear.batchnorm", after)
        dense_blocks.append(DenseBlock(layers, transit))
    dense = layer(
        "xvector.dense.linear", (EMBEDDING_SIZE, 2 * width, 1), after="xvector.dense.nonlinear.batchnorm"
    )
    return CamPlusPlus(conv1, res_blocks, conv2, tdnn, dense_blocks, dense.conv)
