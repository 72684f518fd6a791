"""Checking that a model bears thinned padding, as a fine-tune or a distilled model might not."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from stapes.engines.native.runner import NativeRunner
from stapes.model.layout import Padding, lay_out, stem_length
from stapes.model.tokenizer import Tokenizer
from stapes.ops import Floats
from stapes.util.generators import exhaust

# The first 3.5 s of samples/hello.wav. A short clip leans on its padding most.
_SPEECH = Path(__file__).with_name("padding_check.npy")
_TEXT = " The smallest bone in your body sits inside your ear."
_MOST_DIVERGENCE = 0.05


class Drift(NamedTuple):
    """How thinning moves a model's predictions of a known text, in nats for each token."""

    divergence: float
    added_loss: float

    @property
    def is_harmless(self) -> bool:
        # A model that was tuned on thinned windows may differ on whole ones only by being worse there.
        return self.divergence <= _MOST_DIVERGENCE or self.added_loss <= 0


def measure_drift(runner: NativeRunner, tokenizer: Tokenizer, padding: Padding) -> Drift:
    """Encode a sentence whole and thinned, and compare. This uses the runner's first window and slot."""
    samples = np.load(_SPEECH) / np.float32(1 << 15)
    context = runner.network.dims.n_audio_ctx
    stem = stem_length(len(samples), context)
    mel, text = runner.log_mel(samples, 2 * stem), tokenizer.encode(_TEXT)
    task = [tokenizer.language_token("en"), tokenizer.transcribe] if tokenizer.multilingual else []
    tokens = [tokenizer.sot, *task, tokenizer.no_timestamps, *text]
    predicted = range(len(tokens) - len(text) - 1, len(tokens))

    def logprobs(padding: Padding | None) -> Floats:
        exhaust(runner.encode(0, mel, lay_out(stem, context, padding)))
        logits = runner.prefill(0, 0, tokens, predicted)
        return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))

    whole = logprobs(None)
    ratios = whole - logprobs(padding)
    added_loss = ratios[np.arange(len(ratios)), [*text, tokenizer.eot]].mean()
    return Drift(float((np.exp(whole) * ratios).sum(axis=1).mean()), float(added_loss))
