"""Which rows each step trains on, and in which windows. All of it follows from the seed and the step."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from stapes.datasets.rows import MAX_ROW_S, Row
from stapes.train.examples import Example, ExampleBuilder
from stapes.train.options import Tuning

_JOIN_SHARE = 0.4
_FULL_WINDOW_SHARE = 0.03  # of the batches: these also have a window with no silence at its end
_MOST_GAP_S = 0.8
_ORDER, _BATCH, _WINDOW = range(3)


class BatchSampler:
    def __init__(self, rows: Sequence[Row], builder: ExampleBuilder, tuning: Tuning, per_epoch: int) -> None:
        self._rows, self._builder, self._tuning = rows, builder, tuning
        self.per_epoch = per_epoch
        self._shuffled = lru_cache(2)(self._shuffle)

    def number(self, step: int) -> int:
        """Return a step's batch number. With a cached encoder, later epochs shuffle the first's batches."""
        epoch, place = divmod(step, self.per_epoch)
        if not (self._tuning.caches and epoch):
            return step
        return int(self._random(_ORDER, epoch).permutation(self.per_epoch)[place])

    def examples(self, number: int, share: slice) -> list[Example]:
        """Return one process's share of a batch's windows."""
        examples = []
        for index, rows in list(enumerate(self._windows(number)))[share]:
            random = self._random(_WINDOW, number, index)
            other = self._rows[int(random.integers(len(self._rows)))]
            before = other.text if other.language == rows[0].language else ""
            examples.append(self._builder.augmented(rows, before, random))
        return examples

    def _windows(self, number: int) -> list[list[Row]]:
        """Group a batch's rows into windows. Some are joined, or the model would learn to stop at a pause."""
        epoch, place = divmod(number, self.per_epoch)
        random = self._random(_BATCH, number)
        fill = random.random() < _FULL_WINDOW_SHARE
        windows: list[list[Row]] = []
        for index in self._shuffled(epoch)[place :: self.per_epoch]:
            row = self._rows[index]
            joins = windows and (fill or random.random() < _JOIN_SHARE)
            if (
                joins
                and self._go_together([*windows[-1], row])
                and _seconds([*windows[-1], row]) <= MAX_ROW_S
            ):
                windows[-1].append(row)
            else:
                windows.append([row])
        for index in random.integers(len(self._rows), size=32 if fill else 0):
            if _seconds(windows[-1]) <= MAX_ROW_S and self._go_together([*windows[-1], self._rows[index]]):
                windows[-1].append(self._rows[index])
        return windows

    def _go_together(self, rows: Sequence[Row]) -> bool:
        return len({row.language for row in rows}) == 1 and self._builder.fits(rows)

    def _shuffle(self, epoch: int) -> Sequence[int]:
        return list(self._random(_ORDER, epoch).permutation(len(self._rows)))

    def _random(self, *place: int) -> np.random.Generator:
        return np.random.default_rng([self._tuning.seed, *place])


def _seconds(rows: Sequence[Row]) -> float:
    return sum(row.duration_s + _MOST_GAP_S for row in rows)
