"""Mutations of every file of a model: it loads and runs, or is refused in one line."""

import json
import shutil

import numpy as np
import pytest

import stapes
from stapes.checkpoints import locate, read_checkpoint
from stapes.engines.cache.arrays import packed_files
from tests.support.mutations import damaged_bytes, damaged_json
from tests.support.random_models import make_adapter, make_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::stapes.StapesWarning")
SHAPE = {"n_vocab": 2000, "heads": 1, "encoder_layers": 1, "decoder_layers": 1}
TYPES = {"gguf": "q4_0", "ggml": "q5_0", "ctranslate2": "int8", "onnx": "int8", "litert": "int8"}
BINARY_FILES = [
    ("gguf", ""),
    ("ggml", ""),
    ("ctranslate2", "model.bin"),
    ("safetensors", "model.safetensors"),
]
BINARY_FILES += [("zipped pickle", "pytorch_model.bin"), ("pickle", "pytorch_model.bin")]
JSON_FILES = [
    *(("safetensors", name) for name in ("config.json", "generation_config.json", "tokenizer.json")),
    *(("ctranslate2", name) for name in ("config.json", "vocabulary.json")),
    *((to, "stapes_export.json") for to in ("onnx", "litert")),
    ("shards", "model.safetensors.index.json"),
    ("adapter", "adapter_config.json"),
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("original"), **SHAPE)


@pytest.fixture
def model(kind, original, tmp_path):
    path = tmp_path / "model"
    if kind == "shards":
        return make_checkpoint(path, sharded=True, **SHAPE)
    if kind == "adapter":
        return make_adapter(original, tmp_path)[0]
    if "pickle" in kind:
        import torch
        from safetensors.torch import load_file

        shutil.copytree(original, path, ignore=shutil.ignore_patterns("*.safetensors"))
        state = load_file(original / "model.safetensors")
        torch.save(state, path / "pytorch_model.bin", _use_new_zipfile_serialization=kind != "pickle")
        return path
    stapes.convert(original, path, to=kind, quantize=TYPES.get(kind))
    if kind == "ctranslate2":
        (path / "tokenizer.json").unlink()  # so that its own vocabulary is read
    return path


def transcribe(path):
    options = {"vad": "off", "temperature": 0, "beam_size": 2, "word_timestamps": True}
    return stapes.load(path, device="cpu", threads=1).transcribe(np.ones(800, np.float32), **options)


def assert_runs_or_is_refused(path, file, mutants):
    sound, refused = read_checkpoint(locate(path)), []
    for turn, mutant in enumerate(mutants):
        file.write_bytes(mutant)
        try:
            found = read_checkpoint(locate(path))
            for tensor in found.tensors.values():
                tensor.read()
            if (
                turn % 20 == 0
                or found.dims != sound.dims
                or (turn % 4 == 0 and found.settings != sound.settings)
            ):
                transcribe(path)
            refused.append(False)
        except stapes.ModelError as error:
            assert "\n" not in str(error)
            refused.append(True)
    assert any(refused)


@pytest.mark.parametrize(("kind", "name"), BINARY_FILES)
def test_a_cut_off_file_is_called_so(model, name):
    data = (model / name).read_bytes()
    for length in (100, len(data) // 2, len(data) - 40):
        (model / name).write_bytes(data[:length])
        with pytest.raises(stapes.ModelError, match="cut off"):
            stapes.load(model)


@pytest.mark.parametrize(("kind", "name"), BINARY_FILES)
def test_damaged_bytes(model, name):
    data, tensors = (model / name).read_bytes(), read_checkpoint(locate(model)).tensors.values()
    # The headers are whatever is not a tensor's values.
    is_header = np.ones(len(data), bool)
    for tensor in (getattr(one, "whole", one) for one in tensors):
        is_header[tensor.offset + 4 : tensor.offset + tensor.n_bytes] = False
    places = np.flatnonzero(is_header)
    near_tensors = [at for one in tensors for at in range(max(0, one.offset - 60), one.offset + 4)]
    mutants = damaged_bytes(data, places, places[:200], places[-3000:], near_tensors)
    assert_runs_or_is_refused(model, model / name, mutants)


@pytest.mark.parametrize(("kind", "name"), JSON_FILES)
def test_damaged_json(model, name):
    assert_runs_or_is_refused(model, model / name, damaged_json((model / name).read_bytes()))


@pytest.mark.parametrize(
    ("kind", "name"), [("safetensors", "model.safetensors"), ("adapter", "adapter_model.safetensors")]
)
def test_a_damaged_table_of_safetensors(model, name):
    data = (model / name).read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    mutants = (len(text).to_bytes(8, "little") + text + data[end:] for text in damaged_json(data[8:end]))
    assert_runs_or_is_refused(model, model / name, mutants)


@pytest.mark.parametrize("kind", ["gguf"])
def test_packed_weights_with_a_damaged_index_are_made_anew(model):
    wanted = transcribe(model).text
    [file] = [file for file, origin in packed_files().items() if origin == model.resolve()]
    data = file.read_bytes()
    start = len(data) - 16 - int.from_bytes(data[-16:-8], "little")
    assert json.loads(data[start:-16])["spans"]
    for turn, mutant in enumerate(damaged_bytes(data, range(start, len(data)))):
        if turn % 6 == 0:
            file.unlink()  # earlier models still map it
            file.write_bytes(mutant)
            assert transcribe(model).text == wanted
