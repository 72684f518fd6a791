"""Random access to the audio of rows, at a cost that follows a row's length and not its recording's."""

import tempfile
import threading
from pathlib import Path
from typing import IO, Self

import numpy as np

from stapes.audio import describe_audio, open_audio, read_audio
from stapes.audio.chunks import Samples, to_float, to_int16
from stapes.datasets.rows import Row
from stapes.errors import AudioError
from stapes.units import SAMPLE_RATE

_SAMPLE_BYTES = 2


class SampleReader:
    """Reads the samples of rows. Threads may share one.

    A recording in which seeking is slow or inexact is decoded once, to a temporary file (115 MB an hour).
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spool: IO[bytes] | None = None
        self._places: dict[Path, range | None] = {}
        """Where each recording's samples lie in the spool; None for one that is read in place."""

    def read(self, row: Row) -> Samples:
        """Return the row's samples, mono at 16 kHz. Raises AudioError."""
        samples = None if row.is_whole else self._read_spooled(row)
        return read_audio(row.audio, start=row.start_s, end=row.end_s) if samples is None else samples

    def close(self) -> None:
        with self._lock:
            if self._spool is not None:
                self._spool.close()
            self._spool, self._places = None, {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read_spooled(self, row: Row) -> Samples | None:
        with self._lock:
            if row.audio not in self._places:
                self._places[row.audio] = None if _seeks_well(row.audio) else self._decode(row.audio)
            if (whole := self._places[row.audio]) is None:
                return None
            end = None if row.end_s is None else round(row.end_s * SAMPLE_RATE)
            if not (part := whole[round(row.start_s * SAMPLE_RATE) : end]):
                raise AudioError(f"{row.audio}: it ends at {len(whole) / SAMPLE_RATE:g} s, before this row")
            assert self._spool is not None
            self._spool.seek(part.start * _SAMPLE_BYTES)
            return to_float(np.frombuffer(self._spool.read(len(part) * _SAMPLE_BYTES), np.int16))

    def _decode(self, audio: Path) -> range:
        try:
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115 (closed with the reader)
            first = self._spool.seek(0, 2) // _SAMPLE_BYTES
            with open_audio(audio) as recording:
                for block in recording.blocks():
                    self._spool.write(to_int16(block).tobytes())
            return range(first, self._spool.tell() // _SAMPLE_BYTES)
        except OSError as error:
            cause = f"cannot be decoded to {tempfile.gettempdir()}: {error.strerror}"
            raise AudioError(f"{audio}: {cause} (TMPDIR names another folder)") from error


def _seeks_well(audio: Path) -> bool:
    media = describe_audio(audio)
    plain = all((track.codec or "").startswith("pcm") for track in media.tracks)
    return media.container == "flac" or (media.container == "wav" and plain)
