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


class PaddingCheck:
    """A sentence, as a model reads it from a whole window. It uses the runner's first window and slot."""

    def __init__(self, runner: NativeRunner, tokenizer: Tokenizer) -> None:
        self._runner, self._samples = runner, np.load(_SPEECH) / np.float32(1 << 15)
        self._stem = stem_length(len(self._samples), runner.network.dims.n_audio_ctx)
        task = [tokenizer.language_token("en"), tokenizer.transcribe] if tokenizer.multilingual else []
        text = tokenizer.encode(_TEXT)
        self._tokens = [tokenizer.sot, *task, tokenizer.no_timestamps, *text]
        self._targets = [*text, tokenizer.eot]
        self._whole = self._logprobs(None)
        self.idle_attention = runner.total_attention(self._tokens)
        """The share of the decoder's attention that each position of the padding gets."""
        self.idle_attention[: self._stem] = 0

    def drift(self, padding: Padding) -> Drift:
        ratios = self._whole - self._logprobs(padding)
        added_loss = ratios[np.arange(len(ratios)), self._targets].mean()
        return Drift(float((np.exp(self._whole) * ratios).sum(axis=1).mean()), float(added_loss))

    def _logprobs(self, padding: Padding | None) -> Floats:
        runner, layout = self._runner, lay_out(self._stem, self._runner.network.dims.n_audio_ctx, padding)
        exhaust(runner.encode(0, runner.log_mel(self._samples, 2 * self._stem), layout))
        logits = runner.prefill(0, 0, self._tokens, range(-len(self._targets), 0))
        return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
