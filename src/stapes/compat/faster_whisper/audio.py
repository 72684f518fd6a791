"""Reading audio."""

from typing import Any

from numpy.typing import NDArray

from stapes.audio import Audio
from stapes.audio.chunks import Samples
from stapes.compat.samples import read_mono, read_stereo, with_length
from stapes.compat.spans import WINDOW_FRAMES
from stapes.units import SAMPLE_RATE


def decode_audio(
    input_file: Audio, sampling_rate: int = SAMPLE_RATE, split_stereo: bool = False
) -> Samples | tuple[Samples, Samples]:
    """Return mono float32 samples, or with `split_stereo` those of the left and the right."""
    if not split_stereo:
        return read_mono(input_file, sampling_rate)
    left, right = read_stereo(input_file, sampling_rate)
    return left, right


def pad_or_trim(array: Any, length: int = WINDOW_FRAMES, *, axis: int = -1) -> NDArray[Any]:
    return with_length(array, length, axis)
