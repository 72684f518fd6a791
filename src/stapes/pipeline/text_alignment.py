"""Timing a script by aligning its letters with the model's hypothesis, in place of forced alignment."""

import dataclasses
import re
import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from stapes.errors import AudioError
from stapes.results import Result, Word
from stapes.search.sequence_alignment import Indexes, pair_letters
from stapes.util.notices import notify
from stapes.util.scripts import is_unspaced

UNHEARD = "lines were not heard, and their times are guesses"

_SURE_RUN = 4  # fewer letters in a row often match by chance
_LEAST_MATCHED = 0.3
# Where one side has this many times the other's letters, and more, they are not the same words.
_MOST_STRETCH, _FREE_LETTERS = 4, 24
_LETTER_S, _UNSAID_EDGE_S = 0.08, 0.1
_STRAY_LETTERS, _STRAY_PAUSE_S = 2, 0.3
# Sounds, directions and a speaker's name, which may or may not be read out.
_ASIDE = re.compile(r"\[[^][]*\]|[(（][^()（）]*[)）]|^[-\s>]*\w[\w.'#-]*(?: [\w.'#-]+){0,2}:(?=\s)")
# Letters that one writing system tells apart and another does not, or leaves out.
_ALIKE = str.maketrans("cqgxzjdbfvwl", "kkkssstppppr", "aeiouyh")

_Times = NDArray[np.float64]


def script_lines(text: str) -> list[list[str]]:
    """Return the words of each line that has any, with their leading spaces."""
    return [_words(line) for line in text.splitlines() if line.strip()] if _has_letters(text) else []


def time_script(
    lines: Sequence[Sequence[str]], transcript: Result, name: str, encode: Callable[[str], list[int]]
) -> Result:
    """Return the script with the times of a transcript that has words. `name` is the recording's."""
    heard = [word for segment in transcript.segments for word in segment.words or ()]
    if not any(_has_letters(word.word) for word in heard):
        raise AudioError(f"{name}: no speech was heard, so the script cannot be timed")
    script = _TimedScript(lines, heard)
    segments, starts = [], [segment.start for segment in transcript.segments]
    for number, line in enumerate(lines):
        words, text = script.words(number), "".join(line)
        source = transcript.segments[max(0, bisect(starts, (words[0].start + words[-1].end) / 2) - 1)]
        segments.append(
            dataclasses.replace(
                source,
                id=number,
                start=words[0].start,
                end=words[-1].end,
                text=text,
                tokens=tuple(encode(text)),
                doubtful=not script.was_heard(number),
                words=words,
            )
        )
    if all(one.doubtful for one in segments):
        raise AudioError(
            f"{name}: the script is not what is said there, which begins {transcript.text[:60]!r}"
        )
    warnings = transcript.warnings
    if unsaid := [one for one in segments if one.doubtful and _has_letters(_ASIDE.sub("", one.text))]:
        warnings += (
            f"{name}: {len(unsaid)} of the script's {len(segments)} {UNHEARD}; "
            f"the first is {unsaid[0].text.strip()[:60]!r}",
        )
        notify(warnings[-1])
    return dataclasses.replace(transcript, segments=tuple(segments), warnings=warnings)


