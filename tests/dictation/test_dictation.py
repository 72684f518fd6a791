"""What dictation does without a sound server: its folders, its toggle and its daemon."""

import os
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from stapes import OutputError
from stapes.dictation import ipc
from stapes.dictation.places import runtime_folder, undelivered_folder
from stapes.dictation.session import DictationSession, DictationSettings
from stapes.dictation.toggle import RecordingToggle
from tests.support.sample_text import plain
from tests.support.serving import SENTENCE, pcm
from tests.support.waiting import wait_until

posix = pytest.mark.skipif(os.name != "posix", reason="needs permissions")


@posix
def test_dictation_refuses_a_folder_that_others_can_enter(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    runtime_folder().chmod(0o755)
    with pytest.raises(OutputError, match="closed to others"):
        runtime_folder()


def test_an_end_that_was_asked_of_an_earlier_recording_does_not_end_the_next(tmp_path):
    first, second, third = RecordingToggle(tmp_path), RecordingToggle(tmp_path), RecordingToggle(tmp_path)
    assert first.press() and not first.stop_requested and second.is_recording()
    assert not second.press() and first.stop_requested
    first.release()
    assert third.press() and not third.stop_requested
    third.release()


def test_another_thread_can_end_the_recording(tmp_path):
    toggle = RecordingToggle(tmp_path)
    assert toggle.press()
    (watcher := threading.Thread(target=toggle.release)).start()
    watcher.join()
    assert not RecordingToggle(tmp_path).is_recording()


@pytest.mark.skipif(sys.platform != "linux", reason="these are the folders of Linux")
def test_the_folders_are_the_documented_ones(tmp_path, monkeypatch):
    for name in ("XDG_RUNTIME_DIR", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    assert runtime_folder() == tmp_path / f"stapes-{os.getuid()}"
    assert undelivered_folder() == tmp_path / ".local/state/stapes/dictation"
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert undelivered_folder() == tmp_path / "stapes/dictation"
    assert undelivered_folder().stat().st_mode & 0o777 == 0o700


def test_the_daemon_sends_its_warnings_to_the_client(model):
    options = {"sample_rate": 16000, "prompt": "word " * 300}
    # Not pytest's folder, whose name may be too long for a socket.
    with TemporaryDirectory(prefix="stapes-", ignore_cleanup_errors=True) as folder:
        with ipc.connect(Path(folder), {"model": "tiny"}) as connection:
            ipc.send(connection, request="dictate", options=options, pause_s=None, idle_s=0)
            ipc.receive(connection)
            answers = []
            for block in (bytes(960), bytes(960), b""):
                connection.send_bytes(block)
                answers.append(ipc.receive(connection))
        wait_until(lambda: not list(Path(folder).glob("*.card")))
    (warning,) = (message for answer in answers for message in answer["warnings"])
    assert warning.startswith("the prompt has 300 tokens")


class StoppedMicrophone:
    rate = 16000

    def __iter__(self):
        return iter(())

    def stop(self):
        pass


def test_a_long_dictation_that_is_given_to_a_new_daemon_keeps_its_beginning(model, samples):
    """With no VAD the silence waits for the model too, so there is more than a live stream's usual buffer."""
    settings = DictationSettings({"model": "tiny"}, {"language": "en", "vad": "off", "beam_size": 1}, None, 0)
    with TemporaryDirectory(prefix="stapes-", ignore_cleanup_errors=True) as folder:
        session = DictationSession(StoppedMicrophone(), RecordingToggle(Path(folder)), Path(folder), settings)
        session.blocks = [pcm(samples), bytes(2 * 16000 * 120)]  # which a daemon that has died was given
        session.run()
        wait_until(lambda: not list(Path(folder).glob("*.card")))
    assert session.transcribed and plain(session.text).startswith(SENTENCE)
