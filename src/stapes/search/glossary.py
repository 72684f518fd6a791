"""Contextual biasing (hotwords): a trie of terms whose tokens get a bonus while searching."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from stapes.model.tokenizer import Tokenizer
from stapes.search.logits import LogitBias
from stapes.util.scripts import is_unspaced

# Added to logits. A term's start is nudged, or it would appear everywhere; once begun, it is helped along.
_START_BONUS = 3.0
_GOING_ON_BONUS = 5.0


class Glossary:
    def __init__(self, terms: Iterable[str], tokenizer: Tokenizer) -> None:
        following: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for term in terms:
            # Where words are not spaced, a term follows its neighbour directly.
            for spelling in {
                f" {term}",
                f" {term[0].upper()}{term[1:]}",
                term if is_unspaced(term[0]) else "",
            }:
                tokens = tuple(tokenizer.encode(spelling))
                for index, token in enumerate(tokens):
                    following[tokens[:index]].add(token)
        self._following = {start: np.array(sorted(tokens)) for start, tokens in following.items()}
        self._longest = max(map(len, self._following))

    def biases(self, tokens: tuple[int, ...], row: int) -> Iterator[LogitBias]:
        """Raise the logits of the tokens that start a term, or go on with one that `tokens` end in."""
        rows = slice(row, row + 1)
        yield LogitBias(rows, self._following[()], _START_BONUS)
        for length in range(min(self._longest, len(tokens)), 0, -1):
            if (following := self._following.get(tokens[-length:])) is not None:
                yield LogitBias(rows, following, _GOING_ON_BONUS)
                return
