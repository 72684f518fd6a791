import dataclasses
import json
import os
import random
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import stapes
from stapes.checkpoints import locate, read_checkpoint
from stapes.cli import main
from stapes.errors import ModelError, StapesWarning
from stapes.model.dims import tensor_shapes
from tests.support.random_models import make_checkpoint

pytestmark = pytest.mark.filterwarnings("error::stapes.errors.StapesWarning")

EMBEDDING = "model.decoder.embed_tokens.weight"
FC1 = "model.encoder.layers.0.fc1.weight"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 151061672\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("original"), n_vocab=2000, heads=1, mlp=32)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def load(path):
    return read_checkpoint(locate(path))


def assert_refused(path, cause):
    with pytest.raises(ModelError, match=cause) as caught:
        for tensor in load(path).tensors.values():
            tensor.read()
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def edit_tensors(folder, change):
    tensors = {name: values.copy() for name, values in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


def split_header(path):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), data[end:]


def write_header(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.mark.parametrize(
    ("dtype", "sharded", "n_mels", "n_vocab", "n_languages"),
    [("f32", False, 80, 51865, 99), ("f16", True, 128, 51866, 100), ("bf16", True, 80, 51864, 1)],
)
def test_values_are_those_that_the_safetensors_package_reads(
    tmp_path, dtype, sharded, n_mels, n_vocab, n_languages
):
    import safetensors.torch

    shape = {"n_mels": n_mels, "n_vocab": n_vocab, "width": 16, "decoder_layers": 1, "mlp": 24}
    make_checkpoint(tmp_path, dtype=dtype, sharded=sharded, **shape)
    files = {path: safetensors.torch.load_file(path) for path in tmp_path.glob("*.safetensors")}
    checkpoint = load(tmp_path)
    assert (len(files) > 1) == sharded
    assert len(checkpoint.tokenizer.languages) == n_languages
    assert {name: t.shape for name, t in checkpoint.tensors.items()} == tensor_shapes(checkpoint.dims)
    for tensor in checkpoint.tensors.values():
        expected = files[tensor.path][tensor.name].float().numpy()
        values = tensor.read()
        assert tensor.dtype == dtype
        assert values.flags.c_contiguous and values.flags.writeable
        np.testing.assert_array_equal(values, expected, strict=True)
        for start, stop in ((3, 7), (5, 5), (10, 10**9)):
            np.testing.assert_array_equal(tensor.read_rows(start, stop), expected[start:stop], strict=True)


def test_tiny():
    checkpoint = load("tiny")
    assert dataclasses.astuple(checkpoint.dims) == (80, 1500, 384, 6, 4, 1536, 51865, 448, 384, 6, 4, 1536)
    settings = json.loads(json.dumps(dataclasses.asdict(checkpoint.settings)))
    published = json.loads((locate("tiny").path / "generation_config.json").read_bytes())
    assert settings.pop("preferred_language") is None
    assert settings == {key: published[key] for key in settings}


def test_a_lone_weights_file_is_filled_in_from_its_shapes(tmp_path):
    tiny = load("tiny")
    shutil.copy(locate("tiny").path / "model.safetensors", tmp_path / "weights.dat")
    (tmp_path / "config.json").write_text('{"belongs_to": "another program"}')
    with pytest.warns(StapesWarning) as caught:
        lone = load(tmp_path / "weights.dat")
    notes = " ".join(str(warning.message) for warning in caught)
    assert (
        "assuming 6" in notes and "vocabulary of openai/whisper-tiny" in notes and "usual settings" in notes
    )
    assert (lone.dims, lone.tokenizer.pieces) == (tiny.dims, tiny.tokenizer.pieces)
    assert lone.settings == dataclasses.replace(
        tiny.settings, alignment_heads=tuple((layer, head) for layer in (2, 3) for head in range(6))
    )


def test_large_v3_borrows_the_vocabulary_with_its_own_special_tokens(tmp_path):
    (make_checkpoint(tmp_path, n_vocab=51866, width=8) / "tokenizer.json").unlink()
    with pytest.warns(StapesWarning, match="vocabulary of openai/whisper-tiny"):
        assert load(tmp_path).tokenizer.language_token("yue") == 50358


def test_a_weights_file_uses_the_files_beside_it(folder):
    assert load(folder / "model.safetensors").settings == load(folder).settings


@pytest.mark.parametrize("dropped", [(), ("",), ("<|endoftext|>",), ("", "<|endoftext|>")])
def test_vocab_json(tmp_path, published_tiny, dropped):
    (make_checkpoint(tmp_path, width=8) / "tokenizer.json").unlink()
    vocabulary = json.loads((published_tiny / "vocab.json").read_bytes())
    (tmp_path / "vocab.json").write_text(
        json.dumps({k: v for k, v in vocabulary.items() if k not in dropped})
    )
    ours, tiny = load(tmp_path).tokenizer, load("tiny").tokenizer
    assert ours.pieces == tiny.pieces
    np.testing.assert_array_equal(ours.offsets, tiny.offsets)


def test_alignment_heads_of_missing_layers_are_replaced(folder):
    edit_json(folder / "generation_config.json", alignment_heads=[[0, 0], [23, 4]])
    with pytest.warns(StapesWarning, match="alignment_heads"):
        assert load(folder).settings.alignment_heads == ((1, 0),)


def test_an_empty_list_of_suppressed_tokens_is_kept(folder):
    edit_json(folder / "generation_config.json", suppress_tokens=[])
    assert load(folder).settings.suppress_tokens == ()


@pytest.mark.parametrize("keep_embedding", [True, False])
def test_the_embedding_may_be_stored_as_the_projection(folder, original, keep_embedding):
    take = dict.get if keep_embedding else dict.pop
    edit_tensors(folder, lambda tensors: tensors.update({"proj_out.weight": take(tensors, EMBEDDING).copy()}))
    values = load(folder).tensors["decoder.token_embedding.weight"].read()
    np.testing.assert_array_equal(values, load_file(original / "model.safetensors")[EMBEDDING])


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"model_type": "bert"}, "'bert' model, not Whisper"),
        ("config.json", {"activation_function": "relu"}, "activation is 'relu'"),
        ("config.json", {"scale_embedding": True}, "scale_embedding"),
        ("config.json", {"encoder_layers": 10**12}, "encoder_layers is 1000000000000"),
        ("config.json", {"d_model": "64"}, "d_model is '64'"),
        ("config.json", {"decoder_attention_heads": 0}, "decoder_attention_heads is 0"),
        ("config.json", {"decoder_attention_heads": 5}, "5 attention heads do not divide a width of 64"),
        ("config.json", {"num_mel_bins": 128}, "conv1.weight has shape"),
        ("config.json", {"decoder_layers": 3}, "layers.2.* is missing"),
        ("config.json", {"decoder_layers": 1}, "layers.1.* has no place"),
        ("generation_config.json", {"suppress_tokens": [2000]}, "suppress_tokens has 2000"),
        ("generation_config.json", {"begin_suppress_tokens": [-1]}, "begin_suppress_tokens has -1"),
        ("generation_config.json", {"suppress_tokens": "1,2"}, "not a list"),
        ("generation_config.json", {"alignment_heads": [[1]]}, "pairs"),
        ("generation_config.json", {"max_initial_timestamp_index": 9999}, "9999"),
        ("generation_config.json", {"no_timestamps_token_id": 7}, "no_timestamps_token_id is 7"),
        ("tokenizer.json", {"model": {"vocab": [1]}}, "vocabulary is damaged"),
        ("tokenizer.json", {"model": {"vocab": {"a": 0}}, "added_tokens": []}, "another model's"),
    ],
)
def test_bad_settings(folder, file, changes, cause):
    edit_json(folder / file, **changes)
    assert_refused(folder, cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors.update({"proj_out.weight": tensors[EMBEDDING] + 1}), "differs from"),
        (lambda tensors: tensors[FC1].put(77, np.nan), "fc1.weight holds NaN"),
        (lambda tensors: tensors[FC1].put(77, -np.inf), "fc1.weight holds NaN or infinity"),
        (lambda tensors: tensors.update({FC1: tensors[FC1].astype(np.int8)}), "is 'I8'"),
        (lambda tensors: tensors.pop("model.encoder.conv1.weight"), "not the tensors of a whole Whisper"),
    ],
)
def test_bad_tensors(folder, change, cause):
    edit_tensors(folder, change)
    assert_refused(folder, cause)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("model.safetensors", lambda data: b"", "empty"),
        ("model.safetensors", lambda data: LFS_POINTER, "git lfs pull"),
        ("model.safetensors", lambda data: data[:100], "cut off inside its header"),
        ("model.safetensors", lambda data: data[:-1], "cut off"),
        ("model.safetensors", lambda data: (1 << 42).to_bytes(8, "little") + data[8:], "claims to be"),
        ("tokenizer.json", lambda data: LFS_POINTER, "git lfs pull"),
        ("config.json", lambda data: data[:50], "not valid JSON"),
        ("config.json", lambda data: b"[" * 100_000, "not valid JSON"),
        ("config.json", lambda data: b"[]", "JSON object"),
    ],
)
def test_damaged_files(folder, file, change, cause):
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    assert_refused(folder, cause)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"shape": [1 << 20, 1 << 20], "data_offsets": [1 << 30, (1 << 30) + (1 << 42)]}, "cut off"),
        ({"shape": [1 << 20, 1 << 20]}, "impossible"),
        ({"data_offsets": [-8192, 0]}, "impossible"),
        ({"data_offsets": [0, 8192]}, "overlaps"),
    ],
)
def test_a_header_that_lies(folder, entry, cause):
    header, data = split_header(folder / "model.safetensors")
    write_header(folder / "model.safetensors", header | {FC1: header[FC1] | entry}, data)
    assert_refused(folder, cause)


