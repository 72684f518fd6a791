"""Names the speakers whose voices match samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stapes.diarization.clusters import Clusters
from stapes.ops import Floats

MATCH = 0.7
"""The similarity that a name needs. A wrong name is worse than a number, and strangers can reach 0.6."""


class Voice(NamedTuple):
    """What a person sounds like, from `Diarizer.voice`."""

    name: str
    embedding: Floats


def match_voices(speakers: Clusters, voices: Sequence[Voice]) -> dict[int, str]:
    """Return the names of those who match, the best matches first. No two speakers get one name."""
    if not voices:
        return {}
    similarities = speakers.voices() @ np.stack([voice.embedding for voice in voices]).T
    names: dict[int, str] = {}
    for speaker, index in sorted(
        np.argwhere(similarities > MATCH).tolist(), key=lambda at: -similarities[*at]
    ):
        if speaker not in names and voices[index].name not in names.values():
            names[speaker] = voices[index].name
    return names
