"""A small Parakeet with random weights, in Transformers' layout. Writing one needs no PyTorch."""

import json
from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase

import numpy as np

from stapes.model.parakeet.dims import ParakeetDims, tensor_shapes

PIECES = ["<unk>", "<|nospeech|>", "<pad>", *(f"▁{one}" for one in ascii_lowercase), *"▁.,", *ascii_lowercase]
# No width is a multiple of a vector's, so every kernel meets a partial one.
SMALL = ParakeetDims(
    n_mels=128,
    n_channels=10,
    n_state=78,
    n_head=3,
    n_layer=2,
    n_mlp=100,
    n_taps=9,
    n_vocab=len(PIECES) + 1,
    n_pred_state=42,
    n_pred_layer=2,
    n_durations=5,
)
NETWORK_ERRORS = {"f32": 1e-4, "bf16": 0.05, "int8": 0.15}
"""Relative to its output. In int8, 30 products each err by up to 1.4%, and sharp attention doubles that."""
_BLANK_BIAS = 3.0  # so that the blank is common


def write_random_parakeet(folder, seed=0, **sizes) -> Path:
    """Save a model in `folder`. It writes a few tokens for each second of any sound."""
    from safetensors.numpy import save_file

    folder, dims = Path(folder), replace(SMALL, **sizes)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(random_tensors(dims, seed), folder / "model.safetensors", {"format": "pt"})
    vocabulary = {piece: token for token, piece in enumerate(PIECES)}
    suppressed = list(range(dims.n_vocab, dims.n_vocab + dims.n_durations))
    files = {
        "config.json": _config(dims),
        "generation_config.json": {"decoder_start_token_id": dims.blank, "suppress_tokens": suppressed},
        "tokenizer.json": {"model": {"type": "BPE", "vocab": vocabulary}},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content), encoding="utf-8")
    return folder


def rewrite_tensors(folder, change) -> Path:
    """Let `change` alter the dictionary of a saved model's tensors."""
    from safetensors.numpy import load_file, save_file

    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def random_tensors(dims, seed=0):
    """Return them by Transformers' names. This much also runs on the emulated CPUs, which have only NumPy."""
    tensors, random = {}, np.random.default_rng(seed)
    for canonical, shape in tensor_shapes(dims).items():
        sides = ("ih", "hh") if "lstm.bias" in canonical else ()
        for name in [canonical.replace("bias_", f"bias_{side}_") for side in sides] or [canonical]:
            noise = random.standard_normal(shape, np.float32)
            if name.endswith("running_var"):
                tensors[name] = np.exp(noise / 2)
            elif len(shape) == 1:
                tensors[name] = 0.2 * noise + name.endswith(".weight")
            elif "self_attn.bias" in name or "embedding" in name:
                tensors[name] = noise
            else:
                # Outputs of unit variance or more, so that attention and logits have peaks.
                tensors[name] = (
                    noise * (2 if name.startswith(("joint", "decoder")) else 1.2) / noise[0].size ** 0.5
                )
    # What follows a ReLU is mostly a constant, which would drown what changes from step to step.
    by_bin = tensors["encoder.subsampling.linear.weight"].reshape(dims.n_state, dims.n_channels, -1)
    by_bin[:] = 2 * (by_bin - by_bin.mean(axis=2, keepdims=True))
    tensors["joint.head.weight"] -= tensors["joint.head.weight"].mean(axis=1, keepdims=True)
    tensors["joint.head.bias"][dims.blank] += _BLANK_BIAS
    tensors["joint.head.bias"][dims.n_vocab] -= 3  # few tokens last no time, as in a trained model
    return tensors


def _config(dims):
    return {
        "model_type": "parakeet_tdt",
        "vocab_size": dims.n_vocab,
        "blank_token_id": dims.blank,
        "pad_token_id": 2,
        "decoder_hidden_size": dims.n_pred_state,
        "num_decoder_layers": dims.n_pred_layer,
        "durations": list(range(dims.n_durations)),
        "encoder_config": {
            "model_type": "parakeet_encoder",
            "num_mel_bins": dims.n_mels,
            "subsampling_conv_channels": dims.n_channels,
            "hidden_size": dims.n_state,
            "num_attention_heads": dims.n_head,
            "num_hidden_layers": dims.n_layer,
            "intermediate_size": dims.n_mlp,
            "conv_kernel_size": dims.n_taps,
            **dict.fromkeys(("attention_bias", "convolution_bias", "scale_input"), False),
        },
    }
