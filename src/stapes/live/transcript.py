"""Gathering committed words into a segment for each sentence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from stapes.results import Segment, Word
from stapes.util.sentences import LATE_MARKS, ends_sentence

_LONGEST_SEGMENT_S = 30.0


def begins_word(text: str) -> bool:
    """Return whether the text starts a new word, rather than continuing the one before it."""
    return text[:1].isspace() or (not text[:1].isascii() and not LATE_MARKS.match(text))


def begins_sentence(before: str, word: str, language: str | None = None) -> bool:
    return begins_word(word) and ends_sentence(before, word, language)


class LiveWord(NamedTuple):
    word: Word
    source: Segment
    """The segment that the word was decoded in, which has its language and scores."""

    @property
    def letters(self) -> str:
        return "".join(filter(str.isalnum, self.word.word.lower()))


def words_of(segments: Sequence[Segment]) -> list[LiveWord]:
    return [LiveWord(word, segment) for segment in segments for word in segment.words or ()]


class Transcript:
    def __init__(self, encode: Callable[[str], list[int]]) -> None:
        self._encode = encode
        self.segments: list[Segment] = []
        self._sentence: list[LiveWord] = []
        self._utterance_begins = 0
        self._latest_s = 0.0

    def add(self, words: Sequence[LiveWord]) -> tuple[Word, ...]:
        """Append committed words, and return them with monotonic times: passes may disagree on those."""
        added = []
        for word, source in words:
            marks = found[0] if (found := LATE_MARKS.match(word.word)) else ""
            start = max(word.start, self._latest_s)
            self._latest_s = max(word.end, start)
            word = replace(word, word=word.word[len(marks) :], start=start, end=self._latest_s)
            if marks and self._sentence:
                last, its_source = self._sentence.pop()
                self._sentence.append(LiveWord(replace(last, word=last.word + marks), its_source))
                added.append(replace(word, word=marks, end=start))
            if word.word:
                if self._sentence and self._ends_before(word, source):
                    self._end_sentence()
                self._sentence.append(LiveWord(word, source))
                added.append(word)
        return tuple(added)

    def end_utterance(self) -> tuple[Word, ...]:
        """End the current sentence, and return all the words of the utterance."""
        self._end_sentence()
        segments, self._utterance_begins = self.segments[self._utterance_begins :], len(self.segments)
        return tuple(word for segment in segments for word in segment.words or ())

    def _ends_before(self, word: Word, source: Segment) -> bool:
        first, last = self._sentence[0], self._sentence[-1]
        due = word.end - first.word.start > _LONGEST_SEGMENT_S or source.language != last.source.language
        return begins_sentence(last.word.word, word.word, source.language) or (due and begins_word(word.word))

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
