"""Damage to what engines keep in the cache is noticed before it is used, and the copy is made again."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import stapes
from stapes.checkpoints import locate
from stapes.engines.cache.converted import converted
from stapes.engines.config import DeviceConfig
from stapes.engines.onnx import providers
from tests.support.damage import replace_keeping_date, zero_a_stretch
from tests.support.random_models import make_checkpoint


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    return make_checkpoint(tmp_path / "model", n_vocab=2000)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_zeroed_megabyte_of_packed_weights_or_padding_changes_no_word(cache, samples):
    def hear():
        return stapes.load("tiny", threads=1).transcribe(samples, language="en", beam_size=1)

    wanted, whole = hear(), contents(cache)
    assert len(whole) == 2
    for path in whole:
        zero_a_stretch(path)
    assert hear() == wanted
    assert [path for path, data in contents(cache).items() if data != whole[path]] == []


def test_any_flipped_bit_of_a_packed_file_is_noticed(cache, folder):
    stapes.load(folder, threads=1)
    ((path, whole),) = contents(cache).items()
    index = len(whole) - 16 - int.from_bytes(whole[-16:-8], "little")
    random = np.random.default_rng(0)
    vocabulary_end, in_index = index - 5, random.integers(index, len(whole), 6)
    for place in (0, *random.integers(index, size=6), vocabulary_end, index - 1, *in_index):
        damaged = bytearray(whole)
        damaged[place] ^= 1
        replace_keeping_date(path, damaged)
        stapes.load(folder, threads=1)
        assert (path.read_bytes() == whole) is True, place


def test_other_weights_of_the_same_path_size_and_date_are_packed_anew(folder, tmp_path, samples):
    def hear(model):
        options = {"temperature": 0, "beam_size": 1, "timestamps": False, "vad": "off"}
        return stapes.load(model, threads=1).transcribe(samples, **options)

    other, before = make_checkpoint(tmp_path / "other", n_vocab=2000, seed=1), hear(folder)
    replace_keeping_date(folder / "model.safetensors", (other / "model.safetensors").read_bytes())
    assert hear(folder) == hear(other) != before


@pytest.mark.parametrize("to", ["ctranslate2", "onnx"])
def test_a_converted_copy_with_a_damaged_or_missing_file_is_made_again(folder, to):
    copy = converted(locate(folder), to, "f32")
    whole, largest = contents(copy), max(copy.iterdir(), key=lambda path: path.stat().st_size)
    written = largest.stat().st_mtime_ns
    assert (converted(locate(folder), to, "f32"), largest.stat().st_mtime_ns) == (copy, written)
    for damage in (zero_a_stretch, lambda path: path.unlink()):
        damage(largest)
        assert converted(locate(folder), to, "f32") == copy
        assert (contents(copy) == whole) is True


def test_what_a_gpus_provider_compiled_is_kept_unless_it_is_damaged(cache, monkeypatch):
    attach, found = providers._attach, []

    def compile_on_the_cpu(options, config, compiled):
        engine = cache / compiled() / "engine"
        found.append(engine.exists())
        if not engine.exists():
            engine.write_bytes(b"compiled" * 100)
        return attach(options, config, compiled)

    monkeypatch.setattr(providers, "_attach", compile_on_the_cpu)
    for turn in range(4):
        if turn == 2:
            zero_a_stretch(*cache.glob("compiled/*/engine"))
        providers.probe(DeviceConfig("onnx", "cpu", 0, "f32", 1))
    assert found == [False, True, False, True]


@pytest.mark.skipif(os.name != "posix", reason="needs permissions")
@pytest.mark.parametrize("closed", ["nothing", "the weights", "a folder above"])
def test_others_can_read_a_copy_only_if_they_can_read_the_model(cache, folder, closed):
    with tempfile.TemporaryDirectory(dir="/tmp") as top:  # pytest's own folders are closed to others
        model = Path(shutil.copytree(folder, Path(top, "model")))
        model.chmod(0o755)
        Path(top).chmod(0o700 if closed == "a folder above" else 0o755)
        (model / "model.safetensors").chmod(0o640 if closed == "the weights" else 0o644)
        before = os.umask(0o022)
        try:
            stapes.load(model, threads=1)
            copies = [*cache.glob("packed/*"), converted(locate(model), "ctranslate2", "f32")]
        finally:
            os.umask(before)
    assert [bool(copy.stat().st_mode & 0o077) for copy in copies] == [closed == "nothing"] * 2
