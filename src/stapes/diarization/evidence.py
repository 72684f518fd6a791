"""Runs both networks over a stream, and keeps all that clustering needs, which is some 10 MB an hour."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.diarization.campplus import EMBEDDING_SIZE
from stapes.diarization.chunks import Chunk, Chunker
from stapes.diarization.pyannet import POWERSET
from stapes.diarization.segmentation import FRAME_S, OVERLAPS, strides
from stapes.ops import Floats, Indices

_CELL_FRAMES = 0.4 / FRAME_S
_BATCH_FRAMES = round(20 / FRAME_S)


class Evidence(NamedTuple):
    """The embedding network hears a chunk, and gives an embedding for each of its cells of about 0.4 s.

    A chunk's own is their sum. The cells find the changes of speaker that the windows missed.
    """

    activities: list[NDArray[np.uint8]]
    """For each window, (frames, 3): the probability that each of its speakers talks, out of 255."""
    counts: NDArray[np.int8]
    """How many people speak in each frame."""
    cell_of: Indices
    """The cell that holds each frame, or -1."""
    embeddings: Floats
    """For each cell, as are the rest."""
    chunk_of: Indices
    durations_s: Floats
    is_overlap: NDArray[np.bool_]


def gather_evidence(
    blocks: Iterable[Floats],
    segment: Callable[[list[Floats]], Floats],
    embed: Callable[[list[Floats], list[int]], Floats],
    progress: Callable[[float], None] | None = None,
) -> Evidence:
    """`segment` takes the samples of windows. `embed` takes those of chunks, and how many cells each has."""
    activities, counts = [], [np.empty(0, np.int8)]
    chunker, waiting = Chunker(), list[Chunk]()
    cells: list[list[Indices]] = []
    embeddings = [np.empty((0, EMBEDDING_SIZE), np.float32)]

    def embed_waiting() -> None:
        if waiting:
            parts = [max(1, round(len(chunk.frames) / _CELL_FRAMES)) for chunk in waiting]
            embeddings.append(embed([chunk.samples for chunk in waiting], parts))
            cells.extend(map(np.array_split, (chunk.frames for chunk in waiting), parts))
            waiting.clear()

    n_frames = 0
    for index, stride in enumerate(strides(blocks, segment), 1):
        if stride.window is not None:
            activities.append(np.rint(255 * stride.window @ POWERSET).astype(np.uint8))
        counts.append(stride.counts)
        n_frames += len(counts[-1])
        waiting += chunker.feed(stride)
        if sum(len(chunk.frames) for chunk in waiting) >= _BATCH_FRAMES:
            embed_waiting()
        if progress and index % OVERLAPS == 0:
            progress(n_frames * FRAME_S)
    waiting += chunker.finish()
    embed_waiting()

    all_counts, cell_of = np.concatenate(counts), np.full(n_frames, -1, np.int32)
    all_cells = [frames for chunk in cells for frames in chunk]
    for index, frames in enumerate(all_cells):
        cell_of[frames] = index
    return Evidence(
        activities,
        all_counts,
        cell_of,
        np.concatenate(embeddings),
        np.arange(len(cells), dtype=np.int32).repeat([len(chunk) for chunk in cells]),
        np.array([len(frames) * FRAME_S for frames in all_cells], np.float32),
        np.array([all_counts[frames[0]] > 1 for frames in all_cells], bool),
    )
