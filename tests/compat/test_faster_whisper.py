"""The adapter, against the faster-whisper that is installed."""

import dataclasses
import inspect
import io
import shutil
import warnings
import wave
from importlib import import_module

import faster_whisper as theirs
import numpy as np
import pytest

import stapes
from stapes.checkpoints import hub
from stapes.compat import faster_whisper as ours
from stapes.compat.faster_whisper import vad
from tests.conftest import SPEECH
from tests.support.sample_text import SAMPLE_WORDS, words

RATE = 16000


def member(package, path):
    module, _, names = path.partition(":")
    found = import_module(f"{package.__name__}.{module}")
    for name in names.split("."):
        found = getattr(found, name)
    return found


def said(segments):
    return words("".join(segment.text for segment in segments))


@pytest.fixture(scope="module")
def adapter():
    return ours.WhisperModel("tiny", device="cpu", compute_type="int8")


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ctranslate2") / "tiny"
    stapes.convert("tiny", folder, to="ctranslate2")
    return folder


@pytest.fixture(scope="module")
def spaced(samples):
    """The sample at 5 s and again at 16.3 s."""
    silence = np.zeros(5 * RATE, np.float32)
    return np.concatenate([silence, samples, silence, samples, silence])


@pytest.mark.parametrize(
    "path",
    [
        "transcribe:WhisperModel",
        "transcribe:WhisperModel.transcribe",
        "transcribe:WhisperModel.detect_language",
        "transcribe:BatchedInferencePipeline",
        "transcribe:BatchedInferencePipeline.transcribe",
        "transcribe:Segment",
        "transcribe:Word",
        "transcribe:TranscriptionInfo",
        "transcribe:TranscriptionOptions",
        "audio:decode_audio",
        "audio:pad_or_trim",
        "utils:download_model",
        "utils:format_timestamp",
        "vad:VadOptions",
        "vad:get_speech_timestamps",
        "vad:collect_chunks",
    ],
)
def test_parameters_and_fields_have_the_same_names_order_and_defaults(path):
    def parameters(package):
        declared = inspect.signature(member(package, path)).parameters.values()
        return [(one.name, one.kind, one.default) for one in declared]

    assert parameters(ours) == parameters(theirs)


def test_names_and_tables_are_the_same():
    assert set(ours.__all__) == set(theirs.__all__)
    assert set(ours.available_models()) == set(theirs.available_models())
    for path in ("utils:_MODELS", "tokenizer:_LANGUAGE_CODES"):
        assert member(ours, path) == member(theirs, path)
    for arguments in [(0,), (61.2345,), (3725.5,), (59.9996, True, ",")]:
        assert ours.format_timestamp(*arguments) == theirs.format_timestamp(*arguments)


def test_results_agree_with_faster_whisper_on_its_own_folder(converted, sample):
    def run(package):
        model = package.WhisperModel(str(converted), device="cpu", compute_type="float32", cpu_threads=1)
        segments, info = model.transcribe(str(sample), word_timestamps=True)
        return list(segments), info

    (segments, info), (expected, expected_info) = run(ours), run(theirs)
    assert "".join(one.text for one in segments) == "".join(one.text for one in expected)
    assert segments[0].id == expected[0].id
    for name, value in dataclasses.asdict(expected[0]).items():
        assert isinstance(value, type(getattr(segments[0], name))), name
    assert segments[0].avg_logprob == pytest.approx(expected[0].avg_logprob, abs=0.05)
    ends, expected_ends = ([word.end for one in side for word in one.words] for side in (segments, expected))
    assert np.median(np.abs(np.subtract(ends, expected_ends))) < 0.1
    assert (info.language, info.duration, info.vad_options) == ("en", expected_info.duration, None)
    assert dict(info.all_language_probs) == pytest.approx(dict(expected_info.all_language_probs), abs=0.01)
    assert info.all_language_probs[0] == (info.language, info.language_probability)


def test_segments_are_made_only_when_asked_for_and_outlive_the_file(sample, tmp_path):
    model = ours.WhisperModel("tiny", device="cpu")
    copy = shutil.copy(sample, tmp_path)
    segments, info = model.transcribe(copy, language="en")
    shutil.rmtree(tmp_path)
    assert inspect.isgenerator(segments)
    assert (info.language_probability, info.all_language_probs) == (1, None)
    assert not model._model.stage_seconds.get("encode")
    assert said(segments) == SAMPLE_WORDS
    assert model._model.stage_seconds["encode"] > 0