def test_a_file_cut_off_after_it_was_opened(folder):
    checkpoint = load(folder)
    os.truncate(folder / "model.safetensors", 20_000)
    with pytest.raises(ModelError, match="cut off"):
        checkpoint.tensors["decoder.token_embedding.weight"].read()


def test_bad_shards(tmp_path):
    make_checkpoint(tmp_path, n_vocab=2000, sharded=True)
    index = tmp_path / "model.safetensors.index.json"
    next(tmp_path.glob("model-00002-*")).unlink()
    assert_refused(tmp_path, "model-00002-.* is missing")
    edit_json(index, weight_map={FC1: "../elsewhere.safetensors"})
    assert_refused(tmp_path, "not a file in the same folder")
    index.unlink()
    assert_refused(tmp_path, "index.json is missing")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.bin", b"\6\0\0\0\x0c\0WhisperSpec\0\3\0\0\0", "cut off"),
        ("other.bin", b"\6\0\0\0\x10\0TransformerSpec\0\3\0\0\0", "'TransformerSpec', not Whisper"),
        ("ggml-tiny.bin", b"lmgg\x99\xca\0\0", "cut off"),
        ("pytorch_model.bin", b"\x80\x02\x8a\x0al\xfc\x9cF", "cut off"),
        ("encoder.onnx", b"\x08\x07\x12\x07pytorch", "ONNX"),
        ("whisper.tflite", b"\x1c\0\0\0TFL3", "LiteRT"),
    ],
)
def test_graphs_and_stumps_are_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, cause)
    assert_refused(tmp_path, cause)


