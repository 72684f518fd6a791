"""Small Whisper checkpoints with random weights, saved by Transformers, for the shapes we cannot download."""

import json
import shutil
from functools import cache
from pathlib import Path

from stapes.checkpoints import locate
from stapes.languages import LANGUAGES

CONTROLS = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")


def make_checkpoint(
    folder,
    *,
    n_mels=80,
    n_vocab=51865,
    width=64,
    heads=2,
    encoder_layers=2,
    decoder_layers=2,
    mlp=None,
    dtype="f32",
    sharded=False,
    seed=0,
) -> Path:
    """Save a model in `folder`. `n_vocab` is 51864 (.en), 51865, 51866 (v3), or less for fewer pieces."""
    import torch
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    folder = Path(folder)
    tokenizer = _tokenizer_json(n_vocab)
    special = {token["content"][2:-2]: token["id"] for token in tokenizer["added_tokens"]}
    eot, sot = special["endoftext"], special["startoftranscript"]
    ids = {"bos_token_id": eot, "eos_token_id": eot, "pad_token_id": eot, "decoder_start_token_id": sot}
    config = WhisperConfig(
        vocab_size=n_vocab,
        num_mel_bins=n_mels,
        d_model=width,
        encoder_layers=encoder_layers,
        decoder_layers=decoder_layers,
        encoder_attention_heads=heads,
        decoder_attention_heads=heads,
        encoder_ffn_dim=mlp or 4 * width,
        decoder_ffn_dim=mlp or 4 * width,
        begin_suppress_tokens=None,
        **ids,
    )
    model = WhisperForConditionalGeneration(config)
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            if parameter.ndim == 1:
                parameter.copy_(0.2 * noise + name.endswith("layer_norm.weight"))
            else:
                # Outputs of unit variance or more, so that attention and logits have peaks.
                gain = 2.0 if "embed" in name else 1.4 if "q_proj" in name or "k_proj" in name else 1.0
                parameter.copy_(gain * noise / parameter[0].numel() ** 0.5)
    model.to({"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[dtype])
    n_bytes = sum(parameter.nbytes for parameter in model.parameters())
    model.save_pretrained(folder, max_shard_size=n_bytes // 8 if sharded else 2 * n_bytes)

    suppressed = [token for token in _tiny("generation_config.json")["suppress_tokens"] if token < eot]
    generation = ids | {
        "suppress_tokens": sorted({*suppressed, sot, *(special[name] for name in CONTROLS[:-1])}),
        "begin_suppress_tokens": [220, eot],
        "alignment_heads": [[decoder_layers - 1, head] for head in range(heads)],
        "max_initial_timestamp_index": 50,
        "max_length": 448,
        "no_timestamps_token_id": special["notimestamps"],
        "prev_sot_token_id": special["startofprev"],
        "is_multilingual": n_vocab != 51864,
    }
    if n_vocab != 51864:
        generation["lang_to_id"] = {f"<|{code}|>": special[code] for code in LANGUAGES if code in special}
        generation["task_to_id"] = {task: special[task] for task in ("transcribe", "translate")}
    (folder / "generation_config.json").write_text(json.dumps(generation))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def make_adapter(base, folder, safe=True, **settings):
    """Save a random adapter, and give PEFT's own merge of it."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import WhisperForConditionalGeneration

    torch.manual_seed(0)
    config = LoraConfig(r=4, lora_alpha=6, **{"target_modules": ["q_proj", "v_proj", "fc1"]} | settings)
    model = get_peft_model(WhisperForConditionalGeneration.from_pretrained(base), config)
    with torch.no_grad():
        for parameter in filter(lambda parameter: parameter.requires_grad, model.parameters()):
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder / "adapter", safe_serialization=safe)
    model.merge_and_unload().save_pretrained(shutil.copytree(base, folder / "merged"))
    return folder / "adapter", folder / "merged"


@cache
def _tiny(name):
    return json.loads((locate("tiny").path / name).read_text(encoding="utf-8"))


def _tokenizer_json(n_vocab):
    """Tiny's tokenizer, with as many of its pieces and languages as make `n_vocab` tokens."""
    tiny = _tiny("tokenizer.json")
    codes = list(LANGUAGES)[: 100 if n_vocab == 51866 else 99]
    names = ["endoftext", "startoftranscript", *codes, *CONTROLS]
    times = [f"{step / 50:.2f}" for step in range(1501)]
    eot = n_vocab - len(names) - len(times)
    added = [
        tiny["added_tokens"][0] | {"id": eot + n, "content": f"<|{name}|>", "special": n < len(names)}
        for n, name in enumerate(names + times)
    ]
    vocab = {piece: token for piece, token in tiny["model"]["vocab"].items() if token < eot}
    model = tiny["model"] | {"vocab": vocab, "merges": tiny["model"]["merges"][: eot - 256]}
    return tiny | {"added_tokens": added, "model": model, "post_processor": None}