def test_the_batched_pipeline_drops_silence_and_keeps_the_clock(adapter, spaced):
    segments, info = ours.BatchedInferencePipeline(adapter).transcribe(spaced, word_timestamps=True)
    segments = list(segments)
    assert said(segments) == 2 * SAMPLE_WORDS
    assert 11 < info.duration_after_vad < 16 < info.duration
    timed = [word for segment in segments for word in segment.words]
    assert 5 <= timed[0].start < 6
    assert 16 < timed[len(SAMPLE_WORDS)].start < 17.3


def test_clips_are_transcribed_on_the_recordings_clock(adapter, spaced):
    plain, _ = adapter.transcribe(spaced, "en", clip_timestamps="5,11.5,16", word_timestamps=True)
    first, *_, last = plain = list(plain)
    assert said(plain) == 2 * SAMPLE_WORDS
    assert [segment.id for segment in plain] == list(range(1, len(plain) + 1))
    assert 5 <= first.words[0].start < 6
    assert 21 < last.words[-1].end < 23
    clips = [{"start": 16, "end": 23}]
    (batched,) = ours.BatchedInferencePipeline(adapter).transcribe(spaced, "en", clip_timestamps=clips)[0]
    assert said([batched]) == SAMPLE_WORDS
    assert batched.start >= 16


def test_chunk_length_bounds_a_segment(adapter, spaced):
    segments = list(ours.BatchedInferencePipeline(adapter).transcribe(spaced, "en", chunk_length=15)[0])
    assert said(segments) == 2 * SAMPLE_WORDS
    assert max(segment.end - segment.start for segment in segments) <= 15


def test_multilingual_detects_the_language_of_each_part(adapter, sample):
    assert said(adapter.transcribe(sample, language="ru", multilingual=True)[0]) == SAMPLE_WORDS


def test_with_the_filter_a_change_of_language_is_followed(adapter, speech):
    sound = ours.decode_audio(str(SPEECH / "reports" / "english-then-german.flac"))
    sound = np.concatenate([sound[: 21 * RATE], sound[: 11 * RATE], sound[33 * RATE : 51 * RATE]])
    segments, info = adapter.transcribe(sound, beam_size=1, vad_filter=True)
    assert info.language == "en"
    assert "isoliert" in "".join(one.text for one in segments)


def test_clips_that_hold_no_audio_are_passed_over(adapter, samples):
    def texts(clips):
        segments, _ = adapter.transcribe(samples, "en", beam_size=1, clip_timestamps=clips)
        return [(one.id, one.start, one.text) for one in segments]

    assert texts([2, 2, 3, 1, -1, 500, 500, 600]) == texts("0") != []


def test_an_option_is_warned_of_once(adapter, samples):
    with pytest.warns(stapes.StapesWarning, match="the prompt has") as caught:
        adapter.transcribe(samples, "en", initial_prompt="word " * 300)
    assert len(caught) == 1


def test_arguments_reach_the_library_under_its_names(adapter, samples, monkeypatch):
    seen = {}
    monkeypatch.setattr(adapter._model, "stream_many", lambda _, **options: seen.update(options))
    prompt = iter(adapter._model.spec.tokenizer.encode(" Dear Ann,"))
    adapter.transcribe(
        samples,
        "fr",
        "translate",
        temperature=np.float32(0.5),
        log_prob_threshold=-np.inf,
        no_speech_threshold=None,
        initial_prompt=prompt,
        hotwords="stapes",
        suppress_tokens=None,
        without_timestamps=True,
    )
    assert stapes.Options(**seen) == stapes.Options(
        language="fr",
        task="translate",
        temperature=[0.5],
        logprob_threshold=-1e9,
        no_speech_threshold=None,
        prompt="stapes Dear Ann,",
        suppress_tokens=[],
        timestamps=False,
        vad="off",
        condition_on_previous_text=True,
    )


@pytest.mark.parametrize(
    "name, value",
    {
        "repetition_penalty": 1.2,
        "no_repeat_ngram_size": 3,
        "prompt_reset_on_temperature": 0.1,
        "prefix": "The",
        "suppress_blank": False,
        "max_initial_timestamp": 0.0,
        "prepend_punctuations": "",
        "append_punctuations": "",
        "max_new_tokens": 9,
        "hallucination_silence_threshold": 2.0,
        "chunk_length": 60,
        "batch_size": 16,
        "vad_parameters": {"threshold": 0.9},
    }.items(),
)
def test_what_cannot_be_honoured_is_named_at_the_callers_line(adapter, samples, name, value):
    with pytest.warns(stapes.StapesWarning, match=f"^{name}=") as caught:
        ours.BatchedInferencePipeline(adapter).transcribe(samples, "en", **{name: value})
    assert [warning.filename for warning in caught] == [__file__]


