"""Timing any engine on the same work, so that a GPU can be held against the CPU."""

import time

import numpy as np

from stapes.engines import DecodeRequest, DecodeResult, Engine
from stapes.options import Options
from stapes.units import SAMPLE_RATE

WINDOW_S = 30
_MOST_WINDOWS = 8
_USUAL_TOKENS = 100  # in a window of speech
_TIMED_TOKENS = 48


def seconds_per_window(engine: Engine) -> float:
    """In a full batch of noise, with the default beam and a usual length of text, once it is warm."""
    _time_batch(engine, 2)
    return _time_batch(engine, _MOST_WINDOWS)


def _time_batch(engine: Engine, windows: int) -> float:
    tokenizer = engine.card.tokenizer
    options = Options(temperature=0, timestamps=False, suppress_tokens=(-1, tokenizer.eot))
    attempt = DecodeRequest(
        prompt=[tokenizer.sot, tokenizer.no_timestamps],
        options=options,
        temperature=0,
        seed=(0,),
        hopeless=lambda tokens: len(tokens) >= _TIMED_TOKENS,
    )
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, WINDOW_S * SAMPLE_RATE).astype(np.float32)
    slots = [slot for _ in range(windows) if (slot := engine.admit(options)) is not None]
    began = time.perf_counter()
    for slot in slots:
        engine.encode(slot, noise, thin=False, between_layers=lambda: None)
    engine.align(slots[-1], attempt.prompt, [0], 50)  # an engine may encode in the background until it must
    for slot in slots:
        engine.submit(slot, attempt)
    encoded, lengths = time.perf_counter(), list[int]()
    while len(lengths) < len(slots):
        for outcome in engine.advance().values():
            if not isinstance(outcome, DecodeResult):
                raise outcome
            lengths.append(len(outcome.tokens))
    per_token = (time.perf_counter() - encoded) / max(1, sum(lengths))
    for slot in slots:
        engine.release(slot)
    return (encoded - began) / len(slots) + _USUAL_TOKENS * per_token
