"""Every engine keeps one contract, and those that use our search find what the native one finds."""

import threading
from functools import cache

import numpy as np
import pytest
import torch

import stapes
from stapes.audio.mel import log_mel
from stapes.engines.onnx import engine as onnx_engine
from stapes.engines.torch import engine as torch_engine
from stapes.engines.torch.device import DeviceLogits, device_log_mel
from stapes.ops.numpy_ops import NumpyOps
from stapes.search.logits import HostLogits, LogitBias
from tests.support import engine_contract
from tests.support.random_models import make_checkpoint
from tests.support.sample_text import SAMPLE_WORDS, words
from tests.support.software_gpu import webgpu  # noqa: F401

ENGINES = ["native", "onnx", "torch", "ctranslate2", "litert"]
ONCE = {"temperature": 0, "vad": "off", "exact": True, "no_speech_threshold": None, "language": "en"}


@pytest.fixture(scope="module", params=ENGINES)
def each_engine(request):
    return stapes.load("tiny", engine=request.param, device="cpu")


@pytest.mark.parametrize("check", engine_contract.CHECKS, ids=lambda check: check.__name__)
def test_the_contract(each_engine, check):
    check(each_engine)


@pytest.fixture(scope="module")
def babbler(tmp_path_factory):
    """Random weights never end a text and keep beams apart, which fills the caches to their limit."""
    return make_checkpoint(tmp_path_factory.mktemp("babbler"), n_vocab=2048, n_mels=128, encoder_layers=1)


def noises(count):
    return [
        np.random.default_rng(seed).normal(0, 0.1, 8000 * (seed + 1)).astype(np.float32)
        for seed in range(count)
    ]


def transcribe_noise(model, count, **options):
    options = ONCE | {"timestamps": False, "compression_ratio_threshold": None} | options
    return [one.result().segments[0] for one in model.stream_many(noises(count), **options)]


@cache
def natively(folder, count, **options):
    return transcribe_noise(stapes.load(folder, engine="native", precision="f32"), count, **options)


def assert_as_native(model, folder, count, **options):
    for found, wanted in zip(
        transcribe_noise(model, count, **options), natively(folder, count, **options), strict=True
    ):
        assert found.tokens == wanted.tokens
        assert found.avg_logprob == pytest.approx(wanted.avg_logprob, abs=1e-4)
        assert found.no_speech_prob == pytest.approx(wanted.no_speech_prob, rel=1e-3)
        for word, same in zip(found.words or (), wanted.words or (), strict=True):
            assert (word.start, word.end, word.probability) == pytest.approx(
                (same.start, same.end, same.probability), abs=0.021
            )


@pytest.fixture(params=["onnx", "onnx, not in place", "torch", "torch, as on a GPU", "litert"])
def searching(request, babbler, monkeypatch):
    if "not in place" in request.param:
        monkeypatch.setattr(onnx_engine, "_IN_PLACE", ())
    if "GPU" in request.param:
        runner = torch_engine.TorchRunner
        monkeypatch.setattr(
            torch_engine, "TorchRunner", lambda *given, as_on_gpu: runner(*given, as_on_gpu=True)
        )
    return stapes.load(babbler, engine=request.param.partition(",")[0], device="cpu", precision="f32")


def test_the_same_tokens_as_the_native_engine(searching, babbler):
    assert_as_native(searching, babbler, 3, beam_size=1, word_timestamps=True, glossary=("the", "and"))
    assert_as_native(searching, babbler, 3, beam_size=3)
    assert_as_native(
        searching, babbler, 1, temperature=0.9, prompt="in the " * 111, suppress_tokens=(-1, 440)
    )
    assert_as_native(searching, babbler, 1, beam_size=7)


def test_windows_with_different_beams_share_a_batch(babbler):
    model = stapes.load(babbler, engine="onnx", device="cpu")
    callers = [
        threading.Thread(
            target=lambda beam=beam: found.update({beam: transcribe_noise(model, 3, beam_size=beam)})
        )
        for beam in (1, 3)
    ]
    found = {}
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    for beam in (1, 3):
        assert [one.tokens for one in found[beam]] == [
            one.tokens for one in natively(babbler, 3, beam_size=beam)
        ]


