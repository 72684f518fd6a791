"""A model's weights on a device: those that are trained, and the rest."""

import math
import re
from collections.abc import Callable

import torch

from stapes.checkpoints import Checkpoint
from stapes.errors import OptionError
from stapes.model.weights import FloatStore, Weights, assemble
from stapes.ops import Matrix, Tensor
from stapes.train.batch_ops import LoraMatrix
from stapes.train.options import Tuning

LORA_SCALE = 2
"""PEFT's `lora_alpha` over the rank."""


class Parameters:
    """A weight store that joins the trained tensors anew for each pass, so that gradients reach each one."""

    def __init__(
        self, checkpoint: Checkpoint, tuning: Tuning, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.dims, self.device, self.dtype = checkpoint.dims, device, dtype
        self.base = _Frozen(checkpoint, device, dtype)
        self.trained: dict[str, torch.Tensor] = {}
        """In float32, by canonical name. LoRA's pair for `name` is `name.down` and `name.up`."""
        random = torch.Generator().manual_seed(tuning.seed)
        for name, stored in checkpoint.tensors.items():
            if _is_frozen(name, tuning):
                continue
            if tuning.method == "full":
                self.trained[name] = torch.from_numpy(stored.read())
            elif ".blocks." in name and len(stored.shape) == 2:
                outputs, inputs = stored.shape
                bound = 1 / math.sqrt(inputs)  # as PEFT starts
                down = torch.empty(tuning.rank, inputs).uniform_(-bound, bound, generator=random)
                self.trained |= {f"{name}.down": down, f"{name}.up": torch.zeros(outputs, tuning.rank)}
        if not any(".blocks." in name for name in self.trained):
            layers = f"{self.dims.n_audio_layer} and {self.dims.n_text_layer}"
            raise OptionError(f"freeze_layers leaves nothing to train: {checkpoint.name} has {layers} layers")
        self.trained = {name: one.to(device).requires_grad_() for name, one in self.trained.items()}

    @property
    def encoder_is_frozen(self) -> bool:
        return not any(name.startswith("encoder.") for name in self.trained)

    def weights(self) -> Weights:
        return assemble(self.dims, self)

    def base_weights(self) -> Weights:
        return assemble(self.dims, self.base)

    def tensor(self, *names: str) -> Tensor:
        return torch.cat(
            [self.trained[name] if name in self.trained else self.base.tensor(name) for name in names]
        )

    def matrix(self, *names: str) -> Matrix:
        if names[0] in self.trained:
            joined = torch.cat([self.trained[name].to(self.dtype) for name in names])
            return joined.transpose(1, 2).flatten(1) if joined.ndim == 3 else joined
        if f"{names[0]}.down" not in self.trained:
            return self.base.matrix(*names)
        down = torch.cat([self.trained[f"{name}.down"] for name in names])
        up = torch.block_diag(*(self.trained[f"{name}.up"] for name in names))  # type: ignore[no-untyped-call]
        return LoraMatrix(self.base.matrix(*names), down.to(self.dtype), (LORA_SCALE * up).to(self.dtype))


class _Frozen:
    """A store of the model as it was. Each tensor is read when it is first asked for."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        self._floats = FloatStore(checkpoint.dims, lambda name: checkpoint.tensors[name].read())
        self._device, self._dtype = device, dtype
        self._kept: dict[tuple[str, ...], torch.Tensor] = {}

    def tensor(self, *names: str) -> Tensor:
        return self._keep(names, self._floats.tensor, torch.float32)

    def matrix(self, *names: str) -> Matrix:
        return self._keep(names, self._floats.matrix, self._dtype)

    def _keep(self, names: tuple[str, ...], read: Callable[..., Tensor], dtype: torch.dtype) -> torch.Tensor:
        if names not in self._kept:
            self._kept[names] = torch.from_numpy(read(*names)).to(self._device, dtype).contiguous()
        return self._kept[names]


def _is_frozen(name: str, tuning: Tuning) -> bool:
    if name == "encoder.positional_embedding" or (tuning.freeze_encoder and name.startswith("encoder.")):
        return True
    if block := re.search(r"\.blocks\.(\d+)\.", name):
        return int(block[1]) < tuning.freeze_layers
    return tuning.freeze_layers > 0 and ("conv" in name or "embedding" in name)