def test_defaults_give_no_warning(adapter, samples):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        adapter.transcribe(samples, "en", vad_filter=True, vad_parameters={})
        ours.BatchedInferencePipeline(adapter).transcribe(samples, "en", vad_parameters=vad.VadOptions())


@pytest.mark.parametrize(
    "name, value", [("compute_type", "float16"), ("device_index", [0, 1]), ("flash_attention", True)]
)
def test_so_is_what_cannot_be_loaded_as_asked(name, value):
    with pytest.warns(stapes.StapesWarning, match=f"^{name}="):
        model = ours.WhisperModel("tiny", device="cpu", **{name: value})
    assert (model.model.device, model.model.compute_type) == ("cpu", "int8")


def test_errors_are_the_kinds_that_programs_catch(adapter, samples, tmp_path):
    with pytest.raises(ValueError, match="no such model"):
        ours.WhisperModel("enormous")
    with pytest.raises(ValueError, match="compute_type"):
        ours.WhisperModel("tiny", compute_type="int4")
    with pytest.raises(ValueError, match="klingon"):
        adapter.transcribe(samples, language="klingon")
    with pytest.raises(FileNotFoundError):
        adapter.transcribe(tmp_path / "missing.wav")
    with pytest.raises(ValueError, match="the file object"):
        adapter.transcribe(io.BytesIO(b"not audio at all"))


@pytest.mark.parametrize("length", [0, RATE])
def test_a_recording_without_speech_still_has_a_language(adapter, length):
    segments, info = adapter.transcribe(np.zeros(length, np.float32), vad_filter=True)
    assert (list(segments), info.language, info.duration_after_vad) == ([], "en", 0)


def test_a_hub_id_of_faster_whispers_needs_no_second_download(adapter):
    folder = ours.download_model("Systran/faster-whisper-tiny", local_files_only=True)
    assert folder == str(hub.cached_snapshot("openai/whisper-tiny"))


def test_what_faster_whisper_downloaded_is_used(converted, sample, tmp_path):
    repository = tmp_path / "models--Systran--faster-whisper-medium"
    shutil.copytree(converted, repository / "snapshots" / "abc123")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc123")
    model = ours.WhisperModel("medium", "cpu", download_root=tmp_path, local_files_only=True)
    assert said(model.transcribe(sample, "en")[0]) == SAMPLE_WORDS
    with pytest.raises(RuntimeError, match="local_files_only"):
        ours.WhisperModel("nobody/faster-whisper-nothing", download_root=tmp_path, local_files_only=True)


def test_files_in_memory_are_a_model(converted):
    files = {path.name: io.BytesIO(path.read_bytes()) for path in converted.iterdir()}
    assert ours.WhisperModel("a label", "cpu", files=files).supported_languages == sorted(
        set(theirs.tokenizer._LANGUAGE_CODES) - {"yue"}
    )


@pytest.mark.parametrize(
    "settings", [{}, {"sampling_rate": 8000}, {"sampling_rate": 24000, "split_stereo": True}]
)
def test_decoded_audio_agrees(samples, tmp_path, settings):
    path = str(tmp_path / "stereo.wav")
    with wave.open(path, "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.stack([samples, samples[::-1]], axis=1) * 16000).astype("<i2").tobytes())
    decoded, expected = (np.array(package.decode_audio(path, **settings)) for package in (ours, theirs))
    assert (decoded.dtype, decoded.shape) == (expected.dtype, expected.shape)
    assert np.std(decoded - expected) < 0.1 * np.std(expected)


@pytest.mark.parametrize("settings", [{}, {"min_silence_duration_ms": 6000}, {"speech_pad_ms": 3000}])
def test_speech_timestamps_agree(spaced, settings):
    chunks, expected = (module.get_speech_timestamps(spaced, **settings) for module in (vad, theirs.vad))
    assert len(chunks) == len(expected) > 0
    for chunk, other in zip(chunks, expected, strict=True):
        assert chunk == pytest.approx(other, abs=0.15 * RATE)
    (arrays, facts), (expected_arrays, expected_facts) = (
        module.collect_chunks(spaced, chunks) for module in (vad, theirs.vad)
    )
    assert facts == expected_facts
    assert np.array_equal(arrays, expected_arrays)


def test_long_speech_is_divided(spaced):
    chunks = vad.get_speech_timestamps(spaced, max_speech_duration_s=3)
    assert 12 * RATE < sum(chunk["end"] - chunk["start"] for chunk in chunks) < 15 * RATE
    assert max(chunk["end"] - chunk["start"] for chunk in chunks) <= 3 * RATE
    assert max(map(len, vad.collect_chunks(spaced, chunks, max_duration=6)[0])) <= 6 * RATE
