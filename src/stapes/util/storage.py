"""Files at URLs such as s3://, through fsspec, and the few functions that take a path or a URL alike.

Whatever a store raises comes out as an OSError.
"""

import errno
import io
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple, TypeAlias, cast

from stapes.errors import OptionError

_URL = re.compile(r"([A-Za-z][\w+.-]+)://[^/]*")
_BLOCK_BYTES = 4 << 20
_WEB_SILENCE_S = 60
# Stores call it different things. Each of these is the same in a listing as for the file alone.
_VERSION_KEYS = ("ETag", "etag", "mtime", "Last-Modified", "created")


class Stamp(NamedTuple):
    """A file's size and version, which change when the file does. Each is None if the file has none."""

    size: int | None
    version: int | str | None
    """The modification time in nanoseconds, or what a store has for it, such as an ETag."""


class Url(str):
    """A file or folder in a store, with those of a Path's methods that make sense there."""

    __slots__ = ()

    def __truediv__(self, name: str | os.PathLike[str]) -> "Url":
        return Url(f"{self.removesuffix('/')}/{Path(name).as_posix()}")

    @property
    def parent(self) -> "Url":
        return Url(self.rpartition("/")[0])

    @property
    def is_web(self) -> bool:
        """Whether this is a web address, which is one file, and has no folders or patterns."""
        return self.lower().startswith(("http://", "https://"))

    @property
    def path(self) -> PurePosixPath:
        """The path from the host or the bucket down, from which outputs take their names."""
        rest = self.partition("://")[2]
        if self.is_web:
            from urllib.parse import unquote

            rest = unquote(re.split("[?#]", rest)[0])
        return PurePosixPath("/", *_parts(re.sub("^[^/]*@", "", rest)))

    @property
    def stem(self) -> str:
        return self.path.stem

    def is_dir(self) -> bool:
        if self.is_web:
            return False
        with self._store() as (store, key):
            try:
                return bool(store.info(key)["type"] == "directory")
            except FileNotFoundError:
                return False

    def stamp(self) -> Stamp:
        with self._store() as (store, key):
            facts = store.info(key)
        return Stamp(facts.get("size"), next(map(str, filter(None, map(facts.get, _VERSION_KEYS))), None))

    def files(self, pattern: str | None = None) -> dict["Url", Path]:
        """Return the files below this folder that are not hidden, each with its path within it."""
        with self._store() as (store, key):
            root = key.rstrip("/") + "/"
            store.invalidate_cache(key)
            listing = (
                store.find(key, detail=True) if pattern is None else store.glob(root + pattern, detail=True)
            )
        names = (name.removeprefix(root) for name, facts in listing.items() if facts["type"] != "directory")
        return {
            Url(f"{self.removesuffix('/')}/{name}"): Path(*parts)
            for name in names
            if (parts := _parts(name))
            and not name.endswith("/")
            and not any(p.startswith(".") for p in parts)
        }

    def open(self) -> BinaryIO:
        with self._store() as (store, key):
            if not self.is_web:
                return cast(BinaryIO, store.open(key, "rb", block_size=_BLOCK_BYTES))
            import tempfile

            # A web server may give no ranges, and would not wait while the model works.
            with ExitStack() as on_failure, store.open(key, "rb", block_size=0) as answer:
                copy = on_failure.enter_context(tempfile.TemporaryFile())
                copy.writelines(iter(lambda: answer.read(_BLOCK_BYTES), b""))
                copy.seek(0)
                on_failure.pop_all()
            return cast(BinaryIO, copy)

    def read_bytes(self) -> bytes:
        with self._store() as (store, key):
            return bytes(store.cat_file(key))

    def write_bytes(self, data: bytes) -> None:
        if self.is_web:
            raise OSError(errno.EROFS, "a web address can only be read")
        with self._store() as (store, key):
            try:
                store.pipe_file(key, data)
            except FileNotFoundError:
                # Some stores have real folders. A bucket, though, is not for us to create.
                if not store.exists(re.sub("(?<=[^/])/.*", "", key)):
                    raise
                store.makedirs(key.rpartition("/")[0], exist_ok=True)
                store.pipe_file(key, data)

    def unlink(self) -> None:
        with self._store() as (store, key):
            store.rm_file(key)

    @contextmanager
    def _store(self) -> Iterator[tuple[Any, str]]:
        import fsspec

        site = _URL.match(self)
        assert site is not None
        with _as_os_errors():
            try:
                fsspec.get_filesystem_class(site[1])
            except (ImportError, ValueError) as error:  # fsspec's message names the package to install
                from stapes.installation import install_extra

                extra = f" ({install_extra('s3')})" if site[1] in ("s3", "http", "https") else ""
                raise OptionError(f"{self}: {error}{extra}") from error
            # fsspec gets only the site, as it would take a "::" in a file's name for a chain of URLs.
            store, root = fsspec.url_to_fs(site[0], **_web_settings() if self.is_web else {})
            yield store, str(self) if self.is_web else (root.rstrip("/") + self[site.end() :]).rstrip("/")


