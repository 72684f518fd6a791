"""The engine: it encodes one window at a time, and then searches all its windows together."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from stapes.audio.nemo_mel import MIN_SAMPLES, normalized_log_mel
from stapes.checkpoints import ModelSource, read_parakeet
from stapes.engines.native.engine import NativeConfig
from stapes.engines.parakeet import greedy
from stapes.engines.transducer import Emission, TransduceRequest, TransducerSpec
from stapes.errors import ModelError
from stapes.model.parakeet.dims import MAX_WINDOW_S
from stapes.model.parakeet.network import Parakeet
from stapes.model.parakeet.weights import FloatStore, assemble
from stapes.ops import Floats
from stapes.ops.machine import NUMPY
from stapes.options import Options
from stapes.units import SAMPLE_RATE
from stapes.util.stopwatch import Stopwatch

# The scheduler offers a refused window again only after an answer, so with one encode at a time the batch
# would never grow. A longer queue would stand in the way of an urgent window that comes later.
_MOST_ENCODES = 2
_NOT_FINITE = "the model's output is not finite: its weights are damaged"


def load(source: ModelSource, config: NativeConfig) -> Callable[[Stopwatch], "ParakeetEngine"]:
    """Read the weights, and return a function that makes engines which share them."""
    if config.kernels == NUMPY:
        from stapes.ops.numpy_conformer import NumpyConformerOps

        checkpoint = read_parakeet(source)
        spec = TransducerSpec(checkpoint.dims, checkpoint.tokenizer)
        weights = assemble(spec.dims, FloatStore(checkpoint.read))
        return lambda watch: ParakeetEngine(spec, Parakeet(spec.dims, weights, NumpyConformerOps()), watch)

    from stapes.engines.parakeet.packing import load_weights
    from stapes.ops.native_conformer import NativeConformerOps

    spec, weights = load_weights(source, NativeConformerOps(*config))
    return lambda watch: ParakeetEngine(
        spec, Parakeet(spec.dims, weights, NativeConformerOps(*config)), watch
    )


class ParakeetEngine:
    """Each `advance` encodes one layer if any window waits for that, and otherwise steps every search."""

    # A step of the search reads 12 MB of weights for any number of windows. With this many, that is about 1%
    # of the work, and more would only hold back the first text.
    capacity = 4

    def __init__(self, spec: TransducerSpec, network: Parakeet, stopwatch: Stopwatch) -> None:
        self.spec, self.network = spec, network
        self._stopwatch = stopwatch
        self._admitted: set[int] = set()
        self._encoders: dict[int, Generator[None, None, None]] = {}
        self._hypotheses: dict[int, greedy.Hypothesis] = {}
        self._answers: dict[int, list[Emission] | Exception] = {}

    def admit(self, options: Options) -> int | None:
        if len(self._encoders) >= _MOST_ENCODES or len(self._admitted) == self.capacity:
            return None
        window = min(set(range(self.capacity)) - self._admitted)
        self._admitted.add(window)
        return window

    def release(self, window: int) -> None:
        self._admitted.discard(window)
        for table in (self._encoders, self._hypotheses, self._answers):
            table.pop(window, None)

    def submit(self, window: int, request: TransduceRequest) -> None:
        if (seconds := len(request.samples) / SAMPLE_RATE) > MAX_WINDOW_S:
            raise ValueError(f"a window has {seconds:g} s of audio, and the most is {MAX_WINDOW_S}")
        if len(request.samples) < MIN_SAMPLES:
            self._answers[window] = []
        else:
            self._encoders[window] = self._encode(window, request)

    def advance(self) -> dict[int, list[Emission] | Exception]:
        if not self._answers and self._encoders:
            self._encode_next_layer()
        elif not self._answers and self._hypotheses:
            self._step()
        answers, self._answers = self._answers, {}
        return answers

    def _encode(self, window: int, request: TransduceRequest) -> Generator[None, None, None]:
        network, stage = self.network, self._stopwatch.stage
        with stage("mel"):
            mel = normalized_log_mel(request.samples, network.dims.n_mels, network.ops.band_powers)
        layers = network.encode_layers(mel)
        try:
            while True:
                with stage("encode"):
                    next(layers)
                yield
        except StopIteration as finished:
            encoded = finished.value
        if request.search is None:
            self._hypotheses[window] = greedy.Hypothesis(encoded, network.initial_state(), network.dims.blank)
        else:
            with stage("decode"):
                self._answers[window] = request.search(_Joint(network, encoded))

    def _encode_next_layer(self) -> None:
        window = next(iter(self._encoders))
        try:
            next(self._encoders[window])
            return
        except StopIteration:
            pass
        except Exception as error:
            self._answers[window] = error
        del self._encoders[window]

    def _step(self) -> None:
        with self._stopwatch.stage("decode"):
            greedy.advance(self.network, list(self._hypotheses.values()))
        for window in [window for window, hypothesis in self._hypotheses.items() if hypothesis.done]:
            hypothesis = self._hypotheses.pop(window)
            self._answers[window] = ModelError(_NOT_FINITE) if hypothesis.failed else hypothesis.emissions


@dataclass(frozen=True, repr=False, eq=False)
class _Joint:
    network: Parakeet
    encoded: Floats

    @property
    def steps(self) -> int:
        return len(self.encoded)

    def predict(self, state: Floats | None, token: int) -> Floats:
        before = self.network.initial_state() if state is None else state
        return self.network.predict(np.array([token], np.int32), before[:, None])[:, 0]

    def logits(self, state: Floats, step: int) -> Floats:
        logits: Floats = self.network.joint(self.encoded[step, None, None], state[-1, None])[0]
        if not np.isfinite(logits).all():
            raise ModelError(_NOT_FINITE)
        return logits
