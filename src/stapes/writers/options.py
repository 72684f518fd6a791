"""The options of the formats, declared once. The command builds its flags from these fields."""

from dataclasses import dataclass, field

from stapes.options import about, check_number

LINE_WIDTH = 42
DENSE_LINE_WIDTH = 16
"""For Chinese and Japanese, in which a character is twice as wide and says much more."""


@dataclass(frozen=True, kw_only=True)
class FormatOptions:
    """How much one SRT or VTT cue may hold."""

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

    def __post_init__(self) -> None:
        if self.max_line_width is not None:
            check_number("max_line_width", self.max_line_width, 1, whole=True)
        check_number("max_line_count", self.max_line_count, 1, whole=True)
        check_number("max_cue_duration", self.max_cue_duration, 0.1)
        check_number("max_cue_pause", self.max_cue_pause, 0)
