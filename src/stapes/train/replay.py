"""Replay against catastrophic forgetting, by self-distillation (as in Learning without Forgetting).

Users have no recordings of all that the model should not forget: other languages, voices and subjects, and
sounds that are not speech. So their own are made into babble, by cutting, reversing and changes of pitch, and
the untuned model transcribes that, in several languages. The sense of the text does not matter. The target is
the untuned model's distribution at each token, including those of the language, of silence and of times.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stapes.api import Model
from stapes.datasets.rows import Row
from stapes.datasets.samples import SampleReader
from stapes.engines import DecodeRequest, DecodeResult, EncodeRequest, ModelSpec
from stapes.ops import Floats
from stapes.options import Options
from stapes.pipeline.checks.level import at_speaking_level
from stapes.pipeline.scheduler import Steps, Task
from stapes.pipeline.windows import Piece, Window
from stapes.results import Progress
from stapes.train.augment import at_speed, mix, synthetic_noise
from stapes.train.examples import Example, sot_sequence, window_mel
from stapes.units import SAMPLE_RATE

_SECONDS = (2.0, 6.0)
_SNIPPET_S = (0.15, 0.6)
_SPEED = (0.65, 1.25)
_REVERSED_SHARE = 0.3
_NOISE_SHARE, _ENGLISH_SHARE, _TIMED_SHARE = 0.08, 0.6, 0.7
_COMMON_LANGUAGES = 30  # Whisper lists its languages by the amount of their data
_TEMPERATURE = 0.7
_MOST_TOKENS = 32
_SOUNDS, _TEXTS = 7, 8  # streams of random numbers


class ReplaySample(NamedTuple):
    number: int
    """The argument of `ReplayGenerator.sound` that makes its audio again."""
    tokens: list[int]
    """The prompt, and what the untuned model sampled after it."""


class _UncheckedDecoder:
    """A window decoder that samples once and runs no checks, as they would throw babble's text away."""

    sequential = False

    def __init__(self, request: DecodeRequest) -> None:
        self._request, self.options = request, request.options

    def decode(self, window: Window) -> Steps[list[int]]:
        yield EncodeRequest(window.samples, thin=True)
        result: DecodeResult = yield self._request
        return [*self._request.prompt, *result.tokens[:_MOST_TOKENS]]


class ReplayGenerator:
    """Makes the replay samples of a run. Each follows from the seed and its number alone."""

    def __init__(self, spec: ModelSpec, rows: Sequence[Row], reader: SampleReader, seed: int) -> None:
        self._spec, self._rows, self._reader, self._seed = spec, rows, reader, seed

    def collect(self, model: Model, count: int, progress: Callable[[Progress], None]) -> list[ReplaySample]:
        """Sample the untuned model's text for the first `count` sounds."""
        tasks = (
            Task(_UncheckedDecoder(self._request(number)), Window(self.sound(number), (Piece(0, 0),)))
            for number in range(count)
        )
        samples: list[ReplaySample] = []
        for number, tokens in enumerate(model.run_tasks(tasks)):
            samples.append(ReplaySample(number, tokens))
            progress(Progress(done_s=len(samples), total_s=count))
        return samples

    def _request(self, number: int) -> DecodeRequest:
        tokenizer, random = self._spec.tokenizer, np.random.default_rng([self._seed, _TEXTS, number])
        languages = tokenizer.languages[: 1 if random.random() < _ENGLISH_SHARE else _COMMON_LANGUAGES]
        timed = bool(random.random() < _TIMED_SHARE)
        return DecodeRequest(
            prompt=sot_sequence(tokenizer, str(random.choice(languages)), timed),
            options=Options(temperature=_TEMPERATURE, best_of=1, timestamps=timed),
            temperature=_TEMPERATURE,
            seed=(self._seed, number),
            should_stop=lambda tokens: len(tokens) >= _MOST_TOKENS,
        )

    def example(self, sample: ReplaySample) -> Example:
        mel, tokens = window_mel(self.sound(sample.number), self._spec.dims), sample.tokens
        return Example(mel, np.array(tokens, np.int32), np.zeros((len(tokens), 2), np.int32))

    def sound(self, number: int) -> Floats:
        """Return babble that is cut from the rows, or now and then plain noise."""
        random = np.random.default_rng([self._seed, _SOUNDS, number + 1])
        count = round(random.uniform(*_SECONDS) * SAMPLE_RATE)
        noise = synthetic_noise(count, random)
        if random.random() < _NOISE_SHARE:
            return noise * np.float32(10 ** random.uniform(-4, -1))
        picked = random.integers(len(self._rows), size=4)
        source = np.concatenate([at_speaking_level(self._reader.read(self._rows[index])) for index in picked])
        source = at_speed(source, random.uniform(*_SPEED))
        snippets: list[Floats] = []
        while sum(map(len, snippets)) < count:
            length = round(random.uniform(*_SNIPPET_S) * SAMPLE_RATE)
            first = random.integers(max(1, len(source) - length))
            snippet = source[first : first + length]
            fade = np.minimum(np.hanning(len(snippet) + 2)[1:-1] * 50, 1).astype(np.float32)
            snippets.append(fade * (snippet[::-1] if random.random() < _REVERSED_SHARE else snippet))
        babble = mix(np.concatenate(snippets)[:count], noise, random.uniform(15, 50))
        return babble * np.float32(10 ** random.uniform(-0.7, 0.1))
