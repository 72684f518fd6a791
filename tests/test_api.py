"""The library, end to end on tiny."""

import dataclasses
import gc
import io
import os
import pydoc
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import jiwer
import numpy as np
import pytest
from whisper_normalizer.english import EnglishTextNormalizer

import stapes
from stapes.checkpoints import locate
from stapes.ops.machine import usable_cores
from tests.support.random_models import make_checkpoint
from tests.support.sample_text import SAMPLE_WORDS, words


@pytest.fixture(scope="module")
def spaced(samples):
    """Four times the sample, each at the start of 20 s."""
    return np.tile(np.pad(samples, (0, 20 * 16_000 - len(samples))), 4)


def idle(model):
    for thread in threading.enumerate():
        if thread.name == "stapes scheduler":
            thread.join(60)
    return model.scheduler.idle


def test_a_wrong_keyword_is_named_with_the_nearest_right_one(model, samples):
    with pytest.raises(TypeError, match=r"^unknown option 'beamsize'; did you mean 'beam_size'\?$"):
        model.transcribe(samples, beamsize=1)
    with pytest.raises(TypeError, match=r"^unknown option 'batch_size'; leave it out"):
        model.transcribe(samples, batch_size=8)
    with pytest.raises(TypeError, match=r"^unknown option 'xyz'; there are language, task, "):
        model.listen(xyz=1)
    with pytest.raises(TypeError, match=r"^options go by keyword"):
        model.stream(samples, "en")
    with pytest.raises(TypeError, match="did you mean 'max_line_width'"):
        stapes.render(model.transcribe(samples[:0]), "srt", line_width=30)


def test_help_shows_each_option_with_its_type_its_default_and_its_meaning():
    for method in (stapes.Model.transcribe, stapes.Model.stream_async):
        page = pydoc.plain(pydoc.render_doc(method))
        assert "beam_size: int = 5" in page and "language: str | None = None" in page
        assert all(
            f" {one.name}: {one.metadata['help']}" in page for one in dataclasses.fields(stapes.Options)
        )


def test_options_may_be_passed_whole_and_keywords_override_them(model, samples):
    options = stapes.Options(language="de", beam_size=1, end=2)
    expected = model.transcribe(samples, language="en", beam_size=1, end=2)
    assert model.transcribe(samples, options, language="en") == expected
    assert model.stream(samples, options=dataclasses.replace(options, language="en")).result() == expected
    assert next(model.stream_many([stapes.Clip(samples, options, language="en")])).result() == expected


def test_the_logger_is_told_of_progress_and_decisions_but_not_of_the_words(sample, caplog):
    with caplog.at_level("DEBUG", "stapes"), stapes.load("tiny", threads=1) as model:
        model.transcribe(sample, beam_size=1)
    for part in (
        "loaded tiny",
        "hello.wav: at 0 s",
        "temperature 0: accepted",
        "language en",
        "finished",
        "closed",
    ):
        assert part in caplog.text
    assert {record.name for record in caplog.records} == {"stapes"} and "bone" not in caplog.text


def test_every_kind_of_input_gives_the_same(model, sample, samples):
    result = model.transcribe(sample)
    assert (words(result.text), result.language) == (SAMPLE_WORDS, "en")
    assert result.language_probability > 0.9
    assert result.duration == len(samples) / 16_000
    for audio in (str(sample), samples, sample.read_bytes(), io.BytesIO(sample.read_bytes())):
        assert model.transcribe(audio) == result
    assert words(model.transcribe(np.repeat(samples, 3), sample_rate=48_000).text) == SAMPLE_WORDS


def test_no_samples_give_no_text(model):
    result = model.transcribe(np.zeros(0, np.float32))
    assert (result.segments, result.language, result.duration) == ((), None, 0)


def test_a_long_recording_keeps_its_clock_and_reports_progress(model, spaced):
    reports = []
    stream = model.stream(spaced, language="English", start=19, end=68, progress=reports.append)
    segments = list(stream)
    assert words(stream.result().text) == SAMPLE_WORDS * 3
    assert [segment.id for segment in segments] == list(range(len(segments)))
    assert all(19 <= one.start < one.end <= other.start for one, other in pairwise(segments))
    assert segments[-1].start > 45
    assert [report.done_s for report in reports] == sorted(report.done_s for report in reports)
    assert reports[-1] == stapes.Progress(done_s=68, total_s=68)


def test_threads_and_batches_change_nothing(model, samples):
    calls = [(samples[n * 8000 :], {"beam_size": 1 + n % 5}) for n in range(9)]
    calls += [(samples, {"temperature": 1.0, "best_of": 20, "seed": seed}) for seed in (1, 2)]
    alone = [model.transcribe(audio, **options) for audio, options in calls]
    with ThreadPoolExecutor(len(calls)) as pool:
        assert list(pool.map(lambda call: model.transcribe(call[0], **call[1]), calls)) == alone
    assert idle(model)


