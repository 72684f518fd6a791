"""Putting speakers on words, and names on speakers."""

import random

import pytest

from stapes.diarization import SpeakerTurn
from stapes.diarization.finder import name_speakers, name_within_track
from stapes.diarization.labels import Labeller
from stapes.errors import StapesWarning
from stapes.results import Segment, Turn, Word
from tests.support.scripted import TOKENIZER


def segment_of(text, start=0.0):
    """Make a segment whose words take 0.3 s each."""
    words = [
        Word(word=f" {word}", start=start + 0.3 * at, end=start + 0.3 * at + 0.3, probability=1)
        for at, word in enumerate(text.split())
    ]
    scores = dict.fromkeys(("avg_logprob", "no_speech_prob", "compression_ratio", "temperature"), 0.0)
    tokens = tuple(f" {text}".encode())
    return Segment(
        id=0, start=start, end=words[-1].end, text=f" {text}", tokens=tokens, words=tuple(words), **scores
    )


def divided(segment, *turns):
    labeller = Labeller([Turn(start=start, end=end, speaker=who) for start, end, who in turns], TOKENIZER)
    return list(labeller.divide(segment))


def said(segments):
    return [(one.speaker, one.text.strip()) for one in segments]


@pytest.mark.parametrize("change_s", [1.0, 1.2, 1.4])
def test_a_change_of_speaker_moves_to_a_sentence_end_that_is_near(change_s):
    parts = divided(
        segment_of("How are you today? Very well thank you"), (0, change_s, "A"), (change_s, 3, "B")
    )
    assert said(parts) == [("A", "How are you today?"), ("B", "Very well thank you")]


def test_an_interruption_divides_a_sentence():
    parts = divided(segment_of("I would say that no you would not"), (0, 1.2, "A"), (1.2, 3, "B"))
    assert said(parts) == [("A", "I would say that"), ("B", "no you would not")]


def test_a_listeners_murmur_takes_no_word():
    parts = divided(segment_of("and so we went on and on"), (0, 0.6, "A"), (0.5, 1.0, "B"), (0.9, 3, "A"))
    assert said(parts) == [("A", "and so we went on and on")]


@pytest.mark.parametrize(("start_s", "speaker"), [(0, "A"), (11, "A"), (27, "B"), (500, "B")])
def test_words_in_nobodys_turn_go_to_the_nearest(start_s, speaker):
    assert said(divided(segment_of("hello there", start_s), (5, 10, "A"), (30, 40, "B"))) == [
        (speaker, "hello there")
    ]


@pytest.mark.parametrize("seed", range(20))
def test_no_word_is_lost_and_each_has_its_segments_speaker(seed):
    chance = random.Random(seed)
    segment = segment_of(" ".join(chance.choices(["yes", "no.", "café,", "so?", "what"], k=30)), 2)
    starts = sorted(chance.uniform(0, 14) for _ in range(chance.randint(1, 12)))
    parts = divided(segment, *((at, at + chance.uniform(0.1, 3), chance.choice("ABC")) for at in starts))
    assert "".join(one.text for one in parts) == segment.text
    assert sum((one.tokens for one in parts), ()) == segment.tokens
    assert all({word.speaker for word in one.words} == {one.speaker} for one in parts)


def turns_of(*known):
    return [SpeakerTurn(at, at + 1, at, name) for at, name in enumerate(known)]


def names(turns):
    return [turn.speaker for turn in turns]


def test_known_voices_come_first_and_then_the_given_names():
    assert names(name_speakers(turns_of(None, "Ann", None), ["Ann", "Bob", "Cy"])) == ["Bob", "Ann", "Cy"]
    assert names(name_speakers(turns_of(None, "Ann", None), [])) == ["Speaker 1", "Ann", "Speaker 3"]


def test_another_count_of_names_is_reported_and_no_two_share_one():
    with pytest.warns(StapesWarning, match="2 speakers were heard, and `speakers` names 1"):
        assert names(name_speakers(turns_of(None, None), ["Speaker 2"])) == ["Speaker 2", "Speaker 3"]


@pytest.mark.parametrize(
    ("first_s", "wanted"), [(1, ["Speaker 1", "Ann", "Bob"]), (4, ["Ann", "Bob", "Speaker 3"])]
)
def test_a_stray_sound_at_the_start_takes_nobodys_name(first_s, wanted):
    turns = [SpeakerTurn(0, first_s, 0), SpeakerTurn(5, 15, 1), SpeakerTurn(15, 25, 2)]
    with pytest.warns(StapesWarning, match="3 speakers were heard"):
        assert names(name_speakers(turns, ["Ann", "Bob"])) == wanted


def test_the_people_on_a_track_are_named_after_it():
    assert names(name_within_track(turns_of(None), "caller")) == ["caller"]
    assert names(name_within_track(turns_of(None, "Ann"), "caller")) == ["caller (1)", "Ann"]
