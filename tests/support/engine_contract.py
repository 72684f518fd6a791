"""What every engine must do on any device, with any trained multilingual model.

It needs only NumPy, so that benchmarks/gpu.py can run it where there is no pytest.
"""

from functools import cache
from pathlib import Path

import numpy as np

from stapes.audio import read_audio
from stapes.units import SAMPLE_RATE
from tests.support.sample_text import SAMPLE_WORDS, words

SPOKEN_S = (0.25, 5.9)
"""When the sample's first word begins and its last one ends, by the loudness of the recording."""


@cache
def sample():
    return read_audio(Path(__file__).parents[2] / "samples" / "hello.wav")


def after_pause(seconds, samples):
    return np.concatenate([np.zeros(round(seconds * SAMPLE_RATE), np.float32), samples])


def greedy(model):
    result = model.transcribe(sample(), language="en", beam_size=1, timestamps=False)
    assert words(result.text) == SAMPLE_WORDS
    assert all(-1 < one.avg_logprob < 0 and one.no_speech_prob < 0.5 for one in result.segments)


def beam(model):
    assert words(model.transcribe(sample(), language="en", beam_size=5).text) == SAMPLE_WORDS


def sampling(model):
    result = model.transcribe(sample(), language="en", temperature=0.2, best_of=3)
    assert words(result.text) == SAMPLE_WORDS
    assert {one.temperature for one in result.segments} == {0.2}


def timestamps(model):
    segments = model.transcribe(after_pause(9, sample()), language="en", beam_size=1).segments
    assert np.allclose((segments[0].start, segments[-1].end), np.add(SPOKEN_S, 9), atol=0.7)


def language_detection(model):
    result = model.transcribe(sample(), beam_size=1)
    assert result.language == "en"
    assert 0.9 < result.language_probability <= 1


def word_times(model):
    result = model.transcribe(after_pause(2, sample()), language="en", beam_size=1, word_timestamps=True)
    timed = [word for segment in result.segments for word in segment.words]
    assert words("".join(word.word for word in timed)) == SAMPLE_WORDS
    times = [time for word in timed for time in (word.start, word.end)]
    assert times == sorted(times)
    assert np.allclose((times[0], times[-1]), np.add(SPOKEN_S, 2), atol=0.3)
    assert np.median([word.probability for word in timed]) > 0.7


def batch(model):
    """Windows that end at different times, beside each other."""
    half = sample()[: round(3.5 * SAMPLE_RATE)]
    clips = [sample(), half, sample(), half]
    texts = [words(one.result().text) for one in model.stream_many(clips, language="en")]
    assert texts == [SAMPLE_WORDS, SAMPLE_WORDS[:10]] * 2


CHECKS = (greedy, beam, sampling, timestamps, language_detection, word_times, batch)
