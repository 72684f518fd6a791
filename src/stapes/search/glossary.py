"""Favouring a list of terms, of any length, while searching."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from stapes.model.tokenizer import Tokenizer
from stapes.search.logits import LogitBias

# Added to logits. A term's start is nudged, or it would be heard everywhere; once begun, it is helped along.
_START_BONUS = 3.0
_GOING_ON_BONUS = 5.0


class Glossary:
    def __init__(self, terms: Iterable[str], tokenizer: Tokenizer) -> None:
        following: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for term in terms:
            # Where words are not spaced, a term follows its neighbour directly.
            for spelling in {f" {term}", f" {term[0].upper()}{term[1:]}", term if _is_unspaced(term) else ""}:
                tokens = tuple(tokenizer.encode(spelling))
                for index, token in enumerate(tokens):
                    following[tokens[:index]].add(token)
        self._following = {start: np.array(sorted(tokens)) for start, tokens in following.items()}
        self._longest = max(map(len, self._following))

    def favour(self, tokens: tuple[int, ...], row: int) -> Iterator[LogitBias]:
        """Raise the logits of the tokens that start a term, or go on with one that `tokens` end in."""
        rows = slice(row, row + 1)
        yield LogitBias(rows, self._following[()], _START_BONUS)
        for length in range(min(self._longest, len(tokens)), 0, -1):
            if (following := self._following.get(tokens[-length:])) is not None:
                yield LogitBias(rows, following, _GOING_ON_BONUS)
                return


def _is_unspaced(term: str) -> bool:
    return (
        ord(term[0]) >= 0x0E00 and term[0].upper() == term[0].lower()
    )  # Thai and later scripts without case