class _TimedScript:
    """The script's words, numbered through all its lines, each with the spoken letters that stand for it."""

    def __init__(self, lines: Sequence[Sequence[str]], heard: Sequence[Word]) -> None:
        self._texts = [word for line in lines for word in line]
        self._line_edges = [0, *accumulate(map(len, lines))]
        self._line_of = [number for number, line in enumerate(lines) for _ in line]
        self._asides = [aside for line in lines for aside in _asides(line)]
        said = [word.word for word in heard]
        spell = _letters if _writing_system(self._texts) == _writing_system(said) else _consonants
        written, spoken = [*map(spell, self._texts)], [*map(spell, said)]
        self._sizes = [*map(len, written)]
        edges = [np.linspace(w.start, w.end, len(one) + 1) for w, one in zip(heard, spoken, strict=True)]
        self._starts: _Times = np.concatenate([one[:-1] for one in edges])
        self._ends: _Times = np.concatenate([one[1:] for one in edges])
        self._shares: list[float] = []
        self._spans: list[range] = []
        self._match("".join(written).encode(), "".join(spoken).encode())
        self._times = np.maximum.accumulate(self._placed().round(3)).reshape(-1, 2).tolist()

    def words(self, line: int) -> tuple[Word, ...]:
        return tuple(
            Word(word=self._texts[at], start=start, end=end, probability=self._shares[at])
            for at in range(*self._line_edges[line : line + 2])
            for start, end in [self._times[at]]
        )

    def was_heard(self, line: int) -> bool:
        words = range(*self._line_edges[line : line + 2])
        counted = [at for at in words if not self._asides[at]] or words
        return sum(self._shares[at] for at in counted) >= _LEAST_MATCHED * len(counted)

    def _match(self, written: bytes, spoken: bytes) -> None:
        offsets = np.array([0, *accumulate(self._sizes)])
        aside_edges = np.flatnonzero(np.diff(self._asides)) + 1
        pairs = pair_letters(written, spoken, offsets, offsets[np.r_[self._line_edges, aside_edges]])
        same = (pairs >= 0) & (np.frombuffer(written, np.uint8) == np.frombuffer(spoken, np.uint8)[pairs])
        runs = np.cumsum(np.r_[True, ~(same[1:] & same[:-1] & (np.diff(pairs) == 1))])
        sure = same & (np.bincount(runs)[runs] >= min(_SURE_RUN, len(written)))
        for aside, (first, stop) in zip(self._asides, pairwise(offsets), strict=True):
            share = float(sure[first:stop].mean()) if stop > first else 0.0
            own = pairs[first:stop]
            self._shares.append(share)
            self._spans.append(range(0) if aside and share < 0.5 else self._span(own[own >= 0]))

    def _span(self, letters: Indexes) -> range:
        """Return a word's spoken letters, less a stray one or two on the other side of a pause."""
        if not len(letters):
            return range(0)
        pauses = np.flatnonzero(self._starts[letters[1:]] - self._ends[letters[:-1]] > _STRAY_PAUSE_S) + 1
        if len(pauses):
            parts = np.split(letters, pauses)
            letters = np.concatenate(
                [one for one in parts if len(one) > _STRAY_LETTERS] or [max(parts, key=len)]
            )
        return range(letters[0], letters[-1] + 1)

    def _placed(self) -> _Times:
        """Return the start and the end of each word in turn."""
        times = np.empty((len(self._spans), 2))
        for paired, members in groupby(range(len(times)), lambda at: bool(self._spans[at])):
            run = [*members]
            if paired:
                times[run] = [
                    (self._starts[self._spans[at][0]], self._ends[self._spans[at][-1]]) for at in run
                ]
            else:
                times[run] = self._between(run)
        return times.ravel()

    def _between(self, run: list[int]) -> _Times:
        """Return times for words that have no spoken letters, between their neighbours that do."""
        before, after = run[0] - 1, run[-1] + 1
        first = self._spans[before].stop if before >= 0 else 0
        stop = self._spans[after].start if after < len(self._spans) else len(self._starts)
        sizes = np.array([0, *(self._sizes[at] * (not self._asides[at]) for at in run)])
        fewer, more = sorted((int(sizes.sum()), stop - first))
        if fewer and more <= _MOST_STRETCH * fewer + _FREE_LETTERS:  # misrecognized, or spelled otherwise
            places = first + sizes.cumsum() * (stop - first) / sizes.sum()
            starts = self._starts[np.minimum(places[:-1].astype(int), stop - 1)]
            ends = self._ends[np.maximum(np.ceil(places[1:] - 1e-9).astype(int) - 1, first)]
            return np.column_stack((starts, np.where(sizes[1:], ends, starts)))
        # Not said at all: at a speaker's pace, as far as there is room. A heard line hugs its speech.
        earliest = self._ends[first - 1] if first else 0.0
        latest = max(earliest, self._starts[stop] if stop < len(self._starts) else self._ends[-1])
        lines, lengths = np.array([self._line_of[at] for at in run]), _LETTER_S * sizes[1:]
        trailing = lines == (self._line_of[before] if before >= 0 else -1)
        leading = (lines == (self._line_of[after] if after < len(self._spans) else -1)) & ~trailing
        for edge in (trailing, leading):
            lengths[edge] *= _UNSAID_EDGE_S / max(_UNSAID_EDGE_S, lengths[edge].sum())
        lengths *= min(1.0, (latest - earliest) / (lengths.sum() or 1.0))
        ends = earliest + lengths.cumsum() + (leading | (before < 0)) * (latest - earliest - lengths.sum())
        return np.column_stack((ends - lengths, ends))


def _words(line: str) -> list[str]:
    words: list[str] = []
    for chunk in re.findall(r"\s*\S+", " " * (not is_unspaced(line.strip()[0])) + line.strip()):
        first_letter = next((at for at, one in enumerate(chunk) if one.isalnum()), 0)
        cuts = [
            at
            for at in range(1, len(chunk))
            if chunk[at].isalnum() and is_unspaced(chunk[at]) and at > first_letter
        ]
        for begin, end in pairwise([0, *cuts, len(chunk)]):
            # A dash or a quote that stands alone has no sound, so it joins a word.
            if words and not (_has_letters(chunk[begin:end]) and _has_letters(words[-1])):
                words[-1] += chunk[begin:end]
            else:
                words.append(chunk[begin:end])
    return words


def _asides(line: Sequence[str]) -> list[bool]:
    """Return for each word whether all its letters are in an aside."""
    blanked = _ASIDE.sub(lambda aside: " " * len(aside[0]), "".join(line))
    return [not _has_letters(blanked[a:b]) for a, b in pairwise([0, *accumulate(map(len, line))])]


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))


def _letters(word: str) -> str:
    """Return a word in small Latin letters and digits, so that 體 meets 体, and Čačak meets Чачак."""
    if not (text := "".join(one for one in word if unicodedata.category(one)[0] in "LMN")).isascii():
        from anyascii import anyascii

        text = anyascii(text)
    return re.sub("[^a-z0-9]", "", text.lower()) or "_" * _has_letters(word)


def _consonants(word: str) -> str:
    """Return the little of a word that is the same in two writing systems, such as Hindi's and Urdu's."""
    return re.sub(r"(\D)\1+", r"\1", _letters(word).translate(_ALIKE)) or "_" * _has_letters(word)


def _writing_system(words: Sequence[str]) -> str:
    systems = Counter[str]()
    for letter, count in Counter(filter(str.isalpha, "".join(words))).items():
        name = unicodedata.name(letter, "").partition(" ")[0]
        systems["CJK" if name.startswith(("HIRAGANA", "KATAKANA")) else name] += count
    return max(systems, key=systems.__getitem__, default="LATIN")
