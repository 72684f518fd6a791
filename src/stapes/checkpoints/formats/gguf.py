"""Whisper in one GGUF file, with transcribe.cpp's keys and tensor names so that it runs in both."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from stapes.checkpoints.checks import check_arithmetic, check_version, checked_dims, checked_tensors
from stapes.checkpoints.containers.gguf_file import ALIGNMENT, Header, Value, pack_entry, pack_keys
from stapes.checkpoints.quantize import NEAREST_PLAIN_TYPE, encode_tensor, fits
from stapes.checkpoints.settings import checked_settings
from stapes.checkpoints.table import Checkpoint, StoredTensor
from stapes.checkpoints.training_record import GGUF_KEY
from stapes.checkpoints.vocabulary import END_OF_TEXT, build_tokenizer, spell_merges, spell_tokens
from stapes.errors import ModelError
from stapes.units import FRAME_WIDTH, SAMPLE_RATE, SAMPLES_PER_FRAME, SAMPLES_PER_POSITION
from stapes.util.notices import notify

FORMAT_VERSION = 1
LOSSLESS = "lossless"

_DIM_KEYS = {
    "n_mels": "stt.whisper.encoder.num_mel_bins",
    "n_audio_ctx": "stt.whisper.encoder.max_source_positions",
    "n_audio_state": "stt.whisper.encoder.d_model",
    "n_audio_head": "stt.whisper.encoder.n_heads",
    "n_audio_layer": "stt.whisper.encoder.n_layers",
    "n_audio_mlp": "stt.whisper.encoder.ffn_dim",
    "n_vocab": "stt.whisper.decoder.vocab_size",
    "n_text_ctx": "stt.whisper.decoder.max_target_positions",
    "n_text_state": "stt.whisper.decoder.d_model",
    "n_text_head": "stt.whisper.decoder.n_heads",
    "n_text_layer": "stt.whisper.decoder.n_layers",
    "n_text_mlp": "stt.whisper.decoder.ffn_dim",
}
_NAME_PARTS = {
    "conv1": "conv.0",
    "conv2": "conv.1",
    "positional_embedding": "pos_emb.weight",
    "token_embedding": "token_embd",
    "cross_attn_ln": "norm_cross",
    "query": "q",
    "key": "k",
    "value": "v",
    "mlp_ln": "norm_ffn",
    "ln_post": "final_norm",
    "ln": "final_norm",
}
_SIDE_PARTS = {
    "encoder": _NAME_PARTS | {"encoder": "enc", "attn_ln": "norm_attn"},
    "decoder": _NAME_PARTS | {"decoder": "dec", "attn_ln": "norm_self", "attn": "self_attn"},
}
_FILE_TYPES = {"f32": 0, "f16": 1, "bf16": 32, "q4_0": 2, "q4_1": 3, "q8_0": 7, "q5_0": 8, "q5_1": 9}
_FILE_TYPES |= {"q4_k": 14, "q5_k": 16, "q6_k": 18}
NORMAL_TOKEN, CONTROL_TOKEN = 1, 3


def checked_header(path: Path, family: str, version: int) -> Header:
    """Read a file's header, and refuse a later version or another program's layout."""
    header = Header(path, family)
    keys = header.keys
    check_version(path, keys.get("stapes.format_version", 1), version)  # transcribe.cpp's have none
    if not any(key.startswith(f"stt.{family}.") for key in keys):
        raise ModelError(
            f"{path}: this {family.title()} GGUF is not in the layout of stapes and transcribe.cpp"
        )
    return header


def read_model(name: str, path: Path) -> Checkpoint:
    header = checked_header(path, "whisper", FORMAT_VERSION)
    keys = header.keys
    dims = checked_dims(path, keys, _DIM_KEYS)
    for side in ("encoder", "decoder"):
        activation = keys.get(f"stt.whisper.{side}.activation", "gelu")
        check_arithmetic(path, activation, keys.get(f"stt.whisper.{side}.scale_embedding"))
    stored = {key: tensor for key, tensor in header.tensors().items() if not key.startswith("frontend.")}
    tensors = checked_tensors(path, dims, stored, _stored_name)

    tokens = keys.get("tokenizer.ggml.tokens")
    if not isinstance(tokens, list) or END_OF_TEXT not in tokens:
        raise ModelError(f"{path}: the file has no Whisper vocabulary")
    tokenizer = build_tokenizer(path, tokens[: tokens.index(END_OF_TEXT)], dims.n_vocab)

    heads = keys.get("stapes.alignment_heads")
    generation = {
        "suppress_tokens": keys.get("stt.whisper.suppress_tokens"),
        "begin_suppress_tokens": keys.get("stt.whisper.begin_suppress_tokens"),
        "no_timestamps_token_id": keys.get("stt.whisper.no_timestamps_token_id"),
        "max_initial_timestamp_index": keys.get("stapes.max_initial_timestamp_index"),
        "preferred_language": keys.get("stapes.preferred_language"),
        "alignment_heads": [heads[n : n + 2] for n in range(0, len(heads), 2)]
        if isinstance(heads, list)
        else heads,
    }
    settings = checked_settings(path, generation, dims, tokenizer)
    return Checkpoint(name, dims, tensors, tokenizer, settings, "gguf")


def _stored_name(name: str) -> str:
    parts = name.replace(".mlp.0.", ".ffn.fc1.").replace(".mlp.2.", ".ffn.fc2.").split(".")
    return ".".join(_SIDE_PARTS[parts[0]].get(part, part) for part in parts)


def write_model(checkpoint: Checkpoint, file: BinaryIO, dtype: str) -> None:
    from stapes.audio.mel import mel_filters

    # stapes computes these two itself, and transcribe.cpp reads them.
    frontend: dict[str, NDArray[np.floating]] = {
        "frontend.mel_filterbank": mel_filters(checkpoint.dims.n_mels),
        "frontend.window": np.hanning(FRAME_WIDTH + 1)[:-1],
    }
    tensors = {_stored_name(name): tensor for name, tensor in checkpoint.tensors.items()}
    write_file(file, checkpoint.name, _keys(checkpoint), frontend, tensors, dtype)


def write_file(
    file: BinaryIO,
    model: str,
    keys: dict[str, Value],
    frontend: Mapping[str, NDArray[np.floating]],
    tensors: Mapping[str, StoredTensor],
    dtype: str,
) -> None:
    """Write the tensors, and then the header before them: a lossless type is known only after reading."""
    keys["general.file_type"] = _FILE_TYPES["f32"]  # holds its place in the header
    shapes = {name: values.shape for name, values in frontend.items()}
    shapes |= {name: tensor.shape for name, tensor in tensors.items()}
    start = len(pack_keys(keys, len(shapes))) + sum(
        len(pack_entry(*entry, "f32", 0)) for entry in shapes.items()
    )
    start += -start % ALIGNMENT
    file.seek(start)
    table = []
    counts: Counter[str] = Counter()
    for name, shape in shapes.items():
        kind = "f32" if name in frontend else _type_of(name, tensors[name], dtype)
        table.append(pack_entry(name, shape, kind, file.tell() - start))
        counts[kind] += math.prod(shape)
        file.writelines(
            [frontend[name].astype("<f4").data] if name in frontend else encode_tensor(tensors[name], kind)
        )
        file.write(bytes(-file.tell() % ALIGNMENT))
    keys["general.file_type"] = _FILE_TYPES[counts.most_common(1)[0][0]]
    file.seek(0)
    file.write(pack_keys(keys, len(shapes)) + b"".join(table))
    if counts[other := NEAREST_PLAIN_TYPE.get(dtype, "")]:
        notify(
            f"{model}: {dtype} needs rows in multiples of 256: "
            f"{counts[other] / counts.total():.0%} of the weights are {other} instead"
        )


def _type_of(name: str, tensor: StoredTensor, wanted: str) -> str:
    """Return the nearest type that transcribe.cpp accepts for this tensor."""
    if len(tensor.shape) == 1 or ".pos_" in name or wanted == "f32":
        return "f32"
    if wanted == LOSSLESS:
        if tensor.block_bits:
            return tensor.dtype
        narrow = ("f16", "bf16") if len(tensor.shape) == 2 else ("f16",)
        return next((kind for kind in narrow if _holds_exactly(kind, tensor)), "f32")
    choices = (wanted, NEAREST_PLAIN_TYPE.get(wanted, wanted)) if len(tensor.shape) == 2 else ()
    return next((kind for kind in choices if fits(kind, tensor.shape[1])), "f16")


def _holds_exactly(dtype: str, tensor: StoredTensor) -> bool:
    def holds(values: NDArray[np.float32]) -> bool:
        if dtype == "bf16":
            return not (values.view(np.uint32) & 0xFFFF).any()
        with np.errstate(over="ignore"):
            return np.array_equal(values.astype(np.float16), values)

    return all(holds(tensor.read_rows(*span)) for span in tensor.row_spans())


def _keys(checkpoint: Checkpoint) -> dict[str, Value]:
    dims, tokenizer, settings = checkpoint.dims, checkpoint.tokenizer, checkpoint.settings
    n_samples = dims.n_audio_ctx * SAMPLES_PER_POSITION
    of_tuning = {
        "stapes.preferred_language": settings.preferred_language,
        GGUF_KEY: checkpoint.training_record,
    }
    special = range(tokenizer.eot, tokenizer.timestamp_begin)
    return {
        "general.architecture": "whisper",
        "general.name": Path(checkpoint.name).name or "whisper",  # the file travels: leave out the folders
        "general.basename": "whisper",
        "general.file_type": _FILE_TYPES["f32"],
        "general.quantization_version": 2,
        "general.languages": tokenizer.languages,
        "stapes.format_version": FORMAT_VERSION,
        "stapes.alignment_heads": [number for pair in settings.alignment_heads for number in pair],
        "stapes.max_initial_timestamp_index": settings.max_initial_timestamp_index,
        **{key: text for key, text in of_tuning.items() if text is not None},
        "stt.capability.lang_detect": tokenizer.multilingual,
        "stt.capability.translate": tokenizer.multilingual,
        "stt.capability.timestamps": True,
        **{key: getattr(dims, field) for field, key in _DIM_KEYS.items()},
        "stt.whisper.encoder.activation": "gelu",
        "stt.whisper.decoder.activation": "gelu",
        "stt.whisper.decoder.tie_word_embeddings": True,
        "stt.whisper.decoder_start_token_id": tokenizer.sot,
        "stt.whisper.sot_token_id": tokenizer.sot,
        "stt.whisper.prev_sot_token_id": tokenizer.sot_prev,
        "stt.whisper.transcribe_token_id": tokenizer.transcribe,
        "stt.whisper.translate_token_id": tokenizer.translate,
        "stt.whisper.no_timestamps_token_id": tokenizer.no_timestamps,
        "stt.whisper.suppress_tokens": settings.suppress_tokens,
        "stt.whisper.begin_suppress_tokens": settings.begin_suppress_tokens,
        "stt.frontend.type": "mel",
        "stt.frontend.num_mels": dims.n_mels,
        "stt.frontend.sample_rate": SAMPLE_RATE,
        "stt.frontend.n_fft": FRAME_WIDTH,
        "stt.frontend.win_length": FRAME_WIDTH,
        "stt.frontend.hop_length": SAMPLES_PER_FRAME,
        "stt.frontend.window": "hann_periodic",
        "stt.frontend.normalize": "whisper_logmel",
        "stt.frontend.f_min": 0.0,
        "stt.frontend.f_max": SAMPLE_RATE / 2,
        "stt.frontend.pad_mode": "reflect",
        "stt.frontend.center": True,
        "stt.frontend.mel_norm": "slaney",
        "stt.frontend.chunk_length": n_samples // SAMPLE_RATE,
        "stt.frontend.n_samples": n_samples,
        "stt.frontend.nb_max_frames": n_samples // SAMPLES_PER_FRAME,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt2",
        "tokenizer.ggml.bos_token_id": tokenizer.eot,
        "tokenizer.ggml.eos_token_id": tokenizer.eot,
        "tokenizer.ggml.padding_token_id": tokenizer.eot,
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.ggml.tokens": spell_tokens(tokenizer),
        "tokenizer.ggml.token_type": [
            CONTROL_TOKEN if token in special else NORMAL_TOKEN for token in range(dims.n_vocab)
        ],
        "tokenizer.ggml.merges": spell_merges(tokenizer),
    }
