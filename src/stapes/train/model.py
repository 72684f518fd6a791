"""The network in training: from examples to losses and their gradients."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from stapes.engines.native.padding import store_padding, vowel_window
from stapes.model.layout import AudioLayout, Padding, lay_out
from stapes.model.variants import variant_of
from stapes.model.weights import Weights
from stapes.model.whisper import Whisper
from stapes.ops import DecodeBatch, Indices, Tensor
from stapes.ops.torch_ops import beside
from stapes.train.batch_ops import BatchOps
from stapes.train.examples import Example
from stapes.train.losses import kl_divergence, span_loss
from stapes.train.parameters import Parameters

_POSITIONS_AT_ONCE = 3000
"""Two whole windows. Larger batches go through in several passes, so that memory does not follow them."""
_NO_ROWS = DecodeBatch(*[np.empty(0, np.int32)] * 4)  # BatchOps knows where each text stands


class TrainingModel:
    """The trainable network, with its supervised loss and its distillation loss."""

    def __init__(self, parameters: Parameters, owners: Indices | None, cache: Path | None = None) -> None:
        """Take `owners` from the model's thinned padding, or None to compute whole windows.

        `cache` is a folder for a frozen encoder's outputs.
        """
        self.parameters, self._dims, self._cache = parameters, parameters.dims, cache
        self._base_padding = None if owners is None else Padding(owners)
        if owners is not None and variant_of(self._dims).padding == "stored":
            self._base_padding = self._store_padding(parameters.base_weights(), owners)
        self.padding = self._base_padding

    def refresh_padding(self) -> None:
        """Work any stored padding out again from the weights as they are now, as loading them would."""
        if self.padding and self.padding.states and not self.parameters.encoder_is_frozen:
            self.padding = self._store_padding(self.parameters.weights(), self.padding.owners)

    def micro_batches(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        """Yield the examples in groups that fit in memory together."""
        group: list[Example] = []
        held = 0
        for example in examples:
            positions = len(lay_out(example.stem, self._dims.n_audio_ctx, self.padding).positions)
            if group and held + positions > _POSITIONS_AT_ONCE:
                yield group
                group, held = [], 0
            group.append(example)
            held += positions
        if group:
            yield group

    def loss(self, examples: Sequence[Example], key: str | None = None) -> torch.Tensor:
        """Return the cross-entropy, summed over the targets. `key` names these examples in the cache."""
        network = self._network(self.parameters.weights(), self.padding, examples)
        x = self._decode(network, self._encode(network, examples, key), examples)
        spans = np.concatenate([one.spans for one in examples])
        targets = np.flatnonzero(spans[:, 1] > spans[:, 0])
        return span_loss(network.logits(x[:, beside(x, targets)])[0], beside(x, spans[targets]).long())

    def distillation_loss(self, examples: Sequence[Example], key: str | None = None) -> torch.Tensor:
        """Return the KL divergence from the untuned model's predictions, summed over the tokens."""
        student = self._network(self.parameters.weights(), self.padding, examples)
        teacher = self._network(self.parameters.base_weights(), self._base_padding, examples)
        audio = self._encode(student, examples, key)
        with torch.no_grad():
            teacher_audio = (
                audio if self.parameters.encoder_is_frozen else self._encode(teacher, examples, None)
            )
            teacher_logits = teacher.logits(self._decode(teacher, teacher_audio, examples))[0]
        return kl_divergence(student.logits(self._decode(student, audio, examples))[0], teacher_logits)

    def _network(self, weights: Weights, padding: Padding | None, examples: Sequence[Example]) -> Whisper:
        stems, lengths = [one.stem for one in examples], [len(one.tokens) for one in examples]
        return Whisper(self._dims, weights, BatchOps(stems, lengths, self._dims.n_audio_ctx, padding))

    def _encode(self, network: Whisper, examples: Sequence[Example], key: str | None) -> Tensor:
        device, path = self.parameters.device, self._cache / f"{key}.pt" if self._cache and key else None
        if path and path.exists():
            return torch.load(path, device, weights_only=True)
        mel = torch.from_numpy(np.concatenate([one.mel for one in examples])[None]).to(device)
        audio = network.encode(mel, _layout(network))
        if path:
            torch.save(audio.to(self.parameters.dtype), path)  # as its only use would round it
        return audio

    def _decode(self, network: Whisper, audio: Tensor, examples: Sequence[Example]) -> Tensor:
        tokens = np.concatenate([one.tokens for one in examples])[None]
        return network.decode(tokens, _NO_ROWS, network.cross_kv(audio, _layout(network)))

    @torch.no_grad()
    def _store_padding(self, weights: Weights, owners: Indices) -> Padding:
        mel, layout = vowel_window(self._dims)
        ops = BatchOps([len(mel) // 2], [], self._dims.n_audio_ctx, None)
        features = torch.from_numpy(mel[None]).to(self.parameters.device)
        return store_padding(Whisper(self._dims, weights, ops), features, layout, owners)


def _layout(network: Whisper) -> AudioLayout:
    assert isinstance(network.ops, BatchOps)
    return network.ops.layout