@pytest.fixture
def sessions(monkeypatch):
    """Every session that is opened, with a note of its runs."""
    opened, open_session = [], onnx_engine.open_session

    class Watched:
        def __init__(self, *given):
            self.session, self.runs = open_session(*given), 0
            opened.append(self)

        def io_binding(self):
            return self.session.io_binding()

        def run_with_iobinding(self, binding):
            self.runs += 1
            self.session.run_with_iobinding(binding)

    monkeypatch.setattr(onnx_engine, "open_session", Watched)
    return opened


@pytest.mark.slow
def test_a_gpu_provider_compiles_all_while_warming_up(webgpu, babbler, sessions, monkeypatch):  # noqa: F811
    held, open_session = threading.Event(), onnx_engine.open_session
    monkeypatch.setattr(onnx_engine, "open_session", lambda *given: held.wait(600) and open_session(*given))
    model = stapes.load(babbler, device="webgpu", precision="f32")
    assert not sessions
    held.set()
    next(thread for thread in threading.enumerate() if thread.name == "stapes warm-up").join()
    warm = list(sessions)
    assert [one.runs for one in warm] == [1] * 5

    assert_as_native(model, babbler, 3, beam_size=1, word_timestamps=True)
    assert sessions == warm
    for one in warm:
        assert one.session.get_providers()[0] == "WebGpuExecutionProvider"
        # The runtime refuses an input of any shape but the one declared, so no run can bring a new one.
        assert all(type(size) is int for value in one.session.get_inputs() for size in value.shape)


@pytest.mark.slow
def test_a_gpu_provider_transcribes(webgpu, samples):  # noqa: F811
    model = stapes.load("tiny", device="webgpu")
    assert words(model.transcribe(samples, language="en", beam_size=1).text) == SAMPLE_WORDS


@pytest.mark.parametrize("when", ["__init__", "log_mel", "encode", "_prefill", "_step"])
def test_running_out_of_memory_halves_the_batch_and_loses_nothing(babbler, monkeypatch, when):
    runner, work, calls = torch_engine.TorchRunner, getattr(torch_engine.TorchRunner, when), []

    def short_of_memory(self, *given, **named):
        result = work(self, *given, **named)
        calls.append(self.windows)
        if self.windows > 2 and (when == "__init__" or len(calls) > 2):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return result

    monkeypatch.setattr(runner, when, short_of_memory)
    with pytest.warns(stapes.StapesWarning, match="ran out of memory"):
        assert_as_native(stapes.load(babbler, engine="torch", device="cpu"), babbler, 3, beam_size=3)
    assert list(dict.fromkeys(calls)) == [8, 4, 2]


@pytest.mark.filterwarnings("ignore:ran out of memory")
def test_no_room_for_one_window_is_refused_and_the_model_lives_on(babbler, monkeypatch):
    def no_memory(*given):
        raise RuntimeError("MPS backend out of memory")

    model = stapes.load(babbler, engine="torch", device="cpu")
    with monkeypatch.context() as patch:
        patch.setattr(torch_engine.TorchRunner, "_step", no_memory)
        with pytest.raises(stapes.ModelError, match="ran out of memory on a single window: try"):
            transcribe_noise(model, 3, beam_size=3)
    assert_as_native(model, babbler, 3, beam_size=3)


def test_logits_on_a_device_are_summarised_as_on_the_host():
    values = np.random.default_rng(0).normal(0, 3, (4, 300)).astype(np.float32)
    changes = [
        LogitBias(slice(0, 3), np.arange(0, 300, 7), -np.inf),
        LogitBias(slice(2, 3), np.array([5, 7]), 9.0),
    ]
    for times in ((0, 0), (250, 300)):
        spans = np.array(
            [[(0, 201), times], [(0, 0), times], [(0, 201), (0, 0)], [(200, 201), times]], np.int32
        )
        found = []
        for reader, logits in (
            (DeviceLogits(), torch.tensor(values)),
            (HostLogits(NumpyOps().topk_logsumexp), values.copy()),
        ):
            reader.add_biases(logits, changes)
            found.append(reader.topk_logsumexp(logits, spans, 6))
        for part, wanted in zip(*found, strict=True):
            np.testing.assert_allclose(part, wanted, rtol=1e-6)


def test_the_spectrum_on_a_device_is_the_hosts(samples):
    found = device_log_mel(samples, 128, 3000, torch.device("cpu"))
    np.testing.assert_allclose(found, log_mel(samples, 128, 3000), atol=1e-4)
