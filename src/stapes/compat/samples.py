"""Whole recordings as arrays, and the helpers that both libraries have for those and for times."""

from contextlib import closing
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.audio import Audio, read_audio
from stapes.audio.chunks import Samples
from stapes.audio.recording import checked_rate, open_decoder, open_source
from stapes.compat.errors import familiar_errors
from stapes.errors import OptionError
from stapes.units import SAMPLE_RATE
from stapes.writers.subtitles import timestamp


def read_mono(audio: Audio, rate: int = SAMPLE_RATE) -> Samples:
    """Read a whole recording now, since a caller may remove the file before it asks for a segment."""
    if rate != SAMPLE_RATE:
        return np.asarray(read_stereo(audio, rate).mean(axis=0))
    if hasattr(audio, "cpu"):  # a tensor, perhaps on a GPU
        audio = audio.cpu().detach()
    with familiar_errors():
        return read_audio(audio)


def read_stereo(audio: Audio, rate: int) -> Samples:
    """Read a whole recording as an array of shape (2, n)."""
    import soxr

    rate, runs = checked_rate(rate), [np.empty((2, 0), np.float32)]
    with familiar_errors(), closing(open_source(audio)) as data, closing(open_decoder(data, None)) as decoder:
        for stored_rate, pieces in groupby(decoder.chunks(0.0), lambda piece: piece.rate):
            run = np.concatenate([_left_and_right(piece.samples) for piece in pieces], axis=1)
            runs.append(run if stored_rate == rate else soxr.resample(run.T, stored_rate, rate).T)
    return np.ascontiguousarray(np.concatenate(runs, axis=1))


def _left_and_right(channels: Samples) -> Samples:
    """Mix down to two channels. Further ones, among them the centre with its speech, go to both sides."""
    if len(channels) == 1:
        return np.repeat(channels, 2, axis=0)
    return np.asarray((channels[:2] + channels[2:].sum(axis=0)) / (len(channels) - 1), np.float32)


def with_length(array: Any, length: int, axis: int) -> NDArray[Any]:
    """Cut an array, or pad it with zeros, along one axis."""
    values = np.moveaxis(np.asarray(array), axis, 0)[:length]
    padding = np.zeros((length - len(values), *values.shape[1:]), values.dtype)
    return np.moveaxis(np.concatenate([values, padding]), 0, axis)


def format_timestamp(seconds: float, always_include_hours: bool = False, decimal_marker: str = ".") -> str:
    if seconds < 0:
        raise OptionError(f"a timestamp cannot be negative, as {seconds} is")
    text = timestamp(round(seconds * 1000), decimal_marker)
    return text if always_include_hours else text.removeprefix("00:")
