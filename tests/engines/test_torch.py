"""What the torch engine does for a GPU, on the CPU with a stand-in for CUDA."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import stapes
from stapes import hardware
from stapes.checkpoints import locate, read_checkpoint
from stapes.diagnostics.selftest import _write_model
from stapes.engines import DecodeRequest, EncodeRequest, Encoding, ModelSpec
from stapes.engines.search_engine import SearchEngine
from stapes.engines.torch import engine as torch_engine
from stapes.engines.torch.device import CudaGraphs
from stapes.model.weights import assemble
from stapes.model.whisper import Whisper
from stapes.options import Options
from stapes.util.stopwatch import Stopwatch


@pytest.fixture
def cuda(monkeypatch):
    """Set `capture` on the result, to say what happens within `torch.cuda.graph`."""
    stream, fake = SimpleNamespace(wait_stream=lambda other: None), SimpleNamespace()
    graph = SimpleNamespace(pool=lambda: None, replay=lambda: None)
    for name in ("Stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: stream)
    for name in ("device", "stream"):
        monkeypatch.setattr(torch.cuda, name, nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    monkeypatch.setattr(torch.cuda, "graph", lambda *_, **__: contextmanager(fake.capture)())
    return fake


def doubled(graphs, *values):
    return graphs.run(lambda x: 2 * x, torch.tensor(values)).tolist()


def test_two_models_never_capture_at_once(cuda):
    both, met = threading.Barrier(2), []

    def capture():
        with suppress(threading.BrokenBarrierError):
            met.append(both.wait(0.3))
        yield

    cuda.capture = capture
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda value: doubled(CudaGraphs(torch.device("cuda")), value), (1, 2)))
    assert (found, met) == ([[2], [4]], [])


def test_a_failed_capture_costs_only_speed_unless_memory_ran_out(cuda):
    def capture():
        yield
        raise errors.pop()

    cuda.capture, graphs = capture, CudaGraphs(torch.device("cuda"))
    errors = [RuntimeError("operation failed during capture"), torch.OutOfMemoryError("CUDA out of memory")]
    with pytest.raises(torch.OutOfMemoryError):
        doubled(graphs, 1)
    with pytest.warns(stapes.StapesWarning, match="could not capture a CUDA graph: operation failed"):
        assert doubled(graphs, 1) == [2]
    assert (doubled(graphs, 3), doubled(graphs, 3, 4)) == ([6], [6, 8])


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """The spec and the weights of doctor's model, whose texts end at 32 tokens."""
    _write_model(folder := tmp_path_factory.mktemp("torch") / "model")
    checkpoint = read_checkpoint(locate(folder))
    store = torch_engine._DeviceStore(checkpoint, torch.device("cpu"), torch.float32)
    return ModelSpec.of(checkpoint), assemble(checkpoint.dims, store)


def test_the_caches_grow_only_with_the_batch(made_up):
    spec, weights = made_up
    runner = torch_engine.TorchRunner(spec.dims, weights, 6, as_on_gpu=True)
    mel = runner.log_mel(np.zeros(1, np.float32), 2)
    for window, lanes in ((0, 1), (2, 4), (1, 4), (4, 6)):
        list(runner.encode(window, mel, None))
        assert {len(cache) for cache in (*runner._cross_kv, *runner._self_kv)} == {lanes}
        assert torch.allclose(runner._cross_kv[0][0], runner._cross_kv[0][window])


def test_a_closed_models_memory_is_given_back_before_the_driver_is_asked(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: calls.append("released"))
    monkeypatch.setattr(hardware, "ask_drivers", lambda gpus: calls.append("asked") or [])
    with pytest.raises(stapes.OptionError, match="no GPU was found"):
        stapes.load("tiny", device="gpu")
    assert calls == ["released", "asked"]


def test_windows_are_encoded_together_also_when_texts_end_at_different_steps(made_up, monkeypatch):
    runner, encode, batches = torch_engine.TorchRunner, Whisper.encode, []
    monkeypatch.setattr(
        Whisper, "encode", lambda self, mel, layout: batches.append(len(mel)) or encode(self, mel, layout)
    )
    spec, weights = made_up
    options = Options(beam_size=1, temperature=0, timestamps=False)

    def decode(seed):
        yield EncodeRequest(np.random.default_rng(seed).normal(0, 0.1, 4000 * seed).astype(np.float32), False)
        prompt = [spec.tokenizer.sot, *range(14 + seed % 8), spec.tokenizer.no_timestamps]  # limits the text
        return (yield DecodeRequest(prompt=prompt, options=options, temperature=0, seed=(0,)))

    def run(as_on_gpu):
        made = runner(spec.dims, weights, 8, as_on_gpu=as_on_gpu)
        engine = SearchEngine(spec, made, None, Stopwatch(), made.encode_batch)
        waiting, running, results = list(range(1, 13)), {}, {}
        while waiting or running:
            while waiting and (window := engine.admit(options)) is not None:
                running[window] = (seed := waiting.pop(), decode(seed))
                engine.submit(window, next(running[window][1]))
            for window, answer in engine.advance().items():
                if isinstance(answer, Encoding):
                    engine.submit(window, running[window][1].send(answer))
                else:
                    results[running.pop(window)[0]] = answer
                    engine.release(window)
        return [results[seed] for seed in sorted(results)]

    together, alone = run(as_on_gpu=True), run(as_on_gpu=False)
    assert batches == [2] * 6
    assert [one.tokens for one in together] == [one.tokens for one in alone]
    assert [one.avg_logprob for one in together] == pytest.approx(
        [one.avg_logprob for one in alone], abs=1e-4
    )
