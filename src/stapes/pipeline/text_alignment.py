"""Timing a script by aligning its letters with the model's hypothesis, in place of forced alignment."""

import dataclasses
import re
import unicodedata
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.errors import AudioError
from stapes.results import Result, Segment, Word
from stapes.util.notices import notify
from stapes.util.scripts import is_unspaced

# Long runs of letters are matched first, as they cannot match by chance. Shorter ones fill what is left.
_RUN_LENGTHS = (24, 8, 3, 1)
_CHANCE_MATCHES = 40  # short runs are not looked for in a stretch where they would match by chance this often
_ALPHABET = 12  # as many equally likely letters match by chance as often as those of real text do
_SURE_RUN = 4
# Where one side has this many times the other's letters, and more, they are not the same words.
_MOST_STRETCH, _FREE_LETTERS = 4, 24
_LETTER_S = 0.08
_LEAST_MATCHED = 0.3

_Times = NDArray[np.float64]


class _Block(NamedTuple):
    """Letters that are the same in the script and in the hypothesis."""

    written: int
    spoken: int
    size: int


def script_lines(text: str) -> list[list[str]]:
    """Return the words of each line that has any, with their leading spaces."""
    lines = [_words(line) for line in text.splitlines() if line.strip()]
    return lines if any(_letters(word) for line in lines for word in line) else []


def time_script(
    lines: Sequence[Sequence[str]], transcript: Result, name: str, encode: Callable[[str], list[int]]
) -> Result:
    """Return the script with the times of a transcript that has words. `name` is the recording's."""
    if not transcript.segments:
        raise AudioError(f"{name}: no speech was heard, so the script cannot be timed")
    segments = _time_lines(lines, transcript.segments, encode)
    if len(unsaid := [one for one in segments if one.doubtful]) == len(segments):
        raise AudioError(
            f"{name}: the script is not what is said there, which begins {transcript.text[:60]!r}"
        )
    warnings = transcript.warnings
    if unsaid:
        warnings += (
            f"{name}: {len(unsaid)} of the script's {len(segments)} lines were not heard, "
            f"and their times are guesses; the first is {unsaid[0].text.strip()[:60]!r}",
        )
        notify(warnings[-1])
    return dataclasses.replace(transcript, segments=tuple(segments), warnings=warnings)


def _time_lines(
    lines: Sequence[Sequence[str]], hypothesis: Sequence[Segment], encode: Callable[[str], list[int]]
) -> list[Segment]:
    """Return a segment for each line. One that was not said is doubtful, and lies between its neighbours."""
    spoken = [(word, _letters(word.word)) for segment in hypothesis for word in segment.words or ()]
    edges = [np.linspace(word.start, word.end, len(letters) + 1) for word, letters in spoken]
    starts, ends = (np.concatenate([one[part] for one in edges]) for part in (slice(-1), slice(1, None)))
    written = "".join(_letters(word) for line in lines for word in line)
    blocks = list(_match(written, "".join(letters for _, letters in spoken), _Block(0, 0, 0), _RUN_LENGTHS))
    begins, finishes = _letter_times(blocks, len(written), starts, ends)
    found = np.zeros(len(written))
    for block in blocks:
        found[block.written :][: block.size] = block.size >= _SURE_RUN or is_unspaced(written[block.written])

    segments: list[Segment] = []
    first, clock = 0, 0.0
    segment_starts = [segment.start for segment in hypothesis]
    for line in lines:
        words = []
        for text in line:
            last = first + len(_letters(text))
            start = max(clock, round(float(begins[first]), 3)) if last > first else clock
            clock = max(start, round(float(finishes[last - 1]), 3)) if last > first else clock
            share = float(found[first:last].mean()) if last > first else 1.0
            words.append(Word(word=text, start=start, end=clock, probability=share))
            first = last
        text = "".join(line)
        segments.append(
            dataclasses.replace(
                hypothesis[max(0, bisect(segment_starts, (words[0].start + clock) / 2) - 1)],
                id=len(segments),
                start=words[0].start,
                end=clock,
                text=text,
                tokens=tuple(encode(text)),
                doubtful=fmean(word.probability for word in words) < _LEAST_MATCHED,
                words=tuple(words),
            )
        )
    return segments


