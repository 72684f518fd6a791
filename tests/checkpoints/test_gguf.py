import dataclasses
import random
import shutil
import warnings

import gguf
import numpy as np
import pytest

import stapes
from stapes.checkpoints import locate, read_checkpoint
from stapes.checkpoints.formats.gguf import write_model
from stapes.errors import ModelError, OutputError, StapesWarning
from stapes.util.files import write_atomically
from tests.support.random_models import make_checkpoint


def load(path):
    return read_checkpoint(locate(path))


def write_gguf(checkpoint, path):
    with write_atomically(path) as file:
        write_model(checkpoint, file, "lossless")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    shape = {"n_vocab": 2000, "width": 32, "mlp": 32, "encoder_layers": 1, "decoder_layers": 1}
    return make_checkpoint(tmp_path_factory.mktemp("model"), dtype="f16", **shape)


@pytest.fixture(scope="module")
def saved(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.qora-stt"
    write_gguf(load(folder), path)
    return path


def assert_same_model(ours, theirs):
    assert (ours.dims, ours.settings) == (theirs.dims, theirs.settings)
    assert ours.tokenizer.pieces == theirs.tokenizer.pieces
    np.testing.assert_array_equal(ours.tokenizer.offsets, theirs.tokenizer.offsets)
    for name, tensor in theirs.tensors.items():
        assert ours.tensors[name].read().tobytes() == tensor.read().tobytes(), name


def rewrite(source, path, *, architecture="whisper", changes=None, quantize=False):
    """Copy a file with the gguf package, without our own keys, as transcribe.cpp's converter writes it."""
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(path, architecture)
    writer.add_custom_alignment(64)
    changes = changes or {}
    for key, field in reader.fields.items():
        if key in changes or key.startswith(("stt.", "tokenizer.")):
            writer.add_key_value(key, changes.get(key, field.contents()), field.types[0])
    for tensor in reader.tensors:
        values = tensor.data.astype(np.float32)
        if quantize and tensor.name == "dec.token_embd.weight":
            kind = gguf.GGMLQuantizationType.MXFP4
            writer.add_tensor(tensor.name, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(tensor.name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize(("dtype", "n_vocab"), [("f32", 2000), ("f16", 51864), ("bf16", 51866)])
def test_nothing_is_lost(tmp_path, dtype, n_vocab):
    source = load(make_checkpoint(tmp_path, dtype=dtype, n_vocab=n_vocab, n_mels=128, width=18))
    write_gguf(source, tmp_path / "one.bin")
    copy = load(tmp_path / "one.bin")
    assert_same_model(copy, source)
    assert copy.tensors["decoder.token_embedding.weight"].dtype == dtype
    assert copy.tensors["decoder.positional_embedding"].dtype == "f32"


def test_tiny_takes_half_the_space_of_its_float32(tmp_path):
    write_gguf(load("tiny"), tmp_path / "tiny.gguf")
    assert_same_model(load(tmp_path / "tiny.gguf"), load("tiny"))
    assert (tmp_path / "tiny.gguf").stat().st_size < 80e6


def test_an_empty_list_stays_empty(folder, tmp_path):
    source = load(folder)
    source = dataclasses.replace(source, settings=dataclasses.replace(source.settings, suppress_tokens=()))
    write_gguf(source, tmp_path / "model.gguf")
    assert load(tmp_path / "model.gguf").settings == source.settings


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_the_gguf_package_reads_the_same_values(tmp_path, dtype):
    source = load(make_checkpoint(tmp_path, n_vocab=2000, width=18, dtype=dtype))
    write_gguf(source, tmp_path / "model.gguf")
    reader = gguf.GGUFReader(tmp_path / "model.gguf")
    theirs = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in reader.tensors}
    for name, tensor in load(tmp_path / "model.gguf").tensors.items():
        np.testing.assert_array_equal(theirs.pop(tensor.name), source.tensors[name].read(), strict=True)
    assert {name: values.shape for name, values in theirs.items()} == {
        "frontend.mel_filterbank": (80, 201),
        "frontend.window": (400,),
    }
    assert reader.fields["stapes.format_version"].contents() == 1
    assert reader.fields["stt.whisper.suppress_tokens"].contents() == list(source.settings.suppress_tokens)
    assert reader.fields["tokenizer.ggml.tokens"].contents(source.tokenizer.sot) == "<|startoftranscript|>"


def test_a_file_without_our_keys_is_read(saved, folder, tmp_path):
    assert_same_model(load(rewrite(saved, tmp_path / "theirs.gguf")), load(folder))


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"architecture": "llama"}, "'llama' model, not Whisper"),
        ({"quantize": True}, "stored as MXFP4: use a copy"),
        ({"changes": {"stapes.format_version": 2}}, "format version 2.*upgrade"),
        ({"changes": {"stt.whisper.encoder.n_layers": 4_000_000_000}}, "n_layers is 4000000000"),
        ({"changes": {"stt.whisper.decoder.n_heads": 3}}, "do not divide"),
        ({"changes": {"stt.whisper.decoder.activation": "relu"}}, "'relu'"),
        ({"changes": {"stt.whisper.suppress_tokens": [9999]}}, "suppress_tokens has 9999"),
        ({"changes": {"tokenizer.ggml.tokens": ["a"]}}, "no Whisper vocabulary"),
    ],
)
def test_refusals(saved, tmp_path, how, cause):
    with pytest.raises(ModelError, match=f"theirs.gguf: .*{cause}"):
        load(rewrite(saved, tmp_path / "theirs.gguf", **how))


