"""The options of the formats, declared once. The command builds its flags from these fields."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from stapes.errors import OptionError
from stapes.options import about, check_number

LINE_WIDTH = 42
DENSE_LINE_WIDTH = 16
"""For Chinese and Japanese, in which a character is twice as wide and says much more."""
LATEST_S = 1e9
"""No time in a transcript is later."""
LAYOUT_OPTIONS = ("max_line_width", "max_line_count", "max_cue_duration", "max_cue_pause", "highlight_words")
"""Any of these asks for new cues in place of those that a subtitle file had."""

SpeakerNames = Literal["always", "on-change", "never"]


@dataclass(frozen=True, kw_only=True)
class FormatOptions:
    """How subtitles and documents are laid out."""

    max_line_width: int | None = field(
        default=None,
        metadata=about(
            f"characters a line (default: {LINE_WIDTH}; {DENSE_LINE_WIDTH} in Chinese and Japanese)", "N"
        ),
    )
    max_line_count: int = field(default=2, metadata=about("lines a cue", "N"))
    max_cue_duration: float = field(default=7.0, metadata=about("seconds a cue", "TIME"))
    max_cue_pause: float = field(
        default=1.0, metadata=about("seconds of silence through which a cue may stay", "TIME")
    )
    max_reading_speed: float | None = field(
        default=None, metadata=about("characters a second, such as 17; a quicker cue stays longer", "CPS")
    )
    min_cue_gap: float = field(default=0.0, metadata=about("seconds between two cues", "TIME"))
    highlight_words: bool = field(default=False, metadata=about("underline each word as it is spoken"))
    speaker_names: SpeakerNames = field(
        default="always", metadata=about("which cues and paragraphs name their speaker")
    )
    time_offset: float = field(
        default=0.0, metadata=about("seconds to add to every time; may be negative", "TIME")
    )
    title: str | None = field(
        default=None, metadata=about("a document's title (default: the recording's name)", "TEXT")
    )

    def __post_init__(self) -> None:
        if self.max_line_width is not None:
            check_number("max_line_width", self.max_line_width, 1, whole=True)
        check_number("max_line_count", self.max_line_count, 1, whole=True)
        check_number("max_cue_duration", self.max_cue_duration, 0.1)
        check_number("max_cue_pause", self.max_cue_pause, 0)
        if self.max_reading_speed is not None:
            check_number("max_reading_speed", self.max_reading_speed, 1)
        # A greater gap was most likely meant as milliseconds.
        check_number("min_cue_gap", self.min_cue_gap, 0, 5)
        check_number("time_offset", self.time_offset, -LATEST_S / 10, LATEST_S / 10)
        if not isinstance(self.highlight_words, bool):
            raise OptionError(f"highlight_words must be True or False, not {self.highlight_words!r}")
        if self.speaker_names not in (choices := get_args(SpeakerNames)):
            raise OptionError(
                f"speaker_names must be one of {', '.join(choices)}, not {self.speaker_names!r}"
            )
        if not isinstance(self.title, str | None):
            raise OptionError(f"title must be text, not {self.title!r}")

    @property
    def offset_ms(self) -> int:
        return round(1000 * self.time_offset)

    def shows_name(self, speaker: str | None, previous: str | None) -> bool:
        """Return whether a cue or a paragraph names its speaker, after one by `previous`."""
        if speaker is None or self.speaker_names == "never":
            return False
        return self.speaker_names == "always" or speaker != previous
