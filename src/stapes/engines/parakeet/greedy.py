"""Greedy search of a token-and-duration transducer, over many windows at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stapes.engines.transducer import MAX_TOKENS_PER_STEP, Emission
from stapes.model.parakeet.network import Parakeet
from stapes.ops import Floats


@dataclass(repr=False, eq=False)
class Hypothesis:
    """How far the search of one window has come."""

    encoded: Floats
    state: Floats
    unseen: int | None
    """The last token, until the prediction network has taken it in. A text begins with the blank."""
    step: int = 0
    tokens_at_step: int = 0
    emissions: list[Emission] = field(default_factory=list)
    failed: bool = False
    """Whether its logits were not finite."""

    @property
    def done(self) -> bool:
        return self.failed or self.step >= len(self.encoded)


def advance(network: Parakeet, rows: Sequence[Hypothesis]) -> None:
    """Let each window emit a token or the blank, and skip the steps of its duration."""
    dims = network.dims
    if waiting := [row for row in rows if row.unseen is not None]:
        tokens = np.array([row.unseen for row in waiting], np.int32)
        states = network.predict(tokens, np.concatenate([row.state[:, None] for row in waiting], axis=1))
        for index, row in enumerate(waiting):
            row.state, row.unseen = states[:, index], None

    encoded = np.array([row.encoded[row.step, None] for row in rows])
    logits = network.joint(encoded, np.array([row.state[-1] for row in rows]))
    spans = np.array([[(0, dims.n_vocab), (dims.n_vocab, logits.shape[1])]] * len(rows), np.int32)
    best = network.ops.topk_logsumexp(logits, spans, 1)
    logprobs = (best.top_values[:, 0, 0] - best.log_sums[:, 0]).tolist()

    for row, (token, column), logprob in zip(rows, best.top_columns[..., 0].tolist(), logprobs, strict=True):
        duration = column - dims.n_vocab
        row.failed = duration < 0 or not math.isfinite(logprob)
        row.tokens_at_step += 1
        if token == dims.blank or row.tokens_at_step == MAX_TOKENS_PER_STEP:
            duration = max(duration, 1)
        if token != dims.blank:
            row.emissions.append(Emission(token, row.step, duration, logprob))
            row.unseen = token
        if duration:
            row.step, row.tokens_at_step = row.step + duration, 0
