"""How much audio a detector holds back before its verdict."""

import numpy as np

from stapes.units import SAMPLE_RATE
from stapes.vad.energy import EnergyDetector


def test_the_stated_bound_is_kept_and_nearly_reached():
    detector = EnergyDetector(0, fixed_rms=0.01)
    block = np.random.default_rng(0).uniform(-0.5, 0.5, SAMPLE_RATE // 10).astype(np.float32)  # all is kept
    held = [0]
    for _ in range(1200):
        held.append(held[-1] + len(block) - sum(len(one.samples) for one in detector.feed(block)))
    assert detector.max_held_samples - len(block) <= max(held) < detector.max_held_samples
