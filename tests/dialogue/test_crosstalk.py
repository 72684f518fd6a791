"""Taking a voice out of the tracks that it leaked into, judged on the samples alone."""

import tracemalloc

import numpy as np
import pytest

from stapes.dialogue.crosstalk import CrosstalkCanceller
from tests.support.media import talk, through_a_room

# Each speaks alone, and from 12 to 14 s both do.
ANN, BOB = talk(16, (1, 4), (10, 14), seed=1), talk(16, (5, 9), (12, 15), seed=2)


def cleaned(*tracks, block=64000):
    canceller, samples = CrosstalkCanceller(), np.float32(tracks)
    parts = [
        one for at in range(0, len(tracks[0]), block) for one in canceller.feed(samples[:, at : at + block])
    ]
    return np.hstack(parts + canceller.finish())


def db(samples, start, end):
    return 10 * np.log10(np.mean(np.square(samples[round(start * 16000) : round(end * 16000)])) + 1e-20)


@pytest.mark.parametrize(("gain_db", "delay_s"), [(-10, 0.2), (-10, 0.01), (-25, 0.1), (-15, 0)])
def test_leaks_go_and_overlapping_speech_stays(gain_db, delay_s):
    into_ann, into_bob = through_a_room(BOB, gain_db, delay_s), through_a_room(ANN, gain_db, delay_s, seed=1)
    ann, bob = cleaned(ANN + into_ann, BOB + into_bob)
    assert db(ann, 5, 9) < db(ANN, 5, 9) + 6  # nothing but the hiss is left
    assert db(bob, 1, 4) < db(BOB, 1, 4) + 6
    assert db(ann - ANN, 12, 14) < db(ANN, 12, 14) - 20
    assert db(bob - BOB, 12, 14) < db(BOB, 12, 14) - 20


def test_clean_tracks_are_not_touched():
    assert np.array_equal(cleaned(ANN, BOB, 0 * BOB), [ANN, BOB, 0 * BOB])


@pytest.mark.parametrize("answers", [True, False], ids=["answers", "only listens"])
def test_a_leak_that_is_louder_than_its_source_is_still_the_leak(answers):
    own = BOB if answers else talk(16, seed=2)
    ann, bob = cleaned(ANN / 8, own + through_a_room(ANN, -10, 0.05))
    assert db(ann - ANN / 8, 0, 16) < db(ANN / 8, 0, 16) - 30
    assert db(bob, 1, 4) < db(own, 1, 4) + 6


def test_a_leak_may_seem_early_when_one_recorder_started_late():
    _, bob = cleaned(ANN, BOB + np.roll(through_a_room(ANN, -15, 0), -2000))
    assert db(bob, 1, 4) < db(BOB, 1, 4) + 6


def test_three_speakers_each_keep_their_own_voice():
    spells = [(1, 5), (6, 10), (11, 15)]
    voices = [talk(16, spell, seed=seed) for seed, spell in enumerate(spells)]
    tracks = [
        own + sum(through_a_room(voice, -14, 0.03, 3 * i + j) for j, voice in enumerate(voices) if i != j)
        for i, own in enumerate(voices)
    ]
    for track, own, spell in zip(cleaned(*tracks), voices, spells, strict=True):
        assert db(track - own, *spell) < db(own, *spell) - 20
        assert all(db(track, *other) < db(own, *spell) - 45 for other in spells if other != spell)


def test_chunks_join_without_a_seam_whatever_the_blocks():
    ann, bob = talk(45, (2, 10), (38, 43), seed=1), talk(45, (28, 34), seed=2)
    tracks = ann, bob + through_a_room(ann, -10, 0.1)
    result = cleaned(*tracks)
    assert np.array_equal(result, cleaned(*tracks, block=45 * 16000))
    assert db(result[1] - bob, 28.2, 33.8) < db(bob, 28, 34) - 40
    assert db(result[1], 38, 43) < db(bob, 38, 43) + 6


def test_memory_does_not_grow():
    canceller, block, held = CrosstalkCanceller(), np.float32([ANN, BOB + through_a_room(ANN, -10, 0.1)]), []
    tracemalloc.start()
    try:
        for _ in range(12):
            if canceller.feed(block):
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] < held[1] + block.nbytes


@pytest.mark.parametrize("length", [1, 10, 3000])
def test_a_scrap_passes_through(length):
    assert np.array_equal(cleaned(ANN[:length], BOB[:length]), [ANN[:length], BOB[:length]])
