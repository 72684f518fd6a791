"""Other projects' programs run what we write, and we run what their converters write."""

import json
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest

import stapes
from stapes.checkpoints import locate, read_checkpoint
from stapes.checkpoints.training_record import TrainingRecord, records_of
from stapes.cli import main
from stapes.conversion.targets import TARGETS
from stapes.engines.cache.converted import converted as converted_for_engine
from stapes.engines.native.packing import load_weights
from stapes.ops import Linear
from stapes.ops.machine import kernel_sets
from stapes.ops.native import NativeOps
from tests.support.random_models import make_checkpoint
from tests.support.sample_text import SAMPLE_WORDS, words

WHOLE_MODELS = [to for to in TARGETS if to != "coreml"]
EVERY_TARGET = [(to, dtype) for to in WHOLE_MODELS for dtype in TARGETS[to].types]
# The root mean square of the error, as a share of the weights'.
ERRORS = {"lossless": 0, "f32": 0, "f16": 2**-11, "bf16": 2**-8, "int16": 0.003, "int8": 0.012, "q8_0": 0.007}
ERRORS |= {"q6_k": 0.02, "q5_k": 0.04, "q5_0": 0.045, "q4_k": 0.08, "q4_0": 0.09}
# Run apart, as each brings its own copy of GGML.
WHISPER_CPP = """
from pywhispercpp.model import Model
print(*(segment.text for segment in Model(model, n_threads=2).transcribe(samples, language="en")))
"""
TRANSCRIBE_CPP = """
import transcribe_cpp
with transcribe_cpp.Model(model) as loaded, loaded.session() as session:
    print(session.run(samples).text)
"""


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    return make_checkpoint(
        tmp_path_factory.mktemp("random"), n_vocab=2000, width=256, heads=2, encoder_layers=1
    )


def converted(folder, to, dtype):
    stapes.convert("base" if dtype.endswith("_k") else "tiny", folder / "model", to=to, quantize=dtype)
    return folder / "model"


def heard_by(program, model, samples):
    np.save(model.with_name("samples.npy"), samples)
    start = "import sys, numpy; model, samples = sys.argv[1], numpy.load(sys.argv[2])"
    command = [sys.executable, "-c", start + program, model, model.with_name("samples.npy")]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def slow_but_for(usual, types):
    """Each case converts a whole model, so the quick run takes only the usual type."""
    assert usual in types
    return [dtype if dtype == usual else pytest.param(dtype, marks=pytest.mark.slow) for dtype in types]


@pytest.mark.parametrize("dtype", slow_but_for("f16", TARGETS["safetensors"].types))
def test_transformers_runs_our_safetensors(tmp_path, published_tiny, samples, dtype):
    import torch
    from transformers import AutoProcessor, WhisperForConditionalGeneration

    folder = converted(tmp_path, "safetensors", dtype)
    processor = AutoProcessor.from_pretrained(folder)
    model, report = WhisperForConditionalGeneration.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values())
    tokens = model.generate(processor(samples, sampling_rate=16_000, return_tensors="pt").input_features)
    assert words(processor.decode(tokens[0], skip_special_tokens=True)) == SAMPLE_WORDS
    text = " Größe, 鼹鼠 & it's 3.14!"
    assert processor.tokenizer.encode(text) == AutoProcessor.from_pretrained(published_tiny).tokenizer.encode(
        text
    )


@pytest.mark.parametrize("dtype", slow_but_for("q8_0", TARGETS["gguf"].types))
def test_transcribe_cpp_runs_our_gguf(tmp_path, samples, dtype):
    assert words(heard_by(TRANSCRIBE_CPP, converted(tmp_path, "gguf", dtype), samples)) == SAMPLE_WORDS


@pytest.mark.parametrize("dtype", slow_but_for("q8_0", TARGETS["ggml"].types))
def test_whisper_cpp_runs_our_ggml(tmp_path, samples, dtype):
    assert words(heard_by(WHISPER_CPP, converted(tmp_path, "ggml", dtype), samples)) == SAMPLE_WORDS


