"""From the networks' outputs to turns, with scripted networks."""

import numpy as np
import pytest

from stapes.diarization import Voice, clustering
from stapes.diarization.diarizer import find_turns
from stapes.util.notices import redirect
from tests.support.scripted_speakers import ScriptedNetworks, script_audio


def diarize(turns, *arguments, **networks):
    return find_turns(ScriptedNetworks(**networks).evidence([script_audio(turns)]), *arguments)


def in_rotation(people, count, length_s=4.0, pause_s=1.0):
    starts = 1 + (length_s + pause_s) * np.arange(count)
    return [(start, start + length_s, index % people) for index, start in enumerate(starts.tolist())]


def assert_turns(found, expected, within_s=0.03):
    assert [turn.speaker for turn in found] == [person for *_, person in expected]
    np.testing.assert_allclose([turn[:2] for turn in found], [turn[:2] for turn in expected], atol=within_s)


@pytest.mark.parametrize("people", [1, 2, 3, 6, 12])
def test_the_speakers_are_counted_and_their_turns_found(people):
    turns = in_rotation(people, 2 * people + 3)
    assert_turns(diarize(turns), turns)


def test_speakers_are_numbered_as_they_first_speak():
    found = diarize([(1, 3, 7), (4, 20, 2), (21, 26, 7), (27, 33, 4)])
    assert [turn.speaker for turn in found] == [0, 1, 0, 2]


def test_people_who_speak_at_once_both_have_their_turns():
    turns = [(0.5, 8, 0), (6, 14, 1), (15, 21, 2), (22, 30, 0), (25, 26.5, 2)]
    assert_turns(diarize(turns), turns)


def test_someone_who_only_interrupts_for_a_while_is_known_by_their_voice():
    turns = [(1, 7, 0), (8, 14, 1), (15, 21, 2), (22, 70, 0), (38, 40, 1), (55, 57, 2)]
    assert_turns(diarize(turns), turns)


def test_a_change_that_the_windows_miss_is_found_by_the_cells():
    turns = in_rotation(2, 10, length_s=3.7, pause_s=0)
    assert_turns(diarize(turns, hears_changes=False), turns, within_s=0.4)


def test_alike_voices_are_two_people_only_if_the_windows_tell_them_apart():
    turns = in_rotation(2, 20, length_s=3)
    assert_turns(diarize(turns, likeness=0.8), turns)
    assert {turn.speaker for turn in diarize(turns, likeness=0.8, hears_changes=False)} == {0}


def test_alike_voices_on_the_telephone_are_two_people_if_their_lines_differ():
    turns, alike = in_rotation(2, 12), {"likeness": 0.86, "hears_changes": False}
    assert_turns(diarize(turns, lines=[0, 1], **alike), turns)
    assert {turn.speaker for turn in diarize(turns, lines=[0, 0], **alike)} == {0}


def test_a_sound_that_the_windows_doubt_is_no_speaker_and_takes_no_number():
    turns = [(1, 9, 5), (10, 15, 0), (16, 21, 1)]
    assert len(diarize(turns)) == 3
    assert_turns(diarize(turns, doubted=[5]), turns[1:])
    assert diarize(turns[:1], doubted=[5]) == []


def test_a_known_count_parts_alike_voices():
    turns = in_rotation(2, 20)
    assert_turns(diarize(turns, 2, 2, likeness=0.8, hears_changes=False), turns)


def test_a_limit_on_the_count_keeps_those_who_speak_most():
    turns = [*in_rotation(2, 8), (42, 46, 2)]
    assert len({turn.speaker for turn in diarize(turns)}) == 3
    found = diarize(turns, 1, 2)
    assert_turns(found[:-1], turns[:-1])
    assert found[-1].speaker in (0, 1)


def test_more_speakers_than_there_are_gives_those_that_there_are_and_says_so():
    turns, notices = in_rotation(2, 8), []
    with redirect(notices.append):
        assert_turns(diarize(turns, 5, 5), turns)
    assert notices == ["5 speakers were asked for, but only 2 voices can be told apart"]


def test_clustering_in_blocks_joins_each_speaker_across_them(monkeypatch):
    monkeypatch.setattr(clustering, "_BLOCK", 7)
    monkeypatch.setattr(clustering, "_MOST_CLUSTERS", 12)
    turns = in_rotation(3, 30)
    assert_turns(diarize(turns), turns)


def test_known_voices_name_their_speakers_and_nobody_else():
    networks = ScriptedNetworks()
    voices = [Voice(name, networks.voices[person]) for name, person in (("Ann", 2), ("Bob", 9), ("Ann", 0))]
    voices[2] = voices[2]._replace(embedding=0.8 * voices[2].embedding)  # a poorer match for the same name
    found = find_turns(networks.evidence([script_audio(in_rotation(3, 6))]), voices=voices)
    assert [turn.name for turn in found] == [None, None, "Ann"] * 2


@pytest.mark.parametrize(
    ("likeness", "lines", "name"), [(0.8, None, "Ann"), (0.8, [0], None), (1, [0], "Ann")]
)
def test_on_the_telephone_a_name_needs_a_closer_match(likeness, lines, name):
    networks = ScriptedNetworks(likeness, lines=lines)
    sample = Voice("Ann", networks.voices[1], narrowness=float(bool(lines)))
    (turn,) = find_turns(networks.evidence([script_audio([(1, 21, 0)])]), voices=[sample])
    assert turn.name == name


@pytest.mark.parametrize("seconds", [0.3, 1, 9.9, 10, 10.1, 14.95, 59.7, 64.7, 64.76, 64.8, 70])
def test_speech_is_covered_to_both_ends_whatever_the_length(seconds):
    evidence = ScriptedNetworks().evidence([script_audio([(0, seconds, 0)], seconds)])
    assert_turns(find_turns(evidence), [(0, seconds, 0)], within_s=0.04)


@pytest.mark.parametrize("n_samples", [0, 1, 629, 630, 200_000])
def test_silence_has_no_turns(n_samples):
    assert find_turns(ScriptedNetworks().evidence([np.zeros(n_samples, np.float32)]), 2, 2) == []


def test_the_sizes_of_the_blocks_change_nothing():
    audio = script_audio(in_rotation(3, 15))
    cuts = np.sort(np.random.default_rng(0).integers(len(audio), size=50)).repeat(2)
    whole, parts = (ScriptedNetworks().evidence(blocks) for blocks in ([audio], np.split(audio, cuts)))
    np.testing.assert_equal(tuple(whole), tuple(parts))


def test_each_second_of_speech_is_embedded_once():
    networks = ScriptedNetworks()
    networks.evidence([script_audio([(1, 31, 0), (25, 50, 1), (60, 61, 0)])])
    assert networks.embedded_s == pytest.approx(50, abs=0.1)


def test_the_networks_keep_up_with_reading():
    networks = ScriptedNetworks()
    gatherer = networks.gatherer()
    for read_s in range(1, 200):
        gatherer.feed(np.ones(16_000, np.float32))
        assert read_s - networks.embedded_s < 100
