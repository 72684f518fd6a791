"""A small temporal convolutional network that tells speech from other sounds, whatever model transcribes.

`benchmarks/fit_voice.py` trains it. It is an ensemble, with a member for each fold of the data.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, count
from pathlib import Path

import numpy as np

from stapes.ops import Floats
from stapes.units import SAMPLE_RATE
from stapes.vad.voice import voice_features

WEIGHTS = Path(__file__).with_name("voice_network.npy")
TAPS = ((-2, -1, 0, 1, 2), (-3, 0, 3), (-9, 0, 9), (0,))
"""For each layer, the frames that it reads, counted from its own. Together they span 0.6 s."""
_BLOCK = 2 * SAMPLE_RATE  # as long as the cuts that it was trained on


def voice_log_odds(samples: Floats, enough: float = math.inf) -> float:
    """Return the log-odds that there is speech anywhere in a sound, or `enough` as soon as they reach it."""
    for members in member_log_odds(samples):
        if (log_odds := float(members.mean())) >= enough:
            return enough
    return log_odds


def member_log_odds(samples: Floats) -> Iterator[Floats]:
    """Yield each member's log of the mean odds over the sound. It grows with each block that is added."""
    blocks = np.array_split(samples, max(1, math.ceil(len(samples) / _BLOCK)))
    blocks.sort(key=lambda block: -np.square(block[::8]).sum())  # the loudest is likeliest to settle it
    for total in accumulate(map(_forward, blocks), np.logaddexp):
        yield total - math.log(len(blocks))


def _forward(samples: Floats) -> Floats:
    weights, x = _weights(), voice_features(samples)[None]
    for index, taps in enumerate(TAPS):
        reach, frames = max(taps), x.shape[1]
        padded = np.zeros((len(x), frames + 2 * reach, x.shape[2]), np.float32)
        padded[:, reach : reach + frames] = x
        # A product for each tap is small enough that BLAS wakes no threads to compete with the engine's.
        width = x.shape[2]
        y = weights[f"bias{index}"][:, None] + sum(
            padded[:, reach + tap :][:, :frames] @ weights[f"weight{index}"][:, row : row + width]
            for row, tap in zip(count(0, width), taps)
        )
        x = np.asarray(np.maximum(y, 0) + (x if index else 0), np.float32)
    return np.asarray(np.logaddexp.reduce(y[..., 0], axis=1) - np.log(frames), np.float32)


@cache
def _weights() -> dict[str, Floats]:
    members = np.load(WEIGHTS)
    return {name: members[name].astype(np.float32) for name in members.dtype.names}
