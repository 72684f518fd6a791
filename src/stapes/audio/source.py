"""The bytes of a recording, whether they come from a path, a pipe, a file object or memory."""

import copy
import io
import os
import stat
import sys
from typing import BinaryIO

from stapes.audio.arrays import NAME as ARRAY_NAME
from stapes.errors import AudioError

TAIL_BYTES = 1 << 20
MAX_LOOKAHEAD_BYTES = 1 << 22
"""To look further than this into a pipe, it is copied to a temporary file."""


class ByteSource:
    """A binary file from its current position on. Even a pipe can be looked into before it is read."""

    def __init__(self, file: BinaryIO, name: str, *, owned: bool, seekable: bool) -> None:
        self.name = name
        self.position = 0
        self.size: int | None = None
        """None for a pipe."""
        self.spooled = False
        self._file = file
        self._owned = owned
        self._base = 0
        self._end: int | None = None
        self._fell_short = False
        self._ahead = bytearray()
        self._behind = bytearray()
        if seekable:
            try:
                self._base = file.tell()
                file.seek(0, os.SEEK_END)
                self._end = file.tell()
                self.size = max(0, self._end - self._base)
            except (OSError, ValueError, EOFError) as error:
                raise _unreadable(name, error) from error

    def error(self, cause: str) -> AudioError:
        return AudioError(f"{self.name}: {cause}")

    def require_content(self) -> None:
        if not self.peek(0, 1):
            raise self.error("is already at its end: rewind it with seek(0)" if self._base else "is empty")

    def peek(self, offset: int, count: int) -> bytes:
        """Return bytes at `offset`, without moving. A pipe cannot look back beyond its position."""
        if self.size is None and offset - self.position > MAX_LOOKAHEAD_BYTES:
            self.spool()
        if self.size is not None:
            count = min(count, self.size - offset)
            data = self._fetch(count, offset) if count > 0 else b""
            self._fell_short |= len(data) < count
            return data
        offset -= self.position
        self._ahead += self._fetch(offset + count - len(self._ahead))
        return bytes(self._ahead[offset : offset + count])

    def read(self, count: int) -> bytes:
        """Return the next `count` bytes; fewer only at the end."""
        data = self.peek(self.position, count)
        self.position += len(data)
        if self.size is None:
            del self._ahead[:count]
            self._behind += data
            del self._behind[:-TAIL_BYTES]
        return data

    def ending(self) -> tuple[int, bytes]:
        """Return the size and the last bytes: for a pipe, those of what has been read."""
        if self.size is None:
            return self.position, bytes(self._behind)
        return self.size, self.peek(max(0, self.size - TAIL_BYTES), TAIL_BYTES)

    def change(self) -> str | None:
        """Return how the file's size has changed since it was opened, as words that follow its name."""
        if self._end is None:
            return None
        try:
            self._file.seek(0, os.SEEK_END)
            end = self._file.tell()
        except (OSError, ValueError, EOFError) as error:
            raise _unreadable(self.name, error) from error
        if self._fell_short or end < self._end:
            return "was cut off while it was read; the audio before that is used"
        return "grew while it was read; only what it held at first is used" if end > self._end else None

    def spool(self) -> None:
        """Make a pipe seekable by copying it to a temporary file. Nothing may have been read yet."""
        if self.size is not None:
            return
        import tempfile
        from contextlib import ExitStack

        try:
            with ExitStack() as on_failure:
                spool = on_failure.enter_context(tempfile.TemporaryFile())
                spool.write(self._ahead)
                while data := self._fetch(1 << 20):
                    spool.write(data)
                spool.flush()
                on_failure.pop_all()
        except OSError as error:
            raise self.error(f"cannot be copied to a temporary file: {_reason(error)}") from error
        self.close()
        self._file, self._owned, self.size = spool, True, spool.tell()
        self.spooled = True

    def view(self, offset: int = 0, size: int | None = None) -> "ByteSource":
        """Return another reader of these bytes, which must be seekable. Closing it leaves the file open."""
        assert self.size is not None
        other = copy.copy(self)
        other._base, other.size = self._base + offset, self.size - offset if size is None else size
        other.position, other._owned = 0, False
        return other

    def close(self) -> None:
        if self._owned:
            self._file.close()

    def _fetch(self, count: int, offset: int | None = None) -> bytes:
        parts = []
        try:
            if offset is not None:
                self._file.seek(self._base + offset)
            while count > 0:
                part: object = self._file.read(count)
                if isinstance(part, str):
                    raise _text_mode(self.name)
                if not isinstance(part, bytes | bytearray | memoryview):
                    raise self.error("gave no bytes when read: it must be a blocking, binary file")
                if not part:
                    break
                parts.append(part)
                count -= len(part)
        except (OSError, ValueError, EOFError) as error:
            raise _unreadable(self.name, error) from error
        return b"".join(parts)


