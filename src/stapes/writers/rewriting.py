"""Writing a `Result`, which does not say what recording it is of.

So a file in its way is kept, unless this process wrote it from the same transcript, or from the beginning
of it: a program may save a live transcript again and again as it grows.
"""

from pathlib import Path
from typing import NamedTuple

from stapes.results import Result
from stapes.writers.destination import put

_MOST_FILES_NOTED = 256


class _Written(NamedTuple):
    digest: str | None
    length: int
    words_hash: int


_written: dict[Path, _Written] = {}


def put_result(path: Path, result: Result, data: bytes) -> None:
    words = "".join(f"\n{segment.start} {segment.text}" for segment in result.segments)
    last = _written.pop(path, None)
    previous = last.digest if last and hash(words[: last.length]) == last.words_hash else None
    _written[path] = _Written(put(path, data, previous=previous), len(words), hash(words))
    for oldest in list(_written)[:-_MOST_FILES_NOTED]:
        _written.pop(oldest, None)
