"""Writing the tuned weights: a whole model in Transformers' layout, and LoRA's adapter in PEFT's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from stapes.checkpoints import Checkpoint, StoredTensor, hub
from stapes.checkpoints.containers.safetensors_file import write_table
from stapes.checkpoints.folders import ADAPTER_CONFIG, ADAPTERS
from stapes.checkpoints.formats.companions import write_json
from stapes.checkpoints.formats.peft import apply_adapter
from stapes.checkpoints.formats.transformers import stored_name, write_model
from stapes.ops import Floats
from stapes.train.parameters import LORA_SCALE

ADAPTER_FOLDER = "adapter"
"""Beside the model's own files, Transformers would apply the adapter a second time."""
_SIDES = {"down": "A", "up": "B"}


@dataclass(frozen=True)
class _Tuned(StoredTensor):
    values: torch.Tensor

    def read_rows(self, start: int, stop: int) -> Floats:
        return self.checked(self.values[start:stop].numpy().copy())


def write_weights(
    base: Checkpoint, base_name: str, trained: Mapping[str, torch.Tensor], folder: Path
) -> None:
    """Write the tuned model in float32, since float16 would round much of a small change away."""
    tensors = {name: _Tuned(name, tuple(one.shape), "f32", folder, 0, one) for name, one in trained.items()}
    if tensors.keys() <= base.tensors.keys():
        write_model(replace(base, tensors={**base.tensors, **tensors}), folder, "f32")
    else:
        adapter = _write_adapter(base_name, tensors, folder / ADAPTER_FOLDER)
        write_model(apply_adapter(base.name, base, adapter), folder, "f32")


def lasting_name(model: str, path: Path) -> str:
    """Return a name that finds the model from any folder, also in PEFT: its hub id, or its whole path."""
    return (
        str(path)
        if Path(model).expanduser().absolute() == path
        else hub.REPOSITORIES.get(model.lower(), model)
    )


def _write_adapter(base_name: str, tensors: Mapping[str, StoredTensor], folder: Path) -> Path:
    stored, modules, rank = {}, [], 0
    for name, tensor in tensors.items():
        weight, _, side = name.rpartition(".")
        module = f"model.{stored_name(weight).removesuffix('.weight')}"
        stored[f"base_model.model.{module}.lora_{_SIDES[side]}.weight"] = tensor
        if side == "down":
            modules.append(module)
            rank = tensor.shape[0]
    folder.mkdir()
    with (folder / ADAPTERS[0]).open("wb") as file:
        write_table(file, stored, "f32")
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": base_name,
        "auto_mapping": {
            "base_model_class": "WhisperForConditionalGeneration",
            "parent_library": "transformers",
        },
        "r": rank,
        "lora_alpha": LORA_SCALE * rank,
        "target_modules": modules,
        "inference_mode": True,
    }
    write_json(folder / ADAPTER_CONFIG, config)
    return folder / ADAPTERS[0]
