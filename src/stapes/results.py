"""What a transcription gives back. Times are seconds on the recording's clock."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Word:
    word: str
    """With its leading space and its punctuation, so that a segment's words join into its text."""
    start: float
    end: float
    probability: float


@dataclass(frozen=True, kw_only=True)
class Segment:
    """A phrase and its time. The scores belong to the window in which it was decoded."""

    id: int
    start: float
    end: float
    text: str
    """As Whisper wrote it, with its leading space, so that segments join into the whole text."""
    tokens: tuple[int, ...]
    avg_logprob: float
    no_speech_prob: float
    compression_ratio: float
    temperature: float
    doubtful: bool = False
    """No attempt gave text that passed the thresholds, and this is the best of them."""
    language: str | None = None
    """Whisper's code for the language that it was decoded in."""
    speaker: str | None = None
    """With `dialogue`."""
    words: tuple[Word, ...] | None = None
    """With `word_timestamps`."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """A whole transcript."""

    segments: tuple[Segment, ...]
    language: str | None
    """Whisper's code for the spoken language; None if none was given and there was no speech."""
    language_probability: float | None
    """None unless the language was detected."""
    duration: float
    speakers: tuple[str, ...] = ()
    """With `dialogue`: everyone's name, in the order of their channels, tracks or files."""
    warnings: tuple[str, ...] = ()
    """What was noticed about the recording, such as damage. Each is also a `StapesWarning`."""

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How much of one recording has been transcribed."""

    done_s: float
    total_s: float | None
    """None while the length is unknown, as in a pipe."""