def test_one_bad_recording_does_not_stop_the_others(model, sample, tmp_path):
    first, bad, last = model.stream_many([sample, tmp_path / "gone.wav", sample], beam_size=1)
    assert words(last.result().text) == SAMPLE_WORDS
    for _ in range(2):
        with pytest.raises(stapes.AudioError, match=r"gone\.wav: no such file"):
            bad.result()
    assert first.result() == last.result()


def test_a_failing_iterable_fails_in_its_turn(model, sample):
    def recordings():
        yield sample
        raise KeyError("mine")

    streams = model.stream_many(recordings())
    assert words(next(streams).result().text) == SAMPLE_WORDS
    with pytest.raises(KeyError, match="mine"):
        next(streams)


def test_dropping_a_stream_stops_the_work(model, spaced, monkeypatch):
    runner, encoded = model.scheduler.engine.runner, []
    encode = runner.encode
    monkeypatch.setattr(runner, "encode", lambda *a, **k: encoded.append(1) or encode(*a, **k))
    for _ in model.stream(np.tile(spaced, 30), language="en", beam_size=1, vad="off"):
        break
    gc.collect()
    assert idle(model)
    assert len(encoded) < 40  # of some 100 windows


def test_cancelling(model, spaced, samples):
    cancel = threading.Event()
    with pytest.raises(stapes.CancelledError):
        model.transcribe(spaced, cancel=cancel, progress=lambda _: cancel.set())
    with model.stream(spaced) as stream:
        next(stream)
    with pytest.raises(stapes.CancelledError, match="closed before its end"):
        stream.result()
    assert idle(model)
    assert words(model.transcribe(samples).text) == SAMPLE_WORDS


def test_a_failed_step_reaches_the_caller_and_the_model_goes_on(model, samples, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model.scheduler.engine.runner, "step", lambda rows: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.transcribe(samples)
    assert words(model.transcribe(samples).text) == SAMPLE_WORDS


def test_suppressed_tokens_are_never_written(model, samples):
    bone = model.spec.tokenizer.encode(" bone")
    assert " bone " not in model.transcribe(samples, suppress_tokens=[-1, *bone]).text


def test_a_long_prompt_is_cut_aloud(model, samples):
    with pytest.warns(stapes.StapesWarning, match="only the last 223"):
        model.transcribe(samples, prompt="A word. " * 100, temperature=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "frnch"}, "(?i)french"),
        ({"language": "yue"}, "tiny: this model has no token for"),
        ({"beam_size": 0}, "beam_size must be a whole number from 1 to 32"),
        ({"temperature": []}, "at least one"),
        ({"start": 5, "end": 2}, "must come after"),
        ({"suppress_tokens": [60_000]}, "last token is 51864"),
    ],
)
def test_bad_options_are_refused_before_any_work(model, options, message):
    with pytest.raises(stapes.OptionError, match=message):
        model.stream("never opened.wav", **options)


def test_an_english_model_takes_no_language(tmp_path, samples):
    model = stapes.load(make_checkpoint(tmp_path, n_vocab=51864))
    assert model.transcribe(samples, temperature=0, beam_size=1).language == "en"
    for options in ({"language": "fr"}, {"task": "translate"}):
        with pytest.raises(stapes.OptionError, match="only English"):
            model.transcribe(samples, **options)


def test_a_model_that_was_not_trained_to_translate_refuses_unless_it_may_be_tuned(samples, monkeypatch):
    monkeypatch.setenv("STAPES_VARIANTS", '{"tiny": {"translates": false}}')
    for name in ("tiny", "openai/whisper-tiny"):
        with pytest.raises(stapes.OptionError, match=f"{name}: .* not trained to translate; large-v3"):
            stapes.load(name, threads=1).stream(samples, task="translate")
    with pytest.warns(stapes.StapesWarning, match="not trained to translate"):
        stapes.load(locate("tiny").path, threads=1).stream(samples, task="translate").close()


def test_a_saved_model_gives_the_same(model, samples, tmp_path):
    model.save(tmp_path / "tiny.anything")
    assert stapes.load(tmp_path / "tiny.anything").transcribe(samples) == model.transcribe(samples)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_works_and_a_forgotten_stream_does_not_hold_the_exit(sample):
    program = f"""
import os, numpy, stapes, stapes.audio
model, samples = stapes.load("tiny", threads=2), stapes.audio.read_audio({str(sample)!r})
busy = model.stream(numpy.tile(samples, 300), beam_size=1)
next(busy)
if os.fork() == 0:
    print(model.transcribe(samples).text, flush=True)
    os._exit(0)
os.wait()
"""
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program], capture_output=True, text=True, timeout=200
    )
    assert (done.returncode, words(done.stdout), done.stderr) == (0, SAMPLE_WORDS, "")


