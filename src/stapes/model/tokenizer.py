"""Whisper's vocabulary: a table of bytes, followed by special tokens at fixed places."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from stapes.errors import OptionError
from stapes.languages import LANGUAGES

if TYPE_CHECKING:
    import tiktoken

N_TIMESTAMPS = 1501
"""From 0 to 30 s, in steps of 20 ms."""
N_ENGLISH_PIECES = 50256
"""The `.en` models have GPT-2's pieces. The multilingual ones have their own, and an empty one after them."""

# GPT-2's split into words, which no piece crosses.
_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class Vocabulary(Protocol):
    """What keeps a segment's tokens in step with its text, for any model."""

    def encode(self, text: str) -> list[int]: ...

    def encode_bytes(self, text: bytes) -> list[int]:
        """Return tokens that spell a mark or a part of a word, and nothing more."""

    def decode(self, tokens: Iterable[int]) -> str: ...

    def decode_bytes(self, tokens: Iterable[int]) -> bytes: ...


class Tokenizer:
    """Ordinary token `i` is `pieces[offsets[i]:offsets[i + 1]]`. Making one reads neither."""

    def __init__(self, pieces: bytes, offsets: NDArray[np.uint32], n_vocab: int) -> None:
        self.pieces = pieces
        self.offsets = offsets
        self.n_vocab = n_vocab
        self.eot = len(offsets) - 1
        self.sot = self.eot + 1
        # The language tokens fill the gap between the two ends, and large-v3 has one more of them.
        self.timestamp_begin = n_vocab - N_TIMESTAMPS
        self.no_timestamps = self.timestamp_begin - 1
        self.no_speech = self.timestamp_begin - 2
        self.sot_prev = self.timestamp_begin - 3
        self.sot_lm = self.timestamp_begin - 4
        self.transcribe = self.timestamp_begin - 5
        self.translate = self.timestamp_begin - 6
        self.multilingual = self.eot != N_ENGLISH_PIECES
        self.languages = tuple(LANGUAGES)[: self.translate - self.sot - 1 if self.multilingual else 1]

    def language_token(self, code: str) -> int:
        if code not in self.languages:
            known = "has no token for" if self.multilingual else "knows only English, not"
            raise OptionError(f"this model {known} {LANGUAGES.get(code, repr(code))}")
        return self.sot + 1 + self.languages.index(code)

    @cached_property
    def blank(self) -> int:
        """The token of a lone space."""
        return next(token for token in range(self.eot) if self._piece(token) == b" ")

    @cached_property
    def caption_marks(self) -> list[int]:
        """The tokens that begin the text for a sound, as in " (dog barks)", found without the merges."""
        pairs = {self._piece(token): token for token in np.flatnonzero(np.diff(self.offsets) == 2).tolist()}
        return [pairs.get(b" %c" % mark, self._byte_tokens[mark]) for mark in b"([*."]

    def encode(self, text: str) -> list[int]:
        """Ordinary tokens only: text that looks like a special token stays text."""
        return self._encoding.encode_ordinary(text)

    def encode_bytes(self, text: bytes) -> list[int]:
        """Return a token for each byte. That suits a mark or two, and spares loading the merges."""
        return [self._byte_tokens[byte] for byte in text]

    def decode_bytes(self, tokens: Iterable[int]) -> bytes:
        """The bytes of the ordinary tokens, which may end in the middle of a character."""
        return b"".join(self._piece(token) for token in tokens if 0 <= token < self.eot)

    def decode(self, tokens: Iterable[int]) -> str:
        return self.decode_bytes(tokens).decode("utf-8", errors="replace")

    def ranks(self) -> dict[bytes, int]:
        """Each piece's token, which is also its place in the order of byte-pair merges."""
        pieces = bytes(self.pieces)
        spans = enumerate(pairwise(self.offsets.tolist()))
        return {pieces[start:stop]: token for token, (start, stop) in spans if stop > start}

    def _piece(self, token: int) -> bytes:
        return bytes(self.pieces[self.offsets[token] : self.offsets[token + 1]])

    @cached_property
    def _byte_tokens(self) -> dict[int, int]:
        single = np.flatnonzero(np.diff(self.offsets) == 1).tolist()
        return {self._piece(token)[0]: token for token in single}

    @cached_property
    def _encoding(self) -> "tiktoken.Encoding":
        # Takes over 100 ms, and only prompts need it.
        import tiktoken

        return tiktoken.Encoding("whisper", pat_str=_WORDS, mergeable_ranks=self.ranks(), special_tokens={})
