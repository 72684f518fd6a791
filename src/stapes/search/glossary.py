"""Contextual biasing (hotwords): a trie of a glossary's terms."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from stapes.model.tokenizer import Vocabulary
from stapes.options import MAX_BEAM_SIZE
from stapes.search.logits import LogitBias
from stapes.util.scripts import is_unspaced

TRIALS = 4
"""The rows beside the beam in which terms are tried."""
# How many letters of an alphabet one character of these scripts stands for.
_LETTERS = {"CJK": 3.0, "HANGUL": 2.5, "HIRAGANA": 1.7, "KATAKANA": 1.7, "ETHIOPIC": 2.0}
# A sample cannot turn back, so it is helped only with a term of which it has written this many letters.
_LETTERS_TO_COMMIT, _SAMPLING_BONUS = 4.0, 5.0


def rows_with_glossary(beam_size: int) -> int:
    return min(beam_size + TRIALS, MAX_BEAM_SIZE)


class Prefix:
    """A node of the trie: the first tokens of some terms."""

    __slots__ = ("following", "letters", "most_letters", "term")

    def __init__(self) -> None:
        self.following: dict[int, Prefix] = {}
        self.term = ""
        """The term that these tokens spell whole, if any. Its spellings differ in a space or a capital."""
        self.letters = 0.0
        """About how much sound these tokens stand for, which in some scripts take many to a letter."""
        self.most_letters = 0.0
        """Those of the longest term that begins so."""

    @property
    def is_term(self) -> bool:
        return bool(self.term)


class Glossary:
    def __init__(self, terms: Sequence[str], tokenizer: Vocabulary) -> None:
        self.terms, self.tokenizer, self.root = terms, tokenizer, Prefix()
        self._longest = 0
        for term in terms:
            letters = letters_of(term)
            # Where words are not spaced, a term follows its neighbour directly.
            bare = [term] if is_unspaced(term[0]) else []
            for spelling in dict.fromkeys([f" {term}", f" {term[0].upper()}{term[1:]}", *bare]):
                self._insert(tokenizer.encode(spelling), term, letters)
        self.first_tokens = np.array(sorted(self.root.following), np.intp)

    def terms_in(self, tokens: Sequence[int]) -> Iterator[tuple[int, int, Prefix]]:
        """Yield where each term begins and ends, and its node. The longest match counts."""
        begin = 0
        while begin < len(tokens):
            terms = [(end, prefix) for end, prefix in self._prefixes(tokens, begin) if prefix.is_term]
            if terms:
                yield begin, *terms[-1]
            begin = terms[-1][0] if terms else begin + 1

    def sampling_biases(self, tokens: Sequence[int], row: int) -> Iterator[LogitBias]:
        """Raise the logits of the tokens that go on with a term which `tokens` are well into."""
        for begin in range(max(0, len(tokens) - self._longest), len(tokens)):
            for end, prefix in self._prefixes(tokens, begin):
                if end == len(tokens) and prefix.following and prefix.letters >= _LETTERS_TO_COMMIT:
                    yield LogitBias(slice(row, row + 1), np.array(sorted(prefix.following)), _SAMPLING_BONUS)
                    return

    def _insert(self, tokens: list[int], term: str, letters: float) -> None:
        prefix = self.root
        for count, token in enumerate(tokens, 1):
            if token not in prefix.following:
                prefix.following[token] = Prefix()
                prefix.following[token].letters = letters * count / len(tokens)
            prefix = prefix.following[token]
            prefix.most_letters = max(prefix.most_letters, letters)
        prefix.term, prefix.letters = term, letters
        self._longest = max(self._longest, len(tokens))

    def _prefixes(self, tokens: Sequence[int], begin: int) -> Iterator[tuple[int, Prefix]]:
        """Yield each node on the path of `tokens[begin:]`, after the index at which its tokens end."""
        prefix = self.root
        for index in range(begin, len(tokens)):
            if tokens[index] not in prefix.following:
                return
            prefix = prefix.following[tokens[index]]
            yield index + 1, prefix


def letters_of(text: str) -> float:
    """Return about how many letters an alphabet would take for a text."""
    return sum(map(_letters, text))


def _letters(character: str) -> float:
    if character.isascii():
        return float(character.isalnum())
    if unicodedata.category(character)[0] not in "LMN":
        return 0.0
    return _LETTERS.get(unicodedata.name(character, "").partition(" ")[0], 1.0)
