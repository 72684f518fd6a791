"""What stapes raises and warns. Each message is one line that names the file and the cause."""


class StapesError(Exception):
    """The base of every error that stapes raises on purpose."""


class OptionError(StapesError, ValueError):
    """An option has a value that cannot be honoured."""


class AudioError(StapesError):
    """A recording cannot be read."""


class SilentVideoError(AudioError):
    """A video has no sound track. Not public."""


class OneTrackError(AudioError):
    """A recording that was taken for a dialogue has everyone in one mix. Not public."""


class ModelError(StapesError):
    """A model cannot be found, downloaded, read or run."""


class OutputError(StapesError):
    """A result cannot be written."""


class CancelledError(StapesError):
    """The caller cancelled the transcription."""


class StapesWarning(UserWarning):
    """The work goes on, but not quite as asked."""


def missing_extra(work: str, extra: str, error: ImportError) -> OptionError:
    """What to raise when `work` cannot import a package of one of our extras."""
    from stapes.installation import install_extra

    return OptionError(f"{work} needs {error.name or error}, of the extra {extra}: {install_extra(extra)}")
