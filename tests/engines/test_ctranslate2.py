"""What is peculiar to this engine. tests/engines/test_contract.py holds it to the contract."""

import multiprocessing
import sys

import pytest

import stapes
from stapes.checkpoints import locate
from stapes.devices.placement import place_model
from stapes.engines import DecodeRequest, EncodeRequest, run_requests
from stapes.engines.cache.converted import converted_folders
from stapes.options import LoadOptions, Options
from stapes.util.stopwatch import Stopwatch
from tests.support.sample_text import SAMPLE_WORDS, words


@pytest.fixture(scope="module")
def model():
    return stapes.load("tiny", engine="ctranslate2", device="cpu", precision="int8", threads=1)


@pytest.fixture(scope="module")
def decode(samples):
    """The engine's outcome and the native engine's, in f32, for attempts made side by side."""
    choices = (
        place_model("tiny", LoadOptions(engine=one, device="cpu", precision="f32", threads=1))
        for one in ("ctranslate2", "native")
    )
    engines = [choice.loaded(Stopwatch()) for choice in choices]

    def outcomes(engine, requests):
        tokenizer, decodes = engine.spec.tokenizer, {}
        for text, options in requests:
            window = engine.admit(options)
            run_requests(engine, {window: EncodeRequest(samples, thin=False)})
            prompt = [tokenizer.sot, tokenizer.language_token("en"), tokenizer.transcribe]
            prompt += [] if options.timestamps else [tokenizer.no_timestamps, *tokenizer.encode(text)]
            decodes[window] = DecodeRequest(prompt=prompt, options=options, temperature=0, seed=(0,))
        results = run_requests(engine, decodes)
        return [results[window] for window in decodes]

    return lambda *requests: zip(*(outcomes(engine, requests) for engine in engines), strict=True)


def test_attempts_of_different_kinds_score_as_on_the_native_engine(decode):
    for ours, native in decode(
        ("", Options(beam_size=1, temperature=0)),
        ("", Options(beam_size=3, temperature=0, length_penalty=1, timestamps=False)),
        (" The smallest bone", Options(beam_size=2, temperature=0, timestamps=False)),
    ):
        assert (ours.tokens, ours.ended) == (native.tokens, True)
        assert ours.avg_logprob == pytest.approx(native.avg_logprob, abs=0.01)
        assert ours.no_speech_prob == pytest.approx(native.no_speech_prob, abs=0.002)


@pytest.mark.parametrize(
    ("machine", "features", "asked", "precision"),
    [
        ("x86_64", ["avx2", "fma"], None, "f32"),
        ("AMD64", ["avx2", "avx512f"], None, "f32"),
        ("x86_64", ["avx2", "fma"], "int8", "int8"),
        ("x86_64", ["avx2", "avx_vnni"], None, "int8"),
        ("aarch64", ["asimd"], None, "int8"),
    ],
)
def test_int8_is_the_default_only_where_it_cannot_overflow(monkeypatch, machine, features, asked, precision):
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("stapes.hardware.processor.cpu_features", lambda: features)
    monkeypatch.setattr("stapes.devices.cpu_placement.kernel_sets", lambda: ["portable"])
    monkeypatch.setattr("stapes.devices.request.ModelRequest.load", lambda _, config: config)
    options = LoadOptions(engine="ctranslate2", device="cpu", precision=asked)
    assert place_model("tiny", options).precision == precision


@pytest.mark.parametrize("options", [{"glossary": ["stapes"]}, {"seed": 1}], ids=lambda one: next(iter(one)))
def test_what_it_cannot_honour_is_refused_by_name(model, sample, options):
    with pytest.raises(stapes.OptionError, match=f"ctranslate2 engine cannot honour {next(iter(options))}"):
        model.transcribe(sample, **options)


def test_a_precision_that_the_device_lacks_is_not_quietly_changed():
    with pytest.raises(stapes.ModelError, match="no precision f16 on cpu: use int8 or f32"):
        stapes.load("tiny", engine="ctranslate2", device="cpu", precision="f16")


def test_words_are_timed_in_the_shortest_window(model, samples):
    result = model.transcribe(
        samples[8000:8400],
        language="en",
        vad="off",
        word_timestamps=True,
        temperature=0,
        beam_size=1,
        no_speech_threshold=None,
        timestamps=False,
    )
    assert [word.end <= 0.05 for segment in result.segments for word in segment.words][:1] == [True]


def test_a_folder_of_faster_whispers_is_run_as_it_is(model, sample):
    before, tiny = converted_folders(), locate("tiny").path.resolve()
    (folder,) = (one for one in before if before[one] == tiny and one.name.endswith("ctranslate2-int8"))
    again = stapes.load(folder, engine="ctranslate2", device="cpu", precision="int8", threads=1)
    assert words(again.transcribe(sample, language="en", beam_size=1).text) == SAMPLE_WORDS
    assert converted_folders() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_windows_side_by_side_in_a_forked_process(sample):
    model = stapes.load("tiny", engine="ctranslate2", device="cpu", threads=2)

    def transcribe():
        streams = model.stream_many([sample] * 2, language="en", beam_size=1, end=1.5)
        sys.exit(not all("bone" in stream.result().text for stream in streams))

    child = multiprocessing.get_context("fork").Process(target=transcribe, daemon=True)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
