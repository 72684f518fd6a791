"""The events of a live stream."""

from dataclasses import dataclass
from typing import Literal

from stapes.results import Word

Kind = Literal["started", "provisional", "committed", "stopped", "ended", "flushed", "dropped"]


@dataclass(frozen=True, kw_only=True)
class Event:
    """One step of a live transcript. Times are seconds of audio since the first sample."""

    kind: Kind
    """`started`, `stopped`: the sound of an utterance has begun, or is over. They do not wait for the model.
    `provisional`: a guess at the words after the committed ones, which replaces the guess before it.
    `committed`: the next words, which never change. They replace the guess too.
    `ended`: all the words of an utterance are committed, and here they are. A mere noise has none.
    `flushed`: every utterance before a call of `flush` has ended.
    `dropped`: this stretch was lost, because the buffer was full."""
    utterance: int
    """The utterance's number, from 0. For `flushed`, how many there have been."""
    start: float
    end: float
    words: tuple[Word, ...] = ()

    @property
    def text(self) -> str:
        """Return the words with their leading space, so that committed texts join into the transcript."""
        return "".join(word.word for word in self.words)
