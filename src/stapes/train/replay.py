"""Material on which the tuned model must go on answering as it did before.

Users have no recordings of all that the model should not forget: other languages, voices and subjects,
and sounds that are not speech. So their own are made strange, by cutting, reversing and changes of pitch,
and the untuned model says what it hears in those, in other languages. The sense of that does not matter.
What is taught is its probabilities at each token, those of the language, of silence and of times included.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stapes.datasets.rows import Row
from stapes.datasets.samples import SampleReader
from stapes.engines import DecodeRequest, Engine, ModelSpec
from stapes.ops import Floats
from stapes.options import Options
from stapes.results import Progress
from stapes.train.augment import at_speed, mix, synthetic_noise
from stapes.train.examples import Example, opening, window_mel
from stapes.units import SAMPLE_RATE
from stapes.vad.energy import at_speaking_level

_SECONDS = (2.0, 6.0)
_SNIPPET_S = (0.15, 0.6)
_SPEED = (0.65, 1.25)
_REVERSED_SHARE = 0.3
_NOISE_SHARE, _ENGLISH_SHARE, _TIMED_SHARE = 0.08, 0.6, 0.7
_COMMON_LANGUAGES = 30  # Whisper lists its languages by the amount of their data
_TEMPERATURE = 0.7
_MOST_TOKENS = 32
_SOUNDS, _TEXTS = 7, 8  # streams of random numbers


class Recital(NamedTuple):
    number: int
    """Of the sound."""
    tokens: list[int]


class Rehearsal:
    def __init__(self, card: ModelSpec, rows: Sequence[Row], reader: SampleReader, seed: int) -> None:
        self._card, self._rows, self._reader, self._seed = card, rows, reader, seed

    def collect(self, engine: Engine, count: int, progress: Callable[[Progress], None]) -> list[Recital]:
        """What the untuned model makes of so many sounds. The pipeline would throw such text away."""
        recitals: list[Recital] = []
        flying: dict[int, Recital] = {}
        while len(recitals) < count:
            attempt = self._attempt(number := len(recitals) + len(flying))
            if number < count and (slot := engine.admit(attempt.options)) is not None:
                engine.encode(slot, self.sound(number), thin=True, between_layers=lambda: None)
                engine.submit(slot, attempt)
                flying[slot] = Recital(number, list(attempt.prompt))
                continue
            for slot, outcome in engine.advance().items():
                if isinstance(outcome, Exception):
                    raise outcome
                engine.release(slot)
                recitals.append(flying.pop(slot))
                recitals[-1].tokens.extend(outcome.tokens[:_MOST_TOKENS])
                progress(Progress(done_s=len(recitals), total_s=count))
        return sorted(recitals)

    def _attempt(self, number: int) -> DecodeRequest:
        tokenizer, random = self._card.tokenizer, np.random.default_rng([self._seed, _TEXTS, number])
        languages = tokenizer.languages[: 1 if random.random() < _ENGLISH_SHARE else _COMMON_LANGUAGES]
        timed = bool(random.random() < _TIMED_SHARE)
        return DecodeRequest(
            prompt=opening(tokenizer, str(random.choice(languages)), timed),
            options=Options(temperature=_TEMPERATURE, best_of=1, timestamps=timed),
            temperature=_TEMPERATURE,
            seed=(self._seed, number),
            hopeless=lambda tokens: len(tokens) >= _MOST_TOKENS,
        )

    def example(self, recital: Recital) -> Example:
        mel, tokens = window_mel(self.sound(recital.number), self._card.dims), recital.tokens
        return Example(mel, np.array(tokens, np.int32), np.zeros((len(tokens), 2), np.int32))

    def sound(self, number: int) -> Floats:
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
