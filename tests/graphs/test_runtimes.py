"""Other runtimes run the graphs that we trace."""

import numpy as np
import pytest

import stapes
from stapes.audio import read_audio
from stapes.audio.mel import log_mel
from stapes.checkpoints import locate, read_checkpoint
from stapes.model.layout import lay_out
from stapes.model.weights import FloatStore, assemble
from stapes.model.whisper import Whisper
from stapes.ops.numpy_ops import NumpyOps
from tests.support.sample_text import SAMPLE_WORDS, words


@pytest.fixture(scope="module")
def mel(sample):
    return np.ascontiguousarray(log_mel(read_audio(sample), 80, 3000).T[None])


@pytest.fixture(scope="module")
def tiny():
    return read_checkpoint(locate("tiny"))


def transcribe(encoder, decoder, mel, tiny):
    """As docs/converting.md describes it."""
    tokenizer, state = tiny.tokenizer, encoder(mel=mel)
    for name, audio in list(state.items()):
        state[name.replace("audio", "text")] = np.zeros_like(audio[:, :, :448])
    tokens = [tokenizer.sot, tokenizer.language_token("en"), tokenizer.transcribe, tokenizer.no_timestamps]
    for position in range(40):
        found = decoder(tokens=np.int32([tokens[position]]), positions=np.int32([position]), **state)
        logits = found.pop("logits")
        state |= {name.removeprefix("next_"): value for name, value in found.items()}
        tokens += [int(logits.argmax())] * (position + 1 == len(tokens))
        if tokens[-1] == tokenizer.eot:
            break
    return words(tokenizer.decode(tokens))


@pytest.mark.parametrize("dtype", ["f32", "f16", "int8"])
def test_onnx_runtime_runs_our_onnx(tmp_path, mel, tiny, dtype, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnx
    import onnxruntime

    def session(name):
        onnx.checker.check_model(tmp_path / name, full_check=True)
        made = onnxruntime.InferenceSession(tmp_path / name, providers=["CPUExecutionProvider"])
        assert all(type(size) is int for one in made.get_inputs() + made.get_outputs() for size in one.shape)
        names = [output.name for output in made.get_outputs()]
        return lambda **inputs: dict(zip(names, made.run(names, inputs), strict=True))

    stapes.convert("tiny", tmp_path, to="onnx", quantize=dtype)
    mel = mel.astype(np.float16 if dtype == "f16" else np.float32)
    assert transcribe(session("encoder.onnx"), session("decoder.onnx"), mel, tiny) == SAMPLE_WORDS
    assert read_checkpoint(locate(tmp_path / "decoder.onnx")).format == "onnx"


@pytest.mark.parametrize("dtype", ["f32", "int8"])
def test_the_litert_interpreter_runs_our_litert(tmp_path, mel, tiny, dtype):
    from ai_edge_litert.interpreter import Interpreter

    stapes.convert("tiny", tmp_path, to="litert", quantize=dtype)
    runner = Interpreter(str(tmp_path / "model.tflite"), num_threads=2).get_signature_runner
    assert transcribe(runner("encoder"), runner("decoder"), mel, tiny) == SAMPLE_WORDS


def evaluate(function, **inputs):
    """A Core ML program's output, by PyTorch's operators of the same names, with its roundings to float16."""
    import torch
    from torch.nn import functional

    meanings = {
        "add": lambda x, y: x + y,
        "mul": lambda x, y: x * y,
        "cast": lambda x, dtype: x.half().float() if dtype == "fp16" else x,
        "conv": lambda x, weight, bias, strides, pad, **_: functional.conv1d(
            x, weight, bias, strides, pad[:1]
        ),
        "gelu": lambda x, mode: functional.gelu(x, approximate={"EXACT": "none"}[mode]),
        "identity": lambda x: x,
        "layer_norm": lambda x, axes, gamma, beta, epsilon: functional.layer_norm(
            x, x.shape[axes[0] :], gamma, beta, float(epsilon)
        ),
        "linear": lambda x, weight, bias: functional.linear(x, weight, bias),
        "matmul": lambda x, y, transpose_x, transpose_y: (
            (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)
        ),
        "reshape": lambda x, shape: x.reshape(shape),
        "slice_by_size": lambda x, begin, size: x[tuple(map(slice, begin, np.add(begin, size)))],
        "softmax": lambda x, axis: x.softmax(axis),
        "transpose": lambda x, perm: x.permute(perm),
    }
    values = {name: torch.from_numpy(value) for name, value in inputs.items()}
    for operation in function.operations:
        (output,) = operation.outputs
        if operation.op_type == "const":
            value = np.asarray(output.val)
            values[output.name] = torch.tensor(value).float() if value.dtype.kind == "f" else value.tolist()
        else:
            arguments = {key: values[variable.name] for key, variable in operation.inputs.items()}
            values[output.name] = meanings[operation.op_type](**arguments).half().float()
    return values[function.outputs[0].name].numpy()


def test_coremltools_loads_our_encoder_and_its_graph_is_ours(tmp_path, mel, tiny):
    coremltools = pytest.importorskip("coremltools", reason="it has no build for Windows")
    from coremltools.converters.mil.frontend.milproto.load import load

    stapes.convert("tiny", tmp_path / "ggml-tiny-encoder.mlpackage")
    model = coremltools.models.MLModel(str(tmp_path / "ggml-tiny-encoder.mlpackage"), skip_model_load=True)
    spec = model.get_spec()
    assert [one.name for one in (*spec.description.input, *spec.description.output)] == [
        "logmel_data",
        "output",
    ]
    found = evaluate(
        load(spec, spec.specificationVersion, model.weights_dir).functions["main"], logmel_data=mel
    )
    weights = assemble(tiny.dims, FloatStore(tiny.dims, lambda name: tiny.tensors[name].read()))
    wanted = Whisper(tiny.dims, weights, NumpyOps()).encode(mel.transpose(0, 2, 1), lay_out(1500, 1500))
    # Some eighty roundings to eleven bits, each of which the later layers magnify.
    assert np.linalg.norm(found - wanted) < 0.02 * np.linalg.norm(wanted)
