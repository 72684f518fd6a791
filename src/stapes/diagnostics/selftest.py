"""Testing an engine on a device with a small made-up Whisper, in a process that may crash or hang."""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from stapes.checkpoints import Checkpoint, GenerationSettings, StoredTensor, locate
from stapes.checkpoints.formats import transformers as transformers_model
from stapes.devices.candidates import Candidate
from stapes.devices.cpu_placement import on_cpu
from stapes.devices.gpu_placement import run_on
from stapes.devices.request import ModelRequest
from stapes.engines import AlignRequest, DecodeRequest, EncodeRequest, Engine, run_requests
from stapes.engines.native.engine import NativeConfig
from stapes.errors import StapesError
from stapes.hardware import Gpu
from stapes.model.dims import Dims, Shape, tensor_shapes
from stapes.model.tokenizer import Tokenizer
from stapes.model.variants import whisper_dims
from stapes.ops.machine import NUMPY
from stapes.options import LoadOptions, Options
from stapes.units import SAMPLE_RATE
from stapes.util.stopwatch import Stopwatch

TIMEOUT_S = 180

_PROGRAM = "import sys; from stapes.diagnostics.selftest import answer; answer(*sys.argv[1:])"
_MARK = "stapes-selftest:"
_N_VOCAB = 1864  # the bytes, and Whisper's special tokens
_WINDOWS = 2  # on a GPU, a batch runs other graphs than one window does
_TEXT, _POSITIONS = b"the stapes bone", 50
# In mean log-probability. Rounding to int8 moves it by up to half of this.
_TOLERANCE = 0.3


class SelfTestResult(NamedTuple):
    error: str | None
    precision: str | None = None
    difference: float | None = None
    """From NumPy's mean log-probability of a token."""


