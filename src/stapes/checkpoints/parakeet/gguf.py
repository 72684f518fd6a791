"""Parakeet in one GGUF file, with transcribe.cpp's keys and tensor names so that it runs in both."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stapes.audio.nemo_mel import N_FFT, PREEMPHASIS
from stapes.checkpoints.checks import matched_tensors
from stapes.checkpoints.containers.gguf_file import Value
from stapes.checkpoints.formats.gguf import CONTROL_TOKEN, NORMAL_TOKEN, checked_header, write_file
from stapes.checkpoints.parakeet.table import (
    ParakeetCheckpoint,
    check_settings,
    checked_dims,
    checked_tokenizer,
)
from stapes.model.parakeet.dims import SUBSAMPLING, tensor_shapes
from stapes.model.parakeet.tokenizer import UNKNOWN, is_control
from stapes.units import FRAME_WIDTH, SAMPLE_RATE, SAMPLES_PER_FRAME

FORMAT_VERSION = 1

_KEYS = {
    "n_mels": "stt.frontend.num_mels",
    "n_channels": "stt.parakeet.encoder.subsampling_channels",
    "n_state": "stt.parakeet.encoder.d_model",
    "n_head": "stt.parakeet.encoder.n_heads",
    "n_layer": "stt.parakeet.encoder.n_layers",
    "n_mlp": "stt.parakeet.encoder.d_ff",
    "n_taps": "stt.parakeet.encoder.conv_kernel",
    "n_vocab": "stt.parakeet.predictor.vocab",
    "n_pred_state": "stt.parakeet.predictor.hidden",
    "n_pred_layer": "stt.parakeet.predictor.n_layers",
    "durations": "stt.parakeet.tdt.durations",
}
_SETTINGS: dict[str, Value] = {
    "stt.parakeet.head_kind": "tdt",
    "stt.parakeet.encoder.subsampling_factor": SUBSAMPLING,
    "stt.parakeet.encoder.use_bias": False,
    "stt.parakeet.encoder.xscaling": False,
    "stt.parakeet.encoder.att_context_style": "regular",
    "stt.parakeet.encoder.conv_norm_type": "batch_norm",
    "stt.parakeet.joint.activation": "relu",
    "stt.frontend.type": "mel",
    "stt.frontend.sample_rate": SAMPLE_RATE,
    "stt.frontend.n_fft": N_FFT,
    "stt.frontend.win_length": FRAME_WIDTH,
    "stt.frontend.hop_length": SAMPLES_PER_FRAME,
    "stt.frontend.window": "hann",
    "stt.frontend.normalize": "per_feature",
    "stt.frontend.pre_emphasis": float(np.float32(PREEMPHASIS)),
    "stt.frontend.f_min": 0.0,
    "stt.frontend.f_max": SAMPLE_RATE / 2,
}
_WHOLE_CONTEXT = {
    f"stt.parakeet.encoder.{part}_context_{side}": -1
    for part in ("att", "conv")
    for side in ("left", "right")
}
_RENAMINGS = {
    r"^encoder\.subsampling\.layers": "enc.pre_encode.conv",
    r"^encoder\.subsampling\.linear": "enc.pre_encode.out",
    r"^encoder\.layers": "enc.blocks",
    "feed_forward": "ff",
    "norm_self_att": "norm_attn",
    r"self_attn\.([qkv])_proj": r"attn.linear_\1",
    r"self_attn\.o_proj": "attn.linear_out",
    r"self_attn\.relative_k_proj": "attn.linear_pos",
    r"self_attn\.bias": "attn.pos_bias",
    "wise_conv": "wise",
    r"\.conv\.norm": ".conv.bn",
    "^encoder_projector": "joint.enc",
    r"^decoder\.decoder_projector": "joint.pred",
    r"^joint\.head": "joint.out",
    r"^decoder\.embedding": "pred.embed",
    r"^decoder\.lstm\.weight_ih_l(\d+)": r"pred.lstm.\1.Wx",
    r"^decoder\.lstm\.weight_hh_l(\d+)": r"pred.lstm.\1.Wh",
    r"^decoder\.lstm\.bias_l(\d+)": r"pred.lstm.\1.bias",
}


def read_model(name: str, path: Path) -> ParakeetCheckpoint:
    header = checked_header(path, "parakeet", FORMAT_VERSION)
    keys = header.keys
    check_settings(path, keys, _SETTINGS | _WHOLE_CONTEXT)
    dims = checked_dims(path, keys, _KEYS)
    stored = {key: tensor for key, tensor in header.tensors().items() if not key.startswith("frontend.")}
    tensors = matched_tensors(path, tensor_shapes(dims), stored, _stored_name, "Parakeet")
    tokenizer = checked_tokenizer(path, keys.get("tokenizer.ggml.tokens"), dims)
    return ParakeetCheckpoint(name, dims, tensors, tokenizer, "gguf")


def write_model(checkpoint: ParakeetCheckpoint, file: BinaryIO, dtype: str) -> None:
    dims, pieces = checkpoint.dims, [*checkpoint.tokenizer.pieces, "<blank>"]
    sizes = vars(dims) | {"durations": range(dims.n_durations)}
    keys: dict[str, Value] = {
        "general.architecture": "parakeet",
        "general.name": Path(checkpoint.name).name or "parakeet",  # the file travels: leave out the folders
        "general.quantization_version": 2,
        "stapes.format_version": FORMAT_VERSION,
        **{key: sizes[field] for field, key in _KEYS.items()},
        **_SETTINGS,
        # transcribe.cpp needs these too.
        "stt.parakeet.encoder.pos_emb_max_len": 5000,
        "stt.parakeet.joint.hidden": dims.n_pred_state,
        "stt.parakeet.joint.num_extra_outputs": dims.n_durations,
        "stt.frontend.dither": 0.0,
        "tokenizer.ggml.model": "bpe",
        "tokenizer.ggml.unknown_token_id": UNKNOWN,
        "tokenizer.ggml.blank_token_id": dims.blank,
        "tokenizer.ggml.tokens": pieces,
        "tokenizer.ggml.token_type": [CONTROL_TOKEN if is_control(one) else NORMAL_TOKEN for one in pieces],
    }
    tensors = {_stored_name(name): tensor for name, tensor in checkpoint.tensors.items()}
    write_file(file, checkpoint.name, keys, {}, tensors, dtype)


def _stored_name(name: str) -> str:
    for pattern, replacement in _RENAMINGS.items():
        name = re.sub(pattern, replacement, name)
    return name