@pytest.mark.parametrize("dtype", slow_but_for("int8", TARGETS["ctranslate2"].types))
def test_faster_whisper_runs_our_ctranslate2(tmp_path, samples, dtype):
    from faster_whisper import WhisperModel

    model = WhisperModel(str(converted(tmp_path, "ctranslate2", dtype)), device="cpu")
    (segment, *more), info = model.transcribe(samples, beam_size=1, word_timestamps=True)
    assert (info.language, words("".join(one.text for one in (segment, *more)))) == ("en", SAMPLE_WORDS)
    assert 0 < segment.words[3].start < segment.words[4].start < 2


@pytest.mark.parametrize("dtype", slow_but_for("float16", ["float16", "int8", "int16"]))
def test_we_run_what_ctranslate2_converts(tmp_path, samples, dtype):
    from ctranslate2.converters import TransformersConverter

    stapes.convert("tiny", tmp_path / "source", to="safetensors")  # the download lacks a tokenizer's settings
    TransformersConverter(str(tmp_path / "source")).convert(str(tmp_path / "theirs"), quantization=dtype)
    assert words(stapes.load(tmp_path / "theirs").transcribe(samples).text) == SAMPLE_WORDS
    assert read_checkpoint(locate(tmp_path / "theirs")).settings == read_checkpoint(locate("tiny")).settings


@pytest.mark.parametrize(("to", "dtype"), EVERY_TARGET)
def test_round_trips(tmp_path, random_model, to, dtype):
    original = read_checkpoint(locate(random_model))
    stapes.convert(random_model, tmp_path / "any name", to=to, quantize=dtype)
    with warnings.catch_warnings(action="error"):
        back = read_checkpoint(locate(tmp_path / "any name"))
    assert (back.format, back.dims, back.tokenizer.ranks()) == (to, original.dims, original.tokenizer.ranks())
    assert to == "ggml" or back.settings == original.settings
    assert dtype == "lossless" or back.tensors["decoder.blocks.1.cross_attn.value.weight"].dtype == dtype
    for name, tensor in original.tensors.items():
        assert np.linalg.norm(back.tensors[name].read() - tensor.read()) <= ERRORS[dtype] * np.linalg.norm(
            tensor.read()
        ), name


def test_the_gguf_package_reads_our_values_and_blocks_are_copied_as_they_are(tmp_path, random_model):
    import gguf

    stapes.convert(random_model, tmp_path / "a.bin", quantize="q5_k")
    stapes.convert(tmp_path / "a.bin", tmp_path / "b.gguf")
    tensor = next(
        one for one in gguf.GGUFReader(tmp_path / "b.gguf").tensors if one.name == "dec.token_embd.weight"
    )
    ours = read_checkpoint(locate(tmp_path / "a.bin")).tensors["decoder.token_embedding.weight"]
    assert tensor.tensor_type.name == "Q5_K"
    np.testing.assert_array_equal(gguf.dequantize(tensor.data, tensor.tensor_type), ours.read())


@pytest.mark.parametrize("dtype", ["q4_0", "q5_0", "q4_k", "q5_k"])
def test_the_native_decoder_keeps_4_and_5_bits(tmp_path, random_model, dtype):
    stapes.convert(random_model, tmp_path / "model.gguf", quantize=dtype)
    source, bits = locate(tmp_path / "model.gguf"), int(dtype[1])
    ops = NativeOps(next(iter(kernel_sets())), "int8", 2)
    weights, tensors = load_weights(source, ops)[1], read_checkpoint(source).tensors
    attn, cross_attn, _ = weights.decoder[1]
    assert (weights.token_embedding.bits, attn.qkv.matrix.bits, cross_attn.query.matrix.bits) == (bits,) * 3
    assert (weights.encoder[0].attn.qkv.matrix.bits, cross_attn.kv.matrix.bits) == (0, 0)
    stored = [tensors[f"decoder.blocks.1.attn.{part}.weight"].read() for part in ("query", "key", "value")]
    found = ops.linear(np.eye(256, dtype=np.float32)[None], Linear(attn.qkv.matrix, None))[0].T
    np.testing.assert_allclose(found, np.concatenate(stored), atol=2**-13 * np.abs(stored).max())