def _words(line: str) -> list[str]:
    words: list[str] = []
    for chunk in re.findall(r"\s*\S+", " " * (not is_unspaced(line.strip()[0])) + line.strip()):
        cuts = [
            at
            for at in range(1, len(chunk))
            if chunk[at].isalnum() and is_unspaced(chunk[at]) and _letters(chunk[:at])
        ]
        for begin, end in pairwise([0, *cuts, len(chunk)]):
            # A dash or a quote that stands alone has no sound, so it joins a word.
            if words and not (_letters(chunk[begin:end]) and _letters(words[-1])):
                words[-1] += chunk[begin:end]
            else:
                words.append(chunk[begin:end])
    return words


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def _match(written: str, spoken: str, origin: _Block, lengths: Sequence[int]) -> Iterator[_Block]:
    if not (lengths and written and spoken):
        return
    length, *shorter = lengths
    if length < _RUN_LENGTHS[1] and len(written) * len(spoken) > _CHANCE_MATCHES * _ALPHABET**length:
        return
    ours, theirs = (
        [text[at : at + length] for at in range(len(text) - length + 1)] for text in (written, spoken)
    )
    done_written = done_spoken = 0
    for at_written, at_spoken, count in SequenceMatcher(
        None, ours, theirs, autojunk=False
    ).get_matching_blocks():
        if count:
            overlap = max(done_written - at_written, done_spoken - at_spoken, 0)
            at_written, at_spoken, size = (
                at_written + overlap,
                at_spoken + overlap,
                count + length - 1 - overlap,
            )
        else:
            at_written, at_spoken, size = len(written), len(spoken), 0
        gap = _Block(origin.written + done_written, origin.spoken + done_spoken, 0)
        yield from _match(written[done_written:at_written], spoken[done_spoken:at_spoken], gap, shorter)
        if size:
            yield _Block(origin.written + at_written, origin.spoken + at_spoken, size)
        done_written, done_spoken = at_written + size, at_spoken + size


def _letter_times(
    blocks: Sequence[_Block], count: int, starts: _Times, ends: _Times
) -> tuple[_Times, _Times]:
    """Return when each letter of the script begins and ends, given those times for the hypothesis."""
    begins, finishes = np.empty(count), np.empty(count)
    bounds = [_Block(0, 0, 0), *blocks, _Block(count, len(starts), 0)]
    for before, after in pairwise(bounds):
        written, spoken = (slice(at, at + before.size) for at in before[:2])
        begins[written], finishes[written] = starts[spoken], ends[spoken]
        gap, unmatched = slice(written.stop, after.written), after.spoken - spoken.stop
        if not (size := gap.stop - gap.start):
            continue
        if (
            unmatched and unmatched <= _MOST_STRETCH * size + _FREE_LETTERS
        ):  # misrecognized, or spelled otherwise
            places = spoken.stop + np.arange(size + 1) * unmatched / size
            begins[gap] = starts[places[:-1].astype(int)]
            finishes[gap] = ends[np.ceil(places[1:] - 1e-9).astype(int) - 1]
            continue
        # Not said at all: at a speaker's pace, as far as there is room beside the words around it.
        earliest = ends[spoken.stop - 1] if spoken.stop else 0.0
        latest = starts[after.spoken] if after.spoken < len(starts) else ends[-1]
        taken = min(size * _LETTER_S, max(0.0, latest - earliest))
        edges = np.linspace(0, taken, size + 1) + (earliest if before.size else latest - taken)
        begins[gap], finishes[gap] = edges[:-1], edges[1:]
    return begins, finishes
