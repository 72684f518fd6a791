"""The onnx engine runs the folders that Optimum exports."""

import json
import os
import shutil
import subprocess
import sys

import onnx
import pytest

import stapes
from stapes.cli import main
from tests.support.sample_text import SAMPLE_WORDS, words

pytestmark = pytest.mark.slow

# Optimum needs an older Transformers than the other tests, and takes PyTorch and the rest from here.
EXPORTER = (
    "optimum==2.1.0",
    "optimum-onnx==0.1.0",
    "transformers==4.57.6",
    "huggingface_hub<1",
    "tokenizers<0.23",
)
GRAPHS = ("encoder_model", "decoder_model_merged")


@pytest.fixture(scope="module")
def exported(tmp_path_factory, published_tiny):
    tools, folder = tmp_path_factory.mktemp("optimum"), tmp_path_factory.mktemp("exported")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tools, *EXPORTER], check=True
    )
    task = ("--task", "automatic-speech-recognition-with-past")
    command = [sys.executable, tools / "bin" / "optimum-cli", "export", "onnx", "--model", published_tiny]
    subprocess.run([*command, *task, folder], env=os.environ | {"PYTHONPATH": str(tools)}, check=True)
    return folder


@pytest.fixture
def as_on_the_hub(exported, tmp_path):
    """The settings, and an empty folder for the graphs."""
    for file in exported.glob("*.json"):
        shutil.copy(file, tmp_path)
    (tmp_path / "onnx").mkdir()
    return tmp_path / "onnx"


def test_it_gives_what_its_source_gives(exported, sample):
    model = stapes.load(exported, device="cpu")
    assert model.engine == "onnx"
    source = stapes.load("tiny", engine="onnx", device="cpu")
    assert model.transcribe(sample, word_timestamps=True) == source.transcribe(sample, word_timestamps=True)


def test_eval_scores_it(exported, sample, tmp_path, capsys):
    (data := tmp_path / "rows.csv").write_text(f"audio,text\n{sample},{' '.join(SAMPLE_WORDS)}\n")
    assert main(["eval", "--model", str(exported), "--device", "cpu", "--data", str(data), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["engine"], figures["wer"]) == ("onnx", 0)


def test_weights_in_a_file_of_their_own(exported, as_on_the_hub, sample):
    for name in GRAPHS:
        graph = onnx.load(exported / f"{name}.onnx")
        onnx.save(
            graph, as_on_the_hub / f"{name}.onnx", save_as_external_data=True, location=f"{name}.onnx_data"
        )
    assert words(stapes.load(as_on_the_hub.parent, device="cpu").transcribe(sample).text) == SAMPLE_WORDS


@pytest.mark.parametrize("variant", ["quantized", "q4"])
def test_what_onnx_runtime_quantized(exported, as_on_the_hub, sample, variant):
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    for name in GRAPHS:
        source, path = exported / f"{name}.onnx", as_on_the_hub / f"{name}_{variant}.onnx"
        if variant == "q4":
            quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
            quantizer.process()
            quantizer.model.save_model_to_file(str(path))
        else:
            quantize_dynamic(source, path, per_channel=True, extra_options={"EnableSubgraph": True})
    assert words(stapes.load(path, device="cpu").transcribe(sample).text) == SAMPLE_WORDS


@pytest.mark.parametrize(
    ("fault", "cause"), [("cut", "not a whole ONNX model"), ("renamed", "fused or renamed")]
)
def test_refusals(exported, as_on_the_hub, fault, cause):
    graph = onnx.load(exported / "encoder_model.onnx")
    for node in graph.graph.node if fault == "renamed" else ():
        node.ClearField("name")
    (as_on_the_hub / "encoder_model.onnx").write_bytes(
        graph.SerializeToString()[: 99999 if fault == "cut" else None]
    )
    (as_on_the_hub / "decoder_model.onnx").symlink_to(exported / "decoder_model.onnx")
    with pytest.raises(stapes.ModelError, match=cause):
        stapes.load(as_on_the_hub.parent, device="cpu")


def test_other_engines_and_convert_name_the_way_out(exported, tmp_path):
    with pytest.raises(stapes.OptionError, match="only the onnx engine"):
        stapes.load(exported, engine="torch")
    with pytest.raises(stapes.ModelError, match="exported from"):
        stapes.convert(exported, tmp_path / "model.gguf")