Location: TypeAlias = Path | Url


def location_of(name: str | Path) -> Location:
    return name if isinstance(name, Url) else Path(name)


def shortened(location: Location) -> Location:
    """Return a full path as a message shows it: from the current folder, if it lies within that."""
    with suppress(OSError, ValueError):
        return location.relative_to(Path.cwd()) if isinstance(location, Path) else location
    return location


def resolved(location: Location) -> Location:
    """Return the absolute path with its links followed. A URL is already that."""
    return location if isinstance(location, Url) else Path(os.path.realpath(location))


def stamp_of(location: Location) -> Stamp:
    """Return the file's stamp, which is empty for a pipe or a device. Raises OSError."""
    if isinstance(location, Url):
        return location.stamp()
    status = location.stat()
    return Stamp(status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else Stamp(None, None)


def url_or_path(name: str) -> str:
    """Return a Url if that is what the name is, or else the name of a local file."""
    if not _URL.match(name):
        return name
    if not name.lower().startswith("file://"):
        return Url(name)
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    return url2pathname(urlsplit(name).path)


def _web_settings() -> dict[str, Any]:
    """Return settings without which aiohttp ignores proxies and gives a whole download five minutes."""
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(sock_connect=_WEB_SILENCE_S, sock_read=_WEB_SILENCE_S)
    return {"client_kwargs": {"trust_env": True, "timeout": timeout}}


def _parts(key: str) -> list[str]:
    """Split a key into names. It can hold anything, and none of it may lead out of the output folder."""
    parts = re.split(r"[/\\:]" if os.name == "nt" else "/", key)
    return [part for part in parts if part]


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except OptionError:
        raise
    except Exception as error:  # each store has errors of its own, and often no strerror in an OSError
        # fsspec's web client says "not found" of a refusal or a dead server too, and keeps the cause.
        cause = error.__cause__ if type(error.__cause__).__module__.startswith("aiohttp") else error
        text = getattr(cause, "message", None) or getattr(cause, "strerror", None) or str(cause)
        if isinstance(cause, FileNotFoundError):
            told = " " in text and "/" not in text  # or else it is only the name again
            raise FileNotFoundError(errno.ENOENT, text if told else os.strerror(errno.ENOENT)) from error
        raise OSError(errno.EIO, " ".join(str(text).split()) or type(cause).__name__) from error


class NamedFile(io.RawIOBase):
    """A file that is opened when it is first read, and that messages call by the name that the user gave."""

    def __init__(self, name: str, opener: Callable[[], BinaryIO]) -> None:
        self.name, self._opener = name, opener
        self._file: BinaryIO | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        with _as_os_errors():
            return self._opened().read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with _as_os_errors():
            return self._opened().seek(offset, whence)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()

    def _opened(self) -> BinaryIO:
        if self._file is None:
            self._file = self._opener()
        return self._file


def as_audio(name: str) -> str | BinaryIO:
    """Return what a `Model` takes for this input, since a model fetches no URL itself."""
    return cast(BinaryIO, NamedFile(name, name.open)) if isinstance(name, Url) else name
