"""Writing the JSON files that Transformers and faster-whisper expect beside the weights."""

import json
from pathlib import Path
from typing import Any

from stapes.checkpoints.table import Checkpoint
from stapes.checkpoints.vocabulary import END_OF_TEXT, spell_merges, spell_tokens
from stapes.model.tokenizer import Tokenizer
from stapes.units import FRAME_WIDTH, SAMPLE_RATE, SAMPLES_PER_FRAME, SAMPLES_PER_POSITION

_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def write_processor(checkpoint: Checkpoint, folder: Path) -> None:
    """Write the tokenizer and the settings of the mel spectrogram."""
    dims, tokenizer = checkpoint.dims, checkpoint.tokenizer
    spellings, n_samples = spell_tokens(tokenizer), dims.n_audio_ctx * SAMPLES_PER_POSITION
    write_json(folder / "tokenizer.json", _tokenizer(tokenizer, spellings))
    write_json(
        folder / "tokenizer_config.json",
        {
            "tokenizer_class": "WhisperTokenizer",
            "processor_class": "WhisperProcessor",
            "additional_special_tokens": spellings[tokenizer.eot : tokenizer.timestamp_begin],
            "add_prefix_space": False,
            "errors": "replace",
            **{f"{role}_token": END_OF_TEXT for role in ("bos", "eos", "pad", "unk")},
        },
    )
    write_json(
        folder / "preprocessor_config.json",
        {
            "feature_extractor_type": "WhisperFeatureExtractor",
            "processor_class": "WhisperProcessor",
            "feature_size": dims.n_mels,
            "sampling_rate": SAMPLE_RATE,
            "n_fft": FRAME_WIDTH,
            "hop_length": SAMPLES_PER_FRAME,
            "chunk_length": n_samples // SAMPLE_RATE,
            "n_samples": n_samples,
            "nb_max_frames": n_samples // SAMPLES_PER_FRAME,
        },
    )


def special_ids(tokenizer: Tokenizer) -> dict[str, int]:
    ends = {f"{role}_token_id": tokenizer.eot for role in ("bos", "eos", "pad")}
    return ends | {"decoder_start_token_id": tokenizer.sot}


def generation_config(checkpoint: Checkpoint) -> dict[str, Any]:
    tokenizer = checkpoint.tokenizer
    config = special_ids(tokenizer) | {
        key: one for key, one in vars(checkpoint.settings).items() if one is not None
    }
    config |= {
        "is_multilingual": tokenizer.multilingual,
        "max_length": checkpoint.dims.n_text_ctx,
        "no_timestamps_token_id": tokenizer.no_timestamps,
        "prev_sot_token_id": tokenizer.sot_prev,
    }
    if tokenizer.multilingual:
        config["lang_to_id"] = {f"<|{code}|>": tokenizer.language_token(code) for code in tokenizer.languages}
        # Without this, Transformers leaves the task out of the prompt when it detects the language.
        config["forced_decoder_ids"] = [[1, None], [2, tokenizer.transcribe]]
        config["task_to_id"] = {"transcribe": tokenizer.transcribe, "translate": tokenizer.translate}
    return config


def _tokenizer(tokenizer: Tokenizer, spellings: list[str]) -> dict[str, Any]:
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    framing = {spellings[token]: token for token in (tokenizer.sot, tokenizer.no_timestamps, tokenizer.eot)}
    first, second, last = ({"SpecialToken": {"id": spelling, "type_id": 0}} for spelling in framing)
    a, b = ({"Sequence": {"id": part, "type_id": 0}} for part in "AB")
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": token, "content": spellings[token], **plain, "special": token < tokenizer.timestamp_begin}
            for token in range(tokenizer.eot, tokenizer.n_vocab)
        ],
        "pre_tokenizer": _BYTE_LEVEL,
        "decoder": _BYTE_LEVEL,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [first, second, a, last],
            "pair": [first, second, a, b, last],
            "special_tokens": {
                name: {"id": name, "ids": [token], "tokens": [name]} for name, token in framing.items()
            },
        },
        "model": {
            "type": "BPE",
            "vocab": {spelling: token for token, spelling in enumerate(spellings[: tokenizer.eot + 1])},
            "merges": spell_merges(tokenizer),
        },
    }
