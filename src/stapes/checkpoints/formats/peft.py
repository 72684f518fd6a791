"""LoRA adapters as PEFT saves them, merged into their base model as its tensors are read."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.checkpoints.checks import checked_tensors
from stapes.checkpoints.folders import ADAPTER_CONFIG, read_json
from stapes.checkpoints.formats.transformers import read_tensor_file, stored_name
from stapes.checkpoints.table import Checkpoint, StoredTensor
from stapes.checkpoints.training_record import with_tuned_language
from stapes.errors import ModelError

_WRAPPING = re.compile(r"^(base_model\.|model\.)+|\.(base_layer|default)(?=\.|$)")


@dataclass(frozen=True)
class _Merged(StoredTensor):
    base: StoredTensor
    down: StoredTensor
    up: StoredTensor
    scale: float
    lengths: StoredTensor | None
    """DoRA's magnitude for each row."""

    def read_rows(self, start: int, stop: int) -> NDArray[np.float32]:
        values, up, down = self.base.read_rows(start, stop), self.up.read_rows(start, stop), self.down.read()
        rows = values.reshape(len(values), -1)
        with np.errstate(all="ignore"):
            rows += (self.scale * up.reshape(len(up), -1)) @ down.reshape(len(down), -1)
            if self.lengths is not None:
                rows *= (self.lengths.read().ravel()[start:stop] / np.linalg.norm(rows, axis=1))[:, None]
        return self.checked(values)


def apply_adapter(name: str, base: Checkpoint, path: Path) -> Checkpoint:
    config = read_json(path.with_name(ADAPTER_CONFIG))
    if (kind := config.get("peft_type")) != "LORA":
        raise ModelError(
            f"{path.with_name(ADAPTER_CONFIG)}: peft_type is {kind!r:.40}, and stapes reads only 'LORA': "
            "merge other adapters in PEFT"
        )
    stored = {_WRAPPING.sub("", key): tensor for key, tensor in read_tensor_file(path).items()}
    tensors = {}
    for ours, original in base.tensors.items():
        theirs = stored_name(ours)
        tensors[ours], module = stored.pop(theirs, original), theirs.removesuffix(".weight")
        down, up = (stored.pop(f"{module}.lora_{side}.weight", None) for side in "AB")
        if down or up:
            lengths = stored.pop(f"{module}.lora_magnitude_vector", None)
            rank, whole = down.shape[0] if down and down.shape else 0, tensors[ours]
            wanted = [(rank, *whole.shape[1:]), (whole.shape[0], rank, *[1] * (len(whole.shape) - 2))]
            if not (rank and down and up and [down.shape, up.shape] == wanted) or (
                lengths and math.prod(lengths.shape) != whole.shape[0]
            ):
                raise ModelError(
                    f"{path}: {module} does not fit {base.name}: the adapter is for another model"
                )
            scale = _scale(path, config, f"model.{module}", rank)
            tensors[ours] = _Merged(
                theirs, whole.shape, whole.dtype, path, 0, whole, down, up, scale, lengths
            )
    for key in stored:
        if "proj_out" in key or "embed_tokens" in key:
            raise ModelError(
                f"{path}: {key!r:.80} unties the output layer from the embedding, which stapes cannot run"
            )
        raise ModelError(f"{path}: {key!r:.80} has no place in {base.name}: the adapter is for another model")
    tensors = checked_tensors(path, base.dims, tensors, str)
    return with_tuned_language(replace(base, name=name, tensors=tensors, format="peft"), path)


def _scale(path: Path, config: Mapping[str, Any], module: str, rank: int) -> float:
    patterns = config.get("alpha_pattern")
    alpha = config.get("lora_alpha")
    for pattern, value in patterns.items() if isinstance(patterns, dict) else ():
        # PEFT takes these for regular expressions, and a file's own could take for ever to match.
        if not re.fullmatch(r"\^?[\w.]+", pattern):
            raise ModelError(
                f"{path.parent}: alpha_pattern has {pattern!r:.60}, not a plain name: merge it in PEFT"
            )
        if pattern == f"^{module}" or f".{module}".endswith(f".{pattern}"):
            alpha = value
            break
    if not isinstance(alpha, int | float) or not abs(alpha) < 1e9:
        raise ModelError(f"{path.with_name(ADAPTER_CONFIG)}: lora_alpha is {alpha!r:.40}, not a number")
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
