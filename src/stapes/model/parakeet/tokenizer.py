"""Parakeet's vocabulary: SentencePiece's byte-pair encoding, whose pieces are whole characters."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

WORD_MARK = "▁"
"""Stands for the space before a word."""
UNKNOWN = 0
"""The token of a character that the vocabulary lacks."""


class PieceTokenizer:
    """Token `i` is `pieces[i]`. The blank follows them. A piece's place is also its rank among the merges."""

    def __init__(self, pieces: Sequence[str]) -> None:
        self.pieces = pieces

    def text_of(self, token: int) -> str:
        """Return a token's text, with a space first if it begins a word. One such as `<unk>` has none."""
        piece = self.pieces[token]
        return "" if is_control(piece) else piece.replace(WORD_MARK, " ")

    def decode(self, tokens: Iterable[int]) -> str:
        return "".join(map(self.text_of, tokens))

    def encode(self, text: str) -> list[int]:
        """Return the tokens of a text, each of whose words is taken to follow a space."""
        words = unicodedata.normalize("NFKC", text).split()
        return [token for word in words for token in self._merge([WORD_MARK, *word])]

    def encode_bytes(self, text: bytes) -> list[int]:
        """Return tokens for a mark or a part of a word, with no space put before it."""
        return self._merge([*text.decode(errors="replace").replace(" ", WORD_MARK)])

    def decode_bytes(self, tokens: Iterable[int]) -> bytes:
        return self.decode(tokens).encode()

    def _merge(self, parts: list[str]) -> list[int]:
        tokens = self._tokens
        while joined := [(tokens[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in tokens]:
            token, at = min(joined)
            parts[at : at + 2] = [self.pieces[token]]
        return [tokens.get(part, UNKNOWN) for part in parts]

    @cached_property
    def _tokens(self) -> dict[str, int]:
        return {piece: token for token, piece in enumerate(self.pieces) if not is_control(piece)}


def is_control(piece: str) -> bool:
    return len(piece) > 2 and piece[0] == "<" and piece[-1] == ">"
