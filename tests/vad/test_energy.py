"""Hum, rumble and DC are no part of a frame's level."""

import re

import numpy as np
import pytest

from stapes.live.endpointer import Endpointer
from stapes.options import Options
from stapes.pipeline.windows import quietest
from stapes.units import SAMPLE_RATE
from stapes.vad.energy import FRAME, EnergyDetector, loud_positions
from tests.support.media import talk
from tests.support.sample_text import plain

TIME = np.arange(12 * SAMPLE_RATE) / SAMPLE_RATE
SPEECH = talk(12, (2, 5), (8, 10))


def hum(hertz, harmonics):
    return sum(np.sin(2 * np.pi * hertz * n * TIME + n * n) / n for n in range(1, harmonics + 1))


def rumble():
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(len(TIME)))
    return np.fft.irfft(spectrum * (np.fft.rfftfreq(len(TIME), 1 / SAMPLE_RATE) < 60))


NOISES = {
    "50 Hz": lambda: hum(50, 3),
    "60 Hz, slow": lambda: hum(59.97, 3),
    "50 Hz buzz, fast": lambda: hum(50.02, 30),
    "60 Hz buzz and DC": lambda: hum(60, 30) + 3,
    "rumble": rumble,
}


@pytest.fixture(params=NOISES)
def noisy(request):
    """The talk under a noise that is 15 dB louder."""
    noise = NOISES[request.param]()
    level = SPEECH[2 * SAMPLE_RATE : 5 * SAMPLE_RATE].std()
    return (SPEECH + noise * level / noise.std() * 10 ** (15 / 20)).astype(np.float32)


def kept_s(detector, samples):
    stretches = detector.feed(samples) + detector.finish()
    return np.array([(first, first + len(part)) for first, part in stretches]) / SAMPLE_RATE


def test_speech_is_found_under_it(noisy):
    np.testing.assert_allclose(kept_s(EnergyDetector(0), noisy), [(1.7, 5.3), (7.7, 10.3)], atol=0.15)


def test_live_utterances_are_found_under_it(noisy):
    closed = []
    endpointer = Endpointer(Options(), lambda _: None, closed.append)
    for block in np.split(noisy, 600):
        endpointer.feed(block)
    spans = np.array([(one.first, one.end) for one in closed]) / SAMPLE_RATE
    np.testing.assert_allclose(spans, [(1.7, 5.3), (7.7, 10.3)], atol=0.15)


def test_pauses_are_found_under_it(noisy):
    loud = loud_positions(noisy)
    assert loud[100:250].mean() > 0.6 and not loud[255:395].any()
    assert 5.2 < quietest(noisy, 3 * SAMPLE_RATE, 10 * SAMPLE_RATE) / SAMPLE_RATE < 7.8


def test_scores_do_not_depend_on_the_blocks(noisy):
    detector = EnergyDetector(0)
    parts = [detector.score(part) for part in np.split(noisy, FRAME * np.array([4, 5, 7, 100]))]
    np.testing.assert_allclose(np.concatenate(parts), EnergyDetector(0).score(noisy), atol=0.01)


def test_a_fixed_threshold_is_of_the_whole_signal():
    tone = (0.1 * np.sin(2 * np.pi * 100 * TIME)).astype(np.float32)  # an RMS of 0.0707
    assert kept_s(EnergyDetector(0, 0.069), tone).tolist() == [[0, 12]]
    assert not len(kept_s(EnergyDetector(0, 0.072), tone))


def test_faint_speech_is_found_on_a_large_offset():
    found = kept_s(EnergyDetector(0), SPEECH / 30 + np.float32(0.5))
    np.testing.assert_allclose(found, kept_s(EnergyDetector(0), SPEECH / 30), atol=0.04)
    assert len(found) == 2


def test_words_under_hum_are_transcribed(model, samples):
    time = np.arange(len(samples)) / SAMPLE_RATE
    noisy = samples + 6 * samples.std() * np.sin(2 * np.pi * 50 * time).astype(np.float32)
    heard, clean = (re.findall(r"\w+", model.transcribe(one).text.lower()) for one in (noisy / 4, samples))
    assert heard == clean


def test_a_reading_under_mains_hum_is_transcribed_whole(model, reports):
    heard = plain(model.transcribe(reports / "hum.flac", beam_size=1).text)
    assert heard.startswith("since the period of our tale")
    assert "penetrate its wild recesses" in heard and heard.endswith("resumed their journey")
