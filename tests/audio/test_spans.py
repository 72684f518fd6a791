"""Reading a span of an array costs that span, and gives the samples of a whole read."""

import numpy as np
import pytest

from stapes.audio import arrays, chunks, read_audio
from stapes.errors import AudioError, StapesWarning
from stapes.units import SAMPLE_RATE


@pytest.mark.parametrize(("value", "dtype"), [(0.25, np.float32), (0.25, np.float64), (1 << 29, np.int32)])
def test_the_rest_of_a_long_array_is_not_looked_through(monkeypatch, value, dtype):
    sizes = []
    monkeypatch.setattr(arrays, "peak", lambda values: sizes.append(values.size) or chunks.peak(values))
    hour = np.broadcast_to(dtype(value), 3600 * SAMPLE_RATE)
    assert read_audio(hour, start=1800, end=1801).tolist() == [0.25] * SAMPLE_RATE
    assert SAMPLE_RATE <= sum(sizes) < 2 * SAMPLE_RATE


def test_a_quiet_span_of_unscaled_floats_takes_the_scale_of_the_whole():
    samples = np.repeat(np.float32([8192, 2]), 5 * SAMPLE_RATE)
    with pytest.warns(StapesWarning, match="read as 16-bit samples"):
        assert set(read_audio(samples, start=8, end=9)) == {2 / 32768}


def test_one_nan_in_the_span_is_refused():
    samples = np.zeros(10 * SAMPLE_RATE, np.float32)
    samples[8 * SAMPLE_RATE + 1] = np.nan
    with pytest.raises(AudioError, match="NaN"):
        read_audio(samples, start=8, end=9)
