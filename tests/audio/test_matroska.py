"""A stretch that is lost from a video is reported, and a pause in its sound is not."""

import pytest

from stapes import StapesWarning
from stapes.audio import read_audio
from tests.support.media import encode, sweep

pytestmark = [
    pytest.mark.filterwarnings("error::stapes.StapesWarning"),
    pytest.mark.parametrize("options", [{}, {"live": "1"}], ids=["finished", "as it was streamed"]),
]


def video(path, options, pause_s):
    parts = [(number * (5 + pause_s), sweep(5)) for number in range(4)]
    options = options | {"cluster_time_limit": "1000"}
    return encode(
        path / "a.mkv", None, codec="pcm_s16le", parts=parts, video_s=20 + 3 * pause_s, options=options
    )


@pytest.mark.parametrize("filler", [b"\0", b""], ids=["zeroed", "cut out"])
def test_a_lost_stretch_is_reported(tmp_path, options, filler):
    data = (path := video(tmp_path, options, 0)).read_bytes()
    middle, count = len(data) // 2, len(data) // 10
    path.write_bytes(data[:middle] + filler * count + data[middle + count :])
    with pytest.warns(StapesWarning, match="damaged"):
        assert len(read_audio(path)) / 16000 == pytest.approx(20, abs=0.3)


def test_pauses_are_not(tmp_path, options):
    path = video(tmp_path, options, 2)
    assert len(read_audio(path)) / 16000 == pytest.approx(26, abs=0.3)
    assert len(read_audio(path, start=15)) / 16000 == pytest.approx(11, abs=0.3)
