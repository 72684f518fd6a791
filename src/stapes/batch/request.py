"""What a caller asks of a batch run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stapes.util.storage import Location, resolved


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BatchRequest:
    inputs: list[str]
    """Files, folders, patterns and URLs, or "-" for standard input."""
    model: str | Path
    """A Path is never taken for a name or a hub id."""
    load_options: dict[str, Any]
    options: dict[str, Any]
    limits: dict[str, Any]
    """The fields of FormatOptions that were given."""
    remembered: frozenset[str] = frozenset()
    """The options that came from the user's settings, and were not asked for in this run."""
    formats: tuple[str, ...]
    """Empty if none was asked for."""
    output: Location | None = None
    output_dir: Location | None = None
    output_name: str | None = None
    """The pattern of the names in `output_dir`."""
    skip_existing: bool = False
    sources: dict[Path, str] = field(default_factory=dict)
    """Other files that are read, and so must not be overwritten, with what to call them."""
    new_names: tuple[str, ...] = ()
    """For the speakers of saved transcripts."""
    save: Path | None = None
    """Where the caller will write the model, which is checked as the transcripts' places are."""

    @property
    def asked_limits(self) -> set[str]:
        """The limits that may replace the user's own cues, which a remembered one must not."""
        return self.limits.keys() - self.remembered

    @property
    def model_parts(self) -> list[str | Path]:
        """The model, and its adapter if it has one."""
        return [part for part in (self.model, self.load_options.get("adapter")) if part]

    @property
    def output_folder(self) -> Location:
        """The folder that takes the transcripts, with links followed."""
        return resolved(self.output_dir) if self.output_dir else resolved(self.output or Path()).parent
