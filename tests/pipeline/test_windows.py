"""Cutting a recording into windows."""

import numpy as np
import pytest

from stapes.pipeline.windows import WindowCutter

RATE = 16_000


def noise(seconds, pauses=()):
    samples = np.random.default_rng(0).standard_normal(round(seconds * RATE), dtype=np.float32)
    for start, end in pauses:
        samples[round(start * RATE) : round(end * RATE)] *= 0.01
    return samples


def cut(samples, block):
    cutter = WindowCutter(30 * RATE)
    windows = [
        window
        for first in range(0, len(samples), block)
        for window in cutter.feed(first, samples[first : first + block])
    ]
    return windows + cutter.finish()


@pytest.mark.parametrize("seconds", [0.001, 30, 30.01, 32.2, 60, 95.5])
def test_windows_hold_every_sample_once_whatever_the_blocks(seconds):
    samples = noise(seconds)
    windows = cut(samples, 7001)
    np.testing.assert_array_equal(np.concatenate([window.samples for window in windows]), samples)
    assert [w.pieces for w in windows] == [w.pieces for w in cut(samples, len(samples))]
    assert all(min(seconds, 3) <= window.duration_s <= 30 for window in windows)


def test_windows_are_cut_in_the_longest_pause():
    _, second, third = cut(noise(70, pauses=[(21, 21.7), (27, 27.15), (41, 41.1), (47, 47.5)]), RATE)
    assert 21.1 < second.clock(0) < 21.6
    assert 47.1 < third.clock(0) < 47.4


def test_packed_windows_keep_the_recordings_clock():
    cutter = WindowCutter(30 * RATE)
    windows = [window for start in (5, 50, 100, 200) for window in cutter.feed(start * RATE, noise(11))]
    first, second = windows + cutter.finish()
    assert (first.duration_s, second.duration_s) == (22, 22)  # cut where silence was taken out
    assert [first.clock(offset) for offset in (0, 10, 12, 99)] == [5, 15, 51, 61]
    assert (second.clock(10.5, piece=1), second.clock(11.5, piece=0)) == (200, 111)
    assert second.split(5 * RATE)[1].clock(7) == 201


def test_a_window_begins_with_the_end_of_the_last_unless_a_long_silence_lies_between():
    cutter, samples = WindowCutter(30 * RATE, overlap=True), noise(45, pauses=[(23.5, 23.7), (25, 25.7)])
    first, second, third = cutter.feed(0, samples) + cutter.feed(99 * RATE, noise(20)) + cutter.finish()
    assert 23.5 < second.clock(0) < 23.7
    np.testing.assert_array_equal(first.samples[-first.trail :], second.samples[: second.lead])
    assert (second.trail, third.lead, third.clock(0)) == (0, 0, 99)


def test_windows_do_not_overlap_at_a_clear_pause():
    cutter = WindowCutter(30 * RATE, overlap=True)
    first, second = cutter.feed(0, noise(45, pauses=[(25, 26.1)])) + cutter.finish()
    assert (first.trail, second.lead) == (0, 0)
    assert 25 < second.clock(0) < 26.1
