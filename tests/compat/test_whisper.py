"""The adapter for openai-whisper, against that package's source where it is installed."""

import ast
import dataclasses
import inspect
import itertools
import json
import runpy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor

import stapes
from stapes.compat import whisper
from tests.support.sample_text import SAMPLE_WORDS, words


@pytest.fixture(scope="module")
def source():
    """Its folder. It is read and not imported, which would need Numba and Triton."""
    spec = find_spec("whisper")
    if spec is None:
        pytest.skip("needs: pip install --no-deps openai-whisper")
    return Path(spec.origin).parent


@pytest.fixture(scope="module")
def adapter():
    return whisper.load_model("tiny", device="cpu")


@pytest.fixture(scope="module")
def result(adapter, samples):
    twice = np.concatenate([samples, np.zeros(4 * 16000, np.float32), samples])
    return adapter.transcribe(twice, word_timestamps=True, clip_timestamps=[0, 7, 10], fp16=False)


def definition(source, module, name):
    tree = ast.parse((source / f"{module}.py").read_text(encoding="utf-8"))
    return next(node for node in ast.walk(tree) if getattr(node, "name", None) == name)


@pytest.mark.parametrize(
    "module, name",
    [
        ("__init__", "load_model"),
        ("transcribe", "transcribe"),
        ("audio", "load_audio"),
        ("audio", "pad_or_trim"),
        ("audio", "log_mel_spectrogram"),
        ("decoding", "detect_language"),
        ("decoding", "decode"),
        ("utils", "get_writer"),
        ("utils", "format_timestamp"),
    ],
)
def test_parameters_have_the_same_names_order_and_defaults(source, module, name):
    home = import_module(f"{whisper.__name__}.{module}".removesuffix(".__init__"))
    scope = dict(vars(home))
    parameters = ast.unparse(definition(source, module, name).args)
    exec(f"from __future__ import annotations\ndef theirs({parameters}): ...", scope)
    ours, theirs = (inspect.signature(scope[key]).parameters.values() for key in (name, "theirs"))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


def test_fields_and_tables_are_the_same(source, result):
    declared = {
        name: definition(source, "decoding", name).body for name in ("DecodingOptions", "DecodingResult")
    }
    defaults = {field.target.id: ast.literal_eval(field.value) for field in declared["DecodingOptions"]}
    assert list(dataclasses.asdict(whisper.DecodingOptions()).items()) == list(defaults.items())
    names = [field.name for field in dataclasses.fields(whisper.DecodingResult)]
    assert names == [field.target.id for field in declared["DecodingResult"]]
    keys = definition(source, "transcribe", "new_segment").body[-1].value.keys
    assert list(result["segments"][0]) == ["id", *map(ast.literal_eval, keys), "words"]
    tables = runpy.run_path(source / "tokenizer.py")
    assert list(whisper.tokenizer.LANGUAGES) == list(tables["LANGUAGES"])
    assert tables["TO_LANGUAGE_CODE"].items() <= whisper.tokenizer.TO_LANGUAGE_CODE.items()
    text = (source / "__init__.py").read_text(encoding="utf-8")
    models = ast.literal_eval(text.partition("_MODELS = ")[2].partition("\n\n")[0])
    assert set(whisper.available_models()) == set(models)


def test_the_result_is_plain_data(result):
    assert json.loads(json.dumps(result)) == result
    assert list(result) == ["text", "segments", "language"]
    assert (words(result["text"]), result["language"]) == (2 * SAMPLE_WORDS, "en")
    assert result["text"] == "".join(word["word"] for one in result["segments"] for word in one["words"])
    assert result["segments"][-1]["end"] > 15


def test_verbose_prints_as_it_goes(adapter, sample, capsys):
    result = whisper.transcribe(adapter, str(sample), verbose=True)
    detected, line, *_ = capsys.readouterr().out.splitlines()
    assert detected == "Detected language: English"
    assert line.startswith("[00:00.") and line.endswith(result["segments"][0]["text"])
    assert "words" not in result["segments"][0]
    adapter.transcribe(sample, verbose=False, language="English")
    assert "100%" in capsys.readouterr().err


def test_the_low_level_example_of_its_readme(adapter, sample):
    audio = whisper.pad_or_trim(whisper.load_audio(str(sample)))
    mel = whisper.log_mel_spectrogram(audio, n_mels=adapter.dims.n_mels).to(adapter.device)
    expected = FeatureExtractor()(audio, padding=0)
    np.testing.assert_allclose(np.asarray(mel), expected, atol=1e-3)
    token, odds = adapter.detect_language(mel)
    assert (token, max(odds, key=odds.get)) == (50259, "en")
    assert words(whisper.decode(adapter, mel, whisper.DecodingOptions()).text) == SAMPLE_WORDS
    trimmed = whisper.pad_or_trim(whisper.log_mel_spectrogram(str(sample)), 200)
    assert words(adapter.decode(trimmed, language="en").text)[:3] == SAMPLE_WORDS[:3]
    with pytest.raises(stapes.OptionError, match="log_mel_spectrogram"):
        adapter.decode(mel * 2)


def test_what_cannot_be_honoured_is_named(adapter, samples):
    ignored = {"prefix": "The", "sample_len": 9, "hallucination_silence_threshold": 1}
    with pytest.warns(stapes.StapesWarning) as caught:
        adapter.transcribe(samples[:0], **ignored)
        adapter.to("cuda")
    assert {str(warning.message).partition("=")[0] for warning in caught} == {*ignored, "device"}
    with pytest.raises(TypeError, match="beam"):
        adapter.transcribe(samples, beam=5)
    with pytest.raises(RuntimeError, match="no such model"):
        whisper.load_model("enormous")


@pytest.mark.parametrize("timed", [True, False], ids=["words", "segments"])
def test_written_files_are_the_same_bytes(source, result, tmp_path, timed):
    if not timed:
        segments = [{key: one[key] for key in one if key != "words"} for one in result["segments"]]
        result = result | {"segments": segments}
    get_writers = {
        "ours": whisper.utils.get_writer,
        "theirs": runpy.run_path(source / "utils.py")["get_writer"],
    }
    names = ("max_line_width", "max_line_count", "max_words_per_line", "highlight_words")
    for number, values in enumerate(itertools.product((None, 20), (None, 2), (None, 4), (False, True))):
        written = {}
        for side, get_writer in get_writers.items():
            folder = tmp_path / f"{side}{number}"
            folder.mkdir()
            get_writer("all", folder)(result, "talks/a.b.mp3", dict(zip(names, values, strict=True)))
            written[side] = {path.name: path.read_text() for path in folder.iterdir()}
        assert len(written["ours"]) == 5
        assert written["ours"] == written["theirs"], values
