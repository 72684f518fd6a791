"""Export Parakeet in int8 for onnx-asr and sherpa-onnx: `parakeet_onnx.py CHECKPOINT FOLDER tuned|stock`.

The graphs have the inputs and outputs of NeMo's, from which those programs' own files are made, but no masks.
`stock` quantizes as sherpa-onnx's script does: all that can be, with unsigned weights in the encoder. `tuned`
is faster: it has signed weights, pointwise convolutions as matrix products, and the others in float.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from transformers import ParakeetForTDT

STATES = ["input_states_1", "input_states_2"]
NEW_STATES = ["output_states_1", "output_states_2"]


class Pointwise(torch.nn.Module):
    def __init__(self, conv: torch.nn.Conv1d) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(conv.weight[..., 0].T.contiguous())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x.transpose(1, 2) @ self.weight).transpose(1, 2)


class Graph(torch.nn.Module):
    """One of the methods below, as a module."""

    def __init__(self, model: ParakeetForTDT, method: str) -> None:
        super().__init__()
        self.model, self.forward = model, getattr(self, method)

    def encoder(self, mel, length):
        encoded = self.model.get_audio_features(mel.transpose(1, 2)).pooler_output
        return encoded.transpose(1, 2), (length - 1) // 8 + 1

    def decoder(self, tokens, length, hidden, cell):
        decoder = self.model.decoder
        x, state = decoder.lstm(decoder.embedding(tokens), (hidden, cell))
        return decoder.decoder_projector(x).transpose(1, 2), length + 0, *state

    def joiner(self, encoded, prediction):
        return self.model.joint(prediction.transpose(1, 2), encoded.transpose(1, 2))[:, None]

    def decoder_joint(self, encoded, tokens, length, hidden, cell):
        prediction, *rest = self.decoder(tokens, length, hidden, cell)
        return self.joiner(encoded, prediction), *rest


def export(
    graph: Graph, path: Path, inputs: dict[str, torch.Tensor], outputs: list[str], tuned: bool
) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        floats = f"{scratch}/f32.onnx"
        axes = {"audio_signal": {2: "frames"}} if "audio_signal" in inputs else {}
        names = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": axes}
        torch.onnx.export(
            graph.eval(), tuple(inputs.values()), floats, dynamo=False, opset_version=17, **names
        )
        if tuned:  # without VNNI, signed weights of the full range would saturate
            quantize_dynamic(floats, path, ["MatMul", "LSTM"], per_channel=True, reduce_range=True)
        else:
            quantize_dynamic(floats, path, weight_type=QuantType.QUInt8 if axes else QuantType.QInt8)


def main(checkpoint: Path, folder: Path, tuned: bool) -> None:
    write = partial(export, tuned=tuned)
    model = ParakeetForTDT.from_pretrained(checkpoint, dtype=torch.float32, attn_implementation="eager")
    for conv in (layer.conv for layer in model.encoder.layers if tuned):
        conv.pointwise_conv1, conv.pointwise_conv2 = map(
            Pointwise, (conv.pointwise_conv1, conv.pointwise_conv2)
        )
    config, n_mels = model.config, model.config.encoder_config.num_mel_bins
    width, layers = config.decoder_hidden_size, config.num_decoder_layers

    mel = {"audio_signal": torch.zeros(1, n_mels, 50), "length": torch.tensor([50])}
    encoder = folder / "encoder-model.int8.onnx"
    write(Graph(model, "encoder"), encoder, mel, ["outputs", "encoded_lengths"])
    text = {
        "targets": torch.zeros(1, 1, dtype=torch.int32),
        "target_length": torch.ones(1, dtype=torch.int32),
    }
    text |= {name: torch.zeros(layers, 1, width) for name in STATES}
    step = {"encoder_outputs": torch.zeros(1, width, 1)}
    outputs = ["outputs", "prednet_lengths", *NEW_STATES]
    write(Graph(model, "decoder_joint"), folder / "decoder_joint-model.int8.onnx", step | text, outputs)
    write(Graph(model, "decoder"), folder / "decoder.int8.onnx", text, outputs)
    both = step | {"decoder_outputs": torch.zeros(1, width, 1)}
    write(Graph(model, "joiner"), folder / "joiner.int8.onnx", both, ["outputs"])

    facts = {"vocab_size": config.blank_token_id, "pred_rnn_layers": layers, "pred_hidden": width}
    facts |= {"normalize_type": "per_feature", "subsampling_factor": 8, "feat_dim": n_mels}
    facts |= {"model_type": "EncDecRNNTBPEModel", "url": "nvidia/parakeet-tdt-0.6b-v3"}
    graph = onnx.load(encoder)
    onnx.helper.set_model_props(graph, {key: str(value) for key, value in facts.items()})
    onnx.save(graph, encoder)

    tokens = json.loads((checkpoint / "tokenizer.json").read_bytes())["model"]["vocab"]
    lines = [f"{piece} {token}\n" for piece, token in (tokens | {"<blk>": config.blank_token_id}).items()]
    (folder / "vocab.txt").write_text("".join(lines), encoding="utf-8")
    (folder / "config.json").write_text(json.dumps({"features_size": n_mels}), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] == "tuned")
