"""Work that was begun before a fork raises in the child, and goes on unharmed in the parent."""

import os
import signal
import threading
import wave

import numpy as np
import pytest

import stapes
from tests.support.sample_text import SAMPLE_WORDS, words

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
QUICK = {"language": "en", "beam_size": 1}


@pytest.fixture(scope="module")
def model():
    return stapes.load("tiny", threads=1)


def in_child(work):
    """Return what the work returns or raises in a forked child, as text. If it hangs, that is empty."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os.write(writing, str(work()).encode())
        except Exception as error:
            os.write(writing, f"{type(error).__name__}: {error}".encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as answer:
        said = answer.read()
    os.waitpid(child, 0)
    return said


def is_refusal(said):
    return said.startswith("CancelledError: ") and "before fork" in said


@pytest.fixture
def hold(model, monkeypatch):
    """A function that stops the engine in the middle of its work, until the event that it returns is set."""
    free, engine = threading.Event(), model.scheduler.engine
    advance = engine.advance

    def stop():
        monkeypatch.setattr(engine, "advance", lambda: free.wait() and advance())
        return free

    yield stop
    free.set()


def test_a_stream_of_a_file(model, samples, tmp_path, hold):
    with wave.open(str(path := tmp_path / "talk.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((np.tile(samples, 5) * 32767).astype("<i2").tobytes())
    said, free = [], hold()

    def fork_once(_):
        if not said:
            said.append(None)
            said[0] = in_child(lambda: stream.result().text)
            free.set()

    stream = model.stream(path, progress=fork_once, **QUICK)
    result = stream.result()
    assert is_refusal(said[0])
    assert words(result.text) == SAMPLE_WORDS * 5
    assert in_child(lambda: stream.result().text) == result.text


def test_the_later_streams_of_stream_many(model, samples):
    streams = model.stream_many([samples] * 3, **QUICK)
    first = next(streams).result()
    assert is_refusal(in_child(lambda: [stream.result() for stream in streams]))
    assert [stream.result() for stream in streams] == [first, first]


def test_a_live_stream(model, samples, hold):
    def poll_to_the_end():
        while not live.done:
            live.poll()

    free = hold()
    with model.listen(**QUICK) as live:
        live.feed(samples)
        for use in (live.result, live.catch_up, lambda: list(live), lambda: live.feed(samples)):
            assert is_refusal(in_child(use))
        live.finish()
        assert is_refusal(in_child(poll_to_the_end))
        assert words(in_child(lambda: model.transcribe(samples, **QUICK).text)) == SAMPLE_WORDS
        free.set()
        result = live.result()
        assert words(result.text) == SAMPLE_WORDS
        assert in_child(lambda: live.result().text) == result.text


def test_a_live_stream_whose_locks_another_thread_holds(model, samples):
    inside, leave = threading.Event(), threading.Event()

    class SlowBlock:
        def __array__(self, *_, **__):
            inside.set()
            leave.wait()
            return samples[:1600]

    with model.listen(**QUICK) as live:
        (feeder := threading.Thread(target=live.feed, args=[SlowBlock()])).start()
        inside.wait()
        said = in_child(live.result)
        leave.set()
        feeder.join()
    assert is_refusal(said)
