"""Contextual biasing (hotwords): a trie of terms whose tokens get a bonus while searching."""

from collections.abc import Iterable, Iterator

import numpy as np

from stapes.model.tokenizer import Tokenizer
from stapes.search.logits import LogitBias
from stapes.util.scripts import is_unspaced

# Added to logits. A term's start is nudged, or it would appear everywhere; once begun, it is helped along.
_START_BONUS = 3.0
_GOING_ON_BONUS = 5.0

_Trie = dict[int, "_Trie"]


class Glossary:
    def __init__(self, terms: Iterable[str], tokenizer: Tokenizer) -> None:
        self._trie: _Trie = {}
        self._longest = 0
        for term in terms:
            # Where words are not spaced, a term follows its neighbour directly.
            for spelling in {
                f" {term}",
                f" {term[0].upper()}{term[1:]}",
                term if is_unspaced(term[0]) else "",
            }:
                node, tokens = self._trie, tokenizer.encode(spelling)
                for token in tokens:
                    node = node.setdefault(token, {})
                self._longest = max(self._longest, len(tokens))
        self._starts = np.array(sorted(self._trie))

    def biases(self, tokens: tuple[int, ...], row: int) -> Iterator[LogitBias]:
        """Raise the logits of the tokens that start a term, or go on with one that `tokens` end in."""
        rows = slice(row, row + 1)
        yield LogitBias(rows, self._starts, _START_BONUS)
        for first in range(max(0, len(tokens) - self._longest), len(tokens)):
            if tokens[first] in self._trie and (following := self._after(tokens[first:])):
                yield LogitBias(rows, np.array(sorted(following)), _GOING_ON_BONUS)
                return

    def _after(self, tokens: tuple[int, ...]) -> _Trie:
        node = self._trie
        for token in tokens:
            if not (node := node.get(token, {})):
                break
        return node
