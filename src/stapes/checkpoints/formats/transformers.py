"""Whisper as Transformers saves it: safetensors or pickles, with JSON files beside them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stapes.checkpoints.checks import check_arithmetic, checked_dims, checked_tensors, measure, tie_projection
from stapes.checkpoints.containers.safetensors_file import read_table, write_table
from stapes.checkpoints.folders import CONFIG, GENERATION_CONFIG, WEIGHTS, read_json
from stapes.checkpoints.settings import checked_settings
from stapes.checkpoints.signatures import Format, identify
from stapes.checkpoints.table import Checkpoint, GenerationSettings, StoredTensor
from stapes.checkpoints.vocabulary import find_tokenizer
from stapes.errors import ModelError
from stapes.model.dims import Dims
from stapes.model.tokenizer import Tokenizer
from stapes.util.notices import notify

_CONFIG_KEYS = {
    "n_mels": "num_mel_bins",
    "n_audio_ctx": "max_source_positions",
    "n_audio_state": "d_model",
    "n_audio_head": "encoder_attention_heads",
    "n_audio_layer": "encoder_layers",
    "n_audio_mlp": "encoder_ffn_dim",
    "n_vocab": "vocab_size",
    "n_text_ctx": "max_target_positions",
    "n_text_state": "d_model",
    "n_text_head": "decoder_attention_heads",
    "n_text_layer": "decoder_layers",
    "n_text_mlp": "decoder_ffn_dim",
}
_NAME_PARTS = {
    "positional_embedding": "embed_positions.weight",
    "token_embedding": "embed_tokens",
    "blocks": "layers",
    "attn": "self_attn",
    "attn_ln": "self_attn_layer_norm",
    "cross_attn": "encoder_attn",
    "cross_attn_ln": "encoder_attn_layer_norm",
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "out": "out_proj",
    "mlp_ln": "final_layer_norm",
    "ln_post": "layer_norm",
    "ln": "layer_norm",
}
_EMBEDDING, _PROJECTION = "decoder.embed_tokens.weight", "proj_out.weight"
_TORCH_TYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


def read_model(
    name: str, path: Path, files: Sequence[Path], tables: Iterable[Mapping[str, StoredTensor]] = ()
) -> Checkpoint:
    """Read a model from its one file or its shards. `tables` are their tensors, if already read."""
    stored: dict[str, StoredTensor] = {}
    for table in tables or map(read_tensor_file, files):
        for key, tensor in table.items():
            # A bare WhisperModel has no prefix.
            if stored.setdefault(key.removeprefix("model."), tensor) is not tensor:
                raise ModelError(f"{tensor.path}: {key!r:.80} is stored twice")
    return checkpoint_of(
        name, path, stored, "pytorch" if identify(files[0]) is Format.PYTORCH else "safetensors"
    )


def checkpoint_of(name: str, path: Path, stored: dict[str, StoredTensor], format: str) -> Checkpoint:
    """Build a checkpoint from tensors under Transformers' names, and the files beside them."""
    folder = path if path.is_dir() else path.parent
    config = read_json(folder / CONFIG) if (folder / CONFIG).is_file() else {}
    if path != folder and "d_model" not in config:
        config = {}  # a lone file may lie beside some other program's config.json
    if (kind := config.get("model_type", "whisper")) != "whisper":
        raise ModelError(f"{folder / CONFIG}: this is a {kind!r:.60} model, not Whisper or Parakeet TDT")
    check_arithmetic(
        folder / CONFIG, config.get("activation_function", "gelu"), config.get("scale_embedding")
    )

    if not {"encoder.conv1.weight", "decoder.embed_positions.weight"} <= stored.keys():
        raise ModelError(f"{path}: these are not the tensors of a whole Whisper in Transformers' layout")
    tie_projection(stored, _EMBEDDING, _PROJECTION)
    # Old versions of Transformers left out the values that equalled their defaults.
    measured = {_CONFIG_KEYS[field]: size for field, size in measure(stored, stored_name).items()}
    dims = checked_dims(folder / CONFIG if config else path, measured | config, _CONFIG_KEYS)
    tensors = checked_tensors(path, dims, stored, stored_name)
    if "encoder_attention_heads" not in config:
        notify(f"{path}: no {CONFIG} gives the number of heads: assuming {dims.n_audio_head}, as in Whisper")
    tokenizer = find_tokenizer(path, folder, dims.n_vocab)
    settings = _read_settings(folder, config, dims, tokenizer)
    return Checkpoint(name, dims, tensors, tokenizer, settings, format)


def stated_dims(folder: Path) -> Dims:
    """Return the model's shape from the configuration alone, which must leave nothing out."""
    return checked_dims(folder / CONFIG, read_json(folder / CONFIG), _CONFIG_KEYS)


def write_model(checkpoint: Checkpoint, folder: Path, dtype: str) -> None:
    from stapes.checkpoints.formats import companions

    dims = checkpoint.dims
    if dims.n_audio_state != dims.n_text_state:
        raise ModelError(f"{checkpoint.name}: Transformers needs one width in the encoder and the decoder")
    with (folder / WEIGHTS).open("wb") as file:
        write_table(
            file, {f"model.{stored_name(name)}": one for name, one in checkpoint.tensors.items()}, dtype
        )
    config = {
        "model_type": "whisper",
        "architectures": ["WhisperForConditionalGeneration"],
        **{key: getattr(dims, field) for field, key in _CONFIG_KEYS.items()},
        **companions.special_ids(checkpoint.tokenizer),
        **dict.fromkeys(("dtype", "torch_dtype"), _TORCH_TYPES[dtype]),
    }
    companions.write_json(folder / CONFIG, config)
    companions.write_json(folder / GENERATION_CONFIG, companions.generation_config(checkpoint))
    companions.write_processor(checkpoint, folder)


def stored_name(name: str) -> str:
    name = name.replace(".mlp.0.", ".fc1.").replace(".mlp.2.", ".fc2.")
    return ".".join(_NAME_PARTS.get(part, part) for part in name.split("."))


def read_tensor_file(path: Path) -> dict[str, StoredTensor]:
    if identify(path) is Format.PYTORCH:
        from stapes.checkpoints.containers.torch_file import read_torch_file

        return read_torch_file(path)[0]
    tensors, others = read_table(path)
    for name, dtype in others.items():
        if "model.encoder." in name or "model.decoder." in name:
            raise ModelError(f"{path}: {name!r:.80} is {dtype!r:.20}, and stapes reads F32, F16 and BF16")
    return tensors


def _read_settings(
    folder: Path, config: Mapping[str, Any], dims: Dims, tokenizer: Tokenizer
) -> GenerationSettings:
    path = folder / GENERATION_CONFIG
    if path.is_file():
        return checked_settings(path, {**config, **read_json(path)}, dims, tokenizer)
    notify(f"{folder}: there is no {GENERATION_CONFIG}: using Whisper's usual settings for this shape")
    return checked_settings(folder / CONFIG, config, dims, tokenizer)
