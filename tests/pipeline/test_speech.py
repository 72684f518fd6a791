"""Text where somebody spoke, at its true time, and nowhere else."""

import difflib
from itertools import pairwise, product

import numpy as np
import pytest

import stapes
from stapes.audio import read_audio
from stapes.checkpoints import locate, read_checkpoint
from stapes.engines import Alignment
from stapes.pipeline.whisper.phrases import Phrase
from stapes.pipeline.whisper.words import time_by_words
from stapes.pipeline.windows import Piece, Window
from stapes.search.alignment import align_tokens, dtw
from stapes.vad.energy import EnergyDetector
from tests.support.sample_text import SAMPLE_WORDS, words

RATE = 16_000


def hiss(seconds, db):
    return np.random.default_rng(0).standard_normal(round(seconds * RATE), dtype=np.float32) * 10 ** (db / 20)


def place(seconds, sounds, db=-70):
    recording = hiss(seconds, db)
    for start, sound in sounds.items():
        recording[round(start * RATE) :][: len(sound)] += sound
    return recording


def kept(recording, block=RATE, **how):
    """The times that the detector keeps."""
    detector, spans = EnergyDetector(0, **how), []
    stretches = [
        one for at in range(0, len(recording), block) for one in detector.feed(recording[at : at + block])
    ]
    for first, part in stretches + detector.finish():
        np.testing.assert_array_equal(part, recording[first : first + len(part)])
        begin = spans.pop()[0] if spans and spans[-1][1] == first else first
        spans.append((begin, first + len(part)))
    return np.array(spans).reshape(-1, 2) / RATE


