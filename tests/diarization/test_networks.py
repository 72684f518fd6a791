"""The two networks against other programs that run the same weights, and the readers of those weights."""

import numpy as np
import pytest

from stapes.checkpoints.speaker_models import SEGMENTATION
from stapes.diarization.campplus import embed, read_campplus
from stapes.diarization.clusters import unit
from stapes.diarization.fbank import fbank
from stapes.diarization.pyannet import WINDOW_SAMPLES, read_pyannet, segment
from stapes.errors import ModelError
from stapes.ops.machine import NUMPY, kernel_sets
from stapes.ops.sequence_backends import sequence_ops

BACK_ENDS = pytest.mark.parametrize("ops", [sequence_ops(1, NUMPY), sequence_ops(2)], ids=["numpy", "native"])


@pytest.fixture(scope="module")
def features(samples):
    """Two of different lengths, of which one has more than one segment of context."""
    return np.split(fbank(sequence_ops(1), samples)[:270], [39])


@pytest.fixture(scope="module")
def reference(speaker_model):
    from tests.support.torch_campplus import TorchCamPlusPlus

    return TorchCamPlusPlus(speaker_model)


@BACK_ENDS
def test_the_filter_bank_is_kaldis(ops, samples):
    from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

    filters = mel_filter_bank(257, 80, 20, 8000, 16000, None, "kaldi", triangularize_in_mel_space=True)
    kaldi = {"center": False, "preemphasis": 0.97, "remove_dc_offset": True, "mel_floor": 2**-23}
    window, samples = window_function(400, "povey", periodic=False), samples + np.float32(0.01)
    expected = spectrogram(samples, window, 400, 160, 512, 2, mel_filters=filters, log_mel="log", **kaldi)
    np.testing.assert_allclose(fbank(ops, samples), expected.T, atol=2e-3)


@BACK_ENDS
def test_the_segmentation_is_onnx_runtimes(ops, samples):
    import onnxruntime

    windows = [np.resize(samples, WINDOW_SAMPLES), np.pad(samples[:16_000], (0, WINDOW_SAMPLES - 16_000))]
    session = onnxruntime.InferenceSession(SEGMENTATION.file())
    (expected,) = session.run(None, {"input_values": np.stack(windows)[:, None]})
    found = segment(ops, read_pyannet(ops, SEGMENTATION.file()), windows)
    np.testing.assert_allclose(found, np.exp(expected), atol=1e-3)


@BACK_ENDS
def test_the_embedding_is_pytorchs(ops, speaker_model, reference, features):
    found = embed(ops, read_campplus(ops, speaker_model), features, [1, 1])
    np.testing.assert_allclose(found, [reference.embed(one) for one in features], atol=1e-4)


@pytest.mark.parametrize("kernel_set", kernel_sets())
def test_int8_changes_little(speaker_model, samples, kernel_set):
    features = np.split(fbank(sequence_ops(1), samples)[:600], [250])  # each holds some seconds of speech
    exact, quantized = (
        (
            segment(ops, read_pyannet(ops, SEGMENTATION.file()), [np.resize(samples, WINDOW_SAMPLES)]),
            unit(embed(ops, read_campplus(ops, speaker_model), features, [1, 1])),
        )
        for ops in (sequence_ops(1), sequence_ops(1, kernel_set, quantize=True))
    )
    assert (exact[0].argmax(axis=2) == quantized[0].argmax(axis=2)).mean() > 0.99
    assert (exact[1] * quantized[1]).sum(axis=1).min() > 0.99


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("opset", "is_folded"), [(11, True), (17, False)])
def test_an_onnx_export_gives_the_same_embedding(reference, features, tmp_path, opset, is_folded):
    import torch

    options = {"input_names": ["x"], "dynamic_axes": {"x": [0, 1]}, "do_constant_folding": is_folded}
    path, ops = tmp_path / "campplus.onnx", sequence_ops(1)
    torch.onnx.export(reference, torch.zeros(1, 40, 80), path, opset_version=opset, dynamo=False, **options)
    found = embed(ops, read_campplus(ops, path), features, [1, 1])
    np.testing.assert_allclose(found, [reference.embed(one) for one in features], atol=1e-4)


def refusal(path):
    with pytest.raises(ModelError) as raised:
        read_campplus(sequence_ops(1), path)
    assert str(raised.value).startswith(f"{path}: ")
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_a_wrong_file_is_refused_in_one_line(speaker_model, sample, tmp_path):
    import torch

    def holding(data):
        (tmp_path / "model").write_bytes(data)
        return tmp_path / "model"

    assert "No such file" in refusal(tmp_path / "missing.pt")
    assert "it is a folder" in refusal(tmp_path)
    assert "neither a PyTorch checkpoint nor an ONNX file" in refusal(sample)
    assert "an empty file" in refusal(holding(b""))
    assert "cut off" in refusal(holding(speaker_model.read_bytes()[:1_000_000]))
    assert "cut off" in refusal(holding(SEGMENTATION.file().read_bytes()[:1_000_000]))
    assert "no layer like head.conv1" in refusal(SEGMENTATION.file())
    for tensors, cause in (
        ({"encoder.weight": torch.ones(2)}, "it has no head.conv1.weight"),
        ({"head.conv1.weight": torch.ones(64, 1, 3, 3)}, "has the shape (64, 1, 3, 3)"),
        ({"hook": print}, "stapes reads only tensors"),
    ):
        torch.save(tensors, tmp_path / "other.pt")
        assert cause in refusal(tmp_path / "other.pt")


def test_a_damaged_onnx_file_raises_only_our_error(tmp_path):
    from onnx import helper, numpy_helper

    weight = numpy_helper.from_array(np.ones((32, 1, 3, 3), np.float32), "w")
    norm = [numpy_helper.from_array(np.ones(32, np.float32), name) for name in "abc"]
    nodes = [
        helper.make_node("Constant", [], ["d"], value=norm[0]),
        helper.make_node("Identity", ["w"], ["v"]),
        helper.make_node("Conv", ["x", "v"], ["y"]),
        helper.make_node("BatchNormalization", ["y", *"abcd"], ["z"]),
    ]
    data = helper.make_model(helper.make_graph(nodes, "", [], [], [weight, *norm])).SerializeToString()
    random, path = np.random.default_rng(0), tmp_path / "damaged.onnx"
    for at in range(200):
        path.write_bytes(data[:at] + random.bytes(1) + data[at + 1 :])
        refusal(path)
