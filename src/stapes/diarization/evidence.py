"""Runs both networks over a stream, and keeps all that clustering needs, which is some 12 MB an hour."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.diarization.campplus import EMBEDDING_SIZE
from stapes.diarization.chunks import Chunk, Chunker
from stapes.diarization.fbank import N_MELS
from stapes.diarization.pyannet import POWERSET
from stapes.diarization.segmentation import FRAME_S, Stride, Strider
from stapes.ops import Floats, Indices

_CELL_FRAMES = 0.4 / FRAME_S
_CERTAIN = 0.85
_BATCH_FRAMES = round(20 / FRAME_S)


class Evidence(NamedTuple):
    """The embedding network hears a chunk, and gives an embedding for each of its cells of about 0.4 s.

    A chunk's own is their sum. The cells find the changes of speaker that the windows missed.
    """

    activities: list[NDArray[np.uint8]]
    """For each window, (frames, 3): the probability that each of its speakers talks, out of 255."""
    counts: NDArray[np.int8]
    """How many people speak in each frame."""
    is_certain: NDArray[np.bool_]
    """Whether the windows are sure that someone does."""
    cell_of: Indices
    """The cell that holds each frame, or -1."""
    embeddings: Floats
    """For each cell, as are the rest."""
    spectra: Floats
    """The mean of the log filter bank."""
    chunk_of: Indices
    durations_s: Floats
    is_overlap: NDArray[np.bool_]


class Gatherer:
    """Takes a stream block by block, so that its reader can attend to other work in between."""

    def __init__(
        self,
        segment: Callable[[list[Floats]], Floats],
        embed: Callable[[list[Floats], list[int]], tuple[Floats, Floats]],
    ) -> None:
        """`segment` takes the samples of windows, and `embed` those of chunks and their counts of cells.

        `embed` returns the cells' embeddings and spectra.
        """
        self._strider, self._chunker, self._embed = Strider(segment), Chunker(), embed
        self._activities: list[NDArray[np.uint8]] = []
        self._counts = [np.empty(0, np.int8)]
        self._is_certain = [np.empty(0, bool)]
        self._waiting: list[Chunk] = []
        self._cells: list[list[Indices]] = []
        self._embeddings = [np.empty((0, EMBEDDING_SIZE), np.float32)]
        self._spectra = [np.empty((0, N_MELS), np.float32)]

    def feed(self, block: Floats) -> None:
        self._add(self._strider.feed(block))

    def finish(self) -> Evidence:
        self._add(self._strider.finish())
        self._waiting += self._chunker.finish()
        self._embed_waiting()
        counts = np.concatenate(self._counts)
        cells = [frames for chunk in self._cells for frames in chunk]
        cell_of = np.full(len(counts), -1, np.int32)
        for index, frames in enumerate(cells):
            cell_of[frames] = index
        return Evidence(
            self._activities,
            counts,
            np.concatenate(self._is_certain),
            cell_of,
            np.concatenate(self._embeddings),
            np.concatenate(self._spectra),
            np.arange(len(self._cells), dtype=np.int32).repeat([len(chunk) for chunk in self._cells]),
            np.array([len(frames) * FRAME_S for frames in cells], np.float32),
            np.array([counts[frames[0]] > 1 for frames in cells], bool),
        )

    def gather(self, blocks: Iterable[Floats]) -> Evidence:
        for block in blocks:
            self.feed(block)
        return self.finish()

    def _add(self, strides: Iterable[Stride]) -> None:
        for stride in strides:
            if stride.window is not None:
                self._activities.append(np.rint(255 * stride.window @ POWERSET).astype(np.uint8))
            self._counts.append(stride.counts)
            self._is_certain.append(stride.at_least(1) > _CERTAIN)
            self._waiting += self._chunker.feed(stride)
            if sum(len(chunk.frames) for chunk in self._waiting) >= _BATCH_FRAMES:
                self._embed_waiting()

    def _embed_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting:
            parts = [max(1, round(len(chunk.frames) / _CELL_FRAMES)) for chunk in waiting]
            embeddings, spectra = self._embed([chunk.samples for chunk in waiting], parts)
            self._embeddings.append(embeddings)
            self._spectra.append(spectra)
            self._cells.extend(map(np.array_split, (chunk.frames for chunk in waiting), parts))