def audio_name(audio: object) -> str:
    """Return what messages call a recording."""
    if isinstance(audio, str | os.PathLike):
        return "standard input" if audio == "-" else _printable(os.fsdecode(audio))
    if isinstance(audio, bytes | bytearray | memoryview):
        return "the bytes"
    if hasattr(audio, "__array__"):
        return ARRAY_NAME
    label = getattr(audio, "name", None)
    if label and isinstance(label, str | bytes | os.PathLike):
        return "standard input" if label == "<stdin>" else _printable(os.fsdecode(label))
    return "the file object"


def open_path(path: str | os.PathLike[str]) -> ByteSource:
    name = audio_name(path)
    if os.path.isdir(path):  # noqa: PTH112 - Path("") would be the current folder
        raise AudioError(f"{name}: is a folder, not a recording")
    try:
        file = open(path, "rb")  # noqa: PTH123, SIM115 - the source closes it
    except FileNotFoundError as error:
        hint = " (URLs are not fetched: download it first)" if "://" in name else ""
        raise AudioError(f"{name}: no such file{hint}") from error
    except (OSError, ValueError) as error:
        raise _unreadable(name, error) from error
    return ByteSource(file, name, owned=True, seekable=_is_regular(file))


def open_standard_input() -> ByteSource:
    name = audio_name("-")
    if sys.stdin is None or sys.stdin.closed:
        raise AudioError(f"{name}: is closed")
    if sys.stdin.isatty():
        raise AudioError(f"{name}: is a terminal; pipe a recording into it, or name a file")
    if not hasattr(sys.stdin, "buffer"):
        raise _text_mode(name)
    return ByteSource(sys.stdin.buffer, name, owned=False, seekable=_is_regular(sys.stdin.buffer))


def open_bytes(data: bytes | bytearray | memoryview) -> ByteSource:
    return ByteSource(io.BytesIO(data), audio_name(data), owned=True, seekable=True)


def borrow_file(file: BinaryIO) -> ByteSource:
    name = audio_name(file)
    if isinstance(file, io.TextIOBase):
        raise _text_mode(name)
    if getattr(file, "closed", False):
        raise AudioError(f"{name}: is closed")
    if hasattr(file, "readable") and not file.readable():
        raise AudioError(f"{name}: is not open for reading")
    return ByteSource(file, name, owned=False, seekable=hasattr(file, "seekable") and file.seekable())


def _is_regular(file: BinaryIO) -> bool:
    # On Windows a pipe claims to be seekable.
    try:
        return stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except OSError:
        return False


def _printable(name: str) -> str:
    """Keep a message on one line, and valid UTF-8, whatever is in a file's name."""
    if name and name.isprintable():
        return name
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name) or '""'


def _text_mode(name: str) -> AudioError:
    return AudioError(f'{name}: is open in text mode; open it with "rb"')


def _unreadable(name: str, error: Exception) -> AudioError:
    return AudioError(f"{name}: cannot be read: {_reason(error)}")


def _reason(error: Exception) -> str:
    return " ".join(str(getattr(error, "strerror", None) or error).split())
