"""Ordering speakers' segments, and writing their names in each format."""

import csv
import io
import json
import re
from itertools import pairwise

from stapes.dialogue.turns import TurnMerger
from stapes.results import Result, Segment, Word
from stapes.writers import render


class Letters:
    """A tokenizer whose tokens are bytes, or else times."""

    def decode_bytes(self, tokens):
        return bytes(token for token in tokens if token < 256)

    def encode_bytes(self, text):
        return list(text)


def said(speaker, text, *starts):
    """Each word lasts 0.4 s. Those without a start follow the one before."""
    times = [*starts, *(starts[-1] + 0.4 * step for step in range(1, 99))]
    words = tuple(
        Word(word=f" {word}", start=at, end=at + 0.4, probability=1)
        for word, at in zip(text.split(), times, strict=False)
    )
    scores = {"avg_logprob": 0, "no_speech_prob": 0, "compression_ratio": 1, "temperature": 0, "id": 0}
    spelled = {"text": f" {text}", "tokens": (300, *f" {text}".encode(), 301), "words": words}
    return Segment(start=starts[0], end=words[-1].end, speaker=speaker, language="en", **spelled, **scores)


def merged(*windows):
    turns = TurnMerger(Letters(), 0)
    for segments in windows:
        turns.add(segments)
    return turns.take()


def texts(segments):
    return [segment.text.strip() for segment in segments]


def transcript(*segments, speakers=("a", "b")):
    return Result(segments=segments, language="en", language_probability=None, duration=20, speakers=speakers)


def cue_times(subtitles):
    times = [int(s) * 1000 + int(ms) for s, ms in re.findall(r"00:00:(\d\d)[,.](\d+)", subtitles)]
    return list(zip(times[::2], times[1::2], strict=True))


def test_a_segment_is_divided_where_the_other_speaks_in_its_pause():
    whole = said("a", "Très bien, your name?", 0, 0.4, 2)
    first, _, second = segments = merged([whole], [said("b", "Yes.", 1)])
    assert texts(segments) == ["Très bien,", "Yes.", "your name?"]
    assert (first.end, second.start) == (0.8, 2)
    assert (first.tokens, first.words + second.words) == ((300, *first.text.encode()), whole.words)
    assert first.tokens + second.tokens == whole.tokens


def test_an_interruption_waits_for_the_end_of_the_sentence():
    segments = merged([said("a", "One two three. Four five. Six.", 0)], [said("b", "Right.", 0.5)])
    assert texts(segments) == ["One two three.", "Right.", "Four five. Six."]


def test_nothing_is_given_while_another_turn_could_still_come_into_it():
    turns = TurnMerger(Letters(), 0)
    turns.add([said("a", "One.", 1), said("a", "Two. Three.", 3, 6)])
    assert texts(turns.take(4)) == ["One."]
    assert 1.4 < turns.done_s < 3
    turns.add([said("b", "Yes.", 4)])
    assert texts(turns.take(9)) == ["Two.", "Yes.", "Three."]
    assert 6.4 < turns.done_s <= 9


def test_every_format_names_the_speaker():
    result = transcript(said("a", "Hello.", 0), said("b", "Hi.", 2))
    assert render(result, "txt") == "a: Hello.\nb: Hi.\n"
    assert render(result, "tsv") == "start\tend\ttext\tspeaker\n0\t400\tHello.\ta\n2000\t2400\tHi.\tb\n"
    assert render(result, "srt").splitlines()[2::4] == ["a: Hello.", "b: Hi."]
    assert render(result, "vtt").splitlines()[3::3] == ["<v a>Hello.", "<v b>Hi."]
    document = json.loads(render(result, "json"))
    assert document["speakers"] == ["a", "b"]
    assert [(one["speaker"], one["language"]) for one in document["segments"]] == [("a", "en"), ("b", "en")]
    assert render(transcript(), "tsv") == "start\tend\ttext\tspeaker\n"


def test_a_name_stays_text():
    name = '=<i>"A"\t&\n\n-->\udc80'
    result = transcript(said(name, "Hi.", 0))
    assert len(render(result, "txt").encode().splitlines()) == 1
    assert render(result, "vtt").splitlines()[3] == '<v =&lt;i&gt;"A" &amp;  --&gt;\ufffd>Hi.'
    assert render(result, "srt").splitlines()[2:] == ['=<\u2060i>"A" &  ->\ufffd: Hi.', ""]
    _, row = csv.reader(io.StringIO(render(result, "tsv")), delimiter="\t")
    assert row[3] == '\'=<i>"A" &  -->\ufffd'


def test_the_name_counts_towards_a_subtitles_line():
    subtitles = render(transcript(said("Customer service", "many short words " * 8, 0)), "srt")
    cues = [cue.splitlines()[2:] for cue in subtitles.strip().split("\n\n")]
    assert all(cue[0].startswith("Customer service: ") and len(cue) <= 2 for cue in cues)
    assert max(len(line) for cue in cues for line in cue) <= 42


def test_overlapping_turns_get_cues_one_after_another_that_can_be_read():
    segments = merged([said("a", "One two three four. Five six seven eight.", 0)], [said("b", "Right.", 0.2)])
    times = cue_times(render(transcript(*segments), "vtt"))
    assert len(times) == 3
    assert all(end - start >= 600 for start, end in times)
    assert all(before[1] <= after[0] for before, after in pairwise(times))
    assert times[2][0] == 1600
