"""An engine that gives the answers that it is told to, and made-up sounds. Neither needs a model."""

from itertools import pairwise

import numpy as np

from stapes.checkpoints import GenerationSettings
from stapes.engines import (
    Alignment,
    AlignRequest,
    DecodeRequest,
    DecodeResult,
    EncodeRequest,
    Encoding,
    LanguageRequest,
    ModelSpec,
)
from stapes.model.tokenizer import Tokenizer
from stapes.model.variants import VARIANTS
from stapes.options import Options
from stapes.pipeline.checks import Checks
from stapes.pipeline.scheduler import Scheduler, Task
from stapes.pipeline.whisper.decoder import WhisperDecoder
from stapes.pipeline.whisper.setup import WhisperSetup
from stapes.pipeline.windows import Piece, Window

RATE = 16_000
START_S = 100
"""Where each window lies in its recording."""
TOKENIZER = Tokenizer(bytes(range(256)), np.arange(257, dtype=np.uint32), 1864)
"""A token for each byte, and Whisper's special ones."""


def spec_of(variant="tiny", tuned_on=None):
    return ModelSpec(VARIANTS[variant].dims, TOKENIZER, GenerationSettings((), (), (), 50, tuned_on))


def said(*parts, logprob=-0.1, no_speech=0.0, ended=True):
    """Make the answer to a decode request from texts and times."""
    tokens = []
    for part in parts:
        tokens += part.encode() if isinstance(part, str) else [TOKENIZER.timestamp_begin + round(50 * part)]
    return DecodeResult(tuple(tokens), logprob, no_speech, ended)


class ScriptedEngine:
    """Runs windows through the real scheduler and Whisper's window decoder, and notes their requests."""

    capacity = 1

    def __init__(self, checks=None, variant="tiny", tuned_on=None, caption=0.015, probability=0.9, **options):
        """`caption` is the probability that the model would describe any sound, and not transcribe it.

        `probability` is that of each token that is aligned.
        """
        setup = WhisperSetup.of(spec_of(variant, tuned_on), Options(**options), checks or Checks())
        self.decoder = WhisperDecoder(setup)
        self.encodes, self.decodes, self.asked_for_caption = [], [], False
        self._caption, self._probability = caption, probability
        self._answers = {}

    @property
    def encoded_s(self):
        return [round(len(request.samples) / RATE, 1) for request in self.encodes]

    def transcribe(self, samples, *results, languages=(), spoken_s=None, spans=None, pieces=None):
        """Every result and language must be asked for.

        The first text to be aligned lies on `spans`, or evenly over `spoken_s`. Others fill the window.
        """
        self._spans = spans
        self._results, self._languages, self._spoken_s = list(results), list(languages), spoken_s
        task = Task(self.decoder, Window(samples, pieces or (Piece(0, START_S * RATE),)))
        (segments,) = Scheduler(self).run([task])
        assert (self._results, self._languages) == ([], [])
        return segments

    def admit(self, options):
        return 0

    def release(self, window):
        pass

    def submit(self, window, request):
        match request:
            case EncodeRequest():
                self.encodes.append(request)
                self._answers[window] = Encoding(np.arange(1500, dtype=np.int32), request.thin)
            case LanguageRequest():
                self._answers[window] = self._languages.pop(0)
            case DecodeRequest():
                self.decodes.append(request)
                self._answers[window] = self._results.pop(0)
            case AlignRequest() if len(request.text) == 1 and request.text[0] in TOKENIZER.caption_marks:
                self.asked_for_caption = True
                self._answers[window] = Alignment(
                    [], lambda index: self._caption / len(TOKENIZER.caption_marks)
                )
            case AlignRequest():
                span = np.multiply(self._spoken_s, 50) if self._spoken_s else (0, request.frames)
                edges = np.linspace(*span, len(request.text) + 1).astype(int).tolist()
                self._answers[window] = Alignment(
                    self._spans or list(pairwise(edges)), lambda index: self._probability
                )
                self._spoken_s = self._spans = None

    def advance(self):
        answers, self._answers = self._answers, {}
        return answers


def voice(seconds):
    """Make a sound with a speaker's gliding pitch and moving formants."""
    time = np.arange(round(seconds * RATE)) / RATE
    pitch = 140 + 30 * np.sin(7 * time)
    harmonics = np.arange(1, 21)[:, None]
    formants = (500 + 250 * np.sin(31 * time), 1600 + 700 * np.sin(23 * time))
    gains = sum(1 / (1 + ((harmonics * pitch - centre) / 100) ** 2) for centre in formants)
    return (0.075 * (gains * np.sin(harmonics * 2 * np.pi * pitch.cumsum() / RATE)).sum(axis=0)).astype(
        np.float32
    )


def tone(seconds, hertz=880):
    return (0.1 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)).astype(np.float32)


def pause(seconds):
    return 1e-4 * np.random.default_rng(0).standard_normal(round(seconds * RATE), dtype=np.float32)


def joined(*sounds):
    return np.concatenate(sounds)


def texts(segments):
    return [segment.text for segment in segments]
