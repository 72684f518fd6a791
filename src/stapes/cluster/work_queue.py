"""The recordings that wait: longest first, with short ones together so that they share a worker's batches."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from stapes.audio import describe_audio
from stapes.cluster.file_transfer import InputFile
from stapes.errors import AudioError
from stapes.util.storage import Url, as_audio

MAX_TRIES = 3
READERS = 16  # threads that look into files, as each waits for a disk or a store

_FULL_BATCH_S = 240  # the eight windows that an engine has in flight
_MAX_BATCH_FILES = 32
# Of a larger archive only the largest files are opened for their length, as those decide when the run ends.
_MAX_MEASURED = 2000
_USUAL_BYTES_PER_S = 16_000


@dataclass(eq=False)
class WorkItem:
    number: int
    """Its place among the recordings that were given."""
    files: tuple[InputFile, ...]
    seconds: float = 0.0
    tries: int = 0


class WorkQueue:
    def __init__(self, items: Sequence[WorkItem]) -> None:
        for item in items:
            item.seconds = sum(file.stamp.size or 0 for file in item.files) / _USUAL_BYTES_PER_S
        with ThreadPoolExecutor(READERS) as readers:
            list(readers.map(_measure, _longest_first(items)[:_MAX_MEASURED]))
        self._waiting = deque(_longest_first(items))
        self.total_s = self._waiting_s = sum(item.seconds for item in items)

    def __len__(self) -> int:
        return len(self._waiting)

    def take(self, workers: int) -> list[WorkItem]:
        """Return the next batch. Batches shrink towards the end, so that the workers finish together."""
        room_s = min(_FULL_BATCH_S, self._waiting_s / (2 * workers))
        batch: list[WorkItem] = []
        while self._waiting and len(batch) < _MAX_BATCH_FILES:
            item = self._waiting[0]
            # After a failure each goes alone, so that one file which kills its worker takes no other with it.
            if batch and (item.seconds > room_s or item.tries or batch[0].tries):
                break
            batch.append(self._waiting.popleft())
            room_s -= item.seconds
            self._waiting_s -= item.seconds
        for item in batch:
            item.tries += 1
        return batch

    def retry(self, item: WorkItem) -> bool:
        """Put an item first in the queue, unless it has had its tries, and return whether it was."""
        if item.tries < MAX_TRIES:
            self._waiting.appendleft(item)
            self._waiting_s += item.seconds
        return item.tries < MAX_TRIES


def _longest_first(items: Sequence[WorkItem]) -> list[WorkItem]:
    return sorted(items, key=lambda item: -item.seconds)


def _measure(item: WorkItem) -> None:
    """Read an item's length from its header, since an hour is 10 MB of Opus, or 10 GB of video."""
    if any(isinstance(file.address, Url) and file.address.is_web for file in item.files):
        return  # it would be fetched whole
    with suppress(AudioError):  # reported in its turn
        lengths = [describe_audio(as_audio(file.address)).duration_s or 0 for file in item.files]
        item.seconds = sum(lengths) or item.seconds
