"""One transcript of a batch run, and the files that it goes to."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, Self

from stapes.batch.naming import is_saved
from stapes.util.storage import Location, location_of, resolved

if TYPE_CHECKING:
    from stapes.batch.name_templates import NameGap


class BatchJob(NamedTuple):
    """One transcript to be made."""

    audio: str
    """The recording's name; or what messages call the files of a dialogue."""
    files: dict[str, Location]
    """By format. Empty if the transcript goes to the plan's stream."""
    speaker_files: tuple[str, ...] = ()
    """The files of a dialogue that has one for each speaker."""
    gap: "NameGap | None" = None
    """Set if the files' names hold the text's language. They have "und" for it, until `in_language`."""
    namesakes: Mapping[str, Mapping[str, Location]] = MappingProxyType({})
    """With `skip_existing` and a gap: the files that already fill it, by language and then by format."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.speaker_files or (self.audio,)

    def is_corrected_in_place(self, output: Location) -> bool:
        """Return whether a saved transcript replaces itself. That loses nothing, as the old file is kept."""
        return is_saved(self.audio) and resolved(location_of(self.audio)) == resolved(output)

    def in_language(self, language: str | None) -> Self:
        if self.gap is None:
            return self
        stem = self.gap.filled(language)
        return self._replace(
            files={format: path.parent / f"{stem}.{format}" for format, path in self.files.items()}
        )
