"""The network in training: from examples to losses and their gradients."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from stapes.engines.native.padding_cache import store_padding, vowel_window
from stapes.model.layout import AudioLayout, Padding
from stapes.model.weights import Weights
from stapes.model.whisper import Whisper
from stapes.ops import DecodeBatch, Indices, Tensor
from stapes.ops.torch_ops import beside
from stapes.train.batch_ops import BatchOps
from stapes.train.examples import Example
from stapes.train.losses import divergence, span_loss
from stapes.train.parameters import Parameters

_POSITIONS_AT_ONCE = 3000
"""Two whole windows. Larger batches go through in several passes, so that memory does not follow them."""
_NO_ROWS = DecodeBatch(*[np.empty(0, np.int32)] * 4)  # BatchOps knows where each text stands


class Learner:
    def __init__(self, parameters: Parameters, owners: Indices | None, cache: Path | None = None) -> None:
        """`owners` are those of the model's stored padding, or None for whole windows.

        `cache` is a folder for a frozen encoder's outputs.
        """
        self.parameters, self._dims, self._cache = parameters, parameters.dims, cache
        self._base_padding = (
            None if owners is None else self._store_padding(parameters.base_weights(), owners)
        )
        self.padding = self._base_padding

    def refresh_padding(self) -> None:
        """Work the stored padding out again from the weights as they are now, as loading them would."""
        if self.padding is not None and not self.parameters.encoder_is_frozen:
            self.padding = self._store_padding(self.parameters.weights(), self.padding.owners)

    def passes(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        """The examples, in groups that fit in memory together."""
        group: list[Example] = []
        held = 0
        for example in examples:
            positions = example.stem if self.padding else self._dims.n_audio_ctx
            if group and held + positions > _POSITIONS_AT_ONCE:
                yield group
                group, held = [], 0
            group.append(example)
            held += positions
        if group:
            yield group

    def loss(self, examples: Sequence[Example], key: str | None = None) -> torch.Tensor:
        """Summed over the tokens. `key` names these very examples, if they will come again."""
        network = self._network(self.parameters.weights(), self.padding, examples)
        x = self._decode(network, self._encode(network, examples, key), examples)
        spans = np.concatenate([one.spans for one in examples])
        taught = np.flatnonzero(spans[:, 1] > spans[:, 0])
        return span_loss(network.logits(x[:, beside(x, taught)])[0], beside(x, spans[taught]).long())

    def drift(self, examples: Sequence[Example], key: str | None = None) -> torch.Tensor:
        """How far the predictions are from those of the model as it was, summed over the tokens."""
        ours = self._network(self.parameters.weights(), self.padding, examples)
        base = self._network(self.parameters.base_weights(), self._base_padding, examples)
        audio = self._encode(ours, examples, key)
        with torch.no_grad():
            base_audio = audio if self.parameters.encoder_is_frozen else self._encode(base, examples, None)
            wanted = base.logits(self._decode(base, base_audio, examples))[0]
        return divergence(ours.logits(self._decode(ours, audio, examples))[0], wanted)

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
        heard = torch.from_numpy(mel[None]).to(self.parameters.device)
        return store_padding(Whisper(self._dims, weights, ops), heard, layout, owners)


def _layout(network: Whisper) -> AudioLayout:
    assert isinstance(network.ops, BatchOps)
    return network.ops.layout
