"""The one table of variants: what each family and size can do, and which approximations and checks apply.

A size is known by its shape, so a fine-tune or an `.en` model takes its base's entry. To measure
another policy, override entries in the environment: `STAPES_VARIANTS='{"turbo": {"padding": "whole"}}'`.
"""

import json
import os
from typing import Literal, NamedTuple, TypeAlias, get_args

from stapes.errors import OptionError
from stapes.model.dims import Dims
from stapes.options import EngineName

PaddingPolicy: TypeAlias = Literal["whole", "computed", "stored"]
"""Whether a window computes all its padding, computes it thinly, or attends to stored padding."""


class Abilities(NamedTuple):
    """What the models of one family can do. `model/refusals.py` turns away the rest."""

    title: str
    maker: str
    url: str
    names: tuple[str, ...] = ()
    """Those by which it is known before its files are here."""
    languages: tuple[str, ...] | None = None
    """None if each model's vocabulary tells."""
    engines: tuple[EngineName, ...] = get_args(EngineName)
    detects_language: bool = True
    translates: bool = True
    takes_prompt: bool = True
    searches: bool = True
    """Whether it has beam search and sampling, beside greedy decoding."""
    tunable: bool = True
    needs_level: bool = True
    """Whether level normalization helps it."""

    @property
    def runs_on_gpus(self) -> bool:
        return self.engines != ("native",)


_EUROPEAN = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
WHISPER = Abilities("Whisper", "OpenAI", "https://github.com/openai/whisper")
PARAKEET = Abilities(
    "Parakeet",
    "NVIDIA",
    "https://huggingface.co/nvidia/parakeet-tdt-0.6b-v3",
    names=("parakeet", "parakeet-tdt-0.6b-v3", "nvidia/parakeet-tdt-0.6b-v3"),
    languages=tuple(_EUROPEAN.split()),
    engines=("native",),
    detects_language=False,
    translates=False,
    takes_prompt=False,
    searches=False,
    tunable=False,
    needs_level=False,
)
FAMILIES = {"whisper": WHISPER, "parakeet": PARAKEET}


class Variant(NamedTuple):
    """A size of Whisper."""

    name: str
    dims: Dims
    translates: bool = True
    padding: PaddingPolicy = "whole"
    screened_vocabulary: bool = False
    """Whether int8 estimates most logits from a 2-bit sketch."""

    @property
    def skips_voiceless(self) -> bool:
        """Whether the voice network hears a window first. Below `small`, that costs more than it saves."""
        return self.dims.n_audio_state >= VARIANTS["small"].dims.n_audio_state

    @property
    def is_large(self) -> bool:
        """Whether it has the encoder of the large models, as `turbo` has."""
        return self.dims.n_audio_state >= VARIANTS["turbo"].dims.n_audio_state


def whisper_dims(width: int, encoder_layers: int, decoder_layers: int, n_mels: int = 80) -> Dims:
    return Dims(
        n_mels=n_mels,
        n_audio_ctx=1500,
        n_audio_state=width,
        n_audio_head=width // 64,
        n_audio_layer=encoder_layers,
        n_audio_mlp=4 * width,
        n_vocab=51866,
        n_text_ctx=448,
        n_text_state=width,
        n_text_head=width // 64,
        n_text_layer=decoder_layers,
        n_text_mlp=4 * width,
    )


VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("tiny", whisper_dims(384, 4, 4), padding="stored", screened_vocabulary=True),
        Variant("base", whisper_dims(512, 6, 6), padding="stored", screened_vocabulary=True),
        Variant("small", whisper_dims(768, 12, 12), padding="stored", screened_vocabulary=True),
        Variant("medium", whisper_dims(1024, 24, 24), padding="computed", screened_vocabulary=True),
        Variant("large-v1 or -v2", whisper_dims(1280, 32, 32), padding="computed"),
        Variant("large-v3", whisper_dims(1280, 32, 32, 128), padding="computed"),
        Variant(
            "turbo",
            whisper_dims(1280, 32, 4, 128),
            translates=False,
            padding="computed",
            screened_vocabulary=True,
        ),
        Variant("distil-small", whisper_dims(768, 12, 4), translates=False, padding="computed"),
        Variant("distil-medium", whisper_dims(1024, 24, 2), translates=False, padding="computed"),
        Variant("distil-large-v2", whisper_dims(1280, 32, 2), translates=False, padding="computed"),
        Variant("distil-large-v3", whisper_dims(1280, 32, 2, 128), translates=False, padding="computed"),
    )
}
OTHER = "other"
"""The name of any shape that the table lacks."""
SUGGESTED = ("large-v3", "turbo", "medium", "small", "base", "tiny")
"""The models that advice may name, the most accurate first."""


def variant_of(dims: Dims) -> Variant:
    """Return the entry for a checkpoint's shape, with any override applied."""
    alike = [one for one in VARIANTS.values() if _size(one.dims) == _size(dims)]
    # Distillation prunes the decoder, and leaves translation out of the training.
    other = Variant(OTHER, dims, translates=dims.n_text_layer >= dims.n_audio_layer)
    return _overridden(min(alike, key=lambda one: one.dims.n_mels != dims.n_mels, default=other))


def _size(dims: Dims) -> tuple[int, int, int]:
    return dims.n_audio_state, dims.n_audio_layer, dims.n_text_layer


def _overridden(variant: Variant) -> Variant:
    if not (text := os.environ.get("STAPES_VARIANTS")):
        return variant
    try:
        overrides = json.loads(text)
        if unknown := overrides.keys() - {*VARIANTS, OTHER}:
            raise ValueError(f"there is no variant {min(unknown)!r}")
        variant = variant._replace(**overrides.get(variant.name, {}))
        if variant.padding not in get_args(PaddingPolicy):
            raise ValueError(f"padding is one of {', '.join(get_args(PaddingPolicy))}")
        return variant
    except (ValueError, TypeError, AttributeError) as error:
        raise OptionError(
            f"STAPES_VARIANTS must be JSON that maps variants to their fields: {error}"
        ) from None
