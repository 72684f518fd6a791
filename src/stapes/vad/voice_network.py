"""A small temporal convolutional network that tells speech from other sounds, whatever model transcribes.

`benchmarks/fit_voice.py` trains it. It is an ensemble, with a member for each fold of the data, and has two
heads: one for speech, and a wary one for any sound that may hold a voice, however faint or musical.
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
VOICELESS = -2.0
"""The log-odds of any voice, below which a sound is clearly without one."""
_SPEECH, _ANY_VOICE = range(2)  # the heads
_BLOCK = 2 * SAMPLE_RATE  # as long as the cuts that it was trained on


def voice_log_odds(samples: Floats, enough: float = math.inf) -> float:
    """Return the log-odds that there is speech anywhere in a sound, or `enough` as soon as they reach it."""
    for members in member_log_odds(samples):
        if (log_odds := float(members.mean())) >= enough:
            return enough
    return log_odds


def member_log_odds(samples: Floats) -> Iterator[Floats]:
    """Yield each member's log of the mean odds over the sound. It grows with each block that is added."""
    blocks = _blocks(samples)
    for total in accumulate(map(_forward, blocks), np.logaddexp):
        yield total[:, _SPEECH] - math.log(len(blocks))


def is_voiceless(samples: Floats) -> bool:
    """Return whether every block of a sound is clearly without a voice. Music is not, as it may be a song."""
    return all(members.mean() < VOICELESS for members in any_voice_log_odds(samples))


def any_voice_log_odds(samples: Floats) -> Iterator[Floats]:
    """Yield for each block each member's log-odds that it may hold a voice."""
    return (_forward(block)[:, _ANY_VOICE] for block in _blocks(samples))


def _blocks(samples: Floats) -> list[Floats]:
    """Divide a sound into blocks, the loudest first, as that is likeliest to settle what it is."""
    blocks = np.array_split(samples, max(1, math.ceil(len(samples) / _BLOCK)))
    return sorted(blocks, key=lambda block: -np.square(block[::8]).sum())


def _forward(samples: Floats) -> Floats:
    """Return the log-odds for a block, as (members, heads)."""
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
        if index + 1 < len(TAPS):
            x = np.asarray(np.maximum(y, 0) + (x if index else 0), np.float32)
    return np.asarray(np.logaddexp.reduce(y, axis=1) - np.log(frames), np.float32)


@cache
def _weights() -> dict[str, Floats]:
    members = np.load(WEIGHTS)
    return {name: members[name].astype(np.float32) for name in members.dtype.names}
