"""The copy of a recording's sound that the page plays, and the limits under which it is made."""

import io
import threading

import numpy as np
import psutil
import pytest

from stapes.audio import read_audio
from stapes.errors import CancelledError
from stapes.serve.errors import ApiError
from stapes.serve.jobs import Upload
from stapes.serve.playback import write_copy
from tests.support.media import encode
from tests.support.scripted import pause, tone
from tests.support.serving import Server, wav
from tests.support.sweeps import sweep, time_in_sweep

PLAYBACK = "/page/playback"


def copied(content, dialogue=False, max_duration_s=60, cancel=None):
    copy = io.BytesIO()
    write_copy(Upload(io.BytesIO(content), "a"), copy, dialogue, max_duration_s, cancel or threading.Event())
    return read_audio(copy.getvalue())


def is_loud(samples):
    return np.abs(samples).mean() > 0.01


def test_the_copy_keeps_the_recordings_clock_over_a_gap(tmp_path):
    tones = np.repeat(sweep()[:32000], 2)
    film = encode(tmp_path / "a.mkv", None, 32000, codec="ac3", parts=[(0, tones), (10, tones)])
    copy = copied(film.read_bytes())
    assert not is_loud(copy[3 * 16000 : 9 * 16000])
    assert time_in_sweep(copy[11 * 16000 :]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("dialogue", "heard"), [(False, [False, True]), (True, [True, True])])
def test_it_holds_the_default_track_or_all_of_a_dialogues(tmp_path, dialogue, heard):
    first, second = np.concatenate([tone(1), pause(1)]), np.concatenate([pause(1), tone(1)])
    call = encode(tmp_path / "a.mka", first, codec="flac", more_tracks=[second], default=1)
    copy = copied(call.read_bytes(), dialogue)
    assert [is_loud(copy[2000:14000]), is_loud(copy[18000:30000])] == heard


def test_a_recording_that_understates_its_length_is_refused_all_the_same(tmp_path):
    live = encode(tmp_path / "a.mka", tone(3), codec="flac", options={"live": "1"})
    with pytest.raises(ApiError, match="limit of 2 s"):
        copied(live.read_bytes(), max_duration_s=2)


def test_it_stops_when_the_client_leaves():
    (left := threading.Event()).set()
    with pytest.raises(CancelledError):
        copied(wav(tone(1)), cancel=left)


@pytest.mark.slow
def test_the_pages_routes_are_under_the_servers_keys_and_limits_and_keep_nothing(tmp_path):
    limits = ("--max-upload", 3, "--max-duration", 60, "--max-queue", 1)
    with Server(*limits, key="secret", env={"TMPDIR": str(tmp_path)}) as server:

        def post(content, path=PLAYBACK, **arguments):
            server.wait_for_requests(0)
            return server.http.post(path, files={"file": ("private.wav", content)}, **arguments)

        before = set(tmp_path.rglob("*"))
        assert len(read_audio(post(wav(tone(1), 50)).content)) == pytest.approx(50 * 16000, abs=400)
        refusals = {
            "invalid_api_key": post(wav(tone(1)), headers={"Authorization": "Bearer wrong"}),
            "request_too_large": post(bytes(3_000_001)),
            "audio_too_long": post(wav(tone(1), 61)),
            "invalid_audio": post(b"#EXTM3U\nhello.wav\n"),
            "invalid_value": post(wav(tone(1)), data={"file": "text"}),
        }
        assert [one.json()["error"]["code"] for one in refusals.values()] == list(refusals)
        assert post(b"{}", "/page/read", headers={"Authorization": ""}).status_code == 401
        with server.begin(wav(tone(1)), share=0.5):
            server.wait_for_requests(1)
            for path in (PLAYBACK, "/page/read"):
                assert server.http.post(path).status_code == 429

        server.wait_for_requests(0)
        opened = [one.path for one in psutil.Process(server.process.pid).open_files()]
        assert [path for path in opened if path.startswith(str(tmp_path))] == []
        assert set(tmp_path.rglob("*")) == before
        assert "private" not in "".join(server.log)