class TestPackedCache:
    @pytest.fixture
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))
        return make_checkpoint(tmp_path / "model", n_vocab=2000)

    @staticmethod
    def hear(folder, samples):
        return stapes.load(folder).transcribe(
            samples, temperature=0, beam_size=1, timestamps=False, vad="off"
        )

    def test_it_is_reused_and_remade_when_damaged(self, folder, samples):
        result = self.hear(folder, samples)
        (packed,) = folder.parent.glob("cache/packed/*")
        whole, inode = packed.read_bytes(), packed.stat().st_ino
        assert (self.hear(folder, samples), packed.stat().st_ino) == (result, inode)
        for damaged in (b"", whole[:1000], whole[-20_000:], whole[:-40] + whole[-16:]):
            packed.unlink()
            packed.write_bytes(damaged)
            assert (self.hear(folder, samples), packed.read_bytes()) == (result, whole)

    def test_it_follows_its_source(self, folder, samples):
        before = self.hear(folder, samples)
        make_checkpoint(folder, n_vocab=2000, seed=1)
        assert self.hear(folder, samples) != before
        stapes.load(shutil.move(folder, folder.with_name("moved")))
        assert len(list(folder.parent.glob("cache/packed/*"))) == 1

    def test_a_folder_that_cannot_be_written_costs_only_time(self, folder, samples, monkeypatch):
        result = self.hear(folder, samples)
        monkeypatch.setenv("STAPES_CACHE", str(folder / "config.json"))
        with pytest.warns(stapes.StapesWarning, match="cannot keep the packed weights"):
            assert self.hear(folder, samples) == result


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/cpu.max": "250000 100000",
                "sys/fs/cgroup/a/b/cpu.max": "max 100000",
            },
            3,
        ),
        (
            {
                "proc/self/cgroup": "4:cpu:/a",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100",
            },
            1,
        ),
        (
            {
                f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 4},{n % 4 + 4}"
                for n in range(8)
            },
            4,
        ),
    ],
)
def test_the_default_threads_honour_affinity_and_quotas(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


def test_real_long_recordings(model, speech):
    normalise = EnglishTextNormalizer()
    (row,) = [row for row in speech("longform") if row["audio"].name == "lj-printing.mp3"]
    result = model.transcribe(row["audio"])
    assert jiwer.wer(normalise(row["text"]), normalise(result.text)) < 0.09
    assert result.segments[-1].end == pytest.approx(row["duration"], abs=1)


def test_real_languages_are_detected_and_translated(speech):
    model = stapes.load("base")
    rows = [row for row in speech("multilingual") if row["corpus"] == "fleurs"][::4]
    assert len({row["language"] for row in rows}) >= 4
    results = [
        stream.result() for stream in model.stream_many([row["audio"] for row in rows], task="translate")
    ]
    assert [result.language for result in results] == [row["language"] for row in rows]
    assert sum("the" in words(result.text) for result in results) >= 0.7 * len(rows)


def test_each_clip_has_its_own_span_and_options(model, samples):
    own = [{"end": 3.5}, {"start": 3.6, "word_timestamps": True}, {"language": "de", "prompt": "Hallo."}, {}]
    clips = [stapes.Clip(samples, **options) for options in own]
    found = [stream.result() for stream in model.stream_many(clips, language="en", beam_size=1)]
    assert found == [model.transcribe(samples, **{"language": "en", "beam_size": 1} | one) for one in own]
    assert [words(result.text) for result in found[:2]] == [SAMPLE_WORDS[:10], SAMPLE_WORDS[10:]]


@pytest.mark.parametrize("bad", [{"language": "yue"}, {"beam_size": 0}, {"end": 0.1}], ids=str)
def test_a_clip_with_a_bad_option_fails_alone(model, samples, bad):
    streams = model.stream_many([stapes.Clip(samples, **bad), samples], start=0.15)
    with pytest.raises(stapes.OptionError):
        next(streams).result()
    assert words(next(streams).result().text) == SAMPLE_WORDS


def test_a_clip_refuses_an_unknown_keyword_at_once(samples):
    with pytest.raises(TypeError, match="did you mean 'language'"):
        stapes.Clip(samples, langauge="en")


def test_a_result_carries_its_own_warnings_which_point_at_the_caller(model, sample, tmp_path):
    cut = tmp_path / "cut.wav"
    cut.write_bytes(sample.read_bytes()[:100_000])
    with pytest.warns(stapes.StapesWarning) as caught:
        whole, damaged = (stream.result() for stream in model.stream_many([sample, cut]))
    assert (whole.warnings, damaged.warnings) == ((), (str(caught[0].message),))
    assert [("cut.wav" in str(one.message), one.filename) for one in caught] == [(True, __file__)]
