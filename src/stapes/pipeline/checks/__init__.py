"""The checks on a transcript. Each has a module here, a switch, and a place in the window decoder."""

from dataclasses import dataclass, fields
from enum import Enum, auto


@dataclass(frozen=True, kw_only=True)
class Checks:
    """Which checks run. Users have only `vad="off"`, which switches them all off."""

    level: bool = True
    hallucination_filter: bool = True
    loop_recovery: bool = True
    skipped_speech_recovery: bool = True
    language_redetection: bool = True
    seam_repair: bool = True


NO_CHECKS = Checks(**{switch.name: False for switch in fields(Checks)})


class Outcome(Enum):
    """What one decoding of a window is judged to be."""

    ACCEPTED = auto()
    LOW_CONFIDENCE = auto()
    """Its mean log-probability is below the threshold."""
    LOOP = auto()
    """It compresses too well, or says one word more often than the model can be trusted to count."""
    LOOP_OR_NOISE = auto()
    """A loop that the hallucination filter drops, but would keep if it did not repeat itself."""
    NO_SPEECH = auto()

    @property
    def is_doubtful(self) -> bool:
        """Whether a higher temperature may mend it."""
        return self in (Outcome.LOW_CONFIDENCE, Outcome.LOOP)

    @property
    def is_loop(self) -> bool:
        return self in (Outcome.LOOP, Outcome.LOOP_OR_NOISE)

    @property
    def is_dropped(self) -> bool:
        """Whether its text must not be written."""
        return self in (Outcome.LOOP_OR_NOISE, Outcome.NO_SPEECH)
