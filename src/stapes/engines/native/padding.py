"""Working out a model's thinned padding, from a whole window that holds a made-up vowel."""

import numpy as np

from stapes.audio.mel import log_mel
from stapes.engines.native.padding_check import PaddingCheck
from stapes.engines.native.runner import NativeRunner
from stapes.model.dims import Dims
from stapes.model.layout import (
    AFTER_SOUND_IF_STORED,
    AudioLayout,
    Padding,
    lay_out,
    middle_positions,
    stem_length,
)
from stapes.model.tokenizer import Tokenizer
from stapes.model.whisper import Whisper
from stapes.ops import Floats, Indices, Tensor
from stapes.units import SAMPLE_RATE
from stapes.util.generators import exhaust

# Each model has a few dozen attention sinks: fixed positions in the padding on which idle attention rests.
# These stay as they are, and of the others one stands for each group.
_SINKS = 48
_STORED_GROUP, _COMPUTED_GROUP = 24, 48


def thin_padding(runner: NativeRunner, tokenizer: Tokenizer, *, stored: bool) -> Padding | None:
    """Return the padding, or None if the model does not bear it. This uses the runner's first window."""
    check = PaddingCheck(runner, tokenizer)
    mel, layout = vowel_window(runner.network.dims)
    exhaust(runner.encode(0, mel, layout))
    attention = runner.total_attention([tokenizer.sot, tokenizer.no_timestamps, *range(260, 274)])
    first = len(mel) // 2 + AFTER_SOUND_IF_STORED
    if stored:
        owners = _choose_owners(attention, first, _STORED_GROUP)
        padding = store_padding(runner.network, mel[None], layout, owners)
    else:
        # Speech wakes sinks that a vowel does not.
        padding = Padding(_choose_owners(attention + check.idle_attention, first, _COMPUTED_GROUP))
    return padding if check.drift(padding).is_harmless else None


def vowel_window(dims: Dims) -> tuple[Floats, AudioLayout]:
    """Return the mel and the whole layout of the window that padding is taken from."""
    sound = _vowel()
    stem = stem_length(len(sound), dims.n_audio_ctx)
    return log_mel(sound, dims.n_mels, 2 * stem), lay_out(stem, dims.n_audio_ctx)


def store_padding(network: Whisper, mel: Tensor, layout: AudioLayout, owners: Indices) -> Padding:
    """Encode that window, and keep the middle one of each entry's positions."""
    entries, width = middle_positions(owners).tolist(), network.dims.n_audio_state
    layers = network.encode_layers(mel, layout)
    states = [next(layers)[0, entries, width:] for _ in range(network.dims.n_audio_layer)]
    return Padding(owners, [*states, exhaust(layers)[0, entries]])


def _choose_owners(attention: Floats, first: int, group_size: int) -> Indices:
    """Return the entry that stands for each position, or -1 before `first`."""
    ranked = first + np.argsort(-attention[first:], kind="stable")
    others = np.sort(ranked[_SINKS:])
    groups = [*ranked[:_SINKS, None], *np.array_split(others, len(others) // group_size)]
    groups.sort(key=lambda group: group[-1])
    owners = np.full(len(attention), -1, np.int32)
    for entry, group in enumerate(groups):
        owners[group] = entry
    return owners


def _vowel() -> Floats:
    """Make half a second with a falling pitch and moving formants. Padding after silence is untypical."""
    time = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    harmonics = np.arange(1, 41)[:, None]
    hertz, phase = harmonics * (150 - 50 * time), harmonics * 2 * np.pi * (150 * time - 25 * time**2)
    formants = (500 + 200 * np.sin(17 * time), 1500 + 500 * np.sin(11 * time), 2600)
    gains = sum(1 / (1 + ((hertz - centre) / 120) ** 2) / rank**2 for rank, centre in enumerate(formants, 1))
    voice = (gains * np.sin(phase)).sum(axis=0) * np.sin(4 * np.pi * time) ** 2
    return np.asarray(0.2 * voice + 0.001 * np.random.default_rng(0).standard_normal(len(time)), np.float32)
