"""Reading and writing Parakeet's files, and its tokenizer."""

import json
import math
import zlib

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import stapes
from stapes.checkpoints import locate, read_checkpoint, read_parakeet
from stapes.checkpoints.parakeet import gguf
from stapes.errors import ModelError, OptionError
from stapes.model.parakeet.tokenizer import UNKNOWN, PieceTokenizer
from tests.support.random_parakeet import PIECES, SMALL, rewrite_tensors, write_random_parakeet


@pytest.fixture
def folder(tmp_path):
    return write_random_parakeet(tmp_path / "model")


def read(path):
    return read_parakeet(locate(path))


def assert_same(found, wanted):
    assert (found.dims, found.tokenizer.pieces) == (wanted.dims, wanted.tokenizer.pieces)
    assert found.tensors.keys() == wanted.tensors.keys()
    for name in wanted.tensors:
        np.testing.assert_array_equal(found.read(name), wanted.read(name), name)


def test_a_folder_and_its_one_file_of_weights(folder):
    assert locate(folder).family == locate(folder / "model.safetensors").family == "parakeet"
    checkpoint, stored = read(folder), load_file(folder / "model.safetensors")
    assert (checkpoint.dims, checkpoint.tokenizer.pieces, checkpoint.format) == (SMALL, PIECES, "safetensors")
    both = stored["decoder.lstm.bias_ih_l1"] + stored["decoder.lstm.bias_hh_l1"]
    np.testing.assert_array_equal(checkpoint.read("decoder.lstm.bias_l1"), both)
    assert_same(read(folder / "model.safetensors"), checkpoint)


def test_shards(folder, tmp_path):
    sharded = write_random_parakeet(tmp_path / "sharded")
    tensors = load_file(sharded / "model.safetensors")
    (sharded / "model.safetensors").unlink()
    places = {name: f"model-{1 + at % 2}-of-2.safetensors" for at, name in enumerate(tensors)}
    for shard in set(places.values()):
        save_file({name: tensors[name] for name in tensors if places[name] == shard}, sharded / shard)
    (sharded / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert_same(read(sharded), read(folder))


def test_one_file_holds_it_all_and_can_be_saved_again(folder, tmp_path):
    stapes.convert(folder, tmp_path / "one.gguf")
    stapes.convert(tmp_path / "one.gguf", tmp_path / "two.gguf")
    assert locate(tmp_path / "two.gguf").family == "parakeet"
    assert_same(read(tmp_path / "two.gguf"), read(folder))


def test_a_quantized_file_rounds_only_the_matrices(tmp_path):
    folder = write_random_parakeet(tmp_path / "model", n_state=96)
    stapes.convert(folder, tmp_path / "q8.gguf", quantize="q8_0")
    found, wanted, layer = read(tmp_path / "q8.gguf"), read(folder), "encoder.layers.1"
    types = [
        found.tensors[f"{layer}.{name}"].dtype for name in ("self_attn.q_proj.weight", "self_attn.bias_u")
    ]
    assert types == ["q8_0", "f32"]
    for name in wanted.tensors:
        assert np.abs(found.read(name) - wanted.read(name)).max() <= np.abs(wanted.read(name)).max() / 200


@pytest.mark.parametrize(("name", "rounding"), [("lossless.gguf", 0), ("q8_0.gguf", 0.001)])
def test_the_stored_specimens_have_the_pattern_that_each_name_seeded(stored_parakeet, name, rounding):
    checkpoint = read(stored_parakeet / name)
    assert checkpoint.tokenizer.pieces == PIECES
    for canonical, tensor in checkpoint.tensors.items():
        pattern = ((np.arange(math.prod(tensor.shape)) + zlib.crc32(canonical.encode())) % 17 - 8) / 32
        wanted = np.abs(pattern) if canonical.endswith("running_var") else pattern
        assert np.abs(tensor.read().ravel() - wanted).max() <= rounding, canonical


def test_a_file_of_a_later_version_asks_for_an_upgrade(folder, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gguf, "FORMAT_VERSION", 2)
        stapes.convert(folder, tmp_path / "new.gguf")
    with pytest.raises(ModelError, match=r"format version 2.*upgrade stapes"):
        read(tmp_path / "new.gguf")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("stt.parakeet.head_kind", "ctc"),
        ("stt.parakeet.encoder.xscaling", True),
        ("stt.frontend.normalize", "none"),
    ],
)
def test_a_relatives_file_is_refused(folder, tmp_path, monkeypatch, key, value):
    with monkeypatch.context() as patch:
        patch.setitem(gguf._SETTINGS, key, value)
        stapes.convert(folder, tmp_path / "other.gguf")
    with pytest.raises(ModelError, match=f"{key} is {value!r}, and stapes runs Parakeet only with"):
        read(tmp_path / "other.gguf")


def test_what_takes_only_whisper_says_so(folder, tmp_path):
    with pytest.raises(ModelError, match="this is Parakeet, and only a Whisper model"):
        read_checkpoint(locate(folder))
    with pytest.raises(OptionError, match="only as gguf; ggml is for Whisper"):
        stapes.convert(folder, tmp_path / "model.bin")
    assert not (tmp_path / "model.bin").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda config: config.update(durations=[0, 1, 2, 4, 8]), "must count up from 0"),
        (lambda config: config.update(blank_token_id=0), "blank_token_id is 0"),
        (lambda config: config.update(encoder_config=None), "num_mel_bins is missing"),
        (lambda config: config.update(decoder_hidden_size="42"), "as an integer"),
        (lambda config: config["encoder_config"].pop("scale_input"), "scale_input is True"),
        (lambda config: config["encoder_config"].update(conv_kernel_size=8), "must be odd"),
        (lambda config: config["encoder_config"].update(num_attention_heads=4), "4 attention heads"),
        (lambda config: config["encoder_config"].update(num_hidden_layers=1), "no place in the Parakeet"),
        (lambda config: config["encoder_config"].update(num_hidden_layers=3), r"layers\.2\..* is missing"),
        (lambda config: config["encoder_config"].update(intermediate_size=64), "has shape"),
    ],
)
def test_a_configuration_that_we_would_run_wrongly(folder, change, cause):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=cause):
        read(folder)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "this file is missing"),
        ({"model": {"vocab": [["a", 0.5]]}}, "does not hold a byte-pair vocabulary"),
        ({"model": {"vocab": {"a": 0, "b": 1}}}, "has 2 tokens"),
        ({"model": {"vocab": {piece: 2 * at for at, piece in enumerate(PIECES)}}}, "damaged"),
    ],
)
def test_a_vocabulary_that_is_not_the_models(folder, content, cause):
    (folder / "tokenizer.json").unlink()
    if content:
        (folder / "tokenizer.json").write_text(json.dumps(content))
    with pytest.raises(ModelError, match=cause):
        read(folder)


def test_a_missing_bias_of_the_lstm(folder):
    rewrite_tensors(folder, lambda tensors: tensors.pop("decoder.lstm.bias_hh_l1"))
    with pytest.raises(ModelError, match="bias_hh_l1 are missing"):
        read(folder)


def test_pieces_merge_in_the_order_of_the_vocabulary():
    tokenizer = PieceTokenizer(["<unk>", "<|x|>", "bc", "ab", "▁a", "▁", "a", "b", "c", "<", "f", "i"])
    assert tokenizer.encode(" abc  ab") == [4, 2, 5, 3]
    assert tokenizer.encode("ﬁ語") == [5, 10, 11, UNKNOWN]
    assert tokenizer.decode([4, 1, 2, UNKNOWN, 9]) == " abc<"
