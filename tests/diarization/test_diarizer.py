"""The diarizer with its real networks."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr

from stapes.audio import read_audio
from stapes.diarization import Diarizer
from stapes.diarization.diarizer import find_turns
from stapes.errors import AudioError
from stapes.util.notices import redirect

RATE = 16_000


@pytest.fixture(scope="module")
def reader(speech):
    """A function that gives 4 s of one of a reader's longer utterances."""
    rows = [row for row in speech("librispeech") if row["duration"] > 5]
    return lambda who, index: read_audio([row for row in rows if row["speaker"] == who][index]["audio"])[
        : 4 * RATE
    ]


@pytest.fixture(scope="module")
def conversation(reader):
    return np.concatenate([reader(who, index) for index in (0, 1) for who in ("61", "908", "121")])


def speakers_at(turns, times_s):
    return [next((one.speaker, one.name) for one in turns if one.start <= at < one.end) for at in times_s]


def test_three_readers_are_told_apart_and_a_known_one_is_named(diarizer, reader, conversation):
    voices = [diarizer.voice(name, [reader(who, 2)]) for name, who in (("Sam", "908"), ("Peter", "1089"))]
    turns = find_turns(diarizer.evidence([conversation]), voices=pickle.loads(pickle.dumps(voices)))
    assert speakers_at(turns, np.arange(1.5, 24, 4)) == [(0, None), (1, "Sam"), (2, None)] * 2


def test_threads_change_nothing_and_can_share_a_diarizer(diarizer, speaker_model, samples):
    other = Diarizer(str(speaker_model), threads=2)
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(other.evidence, [[samples]] * 2):
            np.testing.assert_equal(tuple(found), tuple(diarizer.evidence([samples])))


def test_one_person_is_one_speaker_even_if_more_are_asked_for(diarizer, samples):
    notices = []
    with redirect(notices.append):
        assert {turn.speaker for turn in find_turns(diarizer.evidence([samples]), 3)} == {0}
    assert notices == ["3 speakers were asked for, but only 1 voice can be told apart"]


def test_a_clip_of_one_second_is_one_turn(diarizer, samples):
    (turn,) = find_turns(diarizer.evidence([samples[RATE : 2 * RATE]]))
    assert 0 <= turn.start < 0.4 < 0.6 < turn.end <= 1


def test_a_quiet_recording_has_the_same_speech_and_voice(diarizer, samples):
    loud, quiet = (diarizer.evidence([samples * np.float32(gain)]) for gain in (1, 0.003))
    assert (loud.counts == quiet.counts).mean() > 0.98
    one, other = (evidence.embeddings.sum(axis=0) for evidence in (loud, quiet))
    assert one @ other / np.linalg.norm(one) / np.linalg.norm(other) > 0.98


def test_a_sample_from_a_telephone_is_known_for_one(diarizer, samples):
    narrow = soxr.resample(soxr.resample(samples, RATE, 8000), 8000, RATE)
    assert [diarizer.voice("Ann", [one]).narrowness for one in (samples, narrow)] == pytest.approx([0, 1])


@pytest.mark.parametrize("level", [0, 1e-4, 0.1])
def test_silence_and_noise_have_no_turns_and_are_no_sample(diarizer, level):
    noise = level * np.random.default_rng(0).standard_normal(3 * RATE, np.float32)
    assert find_turns(diarizer.evidence([noise])) == []
    with pytest.raises(AudioError, match=r"^Ann: the sample has no speech"):
        diarizer.voice("Ann", [noise])
