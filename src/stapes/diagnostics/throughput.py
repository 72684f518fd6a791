"""Timing any engine on the same work, so that a GPU can be held against the CPU."""

import time

import numpy as np

from stapes.engines import AlignRequest, DecodeRequest, EncodeRequest, Engine, run_requests
from stapes.options import Options
from stapes.units import SAMPLE_RATE, WINDOW_S

_MOST_WINDOWS = 8
_USUAL_TOKENS = 100  # in a window of speech
_TIMED_TOKENS = 48


def seconds_per_window(engine: Engine) -> float:
    """Time a warm engine on a full batch of noise, with the default beam and a usual length of text."""
    _time_batch(engine, 2)
    return _time_batch(engine, _MOST_WINDOWS)


def _time_batch(engine: Engine, windows: int) -> float:
    tokenizer = engine.spec.tokenizer
    options = Options(temperature=0, timestamps=False, suppress_tokens=(-1, tokenizer.eot))
    request = DecodeRequest(
        prompt=[tokenizer.sot, tokenizer.no_timestamps],
        options=options,
        temperature=0,
        seed=(0,),
        should_stop=lambda tokens: len(tokens) >= _TIMED_TOKENS,
    )
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, WINDOW_S * SAMPLE_RATE).astype(np.float32)
    admitted = [window for _ in range(windows) if (window := engine.admit(options)) is not None]
    began = time.perf_counter()
    run_requests(engine, dict.fromkeys(admitted, EncodeRequest(noise, thin=False)))
    # An engine may encode in the background until a request needs the result.
    run_requests(engine, {admitted[-1]: AlignRequest(request.prompt, [0], 50)})
    encoded = time.perf_counter()
    results = run_requests(engine, dict.fromkeys(admitted, request)).values()
    per_token = (time.perf_counter() - encoded) / max(1, sum(len(result.tokens) for result in results))
    for window in admitted:
        engine.release(window)
    return (encoded - began) / len(admitted) + _USUAL_TOKENS * per_token
