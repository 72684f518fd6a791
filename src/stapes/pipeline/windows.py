"""Cutting a recording into windows, at its pauses."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stapes.ops import Floats
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION
from stapes.vad.energy import loud_positions, powers
from stapes.vad.masks import Mask

# A cut lies in this part of a full window. Whisper leaves out a phrase that runs into the very end.
_EARLIEST_CUT, _LATEST_CUT = 0.55, 0.97
# The audio that must follow a cut, so that the last window is never a scrap without context.
_LEAST_REMAINDER = 0.1
# Quiet is measured over this many steps of 20 ms, so a pause between sentences beats a stop in a word.
_PAUSE_STEPS = 31
_CUT_STEPS = 9


class Piece(NamedTuple):
    """From this offset on, a window's samples come from that sample of the recording."""

    offset: int
    first_sample: int


@dataclass(frozen=True, eq=False)
class Window:
    """Up to 30 s for the model, perhaps joined from pieces with silence taken out between them."""

    samples: Floats
    pieces: tuple[Piece, ...]

    @property
    def duration_s(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def positions(self) -> int:
        return -(-len(self.samples) // SAMPLES_PER_POSITION)

    @cached_property
    def loud(self) -> Mask:
        """For each position, whether it is more than a pause."""
        return loud_positions(self.samples)

    def piece_at(self, offset_s: float) -> int:
        return max(0, bisect_right(self.pieces, offset_s * SAMPLE_RATE, key=lambda piece: piece.offset) - 1)

    def clock(self, offset_s: float, piece: int | None = None) -> float:
        """Return the recording's time at an offset into the window, held within one piece."""
        piece = self.piece_at(offset_s) if piece is None else piece
        begin, first_sample = self.pieces[piece]
        end = self.pieces[piece + 1].offset if piece + 1 < len(self.pieces) else len(self.samples)
        return round((first_sample + min(max(offset_s * SAMPLE_RATE, begin), end) - begin) / SAMPLE_RATE, 3)

    def split(self, count: int) -> tuple["Window", "Window"]:
        """Return the first `count` samples, and the rest."""
        offset, first_sample = [piece for piece in self.pieces if piece.offset <= count][-1]
        later = (
            Piece(piece.offset - count, piece.first_sample) for piece in self.pieces if piece.offset > count
        )
        return (
            Window(self.samples[:count], tuple(piece for piece in self.pieces if piece.offset < count)),
            Window(self.samples[count:], (Piece(0, first_sample + count - offset), *later)),
        )

    def part(self, begin: int, end: int) -> "Window":
        """Return the part from one of the encoder's positions to another."""
        return self.split(end * SAMPLES_PER_POSITION)[0].split(begin * SAMPLES_PER_POSITION)[1]


class WindowCutter:
    """Takes stretches of samples and gives windows, which do not depend on how the stretches were divided."""

    def __init__(self, window_samples: int) -> None:
        self._size = window_samples
        self._blocks: list[Floats] = []
        self._pieces: list[Piece] = []
        self._held = 0

    def feed(self, first_sample: int, samples: Floats) -> list[Window]:
        if (
            not self._pieces
            or self._pieces[-1].first_sample + self._held - self._pieces[-1].offset != first_sample
        ):
            self._pieces.append(Piece(self._held, first_sample))
        self._blocks.append(samples)
        self._held += len(samples)
        return self._cut_while_over(round(self._size * (_LATEST_CUT + _LEAST_REMAINDER)))

    def finish(self) -> list[Window]:
        windows = self._cut_while_over(self._size)
        return [*windows, self._joined()] if self._held else windows

    def _cut_while_over(self, limit: int) -> list[Window]:
        windows = []
        while self._held > limit:
            held, earliest = self._joined(), int(self._size * _EARLIEST_CUT)
            latest = int(min(self._size * _LATEST_CUT, self._held - self._size * _LEAST_REMAINDER))
            # No pause is longer than one that was taken out.
            seams = [piece.offset for piece in held.pieces if earliest <= piece.offset <= latest]
            window, rest = held.split(seams[-1] if seams else quietest(held.samples, earliest, latest))
            windows.append(window)
            self._blocks, self._pieces, self._held = [rest.samples], list(rest.pieces), len(rest.samples)
        return windows

    def _joined(self) -> Window:
        return Window(
            self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks), tuple(self._pieces)
        )


def quietest(samples: Floats, begin: int, end: int) -> int:
    """Return the middle of the best pause between two samples."""
    steps = max(1, (end - begin) // SAMPLES_PER_POSITION)
    frames = samples[begin : begin + steps * SAMPLES_PER_POSITION].reshape(steps, -1)
    energy = powers(frames)
    # Below the floor all quiet is alike, so that a moment of digital silence is no better than a long pause.
    loudness = np.log(energy + 1e-4 * np.sort(energy)[steps * 9 // 10] + 1e-12)

    def around(width: int) -> Floats:
        padded = np.pad(loudness, width // 2, constant_values=loudness.max())
        return np.convolve(padded, np.full(width, 1 / width), mode="valid")

    score = around(_PAUSE_STEPS) + 0.5 * around(_CUT_STEPS)
    latest_best = steps - 1 - int(score[::-1].argmin())
    return begin + latest_best * SAMPLES_PER_POSITION
