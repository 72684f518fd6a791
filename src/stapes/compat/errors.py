"""Our errors, as classes that a program written for either library already catches."""

from collections.abc import Iterator
from contextlib import contextmanager

from stapes.errors import AudioError, ModelError


class LoadError(ModelError, RuntimeError, ValueError):
    """A model cannot be loaded."""


class BadAudioError(AudioError, RuntimeError, ValueError):
    """A recording cannot be decoded."""


class MissingAudioError(AudioError, FileNotFoundError, RuntimeError):
    """A recording does not exist."""


@contextmanager
def familiar_errors() -> Iterator[None]:
    """Raise the block's errors of models and audio again, as the classes above."""
    try:
        yield
    except ModelError as error:
        raise LoadError(str(error)) from error
    except AudioError as error:
        missing = isinstance(error.__cause__, FileNotFoundError)
        raise (MissingAudioError if missing else BadAudioError)(str(error)) from error
