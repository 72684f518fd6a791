"""Telling which copy of a text is the original, in a JSON transcript that has no checksums.

Each segment has its window's `compression_ratio`: the length of the text over its length under zlib. Most
edits change that, so it serves as a weak checksum in the files of openai-whisper and stapes 0.1.0.
"""

import math
from collections.abc import Sequence
from itertools import groupby

from stapes.results import Segment, checksum, compression_ratio
from stapes.writers.word_times import divided_like


def inferred_checksums(
    segments: Sequence[Segment], timed: Sequence[str], whole: str | None
) -> list[str | None]:
    """Return the checksum of each segment's original text, or None where the ratio does not single it out.

    `timed` holds the text of each segment's words, and `whole` the top-level text if it differs from theirs.
    """
    texts = [segment.text for segment in segments]
    parts = divided_like(texts, " " * texts[0].startswith(" ") + whole) if whole and texts else texts
    sums: list[str | None] = []
    for ratio, window in groupby(segments, key=lambda segment: segment.compression_ratio):
        rows = slice(len(sums), len(sums) + len(list(window)))
        fitting = {
            tuple(map(checksum, copy[rows]))
            for copy in (texts, timed, parts)
            if math.isclose(
                compression_ratio("".join(copy[rows]).encode(errors="replace")), ratio, rel_tol=1e-6
            )
        }
        sums += fitting.pop() if len(fitting) == 1 else [None] * len(texts[rows])
    return [
        None if _has_more_at_an_end(part, text) else one
        for one, part, text in zip(sums, parts, texts, strict=True)
    ]


def _has_more_at_an_end(part: str, text: str) -> bool:
    """Return whether the top-level text may hold a segment that was deleted beside this one."""
    part, text = part.strip(), text.strip()
    return part != text and (part.startswith(text) or part.endswith(text))
