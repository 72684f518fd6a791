"""A transducer's engine that gives the answers that it is told to, or reads made-up sounds as words."""

from string import ascii_letters, digits

import numpy as np

from stapes.engines.transducer import Emission, TransducerSpec
from stapes.model.parakeet.dims import SAMPLES_PER_STEP, SECONDS_PER_STEP, TDT_0_6B_V3
from stapes.model.parakeet.tokenizer import PieceTokenizer
from stapes.options import Options
from stapes.pipeline.checks import Checks
from stapes.pipeline.scheduler import Scheduler, Task
from stapes.pipeline.transducer.recognizer import TransducerRecognizer
from stapes.pipeline.windows import Piece, Window
from stapes.vad.masks import runs
from tests.support.scripted import RATE, START_S, joined, pause, voice

TOKENIZER = PieceTokenizer(
    ["<unk>", *(f"▁{one}" for one in ascii_letters), *"▁.,?¿%-", *ascii_letters, *digits, *"πω"]
)
SPEC = TransducerSpec(TDT_0_6B_V3, TOKENIZER)
WORDS = ("one", "two", "three", "four", "five")
_SHORTEST_STEPS, _SENTENCE_PAUSE_STEPS = 3, 5


def emitted(*words, logprob=-0.05):
    """Make an answer from words, each with its start and its end in seconds."""
    emissions = []
    for text, start_s, end_s in words:
        start, end = round(start_s / SECONDS_PER_STEP), round(end_s / SECONDS_PER_STEP)
        tokens = TOKENIZER.encode(text)
        last = max(
            (at for at, one in enumerate(tokens) if TOKENIZER.text_of(one).strip().isalnum()), default=0
        )
        for at, token in enumerate(tokens):
            emissions.append(
                Emission(token, end if at > last else start, (end - start) * (at == last), logprob)
            )
    return emissions


def spoken(text):
    """Make a sound for each of `WORDS`, whose length tells which it is. A full stop is a pause."""
    sounds = [pause(2 * SECONDS_PER_STEP)]
    for word in text.lower().split():
        sounds.append(voice((_SHORTEST_STEPS + 2 * WORDS.index(word.rstrip("."))) * SECONDS_PER_STEP))
        sounds.append(pause(SECONDS_PER_STEP * (_SENTENCE_PAUSE_STEPS + 2 if word.endswith(".") else 2)))
    return joined(*sounds)


def heard(samples):
    """Read `spoken` sounds. As the model does, it takes a window's ends for those of a sentence."""
    frame = SAMPLES_PER_STEP // 4
    peaks = np.abs(samples[: len(samples) // frame * frame]).reshape(-1, frame).max(axis=1)
    sounds = [(begin / 4, end / 4) for begin, end in runs(peaks > 0.01).tolist() if end - begin > 6]
    words, opens = [], True
    for (begin, end), (following, _) in zip(sounds, [*sounds[1:], (np.inf, 0)], strict=False):
        word = WORDS[int(np.clip(round((end - begin - _SHORTEST_STEPS) / 2), 0, len(WORDS) - 1))]
        text, opens = word.title() if opens else word, following - end >= _SENTENCE_PAUSE_STEPS
        words.append((text + "." * opens, begin * SECONDS_PER_STEP, end * SECONDS_PER_STEP))
    return emitted(*words)


class ScriptedTransducer:
    """Gives its `answers` in turn, and without any, what it has `heard`."""

    capacity, spec = 1, SPEC

    def __init__(self, *answers):
        self.answers, self._is_scripted = list(answers), bool(answers)
        self.requested_s = []
        self._ready, self._is_full = {}, False

    def admit(self, options):
        was_full, self._is_full = self._is_full, True
        return None if was_full else 0

    def release(self, window):
        self._ready, self._is_full = {}, False

    def submit(self, window, request):
        self.requested_s.append(round(len(request.samples) / RATE, 1))
        self._ready[window] = self.answers.pop(0) if self._is_scripted else heard(request.samples)

    def advance(self):
        ready, self._ready = self._ready, {}
        return ready

    def run(self, decoder, samples, pieces=None):
        """Decode one window. Every answer must be asked for."""
        (result,) = Scheduler(self).run(
            [Task(decoder, Window(samples, pieces or (Piece(0, START_S * RATE),)))]
        )
        assert not self.answers
        return result


def recognizer(checks=None, **options):
    return TransducerRecognizer.of("parakeet", SPEC, Options(**options), checks or Checks(), None)
