"""Cutting a recording into windows, at its pauses."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stapes.ops import Floats
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION
from stapes.vad.energy import above_noise, above_pauses, levels_db, loud_positions, powers
from stapes.vad.masks import Mask

# A cut lies in this part of a full window. Whisper often leaves out a phrase that ends later.
_EARLIEST_CUT, _LATEST_CUT = 0.55, 0.88
# Quiet is measured over this many steps of 20 ms, so a pause between sentences beats a stop in a word.
_PAUSE_STEPS = 31
_CUT_STEPS = 9
# A window that overlaps the last begins this far before the end of its speech, in shares of a full window.
_LONGEST_OVERLAP, _SHORTEST_OVERLAP = 0.075, 0.025
# At a pause of a second, an overlap was found to mend no more than it spoils.
_CLEAR_PAUSE = 1 / 30


class Piece(NamedTuple):
    """From this offset on, a window's samples come from that sample of the recording."""

    offset: int
    first_sample: int


@dataclass(frozen=True, eq=False)
class Window:
    """Up to 30 s for the model, perhaps joined from pieces with silence taken out between them."""

    samples: Floats
    pieces: tuple[Piece, ...]
    lead: int = 0
    """How many of its first samples the window before it has too."""
    trail: int = 0
    """How many of its last samples the window after it has too."""

    @property
    def duration_s(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def positions(self) -> int:
        return -(-len(self.samples) // SAMPLES_PER_POSITION)

    @cached_property
    def levels(self) -> Floats:
        """The level of each position, in decibels."""
        return levels_db(self.samples, SAMPLES_PER_POSITION)

    @cached_property
    def loud(self) -> Mask:
        """For each position, whether it is more than a pause."""
        return above_pauses(self.levels)

    @cached_property
    def audible(self) -> Mask:
        """For each position, whether a word could lie on it. A check that deletes text goes by this."""
        return above_noise(self.levels)

    @property
    def lead_positions(self) -> int:
        return self.lead // SAMPLES_PER_POSITION

    def piece_at(self, offset_s: float) -> int:
        return max(0, bisect_right(self.pieces, offset_s * SAMPLE_RATE, key=lambda piece: piece.offset) - 1)

    def clock(self, offset_s: float, piece: int | None = None) -> float:
        """Return the recording's time at an offset into the window, held within one piece."""
        piece = self.piece_at(offset_s) if piece is None else piece
        begin, first_sample = self.pieces[piece]
        end = self.pieces[piece + 1].offset if piece + 1 < len(self.pieces) else len(self.samples)
        return round((first_sample + min(max(offset_s * SAMPLE_RATE, begin), end) - begin) / SAMPLE_RATE, 3)

    def silence_before(self, piece: int) -> float:
        """Return the seconds that were taken out between a piece and the one before it."""
        (offset, first_sample), (next_offset, next_sample) = self.pieces[piece - 1 : piece + 1]
        return (next_sample - first_sample - (next_offset - offset)) / SAMPLE_RATE

    def sounding(self, begin: int, end: int, first_piece: int, last_piece: int) -> tuple[int, int]:
        """Narrow a span of positions to some pieces, and to the first and the last sound, if there is any."""
        offsets = [*(piece.offset for piece in self.pieces), len(self.samples)]
        begin = max(begin, -(-offsets[first_piece] // SAMPLES_PER_POSITION))
        end = max(begin, min(end, offsets[last_piece + 1] // SAMPLES_PER_POSITION))
        loud = np.flatnonzero(self.loud[begin:end])
        return (begin + int(loud[0]), begin + int(loud[-1]) + 1) if len(loud) else (begin, end)

    def split(self, count: int) -> tuple["Window", "Window"]:
        """Return the first `count` samples, and the rest."""
        offset, first_sample = [piece for piece in self.pieces if piece.offset <= count][-1]
        earlier = tuple(piece for piece in self.pieces if piece.offset < count)
        first = Piece(0, first_sample + count - offset)
        later = (
            Piece(piece.offset - count, piece.first_sample) for piece in self.pieces if piece.offset > count
        )
        return (
            Window(self.samples[:count], earlier, lead=min(self.lead, count)),
            Window(self.samples[count:], (first, *later), lead=max(0, self.lead - count)),
        )

    def part(self, begin: int, end: int) -> "Window":
        """Return the part from one of the encoder's positions to another."""
        return self.split(end * SAMPLES_PER_POSITION)[0].split(begin * SAMPLES_PER_POSITION)[1]


class WindowCutter:
    """Takes stretches of samples and gives windows, which do not depend on how the stretches were divided."""

    def __init__(self, window_samples: int, *, overlap: bool = False) -> None:
        self._size, self._overlap = window_samples, overlap
        self._lead = 0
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
        return self._cut()

    def finish(self) -> list[Window]:
        return [self._joined()] if self._held else []

    def _cut(self) -> list[Window]:
        windows, earliest, latest = [], int(self._size * _EARLIEST_CUT), int(self._size * _LATEST_CUT)
        while self._held > self._size:
            held = self._joined()
            # No pause is longer than one that was taken out.
            seams = [piece.offset for piece in held.pieces if earliest <= piece.offset <= latest]
            cut = seams[-1] if seams else quietest(held.samples, earliest, latest)
            self._lead = self._shared(held, cut) if self._overlap else 0
            windows.append(replace(held.split(cut)[0], trail=self._lead))
            rest = held.split(cut - self._lead)[1]
            self._blocks, self._pieces, self._held = [rest.samples], list(rest.pieces), len(rest.samples)
        return windows

    def _shared(self, held: Window, cut: int) -> int:
        """Return how many samples before a cut the next window needs, to tell if a sentence ends there."""
        if any(piece.offset == cut for piece in held.pieces):
            return 0
        longest, shortest, pause = (
            round(self._size * share) for share in (_LONGEST_OVERLAP, _SHORTEST_OVERLAP, _CLEAR_PAUSE)
        )
        begin = cut - longest - pause
        loud = begin + SAMPLES_PER_POSITION * np.flatnonzero(
            loud_positions(held.samples[begin : cut + pause])
        )
        speech_end = int(loud[loud < cut].max(initial=begin)) + SAMPLES_PER_POSITION
        if loud[loud >= cut].min(initial=cut + pause) - speech_end >= pause:
            return 0
        return cut - quietest(held.samples, speech_end - longest, speech_end - shortest, _CUT_STEPS)

    def _joined(self) -> Window:
        samples = self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
        return Window(samples, tuple(self._pieces), self._lead)


def quietest(samples: Floats, begin: int, end: int, pause_steps: int = _PAUSE_STEPS) -> int:
    """Return the middle of the best pause between two samples."""
    steps = max(1, (end - begin) // SAMPLES_PER_POSITION)
    frames = samples[begin : begin + steps * SAMPLES_PER_POSITION].reshape(steps, -1)
    energy = powers(frames)
    # Below the floor all quiet is alike, so that a moment of digital silence is no better than a long pause.
    loudness = np.log(energy + 1e-4 * np.sort(energy)[steps * 9 // 10] + 1e-12)

    def around(width: int) -> Floats:
        padded = np.pad(loudness, width // 2, constant_values=loudness.max())
        return np.convolve(padded, np.full(width, 1 / width), mode="valid")

    score = around(pause_steps) + 0.5 * around(_CUT_STEPS)
    latest_best = steps - 1 - int(score[::-1].argmin())
    return begin + latest_best * SAMPLES_PER_POSITION
