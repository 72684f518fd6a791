"""Mutations of the headers that stapes parses itself: a recording is read, or is refused in one line."""

import numpy as np
import pytest

import stapes
from stapes.audio import read_audio
from tests.support.media import encode, sweep, wav_bytes
from tests.support.mutations import damaged_bytes

pytestmark = pytest.mark.filterwarnings("ignore::stapes.StapesWarning")


def assert_read_or_refused(path, data):
    read = 0
    for mutant in damaged_bytes(data, range(64), range(len(data))):
        path.write_bytes(mutant)
        try:
            assert np.isfinite(read_audio(path, end=5)).all()
            read += 1
        except stapes.AudioError as error:
            assert "\n" not in str(error)
    assert read


@pytest.mark.parametrize("layout", [{}, {"kind": "f", "width": 4, "extensible": True}, {"riff": b"RIFX"}])
def test_damaged_wav(tmp_path, layout):
    assert_read_or_refused(tmp_path / "a.wav", wav_bytes(sweep(0.05), **layout))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.mkv", "flac"), ("a.ogg", "libopus")]
)
def test_damaged_containers(tmp_path, name, codec):
    encode(tmp_path / name, sweep(0.2), codec=codec)
    assert_read_or_refused(tmp_path / name, (tmp_path / name).read_bytes())