@pytest.mark.parametrize("db", [-75, -40])
def test_the_detector_follows_the_noise_and_not_the_blocks(db):
    loud = hiss(4, db + 15)
    recording = place(100, {10: loud, 14.7: loud, 33: loud, 60: loud[: RATE // 10], 96: loud}, db)
    spans = kept(recording)
    np.testing.assert_allclose(spans, [(9.7, 19), (32.7, 37.3), (95.7, 100)], atol=0.04)
    for block in (777, len(recording)):
        np.testing.assert_array_equal(kept(recording, block), spans)


def test_room_noise_beside_a_muted_stretch_is_not_kept():
    recording = np.concatenate([np.zeros(20 * RATE, np.float32), place(8, {3: hiss(2, -20)}, -60)] * 3)
    for block in (777, len(recording)):
        np.testing.assert_allclose(
            kept(recording, block), [(22.7, 25.3), (50.7, 53.3), (78.7, 81.3)], atol=0.04
        )


def test_a_fixed_threshold_drops_what_is_under_it():
    recording = place(20, {3: hiss(2, -50), 12: hiss(2, -30)})
    assert (len(kept(recording)), len(kept(recording, fixed_rms=0.008))) == (2, 1)


def test_a_clip_of_one_short_word_is_kept_whole():
    np.testing.assert_allclose(kept(place(0.7, {0.3: hiss(0.12, -20)})), [(0, 0.7)])


@pytest.mark.parametrize("recording", [np.zeros(60 * RATE, np.float32), hiss(60, -50), hiss(10 / RATE, -20)])
def test_silence_gives_no_text_and_costs_no_model_time(recording):
    model = stapes.load("tiny")
    assert model.transcribe(recording).segments == ()
    assert "encode" not in model.stage_seconds


def test_a_melody_gives_no_text(model):
    time = np.arange(RATE // 2) / RATE
    notes = [
        sum(np.sin(2 * np.pi * hertz * n * time) / n for n in (1, 2, 3)) for hertz in (262, 330, 392, 523)
    ]
    melody = np.concatenate([0.2 * note * np.exp(-5 * time) for note in notes * 5]).astype(np.float32)
    assert len(kept(melody))
    assert model.transcribe(melody).text == ""


def test_speech_after_long_silences_keeps_its_times(model, samples):
    result = model.transcribe(place(140, {75: samples, 126: samples[: 3 * RATE]}))
    assert (result.language, words(result.text)[:24]) == ("en", SAMPLE_WORDS + SAMPLE_WORDS[:6])
    assert result.segments[0].start == pytest.approx(75, abs=0.5)
    assert all(
        74.5 < one.start < one.end < 82 or 125.5 < one.start < one.end < 130 for one in result.segments
    )
    assert words("".join(one.text for one in result.segments if one.start < 100)) == SAMPLE_WORDS


def test_quiet_speech_gives_the_same_words(model, samples):
    assert words(model.transcribe(samples * 10 ** (-45 / 20)).text) == SAMPLE_WORDS


def test_a_hair_over_a_window_adds_no_text(model, samples):
    assert words(model.transcribe(place(30.01, {23.6: samples})).text) == SAMPLE_WORDS


def test_words_join_into_the_text_and_leave_pauses_out(model, samples):
    recording = np.concatenate([samples, hiss(0.5, -70), samples[: 3 * RATE]])
    result = model.transcribe(recording, word_timestamps=True)
    assert result.text == model.transcribe(recording).text
    assert all("".join(word.word for word in one.words) == one.text for one in result.segments)
    timed = [word for one in result.segments for word in one.words]
    assert all(one.start <= one.end <= other.start for one, other in pairwise(timed))
    assert np.median([word.probability for word in timed]) > 0.8
    again = timed[len(SAMPLE_WORDS)]
    assert again.start - timed[0].start == pytest.approx(len(samples) / RATE + 0.5, abs=0.15)


@pytest.mark.parametrize(
    "spelled",
    [
        [' "Well,', " it's", ' 3.5"', " (or", " so)."],
        [" Quoi ?", " « Non »"],
        ["鼹", "鼠，", "「我」", "在", "GPU", "上。"],
    ],
)
def test_words_are_whole_characters_with_their_punctuation(spelled):
    tokenizer = read_checkpoint(locate("tiny")).tokenizer
    tokens = tuple(token for word in spelled for token in tokenizer.encode(word))
    alignment = Alignment(list(pairwise(range(len(tokens) + 1))), lambda index: 1.0)
    window = Window(hiss(2, -20), (Piece(0, 0),))
    (timed,) = time_by_words([Phrase(0, 2, "".join(spelled), tokens)], window, alignment, tokenizer)
    assert ([word.word for word in timed.words], timed.tokens) == (spelled, tokens)


@pytest.mark.parametrize(
    "pieces", [(Piece(0, 0),), (Piece(0, 0), Piece(RATE, 9 * RATE))], ids=["whole", "packed"]
)
def test_a_first_word_that_was_heard_in_a_noise_joins_its_sentence(pieces):
    tokenizer, window = read_checkpoint(locate("tiny")).tokenizer, Window(hiss(7, -20), pieces)
    phrase = Phrase(0, 7, " What day is it", tuple(tokenizer.encode(" What day is it")))
    alignment = Alignment([(0, 20), (250, 270), (270, 290), (290, 310)], lambda index: 1.0)
    (timed,) = time_by_words([phrase], window, alignment, tokenizer)
    assert (timed.text, timed.start) == (phrase.text, pytest.approx(window.clock(5) - 0.3))


def test_warping_finds_the_best_of_all_paths():
    random = np.random.default_rng(0)
    for _ in range(20):
        gains = random.standard_normal((4, 6))

        def best_gain(starts, gains=gains):
            """Each row ends on the column where the next starts, or on the one before."""
            ends = product(*([end, end + 1] if end > begin else [end + 1] for begin, end in pairwise(starts)))
            return max(
                sum(row[a:b].sum() for row, a, b in zip(gains, starts, [*one, 6], strict=True))
                for one in ends
            )

        every = [(0, *rest) for rest in product(range(6), repeat=3) if list(rest) == sorted(rest)]
        assert best_gain(dtw(gains).tolist()) == pytest.approx(max(map(best_gain, every)))


@pytest.mark.parametrize("named", [(), ((0, 0),), ((3, 1),)])
def test_heads_that_follow_the_speech_are_found(model, named):
    following = np.repeat(np.eye(10, dtype=np.float32), 30, axis=1) / 30
    idle = np.full_like(following, 1 / 300)
    dims = model.spec.dims
    spans = align_tokens(lambda head: following if head == (3, 1) else idle, named, dims)
    assert spans == list(pairwise(range(0, 301, 30)))


@pytest.mark.slow
def test_real_word_times(speech):
    rows, offsets = speech("wordtimes"), []
    streams = stapes.load("base").stream_many(
        [row["audio"] for row in rows], language="en", word_timestamps=True
    )
    for row, stream in zip(rows, streams, strict=True):
        found = [word for segment in stream for word in segment.words]
        texts = [
            ["".join(words(word.word)) for word in found],
            ["".join(words(one["word"])) for one in row["words"]],
        ]
        for ours, theirs, count in difflib.SequenceMatcher(
            None, *texts, autojunk=False
        ).get_matching_blocks():
            offsets += [found[ours + n].start - row["words"][theirs + n]["start"] for n in range(count)]
    assert len(offsets) >= 0.9 * sum(len(row["words"]) for row in rows)
    assert np.mean(np.abs(offsets) <= 0.2) >= 0.9


@pytest.mark.slow
def test_real_sounds_give_no_text(model, speech):
    streams = model.stream_many([row["audio"] for row in speech("nonspeech")])
    assert sum(not stream.result().text for stream in streams) >= 97


@pytest.mark.slow
def test_a_glossary_reaches_every_window(model, speech):
    rows = [row for row in speech("librispeech") if row["chapter"] == "61-70970"]
    recording = np.concatenate([read_audio(row["audio"]) for row in rows])
    names = ["Fitzooth", "Warrenton", "Stuteley", "Montfichet"]

    def count(text):
        return sum(text.lower().count(name.lower()) for name in names)

    result = model.transcribe(recording, glossary=names)
    assert (
        count(model.transcribe(recording).text)
        < count(result.text)
        <= count(" ".join(row["text"] for row in rows))
    )
    assert count("".join(segment.text for segment in result.segments if segment.start > 150))
