"""Loop recovery. Whisper cannot count: in a shorter window a loop goes away, and real repetition stays."""

import re
from collections.abc import Sequence
from itertools import accumulate, groupby

import numpy as np

from stapes.pipeline.windows import Window, quietest
from stapes.units import SAMPLES_PER_POSITION
from stapes.vad.masks import bridge, runs, without_short

TRUSTED_REPEATS = 4
"""The longest run of one word that the model counts rightly."""

_SHORTEST_DIVISIBLE_S = 3.0
_LONGEST_STOP, _SHORTEST_WORD = 8, 5  # positions
_SAME_LENGTH = 1.4


def longest_run(text: str) -> int:
    """Return the most times that one word comes in a row."""
    return max((len(list(run)) for _, run in groupby(re.findall(r"\w+", text.lower()))), default=0)


def surplus_repeats(
    tokens: Sequence[bytes], spans: Sequence[tuple[int, int]], window: Window, most_repeats: int
) -> list[tuple[int, int]] | None:
    """Count each run of over `most_repeats` words by the separate sounds that it lies on.

    Return the ranges of tokens that are too many, or None if the sounds do not tell.
    """
    sounds = runs(without_short(bridge(window.loud, _LONGEST_STOP), _SHORTEST_WORD))
    words, surplus = _words(tokens), []
    # The sounds that each word lies on, as a range of their indices.
    firsts = (sounds[:, 1] - _SHORTEST_WORD).searchsorted([spans[first][0] for _, first, _ in words]).tolist()
    ends = (sounds[:, 0] + _SHORTEST_WORD).searchsorted([spans[last][1] for _, _, last in words]).tolist()
    for _, run in groupby(range(len(words)), key=lambda at: words[at][0]):
        if len(repeats := list(run)) <= most_repeats:
            continue
        first, last = repeats[0], repeats[-1]
        lengths = np.diff(sounds[firsts[first] : ends[last]])
        free = [*firsts, len(sounds)][last + 1] - [0, *ends][first]  # the sounds that no other word has
        extra = len(repeats) - free
        if len(lengths) != free or not 0 <= extra < free / 2:
            return None
        if extra and lengths.max() > _SAME_LENGTH * lengths.min():  # one of them may be two words
            return None
        surplus.append((words[first + 1][1], words[first + 1 + extra][1]))
    return surplus


def _words(tokens: Sequence[bytes]) -> list[tuple[str, int, int]]:
    """Return each word in small letters, with the indices of its first token and its last."""
    # By the byte, as a token may hold part of a character.
    owners = [at for at, token in enumerate(tokens) for _ in token]
    text = b"".join(tokens).decode(errors="surrogateescape")
    offsets = [0, *accumulate(len(character.encode(errors="surrogateescape")) for character in text)]
    return [
        (word[0].lower(), owners[offsets[word.start()]], owners[offsets[word.end()] - 1])
        for word in re.finditer(r"\w+", text)
    ]


def halves(window: Window) -> tuple[Window, ...]:
    """Divide a window at its best pause that is not near an end. Without one, the result is empty."""
    if window.duration_s < _SHORTEST_DIVISIBLE_S:
        return ()
    cut = quietest(window.samples, len(window.samples) // 4, len(window.samples) * 3 // 4)
    middle = cut // SAMPLES_PER_POSITION
    return () if window.loud[middle - 1 : middle + 2].all() else window.split(cut)