@pytest.mark.parametrize("length", [4, 20, 10_000, -1])
def test_a_cut_off_file(saved, tmp_path, length):
    (tmp_path / "cut.gguf").write_bytes(saved.read_bytes()[:length])
    with pytest.raises(ModelError, match="cut off"):
        load(tmp_path / "cut.gguf")


def test_the_source_is_never_overwritten(saved, folder):
    for source, target in ((saved, saved), (folder, folder / "config.json")):
        before = target.read_bytes()
        with pytest.raises(OutputError, match="being read from there"):
            stapes.convert(source, target, to="gguf", force=True)
        assert target.read_bytes() == before


@pytest.mark.parametrize("name", [".", "missing/model.gguf"])
def test_an_unwritable_destination(folder, tmp_path, name):
    with pytest.raises(OutputError, match="cannot be written"):
        stapes.convert(folder, tmp_path / name, to="gguf")


def test_a_failure_leaves_the_old_file_alone(saved, tmp_path):
    source = load(shutil.copy(saved, tmp_path / "source.gguf"))
    (tmp_path / "source.gguf").write_bytes(saved.read_bytes()[:-1000])
    (tmp_path / "old.gguf").write_bytes(b"old")
    with pytest.raises(ModelError, match="cut off"):
        write_gguf(source, tmp_path / "old.gguf")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.gguf", "source.gguf"]
    assert (tmp_path / "old.gguf").read_bytes() == b"old"


def test_mutations_raise_only_model_errors(saved, tmp_path):
    data, path = saved.read_bytes(), tmp_path / "mutant.gguf"
    table = data.index(b"frontend.mel_filterbank")
    # The keys, the vocabulary and the tensor table get equal attention.
    regions = [(0, 2500), (2500, table), (table, table + 3000)]
    rng = random.Random(0)
    refused = 0
    for _ in range(1500):
        mutant = bytearray(data)
        for _ in range(rng.choice((1, 1, 3))):
            at = rng.randrange(*rng.choice(regions))
            patch = rng.choice((rng.randbytes(1), bytes([rng.randrange(14)]), b"\xff" * 8, bytes(4)))
            mutant[at : at + len(patch)] = patch
        path.write_bytes(mutant)
        try:
            with warnings.catch_warnings(action="ignore", category=StapesWarning):
                checkpoint = load(path)
            for tensor in checkpoint.tensors.values():
                tensor.read()
            assert checkpoint.tokenizer.decode(checkpoint.tokenizer.encode("née")) == "née"
        except ModelError as error:
            assert "\n" not in str(error)
            refused += 1
    assert 750 < refused < 1500
