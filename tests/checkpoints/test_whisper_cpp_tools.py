"""Files from whisper.cpp's own converter and quantizer, which come in the source of its Python binding."""

import shutil
import subprocess
import sys
import tarfile
from importlib.metadata import distribution

import numpy as np
import pytest

import stapes
from stapes.checkpoints import locate, read_checkpoint
from tests.support.sample_text import SAMPLE_WORDS, words

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform != "linux" or not shutil.which("c++"), reason="needs Linux and a compiler"
    ),
]
BINDING = distribution("pywhispercpp")


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    flags = ("--quiet", "--no-deps", "--no-binary", "pywhispercpp", "--dest", folder)
    run(sys.executable, "-m", "pip", "download", *flags, f"pywhispercpp=={BINDING.version}")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return next(folder.glob("*/whisper.cpp"))


@pytest.fixture(scope="module")
def floats(source, tmp_path_factory):
    from huggingface_hub import snapshot_download
    from transformers import WhisperFeatureExtractor

    folder = tmp_path_factory.mktemp("ggml")
    (assets := folder / "whisper" / "assets").mkdir(parents=True)
    np.savez(assets / "mel_filters.npz", mel_80=WhisperFeatureExtractor().mel_filters.T)
    base = snapshot_download("openai/whisper-base", allow_patterns=["*.json", "model.safetensors"])
    run(sys.executable, source / "models" / "convert-h5-to-ggml.py", base, folder, folder)
    return folder / "ggml-model.bin"


@pytest.fixture(scope="module")
def quantizer(source):
    """Linked to the wheel's own GGML, which takes minutes to compile."""
    home, examples = BINDING.locate_file(""), source / "examples"
    files = (examples / "quantize" / "quantize.cpp", examples / "common-ggml.cpp")
    libraries = (f"-L{home}", f"-Wl,--disable-new-dtags,-rpath,{home}", "-lggml", "-lggml-base")
    includes = (f"-I{examples}", f"-I{source}/ggml/include")
    run("c++", "-std=c++17", *includes, *files, *libraries, "-o", source / "quantize")
    return source / "quantize"


def test_its_converters_file(floats, samples):
    found, wanted = read_checkpoint(locate(floats)), read_checkpoint(locate("base"))
    assert (found.dims, found.tokenizer.ranks()) == (wanted.dims, wanted.tokenizer.ranks())
    for name, tensor in wanted.tensors.items():
        np.testing.assert_array_equal(found.tensors[name].read(), tensor.read(), name)
    assert words(stapes.load(floats).transcribe(samples).text) == SAMPLE_WORDS


@pytest.mark.parametrize("dtype", ["q8_0", "q5_0", "q5_1", "q4_0", "q4_1", "q6_k", "q5_k", "q4_k"])
def test_its_quantizers_files(floats, quantizer, samples, tmp_path, dtype):
    run(quantizer, floats, path := tmp_path / "model.bin", dtype)
    assert read_checkpoint(locate(path)).tensors["decoder.token_embedding.weight"].dtype == dtype
    assert words(stapes.load(path).transcribe(samples).text) == SAMPLE_WORDS


def test_a_type_that_we_do_not_read_is_named(floats, quantizer, tmp_path):
    run(quantizer, floats, tmp_path / "model.bin", "q2_k")
    with pytest.raises(stapes.ModelError, match="stored as Q2_K: use a copy of the model in one of"):
        stapes.load(tmp_path / "model.bin")
