"""`Model.close`: the work ends, and the memory goes back."""

import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import stapes
from tests.support.waiting import PATIENCE_S

CLOSED = "its model was closed"


@pytest.fixture
def own_model():
    with stapes.load("tiny", threads=1) as model:
        yield model


def mapped_weights():
    regions = psutil.Process().memory_maps(grouped=False)
    return sum(region.path.startswith(os.environ["STAPES_CACHE"]) for region in regions)


@pytest.mark.skipif(not psutil.LINUX, reason="needs the list of a process's mappings")
def test_the_weights_are_unmapped_though_a_stream_and_a_live_outlive_the_model(samples):
    with stapes.load("tiny", threads=1):  # its closing also collects the models of earlier tests
        pass
    before = mapped_weights()
    with stapes.load("tiny", threads=1) as model:
        engine = weakref.ref(model.scheduler.engine)
        stream, live = model.stream(samples, beam_size=1, word_timestamps=True), model.listen()
        result = stream.result()
        assert mapped_weights() > before
    assert (mapped_weights(), engine()) == (before, None)
    assert (stream.result(), live.result().text) == (result, "")


def test_a_closed_model_refuses_work_but_says_what_it_was(own_model, samples, tmp_path):
    own_model.close()
    own_model.close()
    for call in (own_model.transcribe, own_model.stream, own_model.detect_language):
        with pytest.raises(stapes.ModelError, match=r"^tiny: the model is closed"):
            call(samples)
    for call in (own_model.listen, lambda: own_model.save(tmp_path / "m.gguf")):
        with pytest.raises(stapes.ModelError, match="closed"):
            call()
    assert (own_model.name, own_model.languages[0]) == ("tiny", "en")


def test_closing_cancels_another_threads_work(own_model, samples):
    begun = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(own_model.transcribe, np.tile(samples, 200), progress=lambda _: begun.set())
        assert begun.wait(PATIENCE_S)
        own_model.close()
        with pytest.raises(stapes.CancelledError, match=CLOSED):
            work.result(PATIENCE_S)


def test_what_was_begun_before_closing_fails_and_does_not_wait(own_model, samples):
    stream, streams, live = own_model.stream(samples), own_model.stream_many([samples]), own_model.listen()
    own_model.close()
    live.feed(samples[:16_000])
    for finish in (stream.result, lambda: next(streams).result(), live.result):
        with pytest.raises(stapes.CancelledError, match=CLOSED):
            finish()