def test_the_record_of_training_goes_with_a_folder(tmp_path, random_model):
    (shutil.copytree(random_model, tmp_path / "tuned") / "training_rows.json").write_text("{}")
    stapes.convert(tmp_path / "tuned", tmp_path / "out", to="ctranslate2")
    assert (tmp_path / "out" / "training_rows.json").read_text() == "{}"
    with pytest.raises(stapes.OutputError, match="another model's training_rows"):
        stapes.convert(random_model, tmp_path / "out", to="ctranslate2", force=True)


@pytest.mark.parametrize("name", ["one.gguf", "one.bin"])
def test_the_record_of_training_survives_a_single_file(tmp_path, random_model, name):
    tuned = shutil.copytree(random_model, tmp_path / "tuned")
    record = TrainingRecord({"abc": [(0.0, 1.0)]})
    (tuned / "training_rows.json").write_text(record.text())
    stapes.convert(tuned, tmp_path / name)
    stapes.convert(tmp_path / name, tmp_path / "back", to="safetensors")
    assert records_of(locate(tmp_path / name)) == records_of(locate(tmp_path / "back")) == [record]
    assert (tmp_path / f"{name}.training_rows.json").exists() == (name == "one.bin")
    stapes.convert(random_model, tmp_path / name, force=True)
    assert records_of(locate(tmp_path / name)) == []


@pytest.mark.parametrize("stated", [{"preferred_language": "it"}, {"language": "italian"}])
def test_the_tuned_language_survives_gguf(tmp_path, random_model, stated):
    config = shutil.copytree(random_model, tmp_path / "tuned") / "generation_config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | stated))
    stapes.convert(config.parent, tmp_path / "one.gguf")
    stapes.convert(tmp_path / "one.gguf", tmp_path / "back", to="safetensors")
    assert read_checkpoint(locate(tmp_path / "back")).settings.preferred_language == "it"
    assert read_checkpoint(locate(random_model)).settings.preferred_language is None


@pytest.mark.parametrize("to", ["ggml", "ctranslate2"])
def test_a_format_with_no_place_for_the_tuned_language_has_it_from_the_record(tmp_path, random_model, to):
    tuned = shutil.copytree(random_model, tmp_path / "tuned")
    (tuned / "training_rows.json").write_text(TrainingRecord(language="it").text())
    stapes.convert(tuned, tmp_path / "copy", to=to)
    assert read_checkpoint(locate(tmp_path / "copy")).settings.preferred_language == "it"


@pytest.mark.parametrize("name", ["tiny.gguf", "tiny.bin"])
def test_rows_that_do_not_fit_a_k_type_take_the_nearest(tmp_path, samples, name):
    with pytest.warns(stapes.StapesWarning, match="multiples of 256.*q5_0"):
        stapes.convert("tiny", tmp_path / name, quantize="Q5_K")
    assert words(stapes.load(tmp_path / name).transcribe(samples).text) == SAMPLE_WORDS


@pytest.mark.parametrize("to", WHOLE_MODELS)
def test_a_failure_leaves_nothing_and_the_source_is_never_touched(tmp_path, random_model, to):
    source = tmp_path / "source"
    stapes.convert(random_model, source, to=to)
    weights = read_checkpoint(locate(source)).tensors["decoder.ln.bias"].path
    before = weights.read_bytes()
    with pytest.raises(stapes.OutputError, match="being read from"):
        stapes.convert(source, source, to=to, force=True)
    with pytest.raises(stapes.OptionError, match="`force`"):
        stapes.convert(random_model, source, to=to)
    assert weights.read_bytes() == before
    stapes.convert(random_model, source, to=to, quantize=None if to == "ggml" else "f32", force=True)
    tensor = read_checkpoint(locate(source)).tensors["decoder.ln.bias"]
    with weights.open("r+b") as file:
        file.seek(tensor.offset)
        file.write(np.float32("nan").tobytes())
    with pytest.raises(stapes.ModelError, match="NaN"):
        stapes.convert(source, tmp_path / "out", to=to)
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--to"),
        (["--to", "pdf"], "must be one of"),
        (["--to", "ct2", "--quantize", "q4_0"], "is for gguf and ggml"),
    ],
)
def test_a_wrong_pairing_names_the_right_one(tmp_path, capfd, flags, cause):
    assert main(["convert", "tiny", str(tmp_path / "out"), *flags]) == 2
    assert cause in capfd.readouterr().err


