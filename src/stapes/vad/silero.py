"""Silero's speech detector: its makers' weights, run on NumPy so that PyTorch is never imported."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from stapes.checkpoints.containers.safetensors_file import read_table
from stapes.errors import ModelError, OptionError
from stapes.ops import Floats
from stapes.vad.masks import Mask, mask_of, runs
from stapes.vad.regions import Detector

FRAME = 512
_OVERLAP = 64
_STFT_WIDTH, _STFT_HOP = 256, 128
_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
_NEEDED = {f"{layer}.{part}" for layer in (*_STRIDES, "final_conv") for part in ("weight", "bias")} | {
    "stft_conv.weight",
    *(f"lstm_cell.{part}_{source}" for part in ("weight", "bias") for source in ("ih", "hh")),
}
# Silero's own defaults: speech must reach the first, and lasts while it is above the second.
_ONSET, _OFFSET = 0.5, 0.35
_REACH = 100
_INSTALL = "pip install 'stapes[silero]', or without PyTorch: pip install --no-deps --upgrade silero-vad"


class SileroDetector(Detector):
    def __init__(self, first_sample: int) -> None:
        super().__init__(first_sample, FRAME, _REACH)
        self._weights = _weights()
        self._before: Floats = np.zeros(_OVERLAP, np.float32)
        self._hidden = self._cell = np.zeros(len(self._weights["conv4.bias"]), np.float32)

    def score(self, samples: Floats) -> Floats:
        """Return each frame's probability of speech."""
        weights = self._weights
        joined = np.concatenate([self._before, samples, np.zeros(-len(samples) % FRAME, np.float32)])
        self._before = joined[-_OVERLAP:]
        frames = np.pad(_slide(joined[None], _OVERLAP + FRAME, FRAME)[0], ((0, 0), (0, _OVERLAP)), "reflect")
        spectrum = np.tensordot(
            _slide(frames, _STFT_WIDTH, _STFT_HOP), weights["stft_conv.weight"][:, 0], (2, 1)
        )
        x = np.hypot(*np.split(spectrum, 2, axis=2))
        for layer, stride in _STRIDES.items():
            taps = _slide(np.pad(x, ((0, 0), (1, 1), (0, 0))), 3, stride)
            x = np.tensordot(taps, weights[f"{layer}.weight"], ((2, 3), (1, 2))) + weights[f"{layer}.bias"]
            x = np.maximum(x, 0)
        hidden = np.maximum(self._lstm(x[:, 0]), 0)
        return _sigmoid(hidden @ weights["final_conv.weight"].ravel() + weights["final_conv.bias"])

    def _lstm(self, features: Floats) -> Floats:
        weights = {name.removeprefix("lstm_cell."): value for name, value in self._weights.items()}
        outputs = np.empty_like(features)
        for index, gates in enumerate(
            features @ weights["weight_ih"].T + weights["bias_ih"] + weights["bias_hh"]
        ):
            gates = (gates + weights["weight_hh"] @ self._hidden).reshape(4, -1)
            input_gate, forget_gate, _, output_gate = _sigmoid(gates)
            self._cell = forget_gate * self._cell + input_gate * np.tanh(gates[2])
            outputs[index] = self._hidden = output_gate * np.tanh(self._cell)
        return outputs

    def sounding(self, scores: Floats) -> Mask:
        return (scores > _OFFSET) & mask_of(runs(scores > _ONSET) + np.array([-1, _REACH]), len(scores))


@cache
def _weights() -> dict[str, Floats]:
    package = find_spec("silero_vad")
    if package is None or package.origin is None:
        raise OptionError(f"vad silero needs Silero's package: {_INSTALL}")
    # Its own loader imports PyTorch, and it has no public name for this file: hence the cap on its version.
    path = Path(package.origin).with_name("data") / "silero_vad_16k.safetensors"
    tensors = read_table(path)[0] if path.is_file() else {}
    if tensors.keys() != _NEEDED:
        raise ModelError(f"{path}: this is not the network of silero-vad 6.3; {_INSTALL}")
    return {name: tensor.read() for name, tensor in tensors.items()}


def _slide(x: Floats, width: int, hop: int) -> Floats:
    """Return windows along the second axis, as a new last one."""
    return np.lib.stride_tricks.sliding_window_view(x, width, axis=1)[:, ::hop]


def _sigmoid(x: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x), np.float32)