def test_what_is_no_model_at_all(tmp_path):
    import torch

    assert_refused(tmp_path, "holds no model.safetensors")
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "hello")
    assert_refused(tmp_path / "notes.zip", "not a model")
    torch.save({"dims": {}}, tmp_path / "tiny.pt")
    assert_refused(tmp_path / "tiny.pt", "PyTorch file holds no model")
    (tmp_path / "adapter_model.safetensors").touch()
    assert_refused(tmp_path, "PEFT adapter")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("smal", r"did you mean small\?"),
        ("whisper-large-v3", r"did you mean large-v3\?"),
        ("qqq", "the names are tiny, "),
        ("", "not a model's name"),
        ("models/whisper-smal", "no such file or folder"),
        ("./tiny", "no such file or folder"),
        ("a/b/c", "no such file or folder"),
        ("out/tiny.gguf", "no such file or folder"),
        (Path("tiny"), "no such file or folder"),
    ],
)
def test_slips_are_not_sent_to_the_hub(tmp_path, monkeypatch, model, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    monkeypatch.setattr("stapes.checkpoints.hub.model_folder", pytest.fail)
    with pytest.raises(ModelError, match=cause):
        locate(model)


def test_only_a_folder_with_a_model_takes_over_a_name(original, tmp_path, monkeypatch):
    downloaded = locate("tiny").path
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny" / "talk.srt").touch()
    assert locate("tiny").path == downloaded
    shutil.copytree(original, tmp_path / "tiny", dirs_exist_ok=True)
    assert locate("tiny").path.samefile(tmp_path / "tiny")


def test_the_fingerprint_follows_the_files_that_matter(folder):
    seen = {locate(folder).fingerprint}
    (folder / "README.md").touch()
    assert locate(str(folder)).fingerprint in seen
    for name in ("model.safetensors", "config.json", "generation_config.json", "tokenizer.json"):
        os.utime(folder / name, ns=(1, 10**9))
        seen.add(locate(folder).fingerprint)
    assert len(seen) == 5


def test_mutations_raise_only_model_errors(folder):
    odd_values = [None, True, -1, 0, 3, 1 << 70, 1.5, "", "F16", "\n\ud800", [], [[]], [0], {}, {"vocab": {}}]
    rng = random.Random(0)

    def mutate_json(value):
        if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
            return rng.choice(odd_values)
        value = value.copy()
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = mutate_json(value[key])
        if rng.random() < 0.1:
            del value[key]
        return value

    paths = sorted(folder.iterdir())
    refused = 0
    for _ in range(600):
        path = rng.choice(paths)
        data = path.read_bytes()
        if rng.random() < 0.3:
            at = rng.randrange(min(len(data), rng.choice((16, 10_000))))
            path.write_bytes(data[:at] + rng.randbytes(1) + data[at + 1 :] * (rng.random() < 0.8))
        elif path.suffix == ".json":
            path.write_text(json.dumps(mutate_json(json.loads(data))))
        else:
            header, values = split_header(path)
            write_header(path, mutate_json(header), values)
        try:
            with warnings.catch_warnings(action="ignore", category=StapesWarning):
                checkpoint = load(folder)
            for tensor in checkpoint.tensors.values():
                tensor.read()
            assert checkpoint.tokenizer.decode(checkpoint.tokenizer.encode("née")) == "née"
        except ModelError as error:
            assert "\n" not in str(error)
            refused += 1
        path.write_bytes(data)
    assert 200 < refused < 600


def test_an_adapter_given_alone_takes_the_base_that_it_names(stored, monkeypatch, capsys, sample):
    monkeypatch.chdir(stored)
    config = stored / "adapter" / "adapter_config.json"
    config.write_text(
        json.dumps(json.loads(config.read_bytes()) | {"base_model_name_or_path": "./safetensors"})
    )
    assert stapes.load(adapter="adapter", threads=1).name == "./safetensors with adapter"
    quick = "--threads 1 --beam-size 1 --temperature 0 --end 1"
    assert main([str(sample), *f"--adapter adapter -v {quick}".split()]) == 0
    assert "model ./safetensors with adapter" in capsys.readouterr().err
