"""Which of a window's positions the encoder computes.

Whisper always takes 30 s, and fails if the padding after a short clip is simply cut off. But a few dozen
attention sinks and a sample of the other positions can stand for all of it, if attention weighs each by
how many it stands for, as in token merging. In the small models they hardly depend on the clip, so they
are stored, like a prefix cache. In the large ones they are computed with the sound.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stapes.ops import Floats, Indices, Tensor
from stapes.units import FRAME_WIDTH, SAMPLES_PER_FRAME

# How many positions after the sound are all computed. With fewer, turbo mistakes the speech's end.
AFTER_SOUND_IF_STORED, AFTER_SOUND_IF_COMPUTED = 12, 48


class Padding(NamedTuple):
    """A model's thinned padding: about a hundred entries, each standing for one or several positions."""

    owners: Indices
    """The entry for each position, or -1. Entries are in the order of their last positions."""
    states: Sequence[Tensor] = ()
    """If they are stored, (entries, width): each layer's keys and values, and last the encoder's output."""


class AudioLayout(NamedTuple):
    sources: Indices
    """The output of the convolution stem that each computed position starts from."""
    positions: Indices
    padding: Sequence[Tensor] = ()
    """The stored states that follow the computed positions."""
    bias: Floats | None = None
    """If thinned, for attention to both: the logarithm of the number of frames that each stands for."""
    owners: Indices | None = None
    """If thinned: `position_of_frame`."""

    @property
    def position_of_frame(self) -> Indices:
        """For each 20 ms frame of the window, the position of the encoder's output that stands for it."""
        return self.positions if self.owners is None else self.owners


def stem_length(samples: int, n_audio_ctx: int) -> int:
    """Return how many positions the stem must compute: those with sound, one of padding, and the edge."""
    sounding_frames = -(-(samples + FRAME_WIDTH // 2) // SAMPLES_PER_FRAME)
    sounding_positions = -(-(sounding_frames + 2) // 2)  # the two filters reach two frames back
    return min(n_audio_ctx, sounding_positions + 2)


def lay_out(stem: int, n_audio_ctx: int, padding: Padding | None = None) -> AudioLayout:
    """Lay a window out from a stem of `stem` positions. Without `padding` it is exact."""
    positions = np.arange(n_audio_ctx, dtype=np.int32)
    sources = np.minimum(positions, stem - 2)
    sources[-1] = stem - 1
    dense = stem + (AFTER_SOUND_IF_STORED if padding and padding.states else AFTER_SOUND_IF_COMPUTED)
    if padding is None or dense >= n_audio_ctx:
        return AudioLayout(sources, positions)
    dense = max(dense, int(np.count_nonzero(padding.owners < 0)))
    first = int(padding.owners[dense:].min())
    owners = np.concatenate([positions[:dense], padding.owners[dense:] - first + dense])
    computed = positions[:dense] if padding.states else middle_positions(owners)
    bias = np.log(np.bincount(owners), dtype=np.float32)
    return AudioLayout(sources[computed], computed, [one[first:] for one in padding.states], bias, owners)


def middle_positions(owners: Indices) -> Indices:
    """Return the middle one of each entry's positions."""
    counts = np.bincount(owners + 1)  # the first is of those that have no entry
    middles = (np.cumsum(counts) - counts + counts // 2)[1:]
    return np.argsort(owners, kind="stable")[middles].astype(np.int32)