def test_check_reports_the_error_before_and_after(tmp_path, sample, capfd):
    said = " ".join(SAMPLE_WORDS[:-1])
    (tmp_path / "clips.csv").write_text(f"My clips;\nPath;Sentence\n{sample};{said}\n", encoding="utf-16")
    command = [
        "convert",
        "tiny",
        str(tmp_path / "out.gguf"),
        "--quantize",
        "q8_0",
        "--check",
        str(tmp_path / "clips.csv"),
    ]
    assert main(command) == 0
    out = capfd.readouterr().out
    assert out.count(f"word error {100 / (len(SAMPLE_WORDS) - 1):.2f}%") == 2
    assert "change: +0.00 points of word error (too few rows to tell)" in out
    (tmp_path / "clips.csv").write_text('{"audio": "gone.wav", "text": "x"}\n')
    assert main([*command, "--force"]) == 2
    assert "line 1: " in capfd.readouterr().err


def test_converting_imports_no_framework(tmp_path, random_model):
    program = "import stapes, sys\n" + "".join(
        f"stapes.convert(sys.argv[1], sys.argv[2] + '/{to}', to='{to}')\n" for to in WHOLE_MODELS
    )
    command = [sys.executable, "-c", program + "print(*sys.modules)", random_model, tmp_path]
    loaded = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "ctranslate2", "gguf"} & set(loaded)


def test_inspect_describes_models_and_graphs(tmp_path, capfd):
    (tmp_path / "encoder.onnx").write_bytes(b"\x08\x07\x12\x07pytorch")
    assert main(["inspect", "tiny", str(tmp_path), "--json"]) == 0
    tiny, graph = map(json.loads, capfd.readouterr().out.splitlines())
    assert (tiny["kind"], tiny["format"], tiny["variant"], len(tiny["languages"])) == (
        "model",
        "safetensors",
        "tiny",
        99,
    )
    assert tiny["parameters"] == sum(group["parameters"] for group in tiny["groups"]) == 37_760_640
    assert (
        tiny["engines"] == tiny["installed_engines"] == ["native", "onnx", "ctranslate2", "torch", "litert"]
    )
    assert (graph["format"], graph["engines"]) == ("onnx", [])
    assert main(["inspect", "tiny", str(tmp_path)]) == 0
    assert "Whisper tiny, 37.8 M parameters" in capfd.readouterr().out
    assert main(["convert", str(tmp_path), str(tmp_path / "out.gguf")]) == 1
    assert "the model that it was exported from" in capfd.readouterr().err


def test_models_lists_and_removes_only_what_is_ours(tmp_path, random_model, monkeypatch, capfd):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))
    for name, kind in (("openai--whisper-medium", "whisper"), ("someone--bert", "bert")):
        (snapshot := tmp_path / f"models--{name}" / "snapshots" / "abc").mkdir(parents=True)
        (snapshot / "config.json").write_text(json.dumps({"model_type": kind}))
    stapes.load(random_model)
    for_an_engine = converted_for_engine(locate(random_model), "ctranslate2", "int8")

    def listed():
        assert main(["models", "--json"]) == 0
        return {
            one["name"]: (one["download_bytes"] > 0, one["packed_bytes"] > 0)
            for one in json.loads(capfd.readouterr().out)["models"]
        }

    assert listed() == {"openai/whisper-medium": (True, False), str(random_model): (False, True)}
    assert (main(["models", "remove", "someone/bert"]), main(["models", "remove", "medium"])) == (2, 0)
    assert list(listed()) == [str(random_model)]
    assert (main(["models", "remove", "--all"]), listed()) == (0, {})
    assert not for_an_engine.exists()
    assert (random_model / "model.safetensors").exists() and (tmp_path / "models--someone--bert").exists()
