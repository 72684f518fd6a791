"""Failures that users of other engines have reported: invented, looped and lost text."""

import re
import sys

import numpy as np
import pytest

import stapes
from stapes.audio import read_audio
from stapes.engines import DecodeResult
from stapes.installation import install_extra
from stapes.vad import silero
from tests.conftest import SPEECH
from tests.support.sample_text import SAMPLE_WORDS, words

RATE = 16_000
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.fixture(scope="module")
def prompt(speech):
    files = {row["audio"].stem: row["audio"] for row in speech("prompts") if row["language"] == "en"}
    return lambda name: read_audio(files[name])


@pytest.fixture(scope="module")
def reported(speech):
    """Transcribe with `base` a recording that goes wrong."""
    model = stapes.load("base")
    return lambda name, **options: model.transcribe(SPEECH / "reports" / name, **options)


def pause(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def digits_in(text):
    found = re.findall(rf"\d|\b(?:{'|'.join(DIGITS)})\b", text.lower())
    return "".join(one if one.isdigit() else str(DIGITS.index(one)) for one in found)


def test_the_first_word_after_music_starts_with_the_speech(model, speech):
    tunes = [row for row in speech("nonspeech") if row["audio"].parent.name == "music"]
    for tune, row in zip(tunes[::2], speech("wordtimes")[::7], strict=False):
        music = np.resize(read_audio(tune["audio"]), 20 * RATE)
        result = model.transcribe(np.concatenate([music, read_audio(row["audio"])]))
        assert result.language == "en"
        assert result.segments[0].start == pytest.approx(20 + row["words"][0]["start"], abs=0.5)


def test_a_ring_tone_does_not_choose_the_language(model, speech):
    time = np.arange(2 * RATE) / RATE
    ring = (0.2 * (np.sin(2 * np.pi * 440 * time) + np.sin(2 * np.pi * 480 * time))).astype(np.float32)
    for code in ("de", "es", "ja"):
        row = max(
            (row for row in speech("multilingual") if row["language"] == code),
            key=lambda row: row["duration"],
        )
        result = model.transcribe(np.concatenate([ring, pause(0.8)] * 7 + [read_audio(row["audio"])]))
        assert (result.language, result.segments[0].start > 19) == (code, True)


@pytest.mark.parametrize("number", ["6666", "4166662", "90666635", "80000007"])
def test_digits_that_are_really_repeated_are_all_kept(model, prompt, number):
    recording = np.concatenate([prompt(f"digits_{digit}") for digit in number])
    assert digits_in(model.transcribe(recording, language="en").text) == number


def test_sentences_that_differ_by_one_word_are_all_kept(model, prompt):
    number = "38274951"
    parts = [(prompt("conf-enteringno"), prompt(f"digits_{digit}"), pause(0.3)) for digit in number]
    result = model.transcribe(np.concatenate([part for one in parts for part in one]), language="en")
    assert (digits_in(result.text), words(result.text).count("conference")) == (number, len(number))


def test_a_sentence_that_is_really_repeated_is_no_loop(model, samples):
    result = model.transcribe(np.tile(samples, 4), language="en")
    assert words(result.text) == SAMPLE_WORDS * 4
    assert not any(segment.doubtful or segment.temperature for segment in result.segments)


@pytest.mark.parametrize("left_out", [slice(0, 1), slice(1, 2), slice(2, 3)], ids=["first", "middle", "last"])
def test_speech_that_got_no_text_is_decoded_again(model, speech, monkeypatch, left_out):
    rows = [row for row in speech("librispeech") if 4 < row["duration"] < 7][::25][:3]
    clips = [read_audio(row["audio"]) for row in rows]
    tokenizer, advance = model.spec.tokenizer, model.scheduler.engine.advance
    sentences = [model.transcribe(clip, language="en").text for clip in clips]
    kept = [*sentences[: left_out.start], *sentences[left_out.stop :]]
    end = tokenizer.timestamp_begin + sum(map(len, clips)) // 320
    skipping = [(tokenizer.timestamp_begin, *tokenizer.encode(" " + " ".join(kept)), end)]

    def skip_once():
        return {
            window: answer._replace(tokens=skipping.pop())
            if skipping and isinstance(answer, DecodeResult)
            else answer
            for window, answer in advance().items()
        }

    monkeypatch.setattr(model.scheduler.engine, "advance", skip_once)
    result = model.transcribe(np.concatenate(clips), language="en")
    assert len(words(result.text)) == pytest.approx(len(words(" ".join(sentences))), abs=1)
    middles = np.cumsum([len(clip) / RATE for clip in clips]) - [len(clip) / RATE / 2 for clip in clips]
    for middle, sentence in zip(middles, sentences, strict=True):
        near = "".join(one.text for one in result.segments if one.start - 1 < middle < one.end + 1)
        assert len(set(words(near)) & set(words(sentence))) >= 3


def test_a_quiet_sentence_between_loud_ones_is_kept(reported):
    text = " ".join(words(reported("quiet-between-loud.flac", beam_size=1).text))
    assert "suffered to exhale and the sun had dispersed the mists" in text


def test_a_word_that_was_said_five_times_is_written_five_times(reported):
    assert len(re.findall(r"cancell?ed", reported("word-said-five-times.flac").text.lower())) == 5


def test_a_number_that_is_said_in_groups_keeps_both_ends(reported):
    segments = reported("phone-number-in-groups.flac", word_timestamps=True).segments
    calling, *rest = (word for segment in segments for word in segment.words)
    number = [word for word in rest if digits_in(word.word)]
    assert digits_in("".join(word.word for word in number)) == "4157620398"
    assert (calling.start, number[0].start, number[-1].end) == pytest.approx((0, 1.1, 14.9), abs=0.2)


def test_the_words_of_a_translation_stay_on_their_side_of_a_silence(reported):
    first, second = reported(
        "translation-across-silence.flac", task="translate", word_timestamps=True
    ).segments
    assert first.end < 3 < 23 < second.start
    assert "good" in first.text
    assert "chosen" in second.text or "choose" in second.text  # "lemon" comes and goes with rounding


@pytest.mark.parametrize("apart_s", [0, 20])
def test_a_translation_has_both_of_two_sentences(speech, apart_s):
    first, second = (read_audio(row["audio"]) for row in speech("multilingual")[2:4])
    recording = np.concatenate([first, pause(apart_s), second])
    result = stapes.load("base").transcribe(recording, language="es", task="translate", beam_size=1)
    assert "fire" in result.segments[0].text
    assert result.segments[-1].start > len(first) / RATE + apart_s - 0.5


def test_a_segment_does_not_start_in_the_hiss_before_it(model, samples):
    hiss = 1e-3 * np.random.default_rng(0).standard_normal(75 * RATE, dtype=np.float32)
    first_word = model.transcribe(samples, word_timestamps=True).segments[0].words[0]
    first = model.transcribe(np.concatenate([hiss, samples])).segments[0]
    assert first.start == pytest.approx(75 + first_word.start, abs=0.2)


@pytest.mark.parametrize("at", [0, 5, 10])
def test_a_segment_in_long_hiss_hugs_its_speech(model, speech, at):
    row = speech("wordtimes")[at]
    recording = np.concatenate([pause(75), read_audio(row["audio"]), pause(5)])
    recording += 1e-3 * np.random.default_rng(0).standard_normal(len(recording), dtype=np.float32)
    segments = model.transcribe(recording, beam_size=1).segments
    expected = (75 + row["words"][0]["start"], 75 + row["words"][-1]["end"])
    assert (segments[0].start, segments[-1].end) == pytest.approx(expected, abs=0.3)


def test_a_sentence_goes_on_across_the_seams_of_a_long_reading(model, speech):
    (row,) = (row for row in speech("longform") if "printing" in row["audio"].name)
    text = model.transcribe(row["audio"], language="en", beam_size=1, end=120).text
    assert re.findall(r"\w+[.?!] [a-z]\w*", text.replace("etc.", "")) == []
    assert re.search(r"fine typography,? the earliest", text.replace("find", "fine"))


def test_the_language_changes_between_utterances(model, speech):
    spanish = [row for row in speech("multilingual") if row["language"] == "es"][:3]
    english = [row for row in speech("librispeech") if 3 < row["duration"] < 5][::20][:3]
    rows = [row for pair in zip(spanish, english, strict=True) for row in pair]
    clips = [read_audio(row["audio"]) for row in rows]
    result = model.transcribe(np.concatenate(clips), language="English, es")
    ends = np.cumsum([len(clip) / RATE for clip in clips])
    heard = {(int(ends.searchsorted((one.start + one.end) / 2)), one.language) for one in result.segments}
    assert heard == {(index, row["language"]) for index, row in enumerate(rows)}


def test_a_list_of_languages_limits_the_choice(model, samples):
    assert model.transcribe(samples, language="de,en").language == "en"
    assert model.transcribe(samples, language="de,nl").language in ("de", "nl")
    with pytest.raises(stapes.OptionError, match="spansh"):
        model.transcribe(samples, language="en,spansh")


def test_a_minute_of_mandarin_gives_short_whole_cues(model, speech):
    clips = [read_audio(row["audio"]) for row in speech("multilingual") if row["language"] == "zh"]
    loud = [np.flatnonzero(np.abs(clip) > 0.1 * np.abs(clip).max()) for clip in clips]
    recording = np.concatenate([clip[at[0] : at[-1]] for clip, at in zip(clips, loud, strict=True)])
    cues = stapes.render(model.transcribe(recording[: 60 * RATE], language="zh"), "srt").strip().split("\n\n")
    lines = [cue.splitlines()[2:] for cue in cues]
    assert sum(len(line) for cue in lines for line in cue) > 120
    assert all(len(cue) <= 2 and len(line) <= 16 and "\ufffd" not in line for cue in lines for line in cue)


def test_silero_gives_its_makers_probabilities(samples):
    import torch

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # which that import changes
    expected = silero_vad.load_silero_vad().audio_forward(torch.from_numpy(samples), RATE)[0].numpy()
    detector = silero.SileroDetector(0)
    found = np.concatenate([detector.score(part) for part in np.split(samples, [10 * silero.FRAME])])
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_silero_spends_no_model_time_on_loud_noise(samples):
    model = stapes.load("tiny")
    noise = np.random.default_rng(0).standard_normal(50 * RATE, dtype=np.float32) * 0.1
    noise *= np.arange(len(noise)) // RATE % 2
    assert (model.transcribe(noise, vad="silero").text, "encode" in model.stage_seconds) == ("", False)
    result = model.transcribe(np.concatenate([noise, samples]), vad="silero")
    assert (words(result.text), result.segments[0].start) == (SAMPLE_WORDS, pytest.approx(50, abs=0.5))


def test_without_silero_the_error_names_the_extra(model, samples, monkeypatch):
    monkeypatch.setitem(sys.modules, "silero_vad", None)
    silero._network.cache_clear()
    with pytest.raises(stapes.OptionError, match=re.escape(install_extra("silero"))):
        model.transcribe(samples, vad="silero")
