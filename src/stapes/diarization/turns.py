"""From the speakers of each frame to turns."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.diarization.assignment import NOBODY
from stapes.diarization.segmentation import FIRST_SAMPLE, FRAME_S
from stapes.units import SAMPLE_RATE
from stapes.vad.masks import bridge, runs

LONGEST_PAUSE_S = 0.3
"""A turn goes on over a pause of up to this."""
SHORTEST_TURN_S = 0.15


class SpeakerTurn(NamedTuple):
    """A stretch of one person's speech, in seconds. It may overlap another's."""

    start: float
    end: float
    speaker: int
    """From 0, in the order in which people first speak."""
    name: str | None = None
    """That of the known voice which this speaker matched."""


def speaker_turns(labels: NDArray[np.int32], names: Mapping[int, str]) -> list[SpeakerTurn]:
    """Return the turns in order. `labels` is (frames, 2), and `names` goes by those labels."""
    spans = sorted(
        (begin, end, label)
        for label in range(labels.max(initial=NOBODY) + 1)
        for begin, end in runs(
            bridge((labels == label).any(axis=1), round(LONGEST_PAUSE_S / FRAME_S))
        ).tolist()
        if (end - begin) * FRAME_S >= SHORTEST_TURN_S
    )
    numbers = {label: number for number, label in enumerate(dict.fromkeys(label for *_, label in spans))}
    return [
        SpeakerTurn(_time_s(begin), _time_s(end), numbers[label], names.get(label))
        for begin, end, label in spans
    ]


def _time_s(frame: int) -> float:
    return round(FIRST_SAMPLE / SAMPLE_RATE + frame * FRAME_S, 3)
