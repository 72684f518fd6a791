"""A glossary's replacements, applied to words before they are committed."""

from collections.abc import Sequence
from dataclasses import replace

from stapes.live.transcript import LiveWord, words_of
from stapes.writers.replacing import Replacer


class LiveReplacer:
    """A committed word is final, so one that may begin a phrase to replace waits for the next."""

    def __init__(self, glossary: Sequence[str]) -> None:
        self._replacer = Replacer(glossary)

    def add(self, words: Sequence[LiveWord], *, is_last: bool) -> list[LiveWord]:
        segments = self._replacer.add(
            replace(source, text=word.word, start=word.start, end=word.end, words=(word,))
            for word, source in words
        )
        return words_of(segments + (self._replacer.finish() if is_last else []))
