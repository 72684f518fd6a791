"""Silero's speech detector: its makers' weights on our own operations, so PyTorch is never imported."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stapes.checkpoints.containers.safetensors_file import read_table
from stapes.errors import ModelError, OptionError
from stapes.ops import Floats
from stapes.ops.machine import choose_kernel_set
from stapes.ops.sequence_backends import sequence_ops
from stapes.ops.sequences import Conv, Lstm, LstmState, Sequences, conv_layer, lstm_layer
from stapes.vad.masks import Mask, mask_of, runs
from stapes.vad.regions import Detector

FRAME = 512
_OVERLAP = 64
_STFT_HOP = 128
_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
_NEEDED = {f"{layer}.{part}" for layer in (*_STRIDES, "final_conv") for part in ("weight", "bias")} | {
    "stft_conv.weight",
    *(f"lstm_cell.{part}_{source}" for part in ("weight", "bias") for source in ("ih", "hh")),
}
# Silero's own defaults: speech must reach the first, and lasts while it is above the second.
_ONSET, _OFFSET = 0.5, 0.35
_REACH = 100


class _Network(NamedTuple):
    stft: Conv
    encoder: list[Conv]
    lstm: Lstm
    output: Conv


class SileroDetector(Detector):
    def __init__(self, first_sample: int) -> None:
        super().__init__(first_sample, FRAME, _REACH)
        # It runs on the thread that reads the audio, while the engine has the others.
        kernel_set = choose_kernel_set("f32")
        self._ops, self._network = sequence_ops(1, kernel_set), _network(kernel_set)
        self._before: Floats = np.zeros(_OVERLAP, np.float32)
        self._state = LstmState.zeros(1, self._network.lstm)

    def score(self, samples: Floats) -> Floats:
        """Return each frame's probability of speech."""
        ops, network = self._ops, self._network
        joined = np.concatenate([self._before, samples, np.zeros(-len(samples) % FRAME, np.float32)])
        self._before = joined[-_OVERLAP:]
        frames = np.lib.stride_tricks.sliding_window_view(joined, _OVERLAP + FRAME)[::FRAME]
        frames = np.pad(frames, ((0, 0), (0, _OVERLAP)), "reflect")
        spectrum = ops.conv(Sequences.split(frames.reshape(-1, 1), frames.shape[1]), network.stft)
        x = Sequences(np.hypot(*np.split(spectrum.values, 2, axis=1)), spectrum.bounds)
        for layer in network.encoder:
            x = ops.conv(x, layer, activation="relu")
        # Each frame is now one step.
        hidden = ops.lstm(Sequences.split(x.values), network.lstm, self._state)
        hidden = Sequences.split(np.maximum(hidden.values, 0))
        return ops.conv(hidden, network.output, activation="sigmoid").values[:, 0].copy()

    def sounding(self, scores: Floats) -> Mask:
        return (scores > _OFFSET) & mask_of(runs(scores > _ONSET) + np.array([-1, _REACH]), len(scores))


@cache
def _network(kernel_set: str) -> _Network:
    ops, weights = sequence_ops(1, kernel_set), _weights()
    inputs, recurrent = (weights[f"lstm_cell.weight_{source}"][None] for source in ("ih", "hh"))
    return _Network(
        conv_layer(ops, weights["stft_conv.weight"], stride=(_STFT_HOP, 1)),
        [
            conv_layer(
                ops, weights[f"{name}.weight"], weights[f"{name}.bias"], stride=(stride, 1), padded=True
            )
            for name, stride in _STRIDES.items()
        ],
        lstm_layer(ops, inputs, recurrent, weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]),
        conv_layer(ops, weights["final_conv.weight"], weights["final_conv.bias"]),
    )


def _weights() -> dict[str, Floats]:
    package = find_spec("silero_vad")
    if package is None or package.origin is None:
        raise OptionError(f"vad silero needs Silero's package: {_how_to_install()}")
    # Its own loader imports PyTorch, and it has no public name for this file: hence the cap on its version.
    path = Path(package.origin).with_name("data") / "silero_vad_16k.safetensors"
    tensors = read_table(path)[0] if path.is_file() else {}
    if tensors.keys() != _NEEDED:
        raise ModelError(f"{path}: this is not the network of silero-vad 6.3; {_how_to_install()}")
    return {name: tensor.read() for name, tensor in tensors.items()}


def _how_to_install() -> str:
    from stapes.installation import install_extra, pip

    return f"{install_extra('silero')}, or without PyTorch: {pip('install')} --no-deps --upgrade silero-vad"
