"""The live stream in the library, on tiny. Feeding waits for the model, so that no test depends on speed."""

import threading
from itertools import pairwise

import numpy as np
import pytest
import soxr

import stapes
from stapes.audio import read_audio
from stapes.engines import EncodeRequest
from stapes.live.endpointer import Endpointer, Utterance
from stapes.live.local_agreement import LocalAgreement
from stapes.live.transcript import Transcript, words_of
from stapes.results import Segment, Word
from tests.conftest import SPEECH
from tests.support.desktop import FIRST_CLAUSE_S, pcm
from tests.support.sample_text import SAMPLE_WORDS, words
from tests.support.waiting import wait_until

RATE = 16_000


def hiss(seconds, level=0.0005):
    return level * np.random.default_rng(0).standard_normal(round(seconds * RATE), dtype=np.float32)


def follow(live, samples, block=RATE // 10):
    """Each event, with the seconds that had been fed when it came."""
    events = []
    for begin in range(0, len(samples), block):
        live.feed(samples[begin : begin + block])
        live.catch_up()
        events += [(event, (begin + block) / RATE) for event in live.poll()]
    return events


def of_kind(kind, events):
    return [event for event in events if event.kind == kind]


@pytest.fixture
def held(model, monkeypatch):
    """The model encodes nothing until this is set."""
    engine, free = model.scheduler.engine, threading.Event()
    submit = engine.submit
    monkeypatch.setattr(engine, "submit", lambda *given: free.wait() and submit(*given))
    yield free
    free.set()


def test_words_are_committed_soon_and_in_order(model, samples):
    once = np.concatenate([hiss(1), samples, hiss(2)])
    with model.listen() as live:
        timed = follow(live, np.tile(once, 2))
        result = live.result()
    events = [event for event, _ in timed]
    assert words(result.text) == 2 * SAMPLE_WORDS and result.language == "en"
    assert "".join(event.text for event in of_kind("committed", events)).strip() == result.text
    for number in (0, 1):
        own = [event for event in events if event.utterance == number]
        assert own[0].kind == "started"
        assert own[-1].kind == "ended" and len(of_kind("stopped", own)) == 1 and of_kind("provisional", own)
        assert own[-1].text == "".join(event.text for event in of_kind("committed", own))
    committed = [(word, at_s) for event, at_s in timed if event.kind == "committed" for word in event.words]
    assert all(one.end <= next.start for (one, _), (next, _) in pairwise(committed))
    assert np.median([at_s - word.end for word, at_s in committed]) < 1.5
    file = model.transcribe(np.tile(once, 2), word_timestamps=True)
    ends = [word.end for segment in file.segments for word in segment.words]
    own_ends = [word.end for segment in result.segments for word in segment.words]
    assert np.median(np.abs(np.subtract(ends, own_ends))) < 0.1


def test_pcm_at_another_rate_is_read_from_another_thread(model, samples):
    data = pcm(soxr.resample(samples, RATE, 24_000))
    live = model.listen(language="en", sample_rate=24_000)

    def speak():
        for _ in range(2):
            for begin in range(0, len(data), 48_001):  # in the middle of a sample
                live.feed(data[begin : begin + 48_001])
            live.flush()
        live.flush()
        live.finish()

    threading.Thread(target=speak).start()
    events = [event for event in live if event.kind in ("ended", "flushed")]
    assert [event.kind for event in events] == ["ended", "flushed", "ended", "flushed", "flushed"]
    assert words(events[0].text) == words(events[2].text) == SAMPLE_WORDS
    assert events[1].end == pytest.approx(len(samples) / RATE, abs=0.01)
    with pytest.raises(stapes.CancelledError, match="finished"):
        live.feed(samples)


def test_nothing_is_written_where_nobody_spoke(model):
    time = np.arange(2 * RATE) / RATE
    beep = (0.2 * np.sin(2 * np.pi * 440 * time)).astype(np.float32)
    with model.listen(language="en") as live:
        assert not follow(live, np.concatenate([np.zeros(RATE, np.float32)] * 3))
        events = [
            event for event, _ in follow(live, np.concatenate([beep, hiss(1.5), hiss(2, 0.1), hiss(2)]))
        ]
        assert of_kind("started", events) and not live.result().segments


def test_a_stalled_model_never_blocks_the_feeder_and_what_is_dropped_is_said(model, samples, held):
    with model.listen(language="en") as live:
        live.buffer_s = 20
        for _ in range(8):
            live.feed(samples)
            assert live.behind_s <= 20
        dropped = of_kind("dropped", live.poll())
        assert dropped[0].start == 0 and all(one.end == next.start for one, next in pairwise(dropped))
        held.set()
        result = live.result()
    assert result.segments[0].start >= dropped[-1].end >= result.duration - 20
    assert words(result.text)[-len(SAMPLE_WORDS) :] == SAMPLE_WORDS


def test_utterances_that_pile_up_share_a_window(model, samples, held, monkeypatch):
    submit, tasks = model.scheduler.submit, []
    monkeypatch.setattr(model.scheduler, "submit", lambda task: (tasks.append(task), submit(task)))
    with model.listen(language="en") as live:
        cut = round(FIRST_CLAUSE_S * RATE)
        live.feed(np.concatenate([samples[:cut], hiss(3), samples[cut:], hiss(3), samples[:20400], hiss(3)]))
        held.set()
        live.finish()
        ended = [words(event.text) for event in of_kind("ended", live)]
    assert (ended, len(tasks)) == ([SAMPLE_WORDS[:10], SAMPLE_WORDS[10:], SAMPLE_WORDS[:3]], 1)


def test_what_is_held_does_not_grow_in_talk_without_a_pause(model, samples):
    with model.listen(language="en", beam_size=1) as live:
        longest = 0
        for _ in range(4):
            follow(live, samples, RATE)
            (agreement,) = live._session._utterances.agreements
            longest = max(longest, agreement.utterance.end - agreement.utterance.first)
        assert longest < 12 * RATE and words(live.result().text) == 4 * SAMPLE_WORDS


def test_closing_keeps_the_committed_words_and_ends_the_events(model, samples):
    live = model.listen(language="en")
    committed = of_kind("committed", [event for event, _ in follow(live, samples[: 3 * RATE])])
    live.feed(samples[3 * RATE :])
    live.close()
    committed += of_kind("committed", live)
    assert live.result().text == "".join(event.text for event in committed).strip() != ""


def test_a_failure_reaches_the_reader_and_the_model_goes_on(model, samples, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model.scheduler.engine, "advance", lambda: 1 / 0)
        live = model.listen(language="en")
        live.feed(samples)
        with pytest.raises(ZeroDivisionError):
            list(live)
    assert words(model.transcribe(samples).text) == SAMPLE_WORDS


def test_a_stream_and_a_clip_go_before_an_archive(model, samples, held, monkeypatch):
    scheduler, submitted, admitted = model.scheduler, [], []
    submit, request = scheduler.submit, scheduler.engine.submit

    def note(window, asked):
        if isinstance(asked, EncodeRequest):
            admitted.append(len(asked.samples) / RATE)
        request(window, asked)

    monkeypatch.setattr(scheduler, "submit", lambda task: (submit(task), submitted.append(task)))
    monkeypatch.setattr(scheduler.engine, "submit", note)
    archive = threading.Thread(
        target=lambda: list(map(list, model.stream_many([samples] * 4, language="en")))
    )
    archive.start()
    wait_until(lambda: len(submitted) == 4 and admitted)
    live = model.listen(language="en")
    live.feed(samples[:RATE])
    clip = threading.Thread(target=model.transcribe, args=[samples[: 2 * RATE]], kwargs={"language": "en"})
    clip.start()
    wait_until(lambda: len(submitted) == 6)
    held.set()
    archive.join(), clip.join(), live.close()
    # One window of the archive may still be owed its turn.
    assert [round(seconds) for seconds in admitted[:4] if seconds < 3] == [1, 2]


@pytest.mark.parametrize("option", [{"dialogue": True}, {"start": 3}, {"sample_rate": 0}])
def test_options_that_cannot_be_honoured_are_refused(model, option):
    with pytest.raises(stapes.OptionError, match=next(iter(option))):
        model.listen(**option)


def test_the_endpointer_keeps_short_pauses_and_drops_long_ones(samples):
    closed = []
    endpointer = Endpointer(stapes.Options(), lambda utterance: None, closed.append)
    loud = hiss(1, 0.1)
    sound = np.concatenate([hiss(2), loud, hiss(0.5), loud, hiss(3), loud[:800], hiss(3), loud, hiss(1)])
    for begin in range(0, len(sound), 500):
        endpointer.feed(sound[begin : begin + 500])
    spans = [(one.first / RATE, one.end / RATE) for one in closed]
    assert np.allclose(spans, [(1.7, 4.8), (10.25, 11.85)], atol=0.06)
    assert all(np.array_equal(one.read(one.first, one.end), sound[one.first : one.end]) for one in closed)


def hypothesis(*timed):
    said = tuple(Word(word=text, start=end - 0.2, end=end, probability=1.0) for text, end in timed)
    scores = dict.fromkeys(("avg_logprob", "no_speech_prob", "compression_ratio", "temperature"), 0.0)
    return words_of([Segment(id=0, start=0, end=0, text="", tokens=(), words=said, **scores)])


def test_a_word_is_committed_when_two_passes_agree_or_it_is_old():
    utterance = Utterance(0, 0)
    agreement = LocalAgreement(utterance, 30 * RATE, translating=False)

    def decode(seconds, *timed):
        utterance.add(np.zeros(round(seconds * RATE) - utterance.end, np.float32))
        decode_pass = agreement.next_pass(())
        return decode_pass.context.text, [
            one.word.word for one in agreement.update(decode_pass, hypothesis(*timed))
        ]

    assert decode(1.5, (" one", 0.4), (" too", 0.8), (" three", 1.4)) == ("", [])
    assert decode(2.0, (" One,", 0.4), (" two", 0.8), (" three", 1.4)) == ("", [" One,"])
    assert decode(2.5, (" two", 0.8), (" three", 2.3), (" four", 2.5)) == (" One,", [" two"])
    assert decode(4.5, (" tree", 2.3), (" for", 2.7), (" five", 4.4)) == (" One, two", [" tree"])


def test_late_punctuation_joins_its_word_and_ends_its_sentence():
    transcript = Transcript(lambda text: [])
    committed = transcript.add(hypothesis((", Ask", 1), (" Mr.", 2), (" Lee", 3)))
    committed += transcript.add(hypothesis((". Then", 2.9), (" go.", 4)))
    transcript.end_utterance()
    assert "".join(word.word for word in committed) == " Ask Mr. Lee. Then go."
    spelled = [[word.word for word in segment.words] for segment in transcript.segments]
    assert spelled == [[" Ask", " Mr.", " Lee."], [" Then", " go."]]
    assert all(one.end <= following.start for one, following in pairwise(committed))


def test_a_change_of_language_is_followed(model, speech):
    sound = read_audio(SPEECH / "reports" / "english-then-german.flac")[11 * RATE : 41 * RATE]
    with model.listen(beam_size=1) as live:
        follow(live, sound, block=2 * RATE)
        result = live.result()
    assert [result.segments[0].language, result.segments[-1].language, result.language] == ["en", "de", "de"]