class SelfTest:
    def __init__(self, scratch: Path) -> None:
        self.model, self._cache = scratch / "model", scratch / "cache"
        _write_model(self.model)
        self._reference = NativeConfig(NUMPY, "f32", 1).load(locate(self.model))

    def run(self, candidate: Candidate) -> SelfTestResult:
        """Have the engine decode texts in a batch and score another. It must find them as likely as NumPy."""
        command = [sys.executable, "-P", "-c", _PROGRAM, str(self.model), json.dumps(candidate)]
        try:
            done = subprocess.run(
                command,
                env=os.environ | {"STAPES_CACHE": str(self._cache)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT_S,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return SelfTestResult(f"it gave no answer within {TIMEOUT_S} s")
        printed = done.stdout.partition(_MARK)[2].partition("\n")[0]
        if not printed:
            return SelfTestResult(_describe_crash(done.returncode, done.stderr))
        if "error" in (reply := json.loads(printed)):
            return SelfTestResult(reply["error"])
        difference = self._difference(reply["windows"])
        if not difference < _TOLERANCE:  # or it is NaN
            return SelfTestResult("it runs, but its results are wrong", reply["precision"], difference)
        return SelfTestResult(None, reply["precision"], difference)

    def _difference(self, replies: list[dict[str, Any]]) -> float:
        """Return how far the worst of an engine's mean log-probabilities is from NumPy's."""
        engine, differences = self._reference(Stopwatch()), []
        windows, prompt, _ = _encode_tones(engine, len(replies))
        for window, reply in zip(windows, replies, strict=True):
            written = sum(_logprobs(engine, window, prompt, reply["tokens"])) / (len(reply["tokens"]) + 1)
            read = np.subtract(reply["logprobs"], _logprobs(engine, window, prompt, _TEXT))
            differences += [abs(reply["avg_logprob"] - written), np.abs(read).mean()]
        return float(np.max(differences))


def answer(model: str, described: str) -> None:
    """Run the engine and print its results. This is the child process."""
    *way, gpu = json.loads(described)
    candidate = Candidate(*way)._replace(gpu=gpu and Gpu(*gpu))
    reply: dict[str, Any]
    try:
        request = ModelRequest(
            Path(model), LoadOptions(engine=candidate.engine, device=candidate.device, threads=1)
        )
        placement = on_cpu(request) if candidate.backend == "cpu" else run_on(request, candidate)
        engine = cast(Engine, placement.loaded(Stopwatch()))
        windows, prompt, options = _encode_tones(engine, min(_WINDOWS, engine.capacity))
        decode = DecodeRequest(prompt=prompt, options=options, temperature=0, seed=(0,))
        decoded = run_requests(engine, dict.fromkeys(windows, decode))
        replies = [
            {
                "tokens": decoded[window].tokens,
                "avg_logprob": decoded[window].avg_logprob,
                "logprobs": _logprobs(engine, window, prompt, _TEXT),
            }
            for window in windows
        ]
        reply = {"windows": replies, "precision": placement.config.precision}
    except StapesError as error:
        reply = {"error": str(error)}
    print(_MARK + json.dumps(reply), flush=True)


def _encode_tones(engine: Engine, count: int) -> tuple[list[int], list[int], Options]:
    """Encode another sound in each window. Return the windows, a prompt and options."""
    tokenizer = engine.spec.tokenizer
    options = Options(
        timestamps=False, temperature=0, suppress_tokens=range(tokenizer.eot, tokenizer.n_vocab)
    )
    windows = [window for _ in range(count) if (window := engine.admit(options)) is not None]
    rising = np.sin(400 * (np.arange(30 * SAMPLE_RATE) / SAMPLE_RATE) ** 2).astype(np.float32)
    requests = (EncodeRequest(tone, thin=False) for tone in (rising, rising[: len(rising) // 8]))
    run_requests(engine, dict(zip(windows, requests, strict=False)))
    return (
        windows,
        [tokenizer.sot, tokenizer.language_token("en"), tokenizer.transcribe, tokenizer.no_timestamps],
        options,
    )


def _logprobs(engine: Engine, window: int, prompt: list[int], text: Sequence[int]) -> list[float]:
    probability = run_requests(engine, {window: AlignRequest(prompt, text, _POSITIONS)})[window].probability
    return [math.log(probability(at) + 1e-30) for at in range(len(text))]


def _describe_crash(status: int, log: str) -> str:
    names = {-number: number.name for number in signal.Signals}
    last = log.strip().rpartition("\n")[2][-200:]
    return f"it crashed ({names.get(status, f'status {status}')})" + (f": {last}" if last else "")


def _write_model(folder: Path) -> None:
    dims = Dims(**vars(whisper_dims(64, 1, 2)) | {"n_vocab": _N_VOCAB, "n_text_ctx": 32})
    random, raw, tensors = np.random.default_rng(0), folder.with_suffix(".bin"), {}
    with raw.open("wb") as file:
        for name, shape in tensor_shapes(dims).items():
            tensors[name] = StoredTensor(name, shape, "f32", raw, file.tell())
            weights = random.normal(*_mean_and_spread(name, shape), shape)
            if weights.ndim == 2:
                weights = _one_of_each_pair(weights, random)
            file.write(weights.astype("<f4").tobytes())
    tokenizer = Tokenizer(bytes(range(256)), np.arange(257, dtype=np.uint32), _N_VOCAB)
    settings = GenerationSettings((), (), ((1, 0),), 50)
    folder.mkdir()
    transformers_model.write_model(
        Checkpoint("selftest", dims, tensors, tokenizer, settings, "raw"), folder, "f32"
    )


def _mean_and_spread(name: str, shape: Shape) -> tuple[float, float]:
    """Choose weights that give attention peaks, and a text that depends on the sound and on its past."""
    if name == "decoder.ln.weight":  # with gains of one sign, each token would only predict itself
        return 0, 1
    if len(shape) == 1:
        return name.endswith(".weight"), 0.1
    if "embedding" in name:
        return 0, 0.3
    gain = 2 if name.endswith(("query.weight", "key.weight")) else 1
    return 0, gain / math.sqrt(math.prod(shape[1:]))


def _one_of_each_pair(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Zero one of each two neighbours, whose int8 products CTranslate2 adds in 16 bits without VNNI.

    Trained weights bear the overflows, but dense random ones do not, and would fail an engine that works.
    """
    kept = np.eye(2)[random.integers(2, size=weights.size // 2)]
    return np.asarray(weights * kept.reshape(weights.shape) * math.sqrt(2))
