"""Which of a window's positions the encoder computes.

Whisper always takes 30 s, and fails if the padding after a short clip is simply cut off. But what the
encoder makes of that padding hardly depends on the clip. So it is computed once for each model, and a
thinned window computes only its own sound and attends to those stored positions. The nearest
relatives are a prefix cache with attention sinks, and the proportional attention of token merging.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stapes.ops import Floats, Indices, Tensor
from stapes.units import FRAME_WIDTH, SAMPLES_PER_FRAME

COMPUTED_AFTER_SOUND = 12


class Padding(NamedTuple):
    """A model's stored padding: about a hundred entries, each standing for one or several positions."""

    states: Sequence[Tensor]
    """(entries, width): each encoder layer's keys and values, and last the encoder's output."""
    owners: Indices
    """The entry for each position, or -1. Entries are in the order of their last positions."""


class AudioLayout(NamedTuple):
    sources: Indices
    """The output of the convolution stem that each computed position starts from."""
    positions: Indices
    padding: Sequence[Tensor] | None = None
    """The stored states that follow the computed positions."""
    bias: Floats | None = None
    """For attention to both: the logarithm of the number of positions that each stands for."""
    owners: Indices | None = None
    """With `padding`: the position of the output that stands for each frame after the computed ones."""

    @property
    def position_of_frame(self) -> Indices:
        """For each 20 ms frame of the window, the position of the encoder's output that stands for it."""
        return self.positions if self.owners is None else np.concatenate([self.positions, self.owners])


def stem_length(samples: int, n_audio_ctx: int) -> int:
    """Return how many positions the stem must compute: those with sound, one of padding, and the edge."""
    sounding_frames = -(-(samples + FRAME_WIDTH // 2) // SAMPLES_PER_FRAME)
    sounding_positions = -(-(sounding_frames + 2) // 2)  # the two filters reach two frames back
    return min(n_audio_ctx, sounding_positions + 2)


def lay_out(stem: int, n_audio_ctx: int, padding: Padding | None = None) -> AudioLayout:
    """Lay a window out from a stem of `stem` positions. Without stored padding it is exact."""
    positions = np.arange(n_audio_ctx, dtype=np.int32)
    sources = np.minimum(positions, stem - 2)
    sources[-1] = stem - 1
    if padding is None or stem + COMPUTED_AFTER_SOUND >= n_audio_ctx:
        return AudioLayout(sources, positions)
    computed = max(stem + COMPUTED_AFTER_SOUND, int(np.count_nonzero(padding.owners < 0)))
    first = int(padding.owners[computed:].min())
    counts = np.concatenate([np.ones(computed), np.bincount(padding.owners[computed:] - first)])
    states = [state[first:] for state in padding.states]
    bias, owners = np.log(counts, dtype=np.float32), padding.owners[computed:] - first + computed
    return AudioLayout(sources[:computed], positions[:computed], states, bias, owners)
