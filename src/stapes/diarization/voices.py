"""Names the speakers whose voices match samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stapes.diarization.clusters import Clusters
from stapes.ops import Floats

MATCH, TELEPHONE_MATCH = 0.7, 0.9
"""The similarity that a name needs, and what it needs if both voices have only a telephone's band.

A wrong name is worse than a number, so each is about the most that a stranger reaches.
"""


class Voice(NamedTuple):
    """What a person sounds like, from `Diarizer.voice`."""

    name: str
    embedding: Floats
    narrowness: float = 0.0
    """The share of the sample that has only a telephone's band."""


def match_voices(speakers: Clusters, voices: Sequence[Voice]) -> dict[int, str]:
    """Return the names of those who match, the best matches first. No two speakers get one name."""
    if not voices:
        return {}
    narrow = np.outer(speakers.narrowness, [voice.narrowness for voice in voices])
    similarities = speakers.voices() @ np.stack([voice.embedding for voice in voices]).T
    margins = similarities - (MATCH + (TELEPHONE_MATCH - MATCH) * narrow)
    names: dict[int, str] = {}
    for speaker, index in sorted(np.argwhere(margins > 0).tolist(), key=lambda at: -margins[*at]):
        if speaker not in names and voices[index].name not in names.values():
            names[speaker] = voices[index].name
    return names
