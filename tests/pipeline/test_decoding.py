"""Windows, phrases and fallback, with an engine that says what it is told to."""

import numpy as np
import pytest

from stapes.checkpoints import locate, read_checkpoint
from stapes.engines import DecodeResult, ModelSpec
from stapes.options import Options
from stapes.pipeline.whisper.decoder import WhisperDecoder
from stapes.pipeline.whisper.phrases import split_phrases
from stapes.pipeline.windows import Piece, Window, WindowCutter

RATE = 16_000


@pytest.fixture(scope="module")
def card():
    tiny = read_checkpoint(locate("tiny"))
    return ModelSpec(tiny.dims, tiny.tokenizer, tiny.settings)


@pytest.fixture
def said(card):
    """A result from texts and times."""

    def decoded(*parts, logprob=-0.1, no_speech=0.0, ended=True):
        tokenizer, tokens = card.tokenizer, []
        for part in parts:
            tokens += (
                tokenizer.encode(part)
                if isinstance(part, str)
                else [tokenizer.timestamp_begin + round(50 * part)]
            )
        return DecodeResult(tuple(tokens), logprob, no_speech, ended)

    return decoded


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


def test_phrases_and_where_to_listen_again(card, said):
    def split(*parts, **how):
        phrases, rest = split_phrases(said(*parts, **how), card.tokenizer, 20)
        return [phrase[:3] for phrase in phrases], rest

    assert split(0, " One.", 2, 3, " Two.", 5) == ([(0, 2, " One."), (3, 5, " Two.")], None)
    assert split(" No times") == ([(0, 20, " No times")], None)
    assert split(0, " One.", 2, 3, " Open") == ([(0, 2, " One."), (3, 20, " Open")], None)
    assert split(0, " One.", 2, 3) == ([(0, 2, " One.")], 2)
    assert split(0, " One.", 2, 3, " Out of", ended=False) == ([(0, 2, " One.")], 2)
    assert split(0, " Out of", ended=False) == ([(0, 20, " Out of")], None)
    assert split(0, " One.", 20, 20) == ([(0, 20, " One.")], None)


def test_a_character_split_between_phrases_stays_whole(card):
    first, *rest = card.tokenizer.encode("鼹")
    time = card.tokenizer.timestamp_begin
    phrases, _ = split_phrases(
        DecodeResult((time, first, time + 1, time + 1, *rest, time + 2), 0, 0, True), card.tokenizer, 9
    )
    assert rest
    assert "".join(phrase.text for phrase in phrases) == "鼹"


class Script:
    def __init__(self, card, **options):
        self.card, self.encoded, self.attempts = card, [], []
        self.transcriber = WhisperDecoder(self, Options(vad="off", **options), [])

    def encode(self, slot, samples, *, thin, between_layers):
        self.encoded.append((len(samples) / RATE, thin))
        return thin

    def languages(self, slot):
        return {"en": 0.2, "fr": 0.8} if len(self.encoded) > 1 else {"en": 0.7, "fr": 0.3}

    def play(self, *results):
        steps = self.transcriber.transcribe(Window(noise(10), (Piece(0, 100 * RATE),)), 0, lambda: None)
        self.attempts.append(next(steps))
        self.attempts += [steps.send(result) for result in results[:-1]]
        with pytest.raises(StopIteration) as end:
            steps.send(results[-1])
        return end.value.value


def test_a_doubtful_text_gets_the_whole_window_and_then_more_heat(card, said):
    script = Script(card, language="en")
    (segment,) = script.play(said(0, " Eh", 1, logprob=-2), said(0, " la" * 50, 1), said(0, " Good.", 12))
    assert script.encoded == [(10, True), (10, False)]
    assert [attempt.temperature for attempt in script.attempts] == [0, 0, 0.2]
    assert (segment.start, segment.end, segment.text, segment.temperature) == (100, 110, " Good.", 0.2)


def test_if_all_are_doubtful_the_likeliest_without_a_loop_wins(card, said):
    script = Script(card, language="en", exact=True, temperature=[0, 0.5, 1])
    (segment,) = script.play(said(" la" * 50), said(" Fair", logprob=-1.1), said(" Wild", logprob=-3))
    assert segment.text == " Fair"
    assert script.encoded == [(10, False)]
    assert not any(attempt.should_stop for attempt in script.attempts)


def test_silence_gives_no_text_and_does_not_set_the_language(card, said):
    script = Script(card)
    assert script.play(said(0, " Thanks", 2, logprob=-1.5, no_speech=0.9)) == []
    assert script.transcriber.language is None
    assert script.play(said(0, " Oui.", 2, no_speech=0.9))[0].text == " Oui."
    assert (script.transcriber.language, script.transcriber.language_probability) == ("fr", 0.8)


def test_an_unsure_language_is_asked_for_again(card, said):
    script, odds = Script(card), iter([{"en": 0.5, "nl": 0.45}, {"en": 0.02, "nl": 0.98}])
    script.languages = lambda slot: next(odds)
    heard = [script.play(said(0, " Ja.", 2))[0].language for _ in range(3)]
    assert (heard, script.transcriber.language) == (["en", "nl", "nl"], "nl")


def test_a_cut_phrase_is_heard_again_with_the_text_before_it(card, said):
    script = Script(card, language="en", condition_on_previous_text=True)
    segments = script.play(said(0, " One.", 4, 4), said(1, " Two.", 3))
    assert [(segment.start, segment.end) for segment in segments] == [(100, 104), (105, 107)]
    assert script.encoded == [(10, True), (6, True)]
    assert [card.tokenizer.decode(attempt.prompt) for attempt in script.attempts] == ["", " One."]
