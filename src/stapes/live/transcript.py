"""Gathering committed words into a segment for each sentence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from stapes.pipeline.words import SENTENCE_ENDS
from stapes.results import Segment, Word

_LONGEST_SEGMENT_S = 30.0


class Heard(NamedTuple):
    word: Word
    source: Segment
    """Of the look that gave it."""

    @property
    def letters(self) -> str:
        return "".join(filter(str.isalnum, self.word.word.lower()))


class Transcript:
    def __init__(self, encode: Callable[[str], list[int]]) -> None:
        self._encode = encode
        self.segments: list[Segment] = []
        self._sentence: list[Heard] = []
        self._utterance_begins = 0
        self._latest_s = 0.0

    def add(self, words: Sequence[Heard]) -> tuple[Word, ...]:
        """Give the words with times that never run backwards, as those of different looks may."""
        added = []
        for word, source in words:
            start = max(word.start, self._latest_s)
            self._latest_s = max(word.end, start)
            added.append(replace(word, start=start, end=self._latest_s))
            if self._sentence and self._ends_before(added[-1], source):
                self._end_sentence()
            self._sentence.append(Heard(added[-1], source))
        return tuple(added)

    def end_utterance(self) -> tuple[Word, ...]:
        """Give all of its words."""
        self._end_sentence()
        segments, self._utterance_begins = self.segments[self._utterance_begins :], len(self.segments)
        return tuple(word for segment in segments for word in segment.words or ())

    def _ends_before(self, word: Word, source: Segment) -> bool:
        first, last = self._sentence[0], self._sentence[-1]
        if word.word[:1].isascii() and not word.word[:1].isspace():  # the rest of the word before
            return False
        too_long = word.end - first.word.start > _LONGEST_SEGMENT_S
        return too_long or last.word.word.endswith(SENTENCE_ENDS) or source.language != last.source.language

    def _end_sentence(self) -> None:
        if self._sentence:
            self.segments.append(self._joined())
            self._sentence = []

    def _joined(self) -> Segment:
        words, sources = tuple(one.word for one in self._sentence), [one.source for one in self._sentence]
        text = "".join(word.word for word in words)
        return replace(
            sources[-1],
            id=len(self.segments),
            start=words[0].start,
            end=words[-1].end,
            text=text,
            tokens=tuple(self._encode(text)),
            avg_logprob=fmean(source.avg_logprob for source in sources),
            doubtful=any(source.doubtful for source in sources),
            words=words,
        )
